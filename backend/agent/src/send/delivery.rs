//! Hands spooled reports to the server, and removes each only once the server has stored it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};

use super::pause;
use super::server::{REQUEST_TIMEOUT, Server, Setback};
use super::spool::{Entry, Spool, cluster_key};
use crate::config::Config;
use crate::state::{Chore, StateDir};
use crate::system::boot::Boot;
use crate::system::files::{read_text, write_whole};

const BATCH_BYTES: u64 = 512 * 1024;
/// Held, shared, by each agent whose launcher has ended and whose last report is not yet spooled.
pub const FINISHING_LOCK: &str = "finishing";
const SENDING_LOCK: &str = "sending";
/// Holds the time, in Unix milliseconds, before which the server has asked not to be called.
const PAUSE_FILE: &str = "retry-after";

#[derive(Default)]
struct Tally {
    delivered: usize,
    refusals: Vec<String>,
    /// By [`cluster_key`], the other clusters that the token is not good for.
    foreign: Vec<String>,
}

struct Delivery<'a> {
    server: &'a Server,
    deadline: Instant,
    tally: &'a mut Tally,
}

impl Delivery<'_> {
    fn send_all(&mut self, mut entries: &[Entry]) -> Result<(), Setback> {
        while !entries.is_empty() {
            let mut bytes = 0;
            let fitting = entries.iter().take_while(|entry| {
                bytes += entry.bytes;
                bytes <= BATCH_BYTES
            });
            let (batch, rest) = entries.split_at(fitting.count().max(1));
            self.send(batch)?;
            entries = rest;
        }
        Ok(())
    }

    fn send(&mut self, batch: &[Entry]) -> Result<(), Setback> {
        let (mut sent, mut items, boot) = (Vec::new(), Vec::new(), Boot::this());
        for entry in batch {
            let Ok(json) = fs::read_to_string(&entry.path).or_else(|error| match error.kind() {
                std::io::ErrorKind::NotFound => Err(()),
                _ => Ok(String::new()),
            }) else {
                continue;
            };
            // One file cut short by a crash must not spoil the whole request.
            if serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok() {
                sent.push(entry);
                items.push(with_clock(json, boot.and_then(|this| entry.boot.clock_now(this))));
            } else {
                self.refuse(entry, "the file is damaged")?;
            }
        }
        if sent.is_empty() {
            return Ok(());
        }
        let body = format!("[{}]", items.join(","));
        let post = |body: &str| self.server.post(body.as_bytes(), self.deadline);
        let mut reply = post(&body);
        if let Err(Setback::Choked(_)) = reply {
            // A report is to blame only if the server takes an empty request, and chokes on it twice.
            post("[]")?;
            if batch.len() == 1 {
                reply = post(&body);
            }
        }
        let rejected: BTreeMap<_, _> = match reply {
            Err(setback @ (Setback::TooLarge | Setback::Choked(_))) if batch.len() == 1 => {
                [(0, setback.to_string())].into()
            }
            Err(Setback::TooLarge | Setback::Choked(_)) => {
                return batch.chunks(batch.len().div_ceil(2)).try_for_each(|half| self.send(half));
            }
            reply => reply?.rejected.into_iter().map(|it| (it.index, it.error)).collect(),
        };
        for (index, entry) in sent.into_iter().enumerate() {
            if let Some(reason) = rejected.get(&index) {
                self.refuse(entry, reason)?;
            } else {
                entry.remove().map_err(|error| Setback::Failed(error.into()))?;
                self.tally.delivered += 1;
            }
        }
        Ok(())
    }

    fn refuse(&mut self, entry: &Entry, reason: &str) -> Result<(), Setback> {
        let kept = entry.path.with_extension("refused");
        self.tally.refusals.push(format!("{reason} (kept as {})", kept.display()));
        entry.set_aside().map_err(|error| Setback::Failed(error.into()))
    }
}

fn waiting(spool: &Spool) -> Result<Vec<Entry>> {
    Ok(spool.entries()?.into_iter().filter(|entry| !entry.refused).collect())
}

/// Works on the text, so that the fields of a newer agent's report pass through.
fn with_clock(json: String, clock_now: Option<DateTime<Utc>>) -> String {
    match json.strip_prefix("{\"").zip(clock_now) {
        Some((rest, time)) => format!("{{\"clock_now\":\"{time:?}\",\"{rest}"),
        None => json,
    }
}

/// A pause longer than any that is asked for was noted by a clock that was ahead.
fn pause_left(file: &Path) -> Option<Duration> {
    let until = DateTime::from_timestamp_millis(read_text(file).ok()?.parse().ok()?)?;
    (until - Utc::now()).to_std().ok().filter(|&left| left <= 2 * pause::LONGEST_RETRY_AFTER)
}

/// Sends this cluster's reports, unless another agent is doing so or the server asked for a pause.
/// Clusters often share a home directory, but not a token.
pub fn send_waiting(config: &Config, state: &StateDir) -> Result<()> {
    let refusal = send_or_set_aside(config, state)?.pop();
    refusal.map_or(Ok(()), |reason| bail!("a report was refused: {reason}"))
}

/// As [`send_waiting`], but gives the reasons for refusals, after which nothing waits either.
pub fn send_or_set_aside(config: &Config, state: &StateDir) -> Result<Vec<String>> {
    let (server, spool) = (Server::new(config)?, Spool::open(state, config)?);
    let cluster = cluster_key(&config.cluster());
    let pause_file = state.path.join(format!("{PAUSE_FILE}-{cluster}"));
    pause_left(&pause_file).map_or(Ok(()), |left| Err(Setback::Busy(left)))?;
    let mut tally = Tally::default();
    // The lock is let go before each listing, so that no report slips in unseen by either agent.
    let ours = || waiting(&spool).map(|all| all.into_iter().filter(|it| it.cluster == cluster));
    while ours()?.next().is_some() {
        let lock = state.lock(SENDING_LOCK)?;
        ensure!(lock.take(Instant::now() + Duration::from_secs(1)), "another agent is sending");
        let deadline = Instant::now() + 3 * REQUEST_TIMEOUT;
        let mut delivery = Delivery { server: &server, deadline, tally: &mut tally };
        let sent = delivery.send_all(&ours()?.collect::<Vec<_>>());
        if let Err(Setback::Busy(pause)) = sent {
            let until = (Utc::now() + pause).timestamp_millis();
            // On a full disk, only this agent knows of the pause.
            let _ = write_whole(&pause_file, until.to_string().as_bytes());
        }
        sent?;
    }
    Ok(tally.refusals)
}

/// Delivers every report of every cluster that the token is good for. Those of other clusters stay
/// for their own agents, and are no failure.
pub fn flush(config: &Config, timeout: Duration) -> Result<()> {
    let deadline = Instant::now() + timeout;
    let (mut tally, mut left, mut trouble) = (Tally::default(), Vec::new(), None);
    for state in StateDir::all(config)? {
        let spool = Spool::open(&state, config)?;
        let failure = flush_one(config, &state, &spool, deadline, &mut tally).err();
        state.set_trouble(Chore::Sending, failure.as_ref());
        trouble = failure.or(trouble);
        left.extend(waiting(&spool)?);
    }
    let foreign: Vec<_> = left.extract_if(.., |it| tally.foreign.contains(&it.cluster)).collect();
    println!("{} delivered, {} waiting", tally.delivered, left.len());
    for (cluster, count) in count_by_cluster(&foreign) {
        println!("{count} left for the cluster {cluster:?}, to which this token cannot write");
    }
    for refusal in &tally.refusals {
        eprintln!("refused: {refusal}");
    }
    ensure!(tally.refusals.is_empty(), "{} refused", tally.refusals.len());
    trouble.map_or(Ok(()), Err)
}

fn count_by_cluster(entries: &[Entry]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for report in entries.iter().filter_map(Entry::report) {
        *counts.entry(report.cluster).or_default() += 1;
    }
    counts
}

fn flush_one(
    config: &Config,
    state: &StateDir,
    spool: &Spool,
    deadline: Instant,
    tally: &mut Tally,
) -> Result<()> {
    let halfway = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 2;
    let all_spooled = state.lock(FINISHING_LOCK)?.take(halfway);
    let lock = state.lock(SENDING_LOCK)?;
    // An agent that is stuck on a dead server must not hold this up. The server ignores repeats.
    lock.take(halfway.min(Instant::now() + Duration::from_secs(2)));
    let own = cluster_key(&config.cluster());
    loop {
        let mut entries = waiting(spool)?;
        entries.retain(|entry| !tally.foreign.contains(&entry.cluster));
        if entries.is_empty() {
            ensure!(all_spooled, "a launch that has ended is still being written up");
            return Ok(());
        }
        entries.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        let mut delivery = Delivery { server: &Server::new(config)?, deadline, tally };
        let mut forbidden = None;
        for cluster in entries.chunk_by(|a, b| a.cluster == b.cluster) {
            match delivery.send_all(cluster) {
                Err(Setback::Busy(pause)) if pause < deadline - Instant::now() => {
                    std::thread::sleep(pause);
                }
                Err(Setback::Forbidden(_)) if cluster[0].cluster != own => {
                    delivery.tally.foreign.push(cluster[0].cluster.clone());
                }
                Err(setback @ Setback::Forbidden(_)) => forbidden = Some(setback),
                sent => sent?,
            }
        }
        forbidden.map_or(Ok(()), Err)?;
    }
}
