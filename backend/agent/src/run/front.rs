//! The process that the user started: the launcher's parent.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::args::Args;
use super::channel::{Channel, FromWatcher, ToWatcher};
use super::fork::fork;
use super::relay::{self, Relays, Stream};
use super::signals::{self, Signals};
use super::watcher;
use crate::config::switch;
use crate::launchers::CommandLine;
use crate::observe::inject::Injection;

/// How long a hung file system can hold up a launch before it goes ahead unobserved.
const PREPARATION_LIMIT: Duration = Duration::from_secs(1);
/// The same at the end, once the output has been passed on.
const FINISHING_LIMIT: Duration = Duration::from_secs(2);

fn command(words: &[OsString], injection: Injection) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(injection);
    signals::restore_in(&mut command);
    command
}

/// The status and message that a shell gives for a command that it cannot run.
fn not_started(words: &[OsString], error: &std::io::Error) -> (i32, String) {
    let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
    let cause = error.to_string();
    let cause = cause.split(" (os error").next().unwrap_or_default();
    (code, format!("launchwatch-agent: {}: {cause}", words[0].display()))
}

pub fn run_unobserved(words: &[OsString]) -> ! {
    let (code, message) = not_started(words, &command(words, Injection::default()).exec());
    complain(&message);
    std::process::exit(code)
}

fn complain(message: &str) {
    let _ = rustix::io::write(std::io::stderr(), format!("{message}\n").as_bytes());
}

pub fn run(args: &Args, config_file: Option<&Path>) -> ! {
    let words = args.command.iter().map(|word| word.to_string_lossy().into_owned());
    let launcher = CommandLine::find(words.collect());
    if switch("LAUNCHWATCH_DISABLE") == Some(true) || launcher.is_enquiry() {
        run_unobserved(&args.command)
    }
    match Front::prepare(args, config_file, launcher) {
        Some((front, command)) => signals::exit_as(front.launch(command, &args.command)),
        None => run_unobserved(&args.command),
    }
}

struct Front {
    signals: Signals,
    /// None once the watcher has died.
    watcher: Option<Channel>,
    /// The same streams that the watcher carries, held in case it dies.
    spares: Vec<Option<Stream>>,
    own_relays: Option<Relays>,
    /// None unless it is running.
    launcher: Option<Pid>,
}

impl Front {
    fn prepare(
        args: &Args,
        config_file: Option<&Path>,
        launcher: CommandLine,
    ) -> Option<(Self, Command)> {
        let (streams, [stdout, stderr]) = relay::connect(&launcher).ok()?;
        let (ours, theirs) = Channel::pair().ok()?;
        let mut keep: Vec<_> = streams.iter().flat_map(Stream::descriptors).collect();
        keep.push(theirs.as_raw_fd());
        let mut signals = Signals::block().ok()?;
        let mut handed_over = Some(streams);
        let watcher = fork(c"lw-watcher", &keep, || {
            watcher::run(
                args,
                config_file,
                launcher,
                handed_over.take().unwrap_or_default(),
                theirs,
            );
        })?;
        signals.add_witness();
        let Ok(Some(FromWatcher::Prepared(injection))) = ours.receive(Some(PREPARATION_LIMIT))
        else {
            let _ = kill_process(watcher, Signal::KILL);
            return None;
        };
        let mut command = command(&args.command, injection);
        if let Some(stdout) = stdout {
            command.stdout(stdout);
        }
        if let Some(stderr) = stderr {
            command.stderr(stderr);
        }
        let spares = handed_over?.into_iter().map(Some).collect();
        Some((
            Self { signals, watcher: Some(ours), spares, own_relays: None, launcher: None },
            command,
        ))
    }

    fn launch(mut self, mut command: Command, words: &[OsString]) -> ExitStatus {
        let early = self.signals.take_early();
        let spawned = command.spawn().map(|child| Pid::from_child(&child));
        drop(command);
        let status = match spawned {
            Ok(launcher) => {
                self.tell(&ToWatcher::Started(launcher.as_raw_pid()));
                self.launcher = Some(launcher);
                let status = self.supervise(launcher, early);
                self.launcher = None;
                status
            }
            Err(error) => {
                let (code, message) = not_started(words, &error);
                complain(&message);
                self.tell(&ToWatcher::NotStarted(message));
                ExitStatus::from_raw(code << 8)
            }
        };
        self.tell(&ToWatcher::Ended(status.into_raw()));
        self.signals.dismiss_witness();
        self.wait_for_output();
        status
    }

    fn tell(&mut self, message: &ToWatcher) {
        self.watcher.iter().for_each(|watcher| watcher.send(message));
    }

    fn supervise(&mut self, launcher: Pid, early: Vec<i32>) -> ExitStatus {
        self.tell_of_signals(&early);
        early.into_iter().for_each(|signal| signals::send(launcher, signal));
        loop {
            match waitpid(Some(launcher), WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((_, status))) => match status.stopping_signal() {
                    Some(signal) => self.signals.stop_with_launcher(signal),
                    None => return ExitStatus::from_raw(status.as_raw()),
                },
                _ => {
                    self.next_event(None);
                    let received = self.signals.received();
                    self.tell_of_signals(&received);
                    self.signals.pass_on(received, launcher);
                }
            }
        }
    }

    fn tell_of_signals(&mut self, received: &[i32]) {
        if let Some(&signal) = received.iter().find(|&&signal| signals::is_ending(signal)) {
            self.tell(&ToWatcher::Signalled(signal));
        }
    }

    /// Output is waited for as long as its reader takes, unless someone asks the agent to end.
    fn wait_for_output(&mut self) {
        let mut deadline = None;
        while self.watcher.is_some() && deadline.is_none_or(|it| Instant::now() < it) {
            let event = self.next_event(deadline);
            if matches!(event, Some(FromWatcher::Finished)) {
                return;
            }
            let is_hurried = self.signals.received().into_iter().any(signals::is_ending);
            if is_hurried || matches!(event, Some(FromWatcher::Drained)) {
                deadline = deadline.or(Some(Instant::now() + FINISHING_LIMIT));
            }
        }
        self.own_relays.iter().for_each(Relays::drain);
    }

    /// Waits for a signal or a message.
    fn next_event(&mut self, deadline: Option<Instant>) -> Option<FromWatcher> {
        let mut sources = vec![PollFd::new(&self.signals, PollFlags::IN)];
        sources.extend(self.watcher.iter().map(|watcher| PollFd::new(watcher, PollFlags::IN)));
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        poll(&mut sources, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()).ok()?;
        sources.get(1).filter(|watcher| !watcher.revents().is_empty())?;
        match self.watcher.as_mut()?.receive(None) {
            Ok(Some(FromWatcher::Closed(stream))) => self.spares[stream] = None,
            Ok(Some(FromWatcher::TooLarge)) => self
                .launcher
                .into_iter()
                .for_each(|launcher| signals::send(launcher, libc::SIGXFSZ)),
            Ok(message) => return message,
            Err(_) => {
                self.watcher = None;
                let streams = self.spares.drain(..).flatten().collect();
                self.own_relays = Relays::start(streams, |_, _| {}, |_| {}).ok();
            }
        }
        None
    }
}
