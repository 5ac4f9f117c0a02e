//! Gives the launcher each signal exactly as often as it would get it without the agent.
//!
//! The launcher shares the agent's process group, so what is sent to the group, as Ctrl-C is,
//! has already reached it; a second SIGINT would make `srun` abort. The kernel does not say how a
//! signal was addressed, so an idle witness process in the group is asked whether it got it too.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::process::{Pid, Signal, WaitOptions, getpgid, getpgrp, kill_process, waitpid};

use super::channel::Channel;
use super::fork::fork;

/// `timeout` and Slurm signal one process after another.
const SENDER_TIME: Duration = Duration::from_millis(10);
const WITNESS_PATIENCE: Duration = Duration::from_secs(1);

struct Inherited {
    mask: libc::sigset_t,
    ignored: [(i32, bool); 6],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Runs before Rust's runtime, which overwrites how SIGPIPE is handled.
#[used]
#[unsafe(link_section = ".init_array")]
static RECORD_INHERITED: extern "C" fn() = {
    extern "C" fn record() {
        // SAFETY: both calls only fill in the structures given.
        INHERITED.get_or_init(|| unsafe {
            let (mut mask, mut action) = (mem::zeroed(), mem::zeroed::<libc::sigaction>());
            libc::sigprocmask(libc::SIG_BLOCK, ptr::null(), &raw mut mask);
            let ignored = [SIGPIPE, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM].map(|signal| {
                libc::sigaction(signal, ptr::null(), &raw mut action);
                (signal, action.sa_sigaction == libc::SIG_IGN)
            });
            Inherited { mask, ignored }
        });
    }
    record
};

/// Makes a command start with the signal handling that the agent itself was given.
pub fn restore_in(command: &mut Command) {
    let Some(Inherited { mask, ignored }) = INHERITED.get() else { return };
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            for &(signal, is_ignored) in ignored {
                libc::signal(signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL });
            }
            libc::sigprocmask(libc::SIG_SETMASK, mask, ptr::null_mut());
            Ok(())
        })
    };
}

/// Whether a signal asks the launch to end. Under `nohup`, SIGHUP does not.
pub fn is_ending(signal: i32) -> bool {
    let is_ignored = INHERITED.get().is_some_and(|it| it.ignored.contains(&(signal, true)));
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM].contains(&signal) && !is_ignored
}

pub fn send(process: Pid, signal: i32) {
    // SAFETY: kill takes any numbers.
    unsafe { libc::kill(process.as_raw_pid(), signal) };
}

/// Lets a blocked signal have its default effect on this process.
fn suffer(signal: i32) {
    // SAFETY: the set is initialised before use, and the default action needs no handler.
    unsafe {
        let mut only = mem::zeroed();
        libc::sigaddset(&raw mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &raw const only, ptr::null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &raw const only, ptr::null_mut());
    }
}

pub fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // The agent's own core file would overwrite the launcher's.
        let _ =
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        suffer(signal);
    }
    std::process::exit(exit_code(status))
}

/// As a shell shows it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn pending(queue: &OwnedFd) -> Vec<i32> {
    let mut info = [0; size_of::<libc::signalfd_siginfo>()];
    let next = || {
        rustix::io::read(queue, &mut info).ok()?;
        info.first_chunk().map(|number| i32::from_ne_bytes(*number))
    };
    std::iter::from_fn(next).filter(|&signal| signal != SIGCHLD).collect()
}

pub struct Signals {
    queue: OwnedFd,
    witness: Option<(Pid, Channel)>,
    /// Seen by the witness, and not yet matched with one that the agent received.
    sent_to_group: BTreeSet<i32>,
    asked_to_stop: bool,
}

impl Signals {
    /// From here on, signals wait in a queue. Processes forked later have them blocked too.
    pub fn block() -> io::Result<Self> {
        // SAFETY: the set is initialised before use, and the descriptor is new.
        let queue = unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&raw mut all);
            let queue = libc::signalfd(-1, &raw const all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if queue < 0 {
                return Err(io::Error::last_os_error());
            }
            // With SIGCHLD ignored, the launcher's exit status would be thrown away.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &raw const all, ptr::null_mut());
            OwnedFd::from_raw_fd(queue)
        };
        Ok(Self { queue, witness: None, sent_to_group: BTreeSet::new(), asked_to_stop: false })
    }

    pub fn add_witness(&mut self) {
        let Ok((ours, theirs)) = Channel::pair() else { return };
        let witness = fork(c"lw-witness", &[theirs.as_raw_fd(), self.queue.as_raw_fd()], || {
            while let Ok(Some(())) = theirs.receive(None) {
                theirs.send(&pending(&self.queue));
            }
        });
        self.witness = witness.map(|pid| (pid, ours));
    }

    /// It dies while the launch's last output is passed on.
    pub fn dismiss_witness(&self) {
        if let Some((witness, _)) = self.witness {
            let _ = kill_process(witness, Signal::KILL);
        }
    }

    pub fn received(&self) -> Vec<i32> {
        pending(&self.queue)
    }

    /// The signals that came before the launcher existed, which it must get however they were sent.
    pub fn take_early(&mut self) -> Vec<i32> {
        let early = self.received();
        if !early.is_empty() {
            self.ask_witness();
            self.sent_to_group.clear();
        }
        early
    }

    fn ask_witness(&mut self) {
        if let Some((_, channel)) = &self.witness {
            channel.send(&());
            let seen = channel.receive::<Vec<i32>>(Some(WITNESS_PATIENCE));
            self.sent_to_group.extend(seen.into_iter().flatten().flatten());
        }
    }

    pub fn pass_on(&mut self, received: Vec<i32>, launcher: Pid) {
        if received.is_empty() {
            return;
        }
        std::thread::sleep(SENDER_TIME);
        let mut signals = received;
        for later in self.received() {
            signals.extend((!signals.contains(&later)).then_some(later));
        }
        self.ask_witness();
        let shares_group = getpgid(Some(launcher)) == Ok(getpgrp());
        for signal in signals {
            self.asked_to_stop |= signal == SIGTSTP;
            if !(self.sent_to_group.remove(&signal) && shares_group) {
                send(launcher, signal);
            }
        }
    }

    /// A shell waits for the agent to stop. A debugger's SIGSTOP is not followed, since its
    /// SIGCONT would not reach the agent.
    pub fn stop_with_launcher(&mut self, signal: i32) {
        if mem::take(&mut self.asked_to_stop) || [SIGTSTP, SIGTTIN, SIGTTOU].contains(&signal) {
            suffer(signal);
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.dismiss_witness();
        if let Some((witness, _)) = self.witness {
            let _ = waitpid(Some(witness), WaitOptions::empty());
        }
    }
}
