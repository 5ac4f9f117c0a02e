//! Follows one launch over time, and reports whenever there is something new to say.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use chrono::Utc;
use launchwatch_model::explain::Wait;
use launchwatch_model::observation::{Presence, assemble};
use launchwatch_model::report::LauncherView;
use launchwatch_model::{Outcome, Phase, Startup};
use rustix::process::Pid;

use super::reporter::Reporter;
use super::{script, signals};
use crate::observe::clock::{Clock, Patience, SETTLING};
use crate::observe::launch::{Launch, Shown};
use crate::observe::node::{Node, Observer};
use crate::observe::output::{Output, count_lines};
use crate::observe::output_files::OutputFiles;
use crate::observe::sightings::Sightings;
use crate::observe::world::World;
use crate::schedulers::{self, Job};
use crate::system::processes;

const SHORTEST_TICK: Duration = Duration::from_millis(20);
const LONGEST_TICK: Duration = Duration::from_secs(1);
const LONGEST_TICK_UNDER_WAY: Duration = Duration::from_secs(30);
/// How long a launcher may take to end its ranks.
const KILL_GRACE: Duration = Duration::from_secs(10);
const PATIENCE_KEY: &str = "patience";

pub enum Event {
    Started(i32),
    /// With the agent's complaint.
    NotStarted(String),
    Signalled,
    /// With the exit code and, if a signal ended the launch, the messages up to then.
    Ended(Option<i32>, Option<String>),
}

pub struct Monitor<'a> {
    launch: Launch<'a>,
    output: &'a Output,
    files: OutputFiles,
    sightings: Sightings,
    patience: Patience,
    clock: Clock,
    shown: Shown,
    pid: Option<i32>,
    is_script: bool,
    /// The launcher that the script was last seen to run.
    inner_pid: Option<i32>,
    /// How many lines a script had printed before its launcher ran.
    preamble: usize,
    complaint: String,
    /// Who was connected at the last look. Slurm's controller connects too, but only for a moment.
    callers_before: BTreeSet<IpAddr>,
    has_learnt: bool,
    /// What was known when a report was last considered.
    considered: Option<(u64, usize, usize, LauncherView)>,
    signalled_at: Option<Instant>,
    killed_at: Option<Instant>,
}

impl<'a> Monitor<'a> {
    pub fn new(
        launch: Launch<'a>,
        output: &'a Output,
        files: OutputFiles,
        sightings: Sightings,
        hang_after: Option<Duration>,
    ) -> Self {
        let mut patience: Patience = launch.cache.get(&PATIENCE_KEY).unwrap_or_default();
        patience.hang_after = hang_after;
        let view =
            LauncherView { began: launch.started_at.timestamp_millis(), ..LauncherView::default() };
        Self {
            is_script: !launch.command.launcher.is_known(),
            launch,
            output,
            files,
            sightings,
            patience,
            clock: Clock::default(),
            shown: Shown { view, ..Shown::default() },
            pid: None,
            inner_pid: None,
            preamble: 0,
            complaint: String::new(),
            callers_before: BTreeSet::new(),
            has_learnt: false,
            considered: None,
            signalled_at: None,
            killed_at: None,
        }
    }

    pub fn run(mut self, events: &Receiver<Event>, reporter: &mut Reporter, kills_hung: bool) {
        let (started, mut pause) = (Instant::now(), SHORTEST_TICK);
        while !self.shown.view.ended {
            match events.recv_timeout(pause) {
                Ok(Event::Started(pid)) => self.pid = Some(pid),
                Ok(Event::NotStarted(complaint)) => {
                    (self.complaint, self.shown.view.not_started) = (complaint + "\n", true)
                }
                Ok(Event::Signalled) => self.signalled_at = Some(Instant::now()),
                Ok(Event::Ended(exit_code, interrupted_after)) => {
                    let Shown { view, .. } = &mut self.shown;
                    (view.ended, view.interrupted_after) = (true, interrupted_after);
                    self.shown.exit_code = exit_code;
                    self.tick(pause, reporter);
                }
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    let awake = Instant::now();
                    self.tick(pause, reporter);
                    let is_hung = reporter.outcome() == Some(Outcome::Hung);
                    if is_hung && kills_hung {
                        self.end_launcher();
                    }
                    // Looks less often as time goes by, and less often still where looking is slow.
                    let longest = if reporter.has_reported() && !is_hung {
                        LONGEST_TICK_UNDER_WAY
                    } else {
                        LONGEST_TICK
                    };
                    pause = (started.elapsed() / 16)
                        .max(awake.elapsed() * 2)
                        .clamp(SHORTEST_TICK, longest);
                    // The end of a job would otherwise wait for these.
                    self.launch.stack(&self.sightings);
                    if Job::of(&self.launch.environment).id.is_some() {
                        self.launch.catalogue.signatures().next();
                        reporter.list_spool_ahead();
                    }
                }
            }
        }
    }

    fn tick(&mut self, pause: Duration, reporter: &mut Reporter) {
        let has_ended = self.shown.view.ended;
        self.shown.text = self.output.text() + &self.complaint;
        // Time passes before the markers are read, so that a node which has moved starts from zero.
        let is_excused = self.is_excused();
        let clocks = self.sightings.nodes.values_mut().map(|node| &mut node.clock);
        clocks.chain([&mut self.clock]).for_each(|clock| clock.tick(pause, is_excused));
        if self.sightings.read() {
            self.clock = Clock::default();
        }
        self.look_inside_script();
        self.look_at_wait();
        self.look_at_callers(reporter.is_handing_over());
        self.learn_usual_startup();

        let is_early = |node: &Node| {
            self.sightings.main_world.is_some_and(|id| node.is_early(id, &self.patience))
        };
        let is_settled =
            self.clock.stalled >= SETTLING || self.patience.is_overdue(&self.clock, self.tasks());
        let is_decided =
            self.sightings.main_world.is_some() && !self.sightings.nodes.values().any(is_early);
        if has_ended || is_settled || is_decided {
            self.complete_view();
            self.consider(reporter);
        }
    }

    fn tasks(&self) -> u32 {
        let asked = || {
            self.launch
                .command
                .tasks()
                .unwrap_or_else(|| Job::of(&self.launch.environment).hosts().len() as u32)
        };
        self.sightings.worlds().map(World::tasks).max().unwrap_or_else(asked)
    }

    /// Whether the launch is suspended or being ended. An `srun` outside its job runs on while Slurm
    /// has the ranks stopped, but a node's first rank gives signs of life from inside `MPI_Init`.
    fn is_excused(&self) -> bool {
        let Self { sightings, .. } = self;
        let is_in_init = |world: &World| {
            world.ranks.values().next().is_some_and(|first| first.reached == Phase::InInit)
        };
        let has_no_pulse = self.launch.command.is_srun()
            && !self.shown.text.contains("error")
            && sightings.worlds().any(is_in_init)
            && sightings.nodes.values().all(|node| !node.markers_lost)
            && sightings
                .last_heard
                .is_some_and(|time| time.elapsed() > SETTLING + self.clock.stalled / 4);
        has_no_pulse
            || self.signalled_at.is_some_and(|time| time.elapsed() < KILL_GRACE)
            || !self.shown.view.ended && self.pid.is_some_and(processes::is_stopped)
    }

    fn restart(&mut self) {
        (self.clock, self.shown.view.began) = (Clock::default(), Utc::now().timestamp_millis());
    }

    fn look_inside_script(&mut self) {
        if !self.is_script
            || self.inner_pid.is_some() && self.sightings.worlds().any(|world| world.uses_mpi)
        {
            return;
        }
        let running = self
            .pid
            .and_then(script::running_launcher)
            .filter(|(pid, _)| Some(*pid) != self.inner_pid);
        let marked = self.sightings.nodes.values().find_map(|node| node.launcher.as_ref());
        if let Some((pid, command)) = running
            && let Some(environment) = script::environment_of(pid)
        {
            (self.inner_pid, self.preamble, self.files) =
                (Some(pid), self.output.lines(), OutputFiles::of(&command));
            self.launch.is_really(command, environment);
            if self.sightings.main_world.is_none() {
                self.restart();
            }
        } else if let Some(path) =
            marked.filter(|_| self.shown.view.ended && self.inner_pid.is_none())
            && let Some((command, assigned)) =
                script::ended_launcher(path, &self.launch.command.words)
        {
            self.files = OutputFiles::of(&command);
            self.launch.is_really(
                command,
                self.launch.environment.clone().into_iter().chain(assigned).collect(),
            );
        }
    }

    /// Finds out whether the launcher waits for resources, and whether its own step holds them.
    fn look_at_wait(&mut self) {
        let Shown { view, is_waiting, text, .. } = &mut self.shown;
        let announced = self.launch.catalogue.waiting(text);
        let waits = self.sightings.main_world.is_none()
            && (announced.is_some() || !view.ended && self.pid.is_some_and(processes::awaits_step));
        if waits || !view.ended || self.sightings.main_world.is_some() {
            let overlaps = self.launch.command.has("overlap")
                || self.launch.environment.contains_key("SLURM_OVERLAP");
            let is_own = self.launch.is_in_step && !overlaps && announced != Some(Wait::Queue);
            (view.waits_on_own_step, *is_waiting) = (waits && is_own, waits && !is_own);
        } else {
            // The processes have gone. What they showed last stands if a signal ended them.
            *is_waiting &= view.interrupted_after.is_some();
        }
        if *is_waiting {
            self.restart();
        }
    }

    /// Shows where the tasks run when they leave no markers. A node's daemon says that better of
    /// the nodes to which `mpirun` has sent a daemon of its own.
    fn look_at_callers(&mut self, has_daemons: bool) {
        let is_unheard =
            !self.sightings.are_all_heard() && !self.sightings.worlds().any(|world| world.uses_mpi);
        let is_telling =
            is_unheard && !self.shown.is_waiting && (!has_daemons || self.launch.command.is_srun());
        if let Some((launcher, _)) =
            self.pid.filter(|_| is_telling).and_then(script::running_launcher)
        {
            let now = processes::callers(launcher);
            self.shown.callers.extend(now.intersection(&self.callers_before));
            self.callers_before = now;
        }
    }

    fn learn_usual_startup(&mut self) {
        let (mut worlds, tasks) = (self.sightings.worlds(), self.tasks());
        if let Some(program) = worlds.clone().find_map(|world| world.program.as_ref())
            && worlds.all(|world| world.startup() == Some(Startup::Complete))
            && !std::mem::replace(&mut self.has_learnt, true)
        {
            let taken = Utc::now().timestamp_millis() - self.shown.view.began;
            if self.patience.remember(
                program,
                tasks,
                Duration::from_millis(taken.max(0).unsigned_abs()),
            ) {
                self.launch.cache.put(&PATIENCE_KEY, &self.patience, &[]);
            }
        }
    }

    fn complete_view(&mut self) {
        let (facts, tasks) = (self.sightings.facts(), self.tasks());
        let job = Job::of(&facts).id.or(Job::of(&self.launch.environment).id);
        let step = facts.get("SLURM_STEP_ID").map(String::as_str);
        let (messages, lines_in_files) =
            self.files.read(self.launch.catalogue, job.as_deref(), step);
        let Shown { view, text, callers, exit_code, .. } = &mut self.shown;
        view.interrupted_after
            .iter_mut()
            .chain([&mut *text])
            .for_each(|text| text.insert_str(0, &messages));
        view.overdue = self.patience.is_overdue(&self.clock, tasks);
        view.stuck = view.ended
            && self.patience.is_stuck(
                &self.clock,
                self.launch.program().unwrap_or_default(),
                tasks,
            );

        let is_through =
            self.sightings.worlds().any(|world| world.startup() == Some(Startup::Complete));
        let is_in_doubt = view.overdue && !is_through || view.ended && *exit_code != Some(0);
        let has_no_room = is_in_doubt && !self.sightings.has_room();
        self.sightings.nodes.values_mut().for_each(|node| node.markers_lost |= has_no_room);
        let Sightings { nodes, main_world, source, .. } = &self.sightings;
        let lines = self.output.lines().saturating_sub(self.preamble) + lines_in_files;
        let may_be_running =
            !self.launch.command.launcher.is_known() || lines > count_lines(text.as_bytes());
        let step_nodes = facts
            .get("SLURM_STEP_NODELIST")
            .filter(|_| self.launch.command.is_srun())
            .map_or(0, |list| schedulers::expand(list).len());
        let heard: BTreeSet<_> = nodes.values().flat_map(|node| &node.addresses).collect();
        view.out_of_sight = source.is_none()
            || has_no_room
            || main_world.is_none() && may_be_running
            || callers.len() >= step_nodes && callers.iter().any(|caller| !heard.contains(caller))
            || nodes.values().any(|node| {
                node.markers_lost || node.surroundings().any(|world| world.view.partly_unobserved)
            })
            || is_in_doubt && self.launch.shuts_library_out();
    }

    fn consider(&mut self, reporter: &mut Reporter) {
        let Self { sightings, patience, shown, launch, .. } = self;
        let overdue = sightings
            .nodes
            .values()
            .filter(|node| sightings.main_world.is_some_and(|id| node.is_overdue(id, patience)));
        let known =
            Some((sightings.changes, overdue.count(), shown.text.len(), shown.view.clone()));
        if std::mem::replace(&mut self.considered, known) == self.considered {
            return;
        }
        let mut report = launch.lead(sightings, shown);
        // Under a daemon only this node's ranks can be heard from here, and the server assembles.
        if !reporter.is_handing_over() {
            let LauncherView { began, ended, .. } = shown.view;
            let observer =
                Observer { patience, variables: &launch.config.variables, began, has_ended: ended };
            let observation = sightings.observation(report, observer);
            let Some(whole) = assemble(&observation, &Presence::default(), launch.catalogue).report
            else {
                return;
            };
            report = whole;
        }
        reporter.submit(report, &launch.secrets, shown.view.ended);
    }

    fn end_launcher(&mut self) {
        let Some(launcher) = self.pid.and_then(Pid::from_raw) else { return };
        match self.killed_at {
            None => signals::send(launcher, libc::SIGTERM),
            Some(time) if time.elapsed() > KILL_GRACE => signals::send(launcher, libc::SIGKILL),
            Some(_) => {}
        }
        self.killed_at.get_or_insert_with(Instant::now);
    }
}
