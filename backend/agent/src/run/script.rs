//! Finds the launcher that a site's script hides, with its options and variables.

use std::fs;
use std::path::Path;

use crate::launchers::CommandLine;
use crate::system::programs::on_path;
use crate::system::{Variables, processes, variables_in};

/// The nearest launcher among a process and its descendants.
pub fn running_launcher(root: i32) -> Option<(i32, CommandLine)> {
    processes::family(root).find_map(|pid| {
        let command = CommandLine::at(processes::executable(pid), processes::words(pid)?);
        (command.launcher.is_known() && !command.is_enquiry()).then_some((pid, command))
    })
}

pub fn environment_of(pid: i32) -> Option<Variables> {
    Some(variables_in(&fs::read(format!("/proc/{pid}/environ")).ok()?))
}

/// For a launcher that came and went between two looks, and the variables assigned before it.
/// Only under a wrapper such as `time` or `env` is more than its name known.
pub fn ended_launcher(path: &Path, typed: &[String]) -> Option<(CommandLine, Variables)> {
    let is_it = |word: &String| {
        on_path(word).next().and_then(|found| found.canonicalize().ok()).as_deref() == Some(path)
    };
    let (command, before) = match typed.iter().position(is_it) {
        Some(at) => (CommandLine::find(typed[at..].to_vec()), &typed[..at]),
        None => (CommandLine::at(Some(path.into()), vec![path.display().to_string()]), &[][..]),
    };
    let assigned = before.iter().filter_map(|word| word.split_once('='));
    command
        .launcher
        .is_known()
        .then(|| (command, assigned.map(|(name, value)| (name.into(), value.into())).collect()))
}
