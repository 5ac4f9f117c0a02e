//! Finds programs, and asks them things in ways that cannot hang the agent.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::files::name_of;
use super::variable;
use crate::shared::environment::MARKERS;

pub const SHIMS: [&str; 3] = ["srun", "mpirun", "mpiexec"];
/// The copy of the agent that the shims link to.
pub const SHIM_TARGET: &str = ".launchwatch-agent";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub fn is_shim(path: &Path) -> bool {
    SHIMS.contains(&name_of(path))
        && path.canonicalize().is_ok_and(|real| real.ends_with(SHIM_TARGET))
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The programs that a name could stand for, in the order that a shell would try them, without shims.
pub fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let path =
        if name.contains('/') { String::new() } else { variable("PATH").unwrap_or_default() };
    let candidates: Vec<_> = path.split(':').map(|folder| Path::new(folder).join(name)).collect();
    candidates.into_iter().filter(|path| is_program(path) && !is_shim(path))
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

/// Whether a file is compiled, and so is no script.
pub fn is_binary(path: &Path) -> bool {
    let mut magic = [0; 4];
    let file = std::fs::File::open(path);
    file.and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

/// What a command prints, whatever its status; nothing if it does not start or takes too long.
pub fn output(command: &mut Command) -> Option<String> {
    command.env_remove("LD_PRELOAD").env_remove(MARKERS).env_remove("LAUNCHWATCH_TOKEN");
    command.env("LC_ALL", "C").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let (stdout, (sender, receiver)) = (child.stdout.take()?, mpsc::channel());
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        sender.send(bytes)
    });
    let bytes = receiver.recv_timeout(TIMEOUT);
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.wait();
    Some(String::from_utf8_lossy(&bytes.ok()?).into_owned())
}
