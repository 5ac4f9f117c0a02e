//! Makes a launch's report from its parts. It reads no clock and no file.

use std::collections::BTreeSet;

use super::judge::{End, Evidence, judge};
use super::ranks::{Host, Ranks};
use super::{Observation, leader, slurmd_log, with_ranks};
use crate::explain::Catalogue;
use crate::heartbeat::LogLine;
use crate::report::{LauncherView, RanksView};
use crate::tuple::{self, Tuple};
use crate::{HostList, Outcome, Phase, Report, Stage, Startup};

const MAX_BLOCKED_PAIRS: usize = 100;
/// The catalogue's name for a node that stopped answering.
const NODE_FAILURE: &str = "slurm-node-failure";

/// What is known of the observers on the nodes that the parts name.
#[derive(Default)]
pub struct Presence {
    /// The nodes whose silence about ranks means something: their daemons were heard from after
    /// the leader's last part. None if one observer listens to all nodes.
    pub watching: Option<BTreeSet<String>>,
    /// Fell silent or restarted since the launch began.
    pub lost: BTreeSet<String>,
    /// What their slurmds logged while the launch ran, oldest first, each after its node.
    pub errors: Vec<(String, LogLine)>,
}

pub struct Assembled {
    /// None while there is nothing to say. The revision is left to the caller.
    pub report: Option<Report>,
    /// Whether only a further part can change it.
    pub is_final: bool,
    /// Whether every node has had its last word.
    pub is_complete: bool,
}

struct Parts<'a> {
    /// In the order of their nodes.
    all: Vec<&'a Report>,
    lead: Option<(&'a Report, &'a LauncherView)>,
    ranks: Ranks<'a>,
    presence: &'a Presence,
}

pub fn assemble(
    observation: &Observation,
    presence: &Presence,
    catalogue: &Catalogue,
) -> Assembled {
    let lead = observation.parts().find_map(|report| {
        let view = report.part.as_ref()?.launcher.as_ref()?;
        leader(&report.id)
            .is_none_or(|node| report.speaker() == Some(node))
            .then_some((report, view))
    });
    let all = observation.parts().collect();
    let parts = Parts { ranks: Ranks::of(observation.parts()), all, lead, presence };
    let nodes = parts.nodes();
    let mut evidence = parts.evidence(&nodes);
    let is_final = evidence.end.is_some() && parts.ranks_are_gone();
    let is_complete = is_final && presence.lost.is_empty() && parts.ranks.all_heard();
    let mut report = parts.report(&nodes, &evidence, catalogue);
    // A launch that started well is not marked down for noise in the log.
    let is_in_doubt =
        |it: &&Report| it.outcome.is_some_and(|it| it.is_failure() || it == Outcome::Unknown);
    let log = report
        .as_ref()
        .filter(is_in_doubt)
        .map(|it| slurmd_log::lines_about(it, &parts.heard(), &presence.errors, catalogue))
        .unwrap_or_default();
    if !log.is_empty() {
        // It comes first, since it tends to hold the cause of what the launcher printed.
        let before_signal = evidence.end.iter_mut().flat_map(|end| &mut end.interrupted_after);
        before_signal.chain([&mut evidence.text]).for_each(|text| text.insert_str(0, &log));
        report = parts.report(&nodes, &evidence, catalogue).or(report);
    }
    Assembled { report, is_final, is_complete }
}

impl Parts<'_> {
    fn heard(&self) -> BTreeSet<String> {
        self.ranks.hosts.iter().map(|host| host.name.to_owned()).collect()
    }

    fn nodes(&self) -> BTreeSet<String> {
        let mut nodes = self.heard();
        if !self.ranks.all_heard() {
            let with_step = || self.all.iter().filter(|report| report.step.is_some());
            let lists = match with_step().next() {
                Some(_) => HostList::union(with_step().map(|report| &report.nodes)),
                None => HostList::union(self.all.iter().map(|report| &report.nodes)),
            };
            nodes.extend(lists.names());
        }
        nodes
    }

    /// Whether the node that should tell of the launch's end never will.
    fn is_abandoned(&self) -> bool {
        !self.lead.is_some_and(|(_, view)| view.ended)
            && self.leader().is_some_and(|node| self.presence.lost.contains(node))
    }

    fn end(&self) -> Option<End> {
        if let Some((report, view)) = self.lead.filter(|(_, view)| view.ended) {
            let interrupted_after = view.interrupted_after.clone();
            return Some(End { exit_code: report.exit_code, interrupted_after });
        }
        (self.is_abandoned()
            || self.lead.is_none() && self.leader().is_none() && self.ranks_are_gone())
        .then(End::default)
    }

    fn ranks_are_gone(&self) -> bool {
        self.ranks
            .hosts
            .iter()
            .all(|host| host.view.ended || self.presence.lost.contains(host.name))
    }

    fn leader(&self) -> Option<&str> {
        leader(&self.all.first()?.id)
    }

    /// Whether start-up stands still on every node that has yet to get through it. Progress on one
    /// node is progress for all.
    fn stands_still(
        &self,
        startup: Option<Startup>,
        by_launcher: bool,
        on_node: fn(&RanksView) -> bool,
    ) -> bool {
        let waiting =
            self.ranks.hosts.iter().filter(|host| host.view.startup != Some(Startup::Complete));
        let has_spoken_last =
            |host: &Host| host.view.ended || self.presence.lost.contains(host.name);
        match startup {
            None | Some(Startup::Complete) => by_launcher,
            Some(Startup::Connecting) => by_launcher || self.ranks.views().any(on_node),
            _ => {
                waiting.clone().any(|host| on_node(host.view))
                    && waiting.into_iter().all(|host| on_node(host.view) || has_spoken_last(host))
            }
        }
    }

    /// Whether ranks may have got further than was heard.
    fn is_out_of_sight(
        &self,
        startup: Option<Startup>,
        launcher: &LauncherView,
        nodes: &BTreeSet<String>,
    ) -> bool {
        let Self { ranks, presence, .. } = self;
        let are_watched = presence.watching.as_ref().is_none_or(|watching| {
            let speakers: BTreeSet<_> =
                self.all.iter().filter_map(|report| report.speaker()).collect();
            !nodes.is_empty()
                && nodes.iter().all(|node| speakers.contains(&**node) || watching.contains(node))
        });
        match startup {
            Some(Startup::Spawning | Startup::TasksRunning | Startup::InInit)
                if ranks.views().any(|view| view.markers_lost) =>
            {
                true
            }
            None | Some(Startup::Spawning) => {
                !launcher.waits_on_own_step
                    && (self.lead.is_none() || launcher.out_of_sight || !are_watched)
            }
            // The launcher's end may be known before the news that the ranks got through.
            Some(Startup::TasksRunning) => {
                ranks.views().any(|view| view.partly_unobserved || launcher.ended && !view.ended)
            }
            Some(Startup::InInit) => !ranks.behind().any(|view| view.overdue || view.ended),
            _ => false,
        }
    }

    fn evidence(&self, nodes: &BTreeSet<String>) -> Evidence {
        let Self { ranks, presence, .. } = self;
        let launcher = self.lead.map(|(_, view)| view.clone()).unwrap_or_default();
        let has_finished = ranks.all_reached(Phase::InFinalize);
        let startup = match ranks.startup() {
            Some(Startup::Complete) if launcher.known_program && !has_finished => {
                Some(Startup::Connecting)
            }
            startup => startup,
        };
        let has_paused = ranks.views().any(|view| view.paused);
        // Where nobody reads the launcher's messages, ranks that go before a person could react have
        // gone by themselves.
        let aborted = ranks.views().any(|view| view.aborted)
            || self.lead.is_none() && startup == Some(Startup::InInit) && !has_paused;
        let output = self.lead.and_then(|(report, _)| report.output.as_deref());
        Evidence {
            startup,
            text: output.unwrap_or_default().into(),
            overdue: launcher.known_program && launcher.overdue
                || self.stands_still(startup, launcher.overdue, |view| view.overdue),
            stuck: self.stands_still(startup, launcher.stuck, |view| view.stuck),
            may_be_cancelled: !aborted && presence.lost.is_empty() && has_paused,
            aborted,
            not_started: launcher.not_started,
            known_program: launcher.known_program,
            out_of_sight: self.is_out_of_sight(startup, &launcher, nodes),
            has_mpi: ranks.views().any(|view| view.has_mpi),
            under_way: startup == Some(Startup::Complete)
                && (has_finished || ranks.have_communicated()),
            waits_on_own_step: launcher.waits_on_own_step,
            end: self.end(),
        }
    }

    fn report(
        &self,
        nodes: &BTreeSet<String>,
        evidence: &Evidence,
        catalogue: &Catalogue,
    ) -> Option<Report> {
        let Self { ranks, lead, presence, .. } = self;
        let verdict = judge(evidence, catalogue)?;
        let with_mpi = ranks.hosts.iter().find(|host| host.view.startup.is_some());
        let of_ranks = with_mpi.or(ranks.hosts.first()).map(|host| host.report);
        let base = match (lead, of_ranks) {
            (Some((lead, _)), Some(of_ranks)) => with_ranks((*lead).clone(), of_ranks),
            _ => lead.map(|(report, _)| report).or(of_ranks)?.clone(),
        };
        let has_communicated = evidence.known_program || ranks.have_communicated();
        let silent = HostList::of_valid(nodes.difference(&self.heard()));
        let pair =
            |(a, b): (u32, u32)| HostList::of_valid([a, b].map(|at| ranks.hosts[at as usize].name));
        let mut report = Report {
            started_at: match lead {
                Some(_) => base.started_at,
                None => self.all.iter().map(|report| report.started_at).min()?,
            },
            nodes: HostList::of_valid(nodes),
            outcome: Some(verdict.outcome),
            stage: verdict.stage,
            signature: verdict.signature,
            observed: Some(evidence.observed(has_communicated)),
            tasks: Some(ranks.tasks).filter(|&tasks| tasks > 0).or(base.tasks),
            submission: base.submission.clone().or(base.job.clone()),
            progress: match of_ranks.is_some() || verdict.outcome == Outcome::Hung {
                true => ranks.progress(silent),
                false => Vec::new(),
            },
            blocked_pairs: ranks.blocked().into_iter().take(MAX_BLOCKED_PAIRS).map(pair).collect(),
            dropped_reports: self
                .all
                .iter()
                .filter_map(|it| it.dropped_reports)
                .reduce(u64::saturating_add),
            output: Some(evidence.text.clone()).filter(|text| !text.is_empty()),
            revision: 0,
            part: None,
            ..base
        };
        if matches!(evidence.startup, Some(Startup::Complete | Startup::Connecting)) {
            let began = lead.map_or(report.started_at.timestamp_millis(), |(_, view)| view.began);
            let done = ranks.views().filter_map(|view| view.initialised).max();
            report.startup_ms = done.and_then(|done| done.checked_sub(began)?.try_into().ok());
        }
        self.add_versions(&mut report);

        let finished: BTreeSet<_> =
            ranks.hosts.iter().filter(|host| host.view.ended).map(|host| host.name).collect();
        let leader = self.leader().filter(|_| self.is_abandoned());
        let involved = nodes.iter().map(String::as_str).filter(|node| !finished.contains(node));
        report.suspects =
            HostList::of_valid(involved.chain(leader).filter(|node| presence.lost.contains(*node)));
        let is_unexplained = verdict.outcome.is_failure() && report.signature.is_none();
        if is_unexplained && !report.suspects.is_empty() {
            report.signature = Some(NODE_FAILURE.into());
            report.stage = report.stage.or(Some(Stage::Spawn));
        }
        Some(report)
    }

    fn add_versions(&self, report: &mut Report) {
        let hosts = self.ranks.hosts.iter();
        let loaded = |it: &Report| tuple::from_maps(&it.versions, &it.builds);
        let nodes: Vec<_> = hosts.map(|host| (host.name.to_owned(), loaded(host.report))).collect();
        let (commonest, differing) = tuple::split_by_majority(&nodes);
        let mut all =
            self.lead.map_or_else(Tuple::new, |(_, it)| tuple::from_maps(&it.versions, &it.builds));
        let surveyed = all.clone();
        // Ranks know the version of the launcher's PMIx, and only the leader knows its build.
        all.extend(commonest.into_iter().filter(|(name, (version, build))| {
            build.is_some() || surveyed.get(name).is_none_or(|(known, _)| known != version)
        }));
        (report.versions, report.builds) = tuple::versions_and_builds(all);
        report.node_versions = differing;
    }
}
