//! What gathers between heartbeats. Everything in it is bounded, however long the server is away.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use launchwatch_model::heartbeat::{Heartbeat, INBOX_FULL, LogLine, MAX_LOG_LINES, MAX_STEPS};

/// How far apart slurmd's word of a step and its first marker may be.
const STEP_MEMORY: Duration = Duration::from_secs(600);
const FULL_INBOX_MEMORY: Duration = Duration::from_secs(600);
const EXCESS_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Status(Mutex<Gathered>);

#[derive(Default)]
struct Gathered {
    recent_steps: HashMap<String, Step>,
    unsent_steps: BTreeMap<String, bool>,
    errors: Vec<LogLine>,
    running_slurmd: Option<String>,
    troubles: BTreeMap<&'static str, String>,
    last_excess: Option<Instant>,
    last_full_inbox: Option<Instant>,
}

struct Step {
    noted: Instant,
    started: bool,
    observed: bool,
}

impl Status {
    fn lock(&self) -> MutexGuard<'_, Gathered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn step_started(&self, name: String) {
        self.update_step(name, |step| step.started = true);
    }

    /// A user's word, so it counts only for a step that slurmd has logged.
    pub fn step_observed(&self, name: String) {
        self.update_step(name, |step| step.observed = true);
    }

    fn update_step(&self, name: String, change: impl FnOnce(&mut Step)) {
        let Gathered { recent_steps, unsent_steps, .. } = &mut *self.lock();
        if recent_steps.len().max(unsent_steps.len()) >= MAX_STEPS || name.len() > 64 {
            return;
        }
        let new = Step { noted: Instant::now(), started: false, observed: false };
        let step = recent_steps.entry(name.clone()).or_insert(new);
        change(step);
        if step.started {
            unsent_steps.insert(name, step.observed);
        }
    }

    /// The first errors are kept, since later ones tend to repeat them.
    pub fn log_error(&self, line: LogLine) {
        let errors = &mut self.lock().errors;
        if errors.len() < MAX_LOG_LINES {
            errors.push(line);
        }
    }

    pub fn has_errors(&self) -> bool {
        !self.lock().errors.is_empty()
    }

    pub fn running_slurmd(&self) -> Option<String> {
        self.lock().running_slurmd.clone()
    }

    pub fn set_running_slurmd(&self, version: String) {
        self.lock().running_slurmd = Some(version);
    }

    /// Also tells the daemon's own log, when the trouble is new.
    pub fn set_trouble(&self, topic: &'static str, trouble: Option<String>) {
        let troubles = &mut self.lock().troubles;
        match trouble {
            Some(text) if troubles.get(topic) != Some(&text) => {
                eprintln!("{text}");
                troubles.insert(topic, text);
            }
            Some(_) => {}
            None => drop(troubles.remove(topic)),
        }
    }

    pub fn note_excess(&self) {
        self.lock().last_excess = Some(Instant::now());
    }

    pub fn note_full_inbox(&self) {
        self.lock().last_full_inbox = Some(Instant::now());
    }

    pub fn inbox_was_full_within(&self, time: Duration) -> bool {
        self.lock().last_full_inbox.is_some_and(|it| it.elapsed() < time)
    }

    pub fn fill(&self, beat: &mut Heartbeat) {
        let was_full = self.inbox_was_full_within(FULL_INBOX_MEMORY);
        self.set_trouble("inbox", was_full.then(|| INBOX_FULL.into()));
        let is_recent = self.lock().last_excess.is_some_and(|it| it.elapsed() < EXCESS_MEMORY);
        let excess = "a user went over the allowance in the last hour; some launches were held back or dropped";
        self.set_trouble("excess", is_recent.then(|| excess.into()));
        let gathered = &mut *self.lock();
        gathered.recent_steps.retain(|_, step| step.noted.elapsed() < STEP_MEMORY);
        beat.steps.clone_from(&gathered.unsent_steps);
        beat.slurmd_errors.clone_from(&gathered.errors);
        beat.troubles = gathered.troubles.values().cloned().collect();
        beat.versions.extend(gathered.running_slurmd.clone().map(|it| ("slurm".into(), it)));
    }

    /// Forgets what the server has stored.
    pub fn delivered(&self, beat: &Heartbeat) {
        let gathered = &mut *self.lock();
        gathered.unsent_steps.retain(|name, observed| beat.steps.get(name) != Some(observed));
        gathered.errors.drain(..beat.slurmd_errors.len().min(gathered.errors.len()));
    }
}
