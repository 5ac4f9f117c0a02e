//! One launch on this node, from its first marker to its last part.
//!
//! All of it is a user's word. No path in it is opened, and the daemon sets who and where.

use std::time::{Duration, Instant};

use chrono::Utc;
use launchwatch_model::observation::with_ranks;
use launchwatch_model::report::LauncherView;
use launchwatch_model::{HostList, Phase, Report, Source};

use super::context::{Context, TICK};
use super::slurm;
use crate::observe::clock::{Patience, SETTLING};
use crate::observe::markers::Marker;
use crate::observe::node::{Node, Observer, main_world};
use crate::privacy::{Scrubbed, Secrets};
use crate::schedulers::Job;
use crate::site::handover::Handover;
use crate::system::boot::Boot;
use crate::system::processes::{self, Process};

/// How long a launch stays open for tasks that start late, and for its launcher's last word.
const LINGER: Duration = Duration::from_secs(10);
/// The same where `/proc` hides whether its tasks still run.
const LINGER_UNSEEN: Duration = Duration::from_secs(3600);

pub struct OpenLaunch {
    pub node: Node,
    main_world: Option<u32>,
    /// The first process of each task that may still run.
    tasks: Vec<Process>,
    /// Whether it could not be told if the launch still runs.
    is_unseen: bool,
    lead: Option<Handover>,
    boot: Option<Boot>,
    marker_bytes: usize,
    lead_bytes: usize,
    last_change: Instant,
    /// Whether there may be something to say that was not yet said.
    is_stale: bool,
    is_overdue: bool,
    has_taught: bool,
    last_sent: Option<Scrubbed<Report>>,
}

impl Default for OpenLaunch {
    fn default() -> Self {
        Self {
            node: Node::default(),
            main_world: None,
            tasks: Vec::new(),
            is_unseen: false,
            lead: None,
            boot: Boot::this(),
            marker_bytes: 0,
            lead_bytes: 0,
            last_change: Instant::now(),
            is_stale: false,
            is_overdue: false,
            has_taught: false,
            last_sent: None,
        }
    }
}

fn view_of(handover: &mut Handover) -> Option<&mut LauncherView> {
    handover.report.part.as_mut()?.launcher.as_mut()
}

impl OpenLaunch {
    pub fn bytes(&self) -> usize {
        self.marker_bytes + self.lead_bytes
    }

    fn touch(&mut self) {
        (self.is_stale, self.last_change) = (true, Instant::now());
    }

    pub fn lead(&mut self, mut handover: Handover, bytes: usize) {
        (self.lead, self.lead_bytes) =
            (view_of(&mut handover).is_some().then_some(handover), bytes);
        self.touch();
    }

    pub fn lose_markers(&mut self) {
        self.is_stale |= !std::mem::replace(&mut self.node.markers_lost, true);
    }

    /// Signs of life change nothing, and so cost a launch that hangs for days no allowance.
    pub fn add(&mut self, marker: &Marker, bytes: usize, context: &Context) {
        if self.node.add(marker).is_none() {
            return;
        }
        match (marker.kind, &marker.fields[..]) {
            ("spawned" | "daemon", [_, _, _, _, pid, namespace @ ..]) => {
                let namespace = namespace.first().copied().unwrap_or_default().into();
                self.tasks.extend(pid.parse().map(|pid| Process { pid, namespace }));
            }
            ("fact", ["SLURM_STEP_ID", step, ..]) => {
                let job =
                    self.node.worlds.get(&marker.world).and_then(|world| Job::of(&world.facts).id);
                job.inspect(|job| context.status.step_observed(format!("{job}.{step}")));
            }
            _ => {}
        }
        self.marker_bytes += bytes;
        self.touch();
    }

    fn is_led(&mut self) -> bool {
        self.lead.as_mut().and_then(view_of).is_some_and(|view| !view.ended)
    }

    pub fn tick(&mut self, owner: u32, patience: &mut Patience, context: &Context) {
        if context.status.inbox_was_full_within(SETTLING) {
            self.lose_markers();
        }
        if self.is_stale {
            self.main_world = main_world([&self.node].into_iter());
        }
        let world = self.main_world.and_then(|id| self.node.world(id));
        let has_finished = world
            .is_some_and(|world| world.ranks.values().all(|rank| rank.reached == Phase::Finalized));
        if let Some(world) = world
            && let Some((program, time)) = world.program.as_ref().zip(world.startup_time())
            && !std::mem::replace(&mut self.has_taught, true)
        {
            patience.remember(program, world.tasks(), time);
        }
        let (was_running, mut is_unseen) = (!self.tasks.is_empty(), false);
        let mut is_gone = |process: &Process| {
            let exists = process.exists(owner);
            is_unseen |= exists.is_none();
            exists == Some(false)
        };
        while self
            .tasks
            .pop_if(|task| is_gone(task) || has_finished && task.pid_here().is_none())
            .is_some()
        {}
        let is_abandoned =
            self.is_led() && self.lead.as_ref().is_some_and(|lead| is_gone(&lead.writer));
        self.is_unseen = is_unseen;
        if is_abandoned {
            // Killed with its job. A last word that it did write takes the place of this.
            self.lead.iter_mut().filter_map(view_of).for_each(|view| view.ended = true);
        }
        if is_abandoned || was_running && self.tasks.is_empty() {
            self.touch();
        }
        let Some((id, task)) = self.main_world.zip(self.tasks.last()) else { return };
        let may_hang = !self.is_overdue && self.node.is_starting(id);
        self.node.clock.tick(TICK, may_hang && task.pid_here().is_some_and(processes::is_stopped));
        let is_overdue = self.node.is_overdue(id, patience);
        self.is_stale |= std::mem::replace(&mut self.is_overdue, is_overdue) != is_overdue;
    }

    pub fn is_over(&mut self) -> bool {
        let (quiet, has_ended) =
            (self.last_change.elapsed(), self.tasks.is_empty() && !self.is_led());
        !self.is_stale && (has_ended && quiet > LINGER || self.is_unseen && quiet > LINGER_UNSEEN)
    }

    /// Spools this node's part if it has changed, and returns its size.
    pub fn report(
        &mut self,
        patience: &Patience,
        context: &Context,
        id_and_user: impl FnOnce() -> (String, String),
    ) -> usize {
        let is_early = !self.tasks.is_empty()
            && self.main_world.is_some_and(|id| self.node.is_early(id, patience));
        if !self.is_stale || is_early && (self.lead.is_none() || self.is_led()) {
            return 0;
        }
        self.is_stale = false;
        let Some(part) = self.part(patience, context) else { return 0 };
        let (id, user) = id_and_user();
        // The shim and the ranks, who know the user's secrets, have taken them out.
        let part = Scrubbed::new(Report { id, user: Some(user), ..part }, &Secrets::default());
        // By the clock, so that a daemon that restarts goes on counting upwards.
        let next =
            part.after(self.last_sent.as_ref(), Utc::now().timestamp_millis().unsigned_abs());
        let Some(mut part) = next.filter(|part| part.validate().is_ok()) else { return 0 };
        let spooled = context.spool.add(&mut part, self.boot, None);
        self.is_stale = spooled.is_err();
        context.status.set_trouble("spool", spooled.err().map(|error| format!("{error:#}")));
        let bytes = serde_json::to_vec(&*part).map_or(0, |json| json.len());
        self.last_sent = (!self.is_stale).then_some(part);
        bytes
    }

    fn part(&self, patience: &Patience, context: &Context) -> Option<Report> {
        let observer = Observer {
            patience,
            variables: &context.config.variables,
            began: 0,
            has_ended: self.tasks.is_empty(),
        };
        let ranks = self.main_world.and_then(|id| self.node.part(&context.node, id, observer));
        let lead = self.lead.as_ref().map(|handover| handover.report.clone());
        let mut report = match lead {
            Some(mut lead) => {
                lead.part.as_mut()?.ranks = None;
                ranks.iter().fold(lead, with_ranks)
            }
            None => ranks?,
        };
        let part = report.part.as_mut()?;
        (part.node, part.boot) = (context.node.clone(), context.boot.clone());
        if let Some(version) =
            context.status.running_slurmd().filter(|_| report.job.is_some() && part.ranks.is_some())
        {
            report.versions.entry("slurm".into()).or_insert(version);
        }
        if !context
            .roster
            .lock()
            .is_ok_and(|mut roster| roster.admits(&report.nodes, slurm::configured_nodes))
        {
            context.status.note_excess();
            report.nodes = HostList::default();
        }
        Some(Report {
            cluster: context.cluster.clone(),
            source: Source::Agent,
            clock_now: None,
            ..report
        })
    }
}
