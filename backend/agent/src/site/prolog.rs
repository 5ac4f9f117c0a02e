//! Slurm's TaskProlog: brings the preload library to the launches that no shim sees.
//!
//! A batch script gets it too, and so passes it on to a launcher called by its absolute path.

use std::io::Write;

use super::node_dir::{NodeDir, site_config};
use crate::config::switch;
use crate::observe::inject;
use crate::schedulers::Job;
use crate::shared::environment::{JOB_KEY, MARKERS, SETTINGS};
use crate::shared::launchers::{LAUNCHERS, SRUN};
use crate::shared::task::State;
use crate::shared::text::digest;
use crate::system::files::{random_id, read_text};
use crate::system::{user, variable};

/// The same on every node of a step. With the last two, a reused job number is another key.
const STEP_NAMES: [&str; 5] = [
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_RESTART_COUNT",
    "SLURM_SUBMIT_HOST",
    "SLURM_SUBMIT_DIR",
];

pub fn run() -> anyhow::Result<()> {
    Ok(std::io::stdout().write_all(instructions().unwrap_or_default().as_bytes())?)
}

/// The lines for Slurm to act on. Anything amiss means none.
fn instructions() -> Option<String> {
    let node_dir = NodeDir::locate();
    let is_covered = inject::is_inherited() && variable(MARKERS).is_some();
    if is_covered
        || switch("LAUNCHWATCH_DISABLE") == Some(true)
        || !node_dir.is_open()
        || is_container()
    {
        return None;
    }
    let config = site_config().ok().filter(|config| config.preload)?;
    let user = || variable("SLURM_JOB_USER").or_else(user);
    config.rollout.covers(user, &Job::current())?.then_some(())?;

    let mut state = State::here();
    let key = if is_job_shell() {
        random_id()
    } else {
        // This task is yet to be announced, by its first process.
        state.seen[LAUNCHERS.iter().position(|&launcher| *launcher == SRUN)?..].fill(0);
        let names = STEP_NAMES.map(|name| variable(name).unwrap_or_default());
        format!("{:016x}", digest(names.iter().map(|name| name.as_bytes())))
    };
    let mut variables = node_dir.place(&format!("{JOB_KEY}{key}")).variables(&config, state);
    // Slurm takes no empty value, and no variable is called "-".
    variables
        .push((SETTINGS.into(), [&["-".into()], &config.variables[..]].concat().join(" ").into()));
    let lines = variables.iter().map(|(name, value)| {
        let value = value.to_str().filter(|value| !value.contains('\n'))?;
        Some(format!("export {name}={value}\n"))
    });
    lines.collect()
}

/// A batch script or the shell of `salloc`, which is no launch. A job submitted from inside a step
/// inherits that step's variables, so they do not tell.
fn is_job_shell() -> bool {
    let title =
        variable("SLURM_TASK_PID").and_then(|pid| read_text(format!("/proc/{pid}/cmdline")).ok());
    variable("SLURM_STEP_ID").is_none()
        || title.is_some_and(|it| it.contains(".batch]") || it.contains(".interactive]"))
}

/// Slurm or a plugin is about to put the task where the library cannot be seen.
fn is_container() -> bool {
    std::env::vars_os().any(|(name, _)| {
        let name = name.to_string_lossy();
        let is_option = name.contains("SPANK_OPTION")
            && ["container", "image", "environment"].iter().any(|word| name.contains(word));
        is_option || name.starts_with("SLURM_CONTAINER")
    })
}
