//! Where a launch gets its variables from: parameter files, the environment and options.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command_line::CommandLine;
use crate::shared::{file, tuning};
use crate::system::Variables;
use crate::system::files::read_text;

fn parameter_files(file: &Path) -> Vec<(&'static str, PathBuf)> {
    let files = tuning::parameter_files(file.as_os_str().as_bytes());
    files.map(|(prefix, path)| (prefix, OsStr::from_bytes(path.bytes()).into())).collect()
}

/// Reads `name = value` lines, and the `--mca name value` and `-x NAME=value` of tuning files.
fn parameters(prefix: &str, text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let unquoted = |value: &str| value.trim().trim_matches('"').to_owned();
    for line in text.lines().filter_map(|line| line.split('#').next()).map(str::trim) {
        if line.starts_with('-') {
            let words = ["orterun"].into_iter().chain(line.split_whitespace()).map(unquoted);
            found.extend(CommandLine::at(None, words.collect()).assignments());
        } else if let Some((name, value)) = file::assignments(line.as_bytes()).next() {
            let [name, value] = [name, value].map(String::from_utf8_lossy);
            found.push((format!("{prefix}{name}"), value.into()));
        }
    }
    found
}

/// Every variable of a launch, secrets included. `open_mpi` is a file of each Open MPI involved.
pub fn gather(command: &CommandLine, environment: &Variables, open_mpi: &[&Path]) -> Variables {
    let mut files: Vec<_> = open_mpi.iter().flat_map(|file| parameter_files(file)).collect();
    if let Some(named) =
        environment.get("OMPI_MCA_mca_base_param_files").filter(|_| !files.is_empty())
    {
        files.retain(|(prefix, _)| *prefix != "OMPI_MCA_");
        files.extend(named.rsplit([',', ':']).map(|path| ("OMPI_MCA_", path.into())));
    }
    let tuned = command.named("tune am").flat_map(|option| &option.values);
    files.extend(tuned.flat_map(|paths| paths.rsplit(',')).map(|path| ("OMPI_MCA_", path.into())));
    files.retain(|(_, path)| path.is_file());
    let text = |path| read_text(path).unwrap_or_default();
    let in_files = files.into_iter().flat_map(|(prefix, path)| parameters(prefix, &text(path)));
    in_files.chain(environment.clone()).chain(command.assignments()).collect()
}
