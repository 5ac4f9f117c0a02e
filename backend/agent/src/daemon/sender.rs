//! The daemon's calls to the server: spooled parts as they come, and heartbeats.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use launchwatch_model::heartbeat::{Heartbeat, Pace};

use super::context::Context;
use super::slurm;
use crate::privacy::{Scrubbed, Secrets};
use crate::send::delivery::send_or_set_aside;
use crate::send::pause;
use crate::send::server::{Server, pause_after};

const FIRST_RETRY: Duration = Duration::from_secs(1);
/// Until the server has named its own.
const USUAL_INTERVAL: Duration = Duration::from_secs(60);
/// Errors in slurmd's log bring a heartbeat forward, but no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(3);
/// The log names a new slurmd at once. This is for a log that cannot be read.
const SLURMD_RECHECK: Duration = Duration::from_secs(1800);
const CALL_TIME: Duration = Duration::from_secs(20);
const GOODBYE_TIME: Duration = Duration::from_secs(3);

pub struct Sender {
    context: Arc<Context>,
    server: Arc<Server>,
    interval: Duration,
    slurmd_asked: Option<Instant>,
}

fn heartbeat(context: &Context) -> Heartbeat {
    let mut beat = Heartbeat {
        cluster: context.cluster.clone(),
        node: context.node.clone(),
        boot: context.boot.clone(),
        clock_now: Some(chrono::Utc::now()),
        versions: slurm::installed_versions(context),
        ..Heartbeat::default()
    };
    context.status.fill(&mut beat);
    beat
}

pub fn say_goodbye(context: &Context, server: &Server) {
    let beat = Heartbeat { stopping: true, ..heartbeat(context) };
    if let Err(error) =
        server.beat(&Scrubbed::new(beat, &Secrets::here(&context.config)), GOODBYE_TIME)
    {
        eprintln!("cannot sign off: {error:#}");
    }
}

impl Sender {
    pub fn new(context: Arc<Context>, server: Arc<Server>) -> Self {
        Self { context, server, interval: USUAL_INTERVAL, slurmd_asked: None }
    }

    pub fn run(mut self, woken: &Receiver<()>) {
        let (mut next_beat, mut earliest_beat) = (Instant::now(), Instant::now());
        let (mut retry, mut complaint) = (FIRST_RETRY, String::new());
        loop {
            let due = if self.context.status.has_errors() {
                next_beat.min(earliest_beat)
            } else {
                next_beat
            };
            if woken.recv_timeout(due.saturating_duration_since(Instant::now()))
                == Err(RecvTimeoutError::Disconnected)
            {
                return;
            }
            // Parts go first: the server takes a heartbeat to mean that it has all of them.
            let mut outcome =
                send_or_set_aside(&self.context.config, &self.context.state).map(|refusals| {
                    if let Some(reason) = refusals.last() {
                        eprintln!("a report was refused: {reason}");
                    }
                });
            if outcome.is_ok() && Instant::now() >= due {
                outcome = self.beat().inspect(|()| {
                    next_beat = Instant::now() + pause::about(self.interval);
                    earliest_beat = Instant::now() + SHORTEST_INTERVAL;
                });
            }
            let Err(error) = outcome else {
                (retry, complaint) = (FIRST_RETRY, String::new());
                continue;
            };
            if complaint != error.to_string() {
                eprintln!("{error:#}");
                complaint = error.to_string();
            }
            std::thread::sleep(pause_after(&error, retry));
            (retry, next_beat) = ((retry * 2).min(self.interval), Instant::now());
        }
    }

    fn beat(&mut self) -> Result<()> {
        if self.slurmd_asked.is_none_or(|asked| asked.elapsed() > SLURMD_RECHECK) {
            self.slurmd_asked = Some(Instant::now());
            slurm::running_slurmd()
                .into_iter()
                .for_each(|it| self.context.status.set_running_slurmd(it));
        }
        let pace = self.send(&heartbeat(&self.context))?;
        self.interval = Duration::from_millis(pace.interval_ms.max(100));
        if let Some(excused) = pace.ask_slurm.then(slurm::excused_nodes).flatten() {
            self.send(&Heartbeat { excused: Some(excused), ..heartbeat(&self.context) })?;
        }
        Ok(())
    }

    fn send(&self, beat: &Heartbeat) -> Result<Pace> {
        let scrubbed = Scrubbed::new(beat.clone(), &Secrets::here(&self.context.config));
        self.server.beat(&scrubbed, CALL_TIME).inspect(|_| self.context.status.delivered(beat))
    }
}
