//! Merges launches from their parts as they fall due, and closes those whose nodes have gone.

use std::time::{Duration, Instant};

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use foldhash::HashMap;
use launchwatch_model::heartbeat::{INBOX_FULL, LogLine};
use launchwatch_model::hostlist::MAX_NODES;
use launchwatch_model::observation::{Observation, Presence, assemble, leader};
use launchwatch_model::{HostList, Outcome, Report, Startup};
use sha2::{Digest, Sha256};

use super::{Checker, Ingest};
use crate::Result;
use crate::compute::compute;
use crate::fleet::Fleet;
use crate::store::agents::{self, StoredAgent};
use crate::store::launches;
use crate::store::parts::{self, Assembly, StoredPart};

const POLL: Duration = Duration::from_millis(100);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);
const TIDYING: Duration = Duration::from_secs(60);
/// Between the clocks of a launch's nodes.
const CLOCK_SLACK: TimeDelta = TimeDelta::seconds(1);
/// Stands in `reporter`, where it is no node's name.
const MERGED: &str = "";

type Agents = HashMap<(String, String), StoredAgent>;

/// One launch's parts, and when each arrived.
#[derive(Default)]
struct Received {
    parts: Vec<Report>,
    times: Vec<DateTime<Utc>>,
    now: DateTime<Utc>,
    /// All that the parts name.
    nodes: HostList,
    errors: Vec<(String, LogLine)>,
}

impl Received {
    /// When slurmd may have logged a cause. None once every rank is known to be through start-up.
    fn span_in_doubt(&self) -> Option<[DateTime<Utc>; 2]> {
        let views = || self.parts.iter().filter_map(|report| report.part.as_ref());
        let startups = || views().filter_map(|part| Some(part.ranks.as_ref()?.startup));
        let is_through =
            startups().next().is_some() && startups().all(|it| it == Some(Startup::Complete));
        let has_succeeded = self.parts.iter().any(|report| report.exit_code == Some(0));
        let began =
            views().find_map(|part| DateTime::from_timestamp_millis(part.launcher.as_ref()?.began));
        let began = began.or(self.parts.iter().map(|report| report.started_at).min())?;
        let last_word = self.parts.iter().map(|report| report.revision).max()?;
        let ended = DateTime::from_timestamp_millis(last_word.cast_signed())?.max(began);
        let span = [began.checked_sub_signed(CLOCK_SLACK)?, ended.checked_add_signed(CLOCK_SLACK)?];
        // Postgres takes no time at all beyond its own range.
        (!is_through && !has_succeeded && span.iter().all(|it| (2000..10_000).contains(&it.year())))
            .then_some(span)
    }
}

pub async fn run(ingest: Ingest, fleet: Fleet) {
    let mut tidied = Instant::now();
    while !ingest.pool.is_closed() {
        let round = async {
            if tidied.elapsed() > TIDYING {
                tidied = Instant::now();
                parts::drop_expired(&ingest.pool).await?;
                agents::forget_old_news(&ingest.pool).await?;
            }
            merge_due(&ingest, &fleet).await
        };
        match round.await {
            Ok(0) => tokio::time::sleep(POLL).await,
            Ok(_) => {}
            Err(_) if ingest.pool.is_closed() => {}
            Err(error) => {
                tracing::error!("cannot merge the parts of launches: {error:?}");
                fleet.note_outage();
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

/// Returns how many launches were due.
async fn merge_due(ingest: &Ingest, fleet: &Fleet) -> Result<usize> {
    let mut transaction = parts::begin(&ingest.pool).await?;
    let mut assemblies = parts::claim_due(&mut transaction).await?;
    let count = assemblies.len();
    if count == 0 {
        return Ok(0);
    }
    let stored = parts::of(&mut transaction, &assemblies).await?;
    let mut received = compute(move || Ok(read(&stored, count))).await?;
    for (assembly, launch) in assemblies.iter().zip(&mut received) {
        if let Some(span) = launch.span_in_doubt() {
            launch.errors =
                agents::errors(&mut *transaction, &assembly.cluster, &launch.nodes, span).await?;
        }
    }
    let mut clusters: Vec<_> = assemblies.iter().map(|it| it.cluster.clone()).collect();
    clusters.dedup();
    let nodes = HostList::union(received.iter().map(|launch| &launch.nodes));
    let rows = agents::list(&mut *transaction, &clusters, &nodes).await?.into_iter();
    let agents: Agents = rows.map(|row| ((row.cluster.clone(), row.node.clone()), row)).collect();

    let (checker, fleet) = (ingest.checker.clone(), fleet.clone());
    let (assemblies, reports) = compute(move || {
        let changed = assemblies.iter_mut().zip(received).filter_map(|(assembly, received)| {
            advance(assembly, &received, &agents, &fleet, &checker)
        });
        let changed = changed.collect();
        Ok((assemblies, changed))
    })
    .await?;
    let ((rows, _), pending) =
        ingest.rows(reports, Some(MERGED.into()), super::Share::Agent).await?;
    launches::upsert(&mut *transaction, &Vec::from_iter(&rows)).await?;
    parts::update(&mut transaction, &assemblies).await?;
    transaction.commit().await?;
    ingest.imports.settle(pending).await?;
    Ok(count)
}

fn read(stored: &[StoredPart], launches: usize) -> Vec<Received> {
    let mut all: Vec<_> = (0..launches).map(|_| Received::default()).collect();
    for row in stored {
        let launch = &mut all[row.position as usize - 1];
        if let Ok(part) = serde_json::from_str(&row.report) {
            launch.parts.push(part);
            launch.times.push(row.received_at);
            launch.now = row.now;
        }
    }
    for launch in &mut all {
        let speakers = launch.parts.iter().flat_map(|it| [it.speaker(), leader(&it.id)]).flatten();
        let speakers = HostList::of_valid(speakers);
        launch.nodes = HostList::union(launch.parts.iter().map(|it| &it.nodes).chain([&speakers]));
    }
    all
}

/// The launch's next revision, if it has changed.
fn advance(
    assembly: &mut Assembly,
    received: &Received,
    agents: &Agents,
    fleet: &Fleet,
    checker: &Checker,
) -> Option<Report> {
    // Such a host list could be written, but never read again.
    if received.nodes.len() as u64 > MAX_NODES {
        tracing::warn!("the parts of launch {:?} name over {MAX_NODES} nodes", assembly.id);
        return None;
    }
    let presence = presence(assembly, received, agents, fleet);
    let merged = assemble(
        &Observation::from_iter(received.parts.iter().cloned()),
        &presence,
        &checker.catalogue,
    );
    let is_under_way = merged.report.as_ref().is_some_and(|it| it.outcome == Some(Outcome::Ok));
    // slurmd's errors come a little after the end, and the news that a node has died much later.
    let quiet = received.now - received.times.iter().max().copied().unwrap_or_default();
    let news_time = if merged.is_complete {
        fleet.interval().max(TimeDelta::seconds(10))
    } else {
        (fleet.patience(false) * 2).max(TimeDelta::seconds(10))
    };
    let awaits_news = !is_under_way && (quiet < news_time || !fleet.has_listened());
    let pause = match is_under_way {
        true => fleet.patience(false),
        false => quiet.min(fleet.interval()).max(TimeDelta::seconds(1)),
    };
    // Postgres counts in microseconds.
    let pause = TimeDelta::milliseconds(pause.num_milliseconds());
    assembly.recheck_after = (!merged.is_final || awaits_news).then_some(pause);
    assembly.is_complete = merged.is_complete;
    assembly.parts = received.parts.len() as i32;

    let report = checker.complete(merged.report?);
    let digest = Some(Sha256::digest(serde_json::to_vec(&report).ok()?).to_vec());
    if digest == assembly.digest {
        return None;
    }
    (assembly.digest, assembly.revision) = (digest, assembly.revision + 1);
    Some(Report { revision: assembly.revision.unsigned_abs(), ..report })
}

fn presence(assembly: &Assembly, received: &Received, agents: &Agents, fleet: &Fleet) -> Presence {
    let parts = received.parts.iter().zip(&received.times);
    let spoken: HashMap<_, _> = parts
        .filter_map(|(report, &time)| report.part.as_ref().map(|it| (&*it.node, (&*it.boot, time))))
        .collect();
    let first_part = received.times.iter().min().copied().unwrap_or_default();
    let led_at = leader(&assembly.id).and_then(|node| spoken.get(node)).map(|&(_, time)| time);
    let (mut presence, has_listened) = (
        Presence {
            errors: received.errors.clone(),
            watching: Some(Default::default()),
            ..Presence::default()
        },
        fleet.has_listened(),
    );
    for node in received.nodes.names() {
        let agent = agents.get(&(assembly.cluster.clone(), node.clone()));
        let part = spoken.get(&*node).copied();
        let (seen_at, is_stopping) =
            (agent.map(|it| it.seen_at), agent.is_some_and(|it| it.stopping));
        let has_restarted = agent
            .zip(part)
            .is_some_and(|(agent, (boot, time))| agent.seen_at > time && agent.boot != boot);
        // A daemon that was gone before the launch began says nothing about its node.
        let is_leader = leader(&assembly.id) == Some(&node);
        let seen_since = seen_at.filter(|&time| first_part - time < fleet.patience(false));
        let last_word =
            seen_since.max(part.map(|(_, time)| time)).or(is_leader.then_some(first_part));
        let is_silent =
            last_word.is_some_and(|time| received.now - time > fleet.patience(is_stopping));
        let is_deaf = agent.is_some_and(|it| it.troubles.iter().any(|it| it == INBOX_FULL));
        if has_restarted || is_silent && has_listened {
            presence.lost.insert(node);
        } else if led_at.is_some() && seen_at > led_at && !is_stopping && !is_deaf {
            presence.watching.get_or_insert_default().insert(node);
        }
    }
    presence
}
