//! What `/proc` shows of a launcher and its descendants, and whether a task still runs.

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use super::files::read_text;

/// Enough for a launcher and the scripts above it; the rest would be ranks.
const MAX_PROCESSES: usize = 256;
const LISTEN: &str = "0A";

/// The name and the state letter.
fn status(pid: i32) -> Option<(String, char)> {
    let line = read_text(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
    Some((name.to_owned(), rest.chars().next()?))
}

fn children(pid: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}

/// Nearest first.
pub fn family(root: i32) -> impl Iterator<Item = i32> {
    let mut queue = std::collections::VecDeque::from([root]);
    let next = move || queue.pop_front().inspect(|&pid| queue.extend(children(pid)));
    std::iter::from_fn(next).take(MAX_PROCESSES)
}

pub fn words(pid: i32) -> Option<Vec<String>> {
    let text = read_text(format!("/proc/{pid}/cmdline")).ok()?;
    Some(text.split_terminator('\0').map(String::from).collect())
}

pub fn executable(pid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

fn is_srun(pid: &i32) -> bool {
    executable(*pid).is_some_and(|path| path.ends_with("srun"))
}

pub fn is_running(pid: i32) -> bool {
    status(pid).is_some_and(|(_, state)| state != 'Z')
}

pub fn is_stopped(pid: i32) -> bool {
    status(pid).is_some_and(|(_, state)| matches!(state, 'T' | 't'))
}

/// A process as it knows itself.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// What `/proc/self/ns/pid` links to, or empty.
    #[serde(default)]
    pub namespace: String,
}

impl Process {
    pub fn this() -> Self {
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        Self { pid: std::process::id().cast_signed(), namespace: namespace.display().to_string() }
    }

    /// The kernel gives the machine's own PID namespace a fixed number.
    pub fn is_in_container(&self) -> bool {
        !["", "pid:[4026531836]"].contains(&&*self.namespace)
    }

    /// Its id here. None if it is in a PID namespace of its own, where its id means nothing to us.
    pub fn pid_here(&self) -> Option<i32> {
        static OWN: std::sync::LazyLock<Process> = std::sync::LazyLock::new(Process::this);
        (self.namespace.is_empty() || self.namespace == OWN.namespace).then_some(self.pid)
    }

    /// None if `/proc` hides the answer.
    pub fn exists(&self, owner: u32) -> Option<bool> {
        if let Some(pid) = self.pid_here() {
            let answer = Pid::from_raw(pid.max(0)).map(test_kill_process);
            return Some(answer.is_some_and(|answer| answer != Err(rustix::io::Errno::SRCH)));
        }
        fs::metadata("/proc/1/status").ok()?;
        // Another user's namespaces cannot be told apart, so any of them will do.
        let (owner, pid) = (format!("\nUid:\t{owner}\t"), format!("\t{}", self.pid));
        let is_it = |status: String| {
            let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:\t"));
            status.contains(&owner) && ids.is_some_and(|ids| ids.ends_with(&pid))
        };
        let entries = fs::read_dir("/proc").ok()?.flatten();
        Some(entries.flat_map(|entry| read_text(entry.path().join("status"))).any(is_it))
    }
}

/// Whether an `srun` is still without a step. It says so only after a minute or more, and
/// `mpirun` hides even that; but as soon as it has one, it forks a copy of itself to guard it.
pub fn awaits_step(root: i32) -> bool {
    let all: Vec<_> = family(root).filter(is_srun).map(|pid| (pid, children(pid))).collect();
    let is_guard = |pid| all.iter().any(|(_, children)| children.contains(pid));
    all.iter().any(|(pid, children)| !is_guard(pid) && !children.iter().any(is_srun))
}

/// Who has connected to a launcher. Each node that runs its tasks does, to carry their output.
pub fn callers(launcher: i32) -> BTreeSet<IpAddr> {
    let descriptors = fs::read_dir(format!("/proc/{launcher}/fd")).into_iter().flatten().flatten();
    let own: BTreeSet<_> = descriptors.flat_map(|it| fs::read_link(it.path())).collect();
    let tables =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/{launcher}/net/{name}")));
    let sockets = tables.iter().flatten().flat_map(|table| table.lines()).filter_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [_, local, peer, state, _, _, _, _, _, inode, ..] = fields[..] else { return None };
        let is_own = own.contains(Path::new(&format!("socket:[{inode}]")));
        is_own.then_some((local.split_once(':')?.1, peer.split_once(':')?.0, state))
    });
    let (listening, others): (Vec<_>, Vec<_>) = sockets.partition(|(.., state)| *state == LISTEN);
    let inbound = others.iter().filter(|(port, ..)| listening.iter().any(|it| it.0 == *port));
    inbound.filter_map(|(_, peer, _)| address(peer)).filter(|peer| !peer.is_loopback()).collect()
}

/// The kernel prints an address as 32-bit words in its own byte order.
fn address(hex: &str) -> Option<IpAddr> {
    let word = |at| Some(u32::from_str_radix(hex.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..hex.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let long = <[u8; 16]>::try_from(&bytes[..]).map(|it| IpAddr::from(it).to_canonical());
    long.or(<[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from)).ok()
}
