//! How long start-up has stood still, and how long is too long.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Most launches get through start-up sooner, and so need no report that says less.
pub const SETTLING: Duration = Duration::from_secs(2);
/// Waking this much too late means that the job, with the agent in it, was suspended.
const SUSPENSION: Duration = Duration::from_secs(2);
/// Whoever ends a launch sooner is impatient, however fast launches like it are.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
/// A launch is stuck once it stands still for this many times its usual start-up. With none to
/// compare it with, it is stuck after the threshold divided by this.
const MARGIN: u32 = 3;
const REMEMBERED_PROGRAMS: usize = 256;

/// Leaves out the waits that are no hang.
pub struct Clock {
    pub stalled: Duration,
    last_tick: Instant,
}

impl Default for Clock {
    fn default() -> Self {
        Self { stalled: Duration::ZERO, last_tick: Instant::now() }
    }
}

impl Clock {
    /// `pause` is how long the caller meant to sleep.
    pub fn tick(&mut self, pause: Duration, is_excused: bool) {
        let passed = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed();
        if !is_excused {
            self.stalled += passed.min(pause + SUSPENSION);
        }
    }
}

/// What an observer expects of start-up.
#[derive(Default, Serialize, Deserialize)]
pub struct Patience {
    #[serde(skip)]
    pub hang_after: Option<Duration>,
    /// Program, tasks and start-up time of launches that got through, the latest last.
    usual: VecDeque<(String, u32, Duration)>,
}

impl Patience {
    pub fn new(hang_after: Option<Duration>) -> Self {
        Self { hang_after, ..Self::default() }
    }

    /// By default a minute, and 15 seconds more for each doubling of the tasks.
    pub fn is_overdue(&self, clock: &Clock, tasks: u32) -> bool {
        clock.stalled >= self.threshold(tasks)
    }

    fn threshold(&self, tasks: u32) -> Duration {
        self.hang_after.unwrap_or(Duration::from_secs(60 + 15 * u64::from(tasks.max(1).ilog2())))
    }

    pub fn is_stuck(&self, clock: &Clock, program: &str, tasks: u32) -> bool {
        let is_alike =
            |(known, size, _): &&(String, u32, _)| known == program && *size >= tasks / 2;
        let usual = self.usual.iter().filter(is_alike).map(|(.., time)| *time * MARGIN).max();
        clock.stalled >= usual.unwrap_or(self.threshold(tasks) / MARGIN).max(LEAST_PATIENCE)
    }

    /// Tells whether that changes anything. A slow start-up is forgotten only by degrees.
    pub fn remember(&mut self, program: &str, tasks: u32, time: Duration) -> bool {
        let (size, time) = (1 << tasks.max(1).ilog2(), time.max(LEAST_PATIENCE / MARGIN));
        let place = self.usual.iter().position(|(known, of, _)| known == program && *of == size);
        let before = place.and_then(|place| self.usual.remove(place)).map(|(.., time)| time);
        self.usual.push_back((program.into(), size, time.max(before.unwrap_or_default() * 3 / 4)));
        self.usual.drain(..self.usual.len().saturating_sub(REMEMBERED_PROGRAMS));
        before != Some(time)
    }
}
