//! One launch of the probe's program, watched and written up as `run` would do it.
//!
//! It has a process of its own, which takes on the environment of the MPI under test. That process
//! reads an [`Order`] and prints an [`Account`]. When its input closes it ends the launch, so
//! nothing is left running however the probe itself ends.

mod follow;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use follow::{Ending, Followed};
use launchwatch_model::explain::Verdict;
use launchwatch_model::observation::{Presence, assemble};
use launchwatch_model::report::LauncherView;
use launchwatch_model::{HostList, Outcome, Report, Source};
use serde::{Deserialize, Serialize};

use super::marks::{Phase, Progress, Rank};
use super::search::{Clues, Seen};
use crate::config::Config;
use crate::launchers::CommandLine;
use crate::observe::clock::Patience;
use crate::observe::inject::Place;
use crate::observe::launch::{Launch, Shown};
use crate::observe::node::Observer;
use crate::observe::sightings::Sightings;
use crate::privacy::Scrubbed;
use crate::site::handover::CLAIMED;
use crate::state::StateDir;
use crate::system::{self, Variables};

const PROGRAM: &str = "launchwatch-probe";
/// Keeps the site's shims and TaskProlog from reporting a launch a second time.
pub(super) const UNWATCHED: [(&str, &str); 2] = [("LAUNCHWATCH_DISABLE", "1"), (CLAIMED, "1")];

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub config_file: Option<PathBuf>,
    pub environment: Variables,
    pub command: Vec<String>,
    pub library: PathBuf,
    pub nodes: HostList,
    /// How long the launch may go without progress.
    pub deadline: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub report: Report,
    /// Its nodes are positions among the launch's own.
    pub seen: Seen,
    /// What went wrong, in a line. A launch that passed may have one too.
    pub trouble: Option<String>,
    /// That of the slowest rank.
    pub phase: Phase,
    pub longest_pause: Duration,
    /// The library that ranks loaded in place of the one asked for.
    pub loaded_instead: Option<String>,
}

pub fn run() -> Result<()> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line)?;
    // SAFETY: there is only one thread so far.
    unsafe {
        system::environment().keys().for_each(|name| std::env::remove_var(name));
        order.environment.iter().for_each(|(name, value)| std::env::set_var(name, value));
    }
    if let Some(account) = carry_out(&order)? {
        writeln!(std::io::stdout(), "{}", serde_json::to_string(&account)?)?;
    }
    Ok(())
}

/// None if the launch was called off.
fn carry_out(order: &Order) -> Result<Option<Account>> {
    let config = Config::load(order.config_file.as_deref())?;
    let (catalogue, state) = (config.catalogue()?, StateDir::open(&config).ok());
    let mut launch =
        Launch::here(CommandLine::find(order.command.clone()), &config, &catalogue, state.as_ref());
    launch.opens = Some(order.library.clone());
    let place =
        state.as_ref().filter(|_| config.preload).and_then(|state| Place::in_state(state).ok());
    let mut command = Command::new(&order.command[0]);
    command.args(&order.command[1..]).envs(UNWATCHED);
    command.envs(place.iter().flat_map(|place| place.for_launcher(&config, &launch.command)));
    let followed = follow::follow(command, order, &catalogue);
    let mut sightings = Sightings::of(place.map(|place| place.markers));
    sightings.read();
    sightings.own_folder().map(std::fs::remove_dir_all);
    let followed = followed?;
    let Followed { progress, ending, .. } = &followed;
    let exit_code = match *ending {
        Ending::CalledOff => return Ok(None),
        Ending::Exited(code) => code,
        Ending::Overdue => None,
    };

    progress.add_to(&mut sightings, &order.nodes);
    let began = launch.started_at.timestamp_millis();
    let overdue = *ending == Ending::Overdue && !progress.is_doomed();
    let view = LauncherView {
        known_program: true,
        ended: true,
        overdue,
        began,
        ..LauncherView::default()
    };
    let lead = launch.lead(
        &sightings,
        &Shown { view, text: followed.messages.clone(), exit_code, ..Shown::default() },
    );
    let observer = Observer {
        patience: &Patience::default(),
        variables: &config.variables,
        began,
        has_ended: true,
    };
    let assembled =
        assemble(&sightings.observation(lead, observer), &Presence::default(), &catalogue);
    let report = assembled.report.context("a launch that has ended has a report")?;
    let verdict =
        catalogue.explain_known(&followed.messages, report.outcome.unwrap_or(Outcome::Unknown));
    let report = Report {
        source: Source::Probe,
        program: Some(PROGRAM.into()),
        // The TCP test is no part of a user's start-up.
        startup_ms: followed.startup.and_then(|time| time.as_millis().try_into().ok()),
        // Each launch is a witness of its own, though all share a job.
        submission: Some(report.id.clone()),
        ..report
    };
    Ok(Some(Account {
        report: Report::clone(&Scrubbed::new(report, &launch.secrets)),
        seen: seen(progress, &verdict, &order.nodes),
        trouble: trouble(&followed, &verdict, order).map(|line| launch.secrets.hide(&line)),
        phase: progress.last_phase(),
        longest_pause: followed.longest_pause,
        loaded_instead: progress.substitute.clone(),
    }))
}

fn seen(progress: &Progress, verdict: &Verdict, nodes: &HostList) -> Seen {
    if progress.has_passed() {
        return Seen::Passed;
    }
    let astray = progress.astray();
    if astray.len() == nodes.len() {
        return Seen::Mismatched;
    }
    let in_messages = nodes.names().enumerate().filter(|(_, name)| verdict.nodes.contains(name));
    let in_messages: Vec<_> = in_messages.map(|(node, _)| node).collect();
    let is_early = |rank: &Rank| rank.phase < Phase::Reach;
    // One rank's failure cuts short those that were slower.
    let mut unstarted = progress.nodes_where(|rank| is_early(rank) && rank.failure.is_some());
    if unstarted.is_empty() {
        unstarted = progress.nodes_where(|rank| is_early(rank) && rank.phase == progress.phase());
        // If nothing started anywhere, the fault may well be the launcher's.
        if unstarted.len() == nodes.len() && in_messages.len() < nodes.len() {
            unstarted.clear();
        }
    }
    let stuck = progress.stuck_pairs();
    let links = if stuck.is_empty() { progress.unreachable() } else { stuck };
    let named = if astray.is_empty() { in_messages } else { astray };
    Seen::Failed(Clues { unstarted, named, links })
}

fn trouble(followed: &Followed, verdict: &Verdict, order: &Order) -> Option<String> {
    let Followed { progress, ending, .. } = followed;
    let phase = progress.last_phase();
    if phase == Phase::Done && verdict.outcome == Outcome::Ok {
        return None;
    }
    if let Some(size) = progress.astray().first().and_then(|&node| progress.ranks[node].world_size)
    {
        return Some(format!("ranks ran in a world of {size}, not {}", order.nodes.len()));
    }
    let own = progress.ranks.iter().find_map(|rank| Some((rank.phase, rank.failure.clone()?)));
    let (phase, own) = own.map_or((phase, None), |(phase, failure)| (phase, Some(failure)));
    let error = own
        .or(verdict.line.clone())
        .or(followed.last_words.clone().filter(|_| phase == Phase::Spawn));
    let what = match ending {
        _ if phase == Phase::Done => "printed errors".into(),
        Ending::Overdue if !progress.is_doomed() => format!("hung in {}", phase.words()),
        _ => format!("failed in {}", phase.words()),
    };
    let is_cut = !progress.has_passed() && progress.has_cut();
    let cut = if is_cut { ", and TCP between the nodes fails" } else { "" };
    Some(format!(
        "{what}{cut}{}",
        error.map(|line| format!(": {}", line.trim())).unwrap_or_default()
    ))
}
