//! What the agent does when it is started as one of the shims.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::args::Args;
use super::front::{run, run_unobserved};
use crate::config::{Config, SITE_FILE};
use crate::launchers::CommandLine;
use crate::observe::inject;
use crate::schedulers::Job;
use crate::shared::environment::{MARKERS, TASK, is_of_job};
use crate::shared::launchers::is_daemon;
use crate::shared::task::State;
use crate::site::handover::{CLAIMED, Slot};
use crate::site::node_dir::{NodeDir, site_config};
use crate::site::rollout;
use crate::system::programs::{SHIMS, base_name, is_program, is_shim, on_path};
use crate::system::{user, variable};

/// The job and step in which a shim ran, and then the programs that it has called, with colons between.
const CALLED: &str = "LAUNCHWATCH_SHIM_CALLED";
/// Of one program. Only one that can find no `srun` but the shim gets this far.
const MAX_CALLS: usize = 3;

/// Returns only if this process was not started as a shim.
pub fn take_over() {
    let mut words: Vec<OsString> = env::args_os().collect();
    let called = words.first().and_then(|word| Path::new(word).file_name());
    let Some(&name) = SHIMS.iter().find(|&name| called == Some(OsStr::new(name))) else { return };
    let next = if name == "srun" { next_srun() } else { on_path(name).next().zip(Some(false)) };
    let Some((real, is_called_back)) = next else {
        eprintln!("{name}: command not found");
        std::process::exit(127);
    };
    if name == "srun" {
        words[0] = real.into();
    } else {
        // Hydra looks for its helpers beside its name on PATH, and a full path means `--prefix`
        // to Open MPI. So these must find PATH as it would be without shims.
        words[0] = name.into();
        let path = env::var_os("PATH").unwrap_or_default();
        let others = env::split_paths(&path).filter(|folder| !is_shim(&folder.join(name)));
        set_variable("PATH", env::join_paths(others).unwrap_or(path.clone()));
    }
    let launcher = CommandLine::find(words.iter().map(|it| it.to_string_lossy().into()).collect());
    match if is_called_back { Plan::StandAside } else { plan(&launcher) } {
        Plan::StandAside => run_unobserved(&words),
        Plan::Decline => {
            set_variable(CLAIMED, "1");
            run_unobserved(&words)
        }
        Plan::Observe(slot) => {
            set_variable(CLAIMED, "1");
            let config_file = slot.as_ref().map(|_| Path::new(SITE_FILE));
            run(&Args { command: words, slot, ..Args::default() }, config_file)
        }
    }
}

/// A site's `srun` may call the first other `srun` on PATH, which is this shim. So the search
/// begins behind the shim, and passes over what has been called, though not for a launch from
/// inside the new step. Also tells whether a shim has already seen this launch.
fn next_srun() -> Option<(PathBuf, bool)> {
    let [job, step] = ["SLURM_JOB_ID", "SLURM_STEP_ID"].map(|it| variable(it).unwrap_or_default());
    let place = format!("{job}.{step}");
    let called =
        variable(CALLED).filter(|it| it.split(':').next() == Some(&place)).unwrap_or(place);
    let calls = |path: &PathBuf| called.split(':').filter(|it| Path::new(it) == path).count();
    let mut all: Vec<_> =
        env::split_paths(&env::var_os("PATH")?).map(|it| it.join("srun")).collect();
    all.retain(|path| is_program(path));
    let own = all.iter().position(|path| is_shim(path));
    all.rotate_left(own.unwrap_or(0));
    let real = all
        .into_iter()
        .filter(|path| !is_shim(path) && calls(path) < MAX_CALLS)
        .min_by_key(calls)?;
    set_variable(CALLED, format!("{called}:{}", real.display()));
    Some((real, called.contains(':')))
}

fn set_variable(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: there is only one thread so far.
    unsafe { env::set_var(name, value) }
}

enum Plan {
    /// Leaves the launch to whatever else may observe it.
    StandAside,
    /// Keeps the TaskProlog out of it too.
    Decline,
    /// For the node's daemon, or else with the user's own token.
    Observe(Option<Slot>),
}

fn plan(launcher: &CommandLine) -> Plan {
    if is_helper(launcher) || rollout::is_switched_off() {
        return Plan::StandAside;
    }
    if is_already_observed() {
        return Plan::Decline;
    }
    let node_dir = NodeDir::locate();
    let has_own_token =
        variable("LAUNCHWATCH_TOKEN").or(variable("LAUNCHWATCH_TOKEN_FILE")).is_some();
    if has_own_token || !node_dir.is_prepared() {
        // A fault in the user's config is for `run` to note.
        let has_server = Config::load(None).map_or(true, |config| config.url.is_some());
        return if has_server { Plan::Observe(None) } else { Plan::StandAside };
    }
    let (true, Ok(config), Ok(slot)) = (node_dir.is_open(), site_config(), Slot::new(&node_dir))
    else {
        return Plan::StandAside;
    };
    let mut job = Job::current();
    let asked = launcher.value("p partition").filter(|it| launcher.is_srun() && !it.contains(','));
    job.partition = job.partition.or(asked.map(String::from));
    match config.rollout.covers(user, &job) {
        Some(true) => Plan::Observe(Some(slot)),
        Some(false) => Plan::Decline,
        None => Plan::StandAside,
    }
}

/// The `srun` with which an `mpirun` starts its daemons.
fn is_helper(launcher: &CommandLine) -> bool {
    let mut programs = launcher.program_words().iter().take(1).map(|word| base_name(word));
    launcher.is_srun() && programs.any(|name| is_daemon(name.as_bytes()))
}

/// Whether an agent started this launcher, perhaps through a script. One that a task starts is
/// a launch of its own, and so is one in a batch script that only the TaskProlog has seen.
fn is_already_observed() -> bool {
    let parent = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    parent.is_ok_and(|path| path.ends_with("launchwatch-agent"))
        || inject::is_inherited()
            && variable(MARKERS).is_some_and(|markers| !is_of_job(markers.as_bytes()))
            && variable(TASK)
                .and_then(|text| State::read(text.as_bytes()))
                .is_some_and(|state| state.started_by == 0)
}
