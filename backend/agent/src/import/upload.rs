//! Sends launches in batches. Nothing is spooled: the input is still there to be read again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use launchwatch_model::Report;

use super::Skip;
use super::tally::Tally;
use crate::config::Config;
use crate::privacy::{Scrubbed, Secrets};
use crate::send::server::{Server, Setback};

/// Under the megabyte that nginx takes by default.
const BATCH_BYTES: usize = 900 << 10;
const PATIENCE: Duration = Duration::from_secs(3600);
/// For a server that has answered before, and may be restarting.
const RETRIES: [u64; 4] = [1, 4, 15, 40];

#[derive(Clone, Copy, Default)]
pub struct Stored {
    pub new: u64,
    pub unchanged: u64,
    pub repeats: u64,
    pub simplified: u64,
}

struct Waiting {
    name: String,
    line: u64,
    report: Scrubbed<Report>,
}

pub struct Upload {
    server: Server,
    secrets: Secrets,
    waiting: Vec<Waiting>,
    bytes: usize,
    pub stored: Stored,
}

impl Upload {
    pub fn new(config: &Config) -> Result<Self> {
        let (waiting, bytes, stored) = Default::default();
        Ok(Self {
            server: Server::new(config)?,
            secrets: Secrets::here(config),
            waiting,
            bytes,
            stored,
        })
    }

    pub fn add(&mut self, name: &str, line: u64, report: &Report, tally: &mut Tally) -> Result<()> {
        let json = serde_json::to_string(report)?;
        if self.bytes + json.len() > BATCH_BYTES {
            self.send(tally)?;
        }
        self.bytes += json.len() + 1;
        self.waiting.push(Waiting {
            name: name.into(),
            line,
            report: Scrubbed::new(report.clone(), &self.secrets),
        });
        Ok(())
    }

    pub fn send(&mut self, tally: &mut Tally) -> Result<()> {
        let batch = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        self.deliver(&batch, tally).context("the import stopped; running it again is safe")
    }

    fn deliver(&mut self, batch: &[Waiting], tally: &mut Tally) -> Result<()> {
        let Some(first) = batch.first() else { return Ok(()) };
        let deadline = Instant::now() + PATIENCE;
        let has_answered = self.stored.new + self.stored.unchanged > 0;
        let mut retries = RETRIES.into_iter().filter(|_| has_answered).map(Duration::from_secs);
        let receipt = loop {
            let setback = match self
                .server
                .post_all(batch.iter().map(|waiting| &waiting.report), Instant::now() + PATIENCE)
            {
                Ok(receipt) => break receipt,
                Err(setback) => setback,
            };
            let pause = match setback {
                Setback::TooLarge if batch.len() == 1 => {
                    tally.skip(&first.name, first.line, refused("too large"));
                    return Ok(());
                }
                Setback::TooLarge => {
                    let mut halves = batch.chunks(batch.len().div_ceil(2));
                    return halves.try_for_each(|half| self.deliver(half, tally));
                }
                Setback::Busy(pause) => Some(pause),
                Setback::Failed(_) | Setback::Choked(_) => retries.next(),
                Setback::Forbidden(_) => None,
            };
            let error = anyhow::Error::from(setback);
            let left = deadline.saturating_duration_since(Instant::now());
            let Some(pause) = pause.filter(|&pause| pause < left) else { return Err(error) };
            tally.note(&format!("Waiting {} s: {error:#}", pause.as_secs()));
            std::thread::sleep(pause);
        };
        self.stored.new += receipt.stored.unwrap_or_default();
        self.stored.unchanged += receipt.unchanged;
        self.stored.repeats += receipt.repeats;
        self.stored.simplified += receipt.simplified;
        for rejection in receipt.rejected {
            if let Some(launch) = batch.get(rejection.index) {
                tally.skip(&launch.name, launch.line, refused(&rejection.error));
            }
        }
        Ok(())
    }
}

fn refused(cause: &str) -> Skip {
    Skip::fault("refused by the server", cause)
}
