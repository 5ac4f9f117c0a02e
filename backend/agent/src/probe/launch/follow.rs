//! Runs a launcher, reads its ranks' marks, and ends it when they stop coming.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use launchwatch_model::explain::Catalogue;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::Order;
use crate::observe::output::Output;
use crate::probe::marks::{Mark, Phase, Progress};
use crate::probe::{interrupted, watch_for_signals};

const TICK: Duration = Duration::from_millis(20);
/// For the other ranks and the launcher to have their say, once the result is certain.
const LAST_WORDS: Duration = Duration::from_secs(5);
/// For the launcher to end its ranks.
const KILL_GRACE: Duration = Duration::from_secs(8);
const MAX_LINE_BYTES: u64 = 16 * 1024;
const QUEUED_LINES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(Option<i32>),
    Overdue,
    CalledOff,
}

pub struct Followed {
    pub progress: Progress,
    /// The launch stack's messages, without those that ending the launch brought on.
    pub messages: String,
    /// The last line that is no mark.
    pub last_words: Option<String>,
    pub ending: Ending,
    /// Until every rank was through `MPI_Init`, without the TCP test.
    pub startup: Option<Duration>,
    pub longest_pause: Duration,
}

enum Event {
    Line(usize, Vec<u8>),
    InputClosed,
}

fn read_lines(
    stream: usize,
    source: Option<impl Read + Send + 'static>,
    events: SyncSender<Event>,
) {
    thread::spawn(move || {
        let (mut source, mut line) = (BufReader::new(source?), Vec::new());
        while (&mut source).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()? > 0 {
            // Read on even if nobody listens, or the launcher could not say goodbye.
            let _ = events.send(Event::Line(stream, std::mem::take(&mut line)));
        }
        Some(())
    });
}

/// How long the launch may now go without a mark.
fn allowance(progress: &Progress, is_cut: bool, deadline: Duration) -> Duration {
    if progress.is_doomed() || progress.has_passed() {
        deadline.min(LAST_WORDS)
    } else if is_cut {
        deadline / 2
    } else {
        deadline
    }
}

pub fn follow(mut command: Command, order: &Order, catalogue: &Catalogue) -> Result<Followed> {
    watch_for_signals()?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut launcher =
        command.spawn().with_context(|| format!("cannot run {}", order.command[0]))?;
    let (sender, events) = mpsc::sync_channel(QUEUED_LINES);
    read_lines(0, launcher.stdout.take(), sender.clone());
    read_lines(1, launcher.stderr.take(), sender.clone());
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        sender.send(Event::InputClosed)
    });

    let output = Output::new(catalogue);
    let (mut progress, mut last_words) = (Progress::new(order.nodes.len()), None);
    let (began, mut reached) = (Instant::now(), std::collections::BTreeMap::new());
    let (mut pause, mut longest_pause, mut last_look) = (Duration::ZERO, Duration::ZERO, began);
    let (mut status, mut is_cut) = (None, None);
    let ending = loop {
        match events.recv_timeout(TICK) {
            Ok(Event::InputClosed) => break Ending::CalledOff,
            Ok(Event::Line(stream, bytes)) => {
                let line = String::from_utf8_lossy(&bytes);
                if let Some((node, mark)) = Mark::parse(&line) {
                    progress.add(node, mark);
                    reached.entry(progress.phase()).or_insert(began.elapsed());
                    longest_pause = longest_pause.max(std::mem::take(&mut pause));
                } else {
                    output.push(stream, &bytes);
                    last_words =
                        line.contains(char::is_alphabetic).then(|| line.into()).or(last_words);
                }
            }
            // Its output may stay open in a child, so one quiet tick after its end has to do.
            Err(_) => match status {
                Some(code) => break Ending::Exited(code),
                None => status = launcher.try_wait()?.map(|status| status.code()),
            },
        }
        // Time in which this process did not run, as in a suspended job, is not held against it.
        pause += std::mem::replace(&mut last_look, Instant::now()).elapsed().min(10 * TICK);
        let is_cut =
            progress.phase() >= Phase::Init && *is_cut.get_or_insert_with(|| progress.has_cut());
        if interrupted() {
            break Ending::CalledOff;
        } else if pause > allowance(&progress, is_cut, order.deadline) {
            break Ending::Overdue;
        }
    };
    drop(events);
    stop(launcher);

    let at = |phase| reached.range(phase..).next().map(|(_, time)| *time);
    let startup = || Some(at(Phase::Exchange)? - (at(Phase::Init)? - at(Phase::Reach)?));
    let messages = output.text();
    Ok(Followed { startup: startup(), progress, messages, last_words, ending, longest_pause })
}

fn stop(mut launcher: Child) {
    let (pid, asked) = (Pid::from_child(&launcher), Instant::now());
    let mut is_running = || matches!(launcher.try_wait(), Ok(None));
    // The launcher alone, so that its helpers can still reach the ranks.
    if is_running() {
        let _ = kill_process(pid, Signal::TERM);
    }
    while is_running() && asked.elapsed() < KILL_GRACE {
        thread::sleep(TICK);
    }
    let _ = kill_process_group(pid, Signal::KILL);
    let _ = launcher.wait();
}
