//! The detached process that prepares a launch, carries its output and sees its report off.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use super::args::Args;
use super::channel::{Channel, FromWatcher, ToWatcher};
use super::monitor::{Event, Monitor};
use super::relay::{Relays, Stream};
use super::reporter::Reporter;
use super::signals;
use crate::config::Config;
use crate::launchers::CommandLine;
use crate::observe::inject::Place;
use crate::observe::launch::Launch;
use crate::observe::output::Output;
use crate::observe::output_files::OutputFiles;
use crate::observe::sightings::Sightings;
use crate::schedulers::Job;
use crate::send::delivery::FINISHING_LOCK;
use crate::state::StateDir;
use crate::system::files::remove_stale;
use crate::system::processes::{self, Process};

/// A launch that outlives a signal by this long has shrugged it off.
const SIGNAL_MEMORY: Duration = Duration::from_secs(600);
/// Signals that follow each other this closely are one attempt to end the launch.
const SIGNAL_BURST: Duration = Duration::from_secs(10);
const ORPHAN_POLL: Duration = Duration::from_millis(50);
/// An agent and a launcher that die within this time were killed together.
const KILLED_TOGETHER: Duration = Duration::from_millis(200);
const ABANDONED_AFTER: Duration = Duration::from_secs(14 * 24 * 3600);

pub fn run(
    args: &Args,
    config_file: Option<&Path>,
    command: CommandLine,
    streams: Vec<Stream>,
    front: Channel,
) {
    // Out of reach of Ctrl-C, and of whatever kills the launch's process group.
    let _ = rustix::process::setsid();
    let (config, mut trouble) = match Config::load(config_file) {
        Ok(config) => (config, None),
        Err(error) => (Config::without_files(), Some(error)),
    };
    let state = StateDir::open(&config).ok();
    let place = match &args.slot {
        _ if !config.preload || args.no_preload || command.starts_container() => None,
        Some(slot) => Some(slot.place.clone()),
        None => state
            .as_ref()
            .and_then(|state| Place::in_state(state).map_err(|error| trouble = Some(error)).ok()),
    };
    let files = OutputFiles::before(&command);
    let catalogue = config.catalogue().map_err(|error| trouble = Some(error)).unwrap_or_default();

    let (front, output, is_srun) =
        (Arc::new(front), Arc::new(Output::new(&catalogue)), command.is_srun());
    let (observer, told) = (output.clone(), front.clone());
    let observe = move |stream, bytes: &[u8]| observer.push(stream, bytes);
    let tell = move |message| told.send(&message);
    let Ok(relays) = Relays::start(streams, observe, tell) else { return };
    let injection = place.as_ref().map(|place| place.for_launcher(&config, &command));
    front.send(&FromWatcher::Prepared(injection.unwrap_or_default()));

    let (events, monitor_events) = mpsc::channel();
    let (finishing, lock_held) = mpsc::channel();
    // A container, like a job, ends all of its processes with its first.
    let holds_job = Job::current().id.is_some() || Process::this().is_in_container();
    std::thread::scope(|scope| {
        let monitor = std::thread::Builder::new().spawn_scoped(scope, || {
            let mut reporter = Reporter::start(&config, state.as_ref(), args.slot.as_ref());
            reporter.note(trouble.as_ref());
            let launch = Launch::here(command, &config, &catalogue, state.as_ref());
            let sightings = Sightings::of(place.map(|place| place.markers));
            let source = sightings.own_folder().map(Path::to_owned);
            let monitor = Monitor::new(
                launch,
                &output,
                files,
                sightings,
                args.hang_after.or(config.hang_after),
            );
            monitor.run(&{ monitor_events }, &mut reporter, args.kill_hung);
            drop(lock_held);
            reporter.finish(holds_job, || {
                front.send(&FromWatcher::Finished);
                if let Some(markers) = source {
                    let _ = std::fs::remove_dir_all(&markers);
                    markers.parent().inspect(|all| remove_stale(all, ABANDONED_AFTER));
                }
            });
        });
        let end = follow(&front, &output, &events, is_srun);
        relays.drain();
        front.send(&FromWatcher::Drained);
        // `flush` waits for this lock, which the monitor drops once the last report is spooled.
        if let Some(lock) = state.as_ref().and_then(|state| state.lock(FINISHING_LOCK).ok()) {
            lock.share(Instant::now() + Duration::from_secs(1));
            let _ = finishing.send(lock);
        }
        drop(finishing);
        if events.send(end).is_err() || !holds_job {
            front.send(&FromWatcher::Finished);
        }
        let _ = monitor.map(std::thread::ScopedJoinHandle::join);
    });
    relays.finish();
}

/// Waits for the launcher to end.
fn follow(front: &Channel, output: &Output, events: &Sender<Event>, is_srun: bool) -> Event {
    let (mut launcher, mut signalled) = (None, None::<(i32, Instant, String)>);
    let status = loop {
        let _ = events.send(match front.receive(None) {
            Ok(Some(ToWatcher::Started(pid))) => Event::Started(*launcher.insert(pid)),
            Ok(Some(ToWatcher::NotStarted(complaint))) => Event::NotStarted(complaint),
            Ok(Some(ToWatcher::Signalled(signal))) => {
                let first = signalled.filter(|(_, at, _)| at.elapsed() < SIGNAL_BURST);
                signalled = Some((
                    signal,
                    Instant::now(),
                    first.map_or_else(|| output.text(), |(.., text)| text),
                ));
                Event::Signalled
            }
            Ok(Some(ToWatcher::Ended(status))) => break Some(ExitStatus::from_raw(status)),
            Ok(None) | Err(_) => break None,
        });
    };
    let was_killed = match status {
        Some(status) => status.signal().is_some_and(|signal| {
            signals::is_ending(signal) || [libc::SIGKILL, libc::SIGPIPE].contains(&signal)
        }),
        None => {
            let orphaned = Instant::now();
            while launcher.is_some_and(processes::is_running) {
                std::thread::sleep(ORPHAN_POLL);
            }
            orphaned.elapsed() <= KILLED_TOGETHER + ORPHAN_POLL
        }
    };
    // One Ctrl-C only makes srun print its status.
    let was_enquiry =
        |signal| is_srun && signal == libc::SIGINT && status.is_some_and(|status| status.success());
    let signalled =
        signalled.filter(|(signal, at, _)| at.elapsed() < SIGNAL_MEMORY && !was_enquiry(*signal));
    let interrupted_after =
        signalled.map(|(.., text)| text).or_else(|| was_killed.then(|| output.text()));
    Event::Ended(status.map(signals::exit_code), interrupted_after)
}
