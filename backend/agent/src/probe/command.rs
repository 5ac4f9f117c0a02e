//! The launcher's part of a probe's command line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use launchwatch_model::HostList;

use super::stack::{Stack, kind_of, programs};
use crate::launchers::CommandLine;
use crate::shared::launchers::OPEN_MPI;
use crate::system::Variables;

/// The word that stands for each MPI's own launcher.
pub const OWN_LAUNCHER: &str = "mpirun";
/// Besides those that name hosts or count tasks and nodes.
const PLACEMENT_OPTIONS: &str = "N ntasks-per-node ppn";
/// srun's options that belong to the job, and so go to salloc as well.
const JOB_OPTIONS: &str =
    "p partition A account q qos reservation C constraint gres mem c cpus-per-task exclusive wckey";

/// The launcher that suits an MPI: srun where Slurm speaks its PMI, or else its own.
pub fn usual_launcher(stack: &Stack, pmi_modes: &[String]) -> String {
    let mode = match stack.mpirun.as_deref().map(kind_of) {
        None => return "srun".into(),
        // Older releases need to be told where Slurm's PMI library is.
        Some(_) if stack.is_intel => None,
        Some(own) if own.pmi == Some("pmi") => Some("pmi2"),
        Some(_) => Some("pmix"),
    };
    let offered = mode.filter(|mode| pmi_modes.iter().any(|it| it == mode));
    offered.map_or(OWN_LAUNCHER.into(), |mode| format!("srun --mpi={mode}"))
}

/// Reads `--launcher`, which names a launcher and its options but neither nodes nor a program.
pub fn parse(text: &str, stack: &Stack) -> Result<CommandLine> {
    let read = || {
        let mut words = shlex::split(text).context("a quote is not closed")?;
        let name = words.first_mut().context("it is empty")?;
        let own = stack.mpirun.clone().filter(|_| name == OWN_LAUNCHER);
        let named = name.contains('/').then(|| PathBuf::from(&name)).filter(|it| it.exists());
        let path =
            own.or(named).or_else(|| programs(&stack.environment, &[name]).into_iter().next());
        // By its full path, from which Open MPI finds itself on the other nodes.
        *name = std::path::absolute(path.context("no such program")?)?.display().to_string();
        let launcher = CommandLine::at(Path::new(name).canonicalize().ok(), words);
        ensure!(
            launcher.launcher.is_known(),
            "it is not srun, Open MPI's mpirun or Hydra's mpiexec"
        );
        let known = &launcher.launcher.options;
        let placing =
            [known.tasks, known.node_count, known.hosts, known.host_files, PLACEMENT_OPTIONS]
                .join(" ");
        if let Some(option) = launcher.named(&placing).next() {
            bail!("leave out {}: the probe places the ranks", launcher.words[option.words.start]);
        }
        if let Some(word) = launcher.program_words().first() {
            bail!("leave out {word}: the probe brings its own program");
        }
        Ok(launcher)
    };
    read().with_context(|| format!("--launcher {text:?}"))
}

pub fn job_options(launcher: &CommandLine) -> Vec<String> {
    let options = launcher.named(JOB_OPTIONS).filter(|_| launcher.is_srun());
    options.flat_map(|option| launcher.words[option.words.clone()].to_vec()).collect()
}

/// The launcher, told to start one rank on each node with these variables.
pub fn placed(launcher: &CommandLine, nodes: &HostList, forwarded: &Variables) -> Vec<String> {
    let (count, names) = (nodes.len().to_string(), nodes.names().collect::<Vec<_>>().join(","));
    let is_chosen = |option: &&&str| {
        option
            .split([' ', '='])
            .next()
            .is_some_and(|name| launcher.has(name.trim_start_matches('-')))
    };
    let placement =
        launcher.launcher.options.one_rank_a_node.iter().filter(|option| !is_chosen(option));
    let mut words = launcher.words.clone();
    words.extend(placement.flat_map(|option| option.split(' ')).map(|word| match word {
        "COUNT" => count.clone(),
        "NAMES" => names.clone(),
        "HOSTLIST" => nodes.to_string(),
        _ => word.into(),
    }));
    if *launcher.launcher == OPEN_MPI {
        words.extend(rustix::process::geteuid().is_root().then(|| "--allow-run-as-root".into()));
        words.extend(forwarded.keys().flat_map(|name| ["-x".into(), name.clone()]));
    }
    words
}
