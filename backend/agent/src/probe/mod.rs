//! `probe`: launches a small MPI program, to find bad nodes, pairs and stacks before users do.
//!
//! [`search`] or `sweep` chooses the launches, and `runner` makes them on the nodes that `site`
//! holds. Each is watched by a [`launch`] process, and its program is [`rank`].

mod command;
pub mod launch;
mod marks;
mod nodes;
mod output;
pub mod rank;
mod runner;
pub mod search;
mod site;
mod slurm;
mod stack;
mod sweep;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, ensure};
use launchwatch_model::HostList;
use runner::{Runner, Setup};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use stack::{Choice, Stack};

use crate::config::parse_duration;

const LONGEST_TIME: Duration = Duration::from_secs(7 * 24 * 3600);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(clap::Args)]
pub struct Args {
    /// The nodes to test, as a Slurm host list [default: those of the current job]
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<HostList>,
    /// A launcher and its options, such as 'srun --mpi=pmix' [default: the one that suits the MPI]
    #[arg(long, value_name = "COMMAND")]
    launcher: Vec<String>,
    /// An MPI's prefix, mpirun or library [default: that of the mpirun on PATH]
    #[arg(long, value_name = "PREFIX")]
    mpi: Vec<PathBuf>,
    /// Modules that provide an MPI, such as 'gcc/13 openmpi/5.0.3'
    #[arg(long, value_name = "NAMES")]
    module: Vec<String>,
    /// Try each MPI with each launcher and PMI mode. Naming several of either implies this
    #[arg(long)]
    sweep: bool,
    /// Sweep, and try the known workarounds where a launch goes wrong
    #[arg(long)]
    workarounds: bool,
    /// Sweep, and exit 1 if anything that worked in this earlier --json output no longer does
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print the result as JUnit XML
    #[arg(long, conflicts_with = "json")]
    junit: bool,
    /// Options for the probe's own allocation, such as '--account=ops --reservation=maint'
    #[arg(
        long,
        value_name = "OPTIONS",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    salloc: String,
    /// Make no allocation, and let mpirun reach the nodes over ssh
    #[arg(long, conflicts_with = "salloc")]
    ssh: bool,
    /// How long a phase may go without progress. A launch that decides the blame gets twice that
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = time)]
    timeout: Duration,
    /// Start no more launches after this long
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = time)]
    max_time: Duration,
    /// The most nodes in one launch. With more nodes than this, pairs are sampled
    #[arg(long, value_name = "NODES", default_value_t = 1024, value_parser = clap::value_parser!(u16).range(2..=4096))]
    group_size: u16,
    /// The port of the TCP test between ranks
    #[arg(long, default_value_t = 24_816, value_parser = clap::value_parser!(u16).range(1024..))]
    port: u16,
}

fn time(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text)?;
    let is_usable = (Duration::from_secs(1)..=LONGEST_TIME).contains(&time);
    is_usable.then_some(time).ok_or_else(|| "must be from a second to a week".into())
}

impl Args {
    fn choices(&self) -> Vec<Choice> {
        let paths = self.mpi.iter().map(|path| Choice::Path(path.components().collect()));
        let choices: Vec<_> =
            paths.chain(self.module.iter().cloned().map(Choice::Module)).collect();
        if choices.is_empty() { vec![Choice::Default] } else { choices }
    }

    fn is_sweep(&self) -> bool {
        let is_asked = self.sweep || self.workarounds || self.baseline.is_some();
        is_asked || self.choices().len() > 1 || self.launcher.len() > 1
    }
}

/// The exit status.
#[derive(Clone, Copy)]
enum Status {
    Clear = 0,
    Faults = 1,
    Incomplete = 2,
    Interrupted = 130,
}

fn watch_for_signals() -> Result<()> {
    for signal in
        [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&it| crate::run::signals::is_ending(it))
    {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    Ok(())
}

fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Progress goes to standard error, which may have closed.
fn note(line: String) {
    let _ = writeln!(std::io::stderr(), "{}", output::printable(&line));
}

pub fn run(args: &Args, config_file: Option<&Path>) -> ExitCode {
    let status = probe(args, config_file).unwrap_or_else(|error| {
        note(format!("launchwatch-agent: {error:#}"));
        Status::Incomplete
    });
    ExitCode::from(if interrupted() { Status::Interrupted } else { status } as u8)
}

fn probe(args: &Args, config_file: Option<&Path>) -> Result<Status> {
    watch_for_signals()?;
    let uses_slurm = site::has_slurm() && !args.ssh;
    let pmi_modes = if uses_slurm { slurm::pmi_modes() } else { Vec::new() };
    if args.is_sweep() {
        let cells = sweep::plan(args, &pmi_modes)?;
        let mut runner = Runner::new(args, config_file, &[])?;
        let sweep = sweep::sweep(args, &mut runner, cells);
        runner.finish();
        return output::print(&sweep?, args);
    }

    let stack = Stack::find(&args.choices()[0])?;
    let words = args.launcher.first().cloned();
    let words = words.unwrap_or_else(|| command::usual_launcher(&stack, &pmi_modes));
    let launcher = command::parse(&words, &stack)?;
    ensure!(
        uses_slurm || !launcher.is_srun(),
        "srun needs an allocation, which --ssh or a missing salloc rules out"
    );
    let mut runner = Runner::new(args, config_file, &command::job_options(&launcher))?;
    let nodes = HostList::from_names(&runner.site.names)?;
    if !nodes.is_empty() {
        note(format!("probing {nodes} with {words} and {}", stack.library.display()));
    }
    let result = nodes::probe(
        args,
        &mut runner,
        &Setup { stack, launcher, settings: Default::default() },
        words,
    );
    runner.finish();
    output::print(&result?, args)
}
