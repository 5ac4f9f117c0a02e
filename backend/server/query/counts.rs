//! What each launch adds to a count.

use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use launchwatch_model::{Observed, Outcome};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Filter, Selection};
use crate::index::{Class, Group, Segment, Snapshot};

/// A probe runs a program that is known to work, so it counts as this many witnesses.
pub const PROBE_WITNESSES: u32 = 3;

/// Launches whose outcome is unknown are in no count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
// Laid out as one vector register, so that adding all four is one instruction.
#[repr(C, align(16))]
pub struct Counts {
    pub launches: u32,
    /// Failed or hung.
    pub failures: u32,
    pub degraded: u32,
    /// Went well, and was seen to.
    #[serde(skip)]
    pub verified: u32,
}

impl Counts {
    /// One launch, which is verified if `enough` of it was observed.
    pub fn of(class: Class, enough: Observed) -> Self {
        let outcome = class.outcome();
        // A cancelled launch may never have left the queue.
        let was_seen =
            class.observed().map_or(outcome != Outcome::Cancelled, |seen| seen >= enough);
        let is_known = outcome != Outcome::Unknown;
        Self {
            launches: is_known.into(),
            failures: outcome.is_failure().into(),
            degraded: (outcome == Outcome::Degraded).into(),
            verified: (is_known && was_seen && !outcome.is_trouble()).into(),
        }
    }

    pub fn trouble(self) -> u32 {
        self.failures + self.degraded
    }

    pub fn failure_rate(self) -> Option<f64> {
        (self.launches > 0).then(|| f64::from(self.failures) / f64::from(self.launches))
    }

    fn combine(&mut self, other: Self, operation: impl Fn(u32, u32) -> u32) {
        self.launches = operation(self.launches, other.launches);
        self.failures = operation(self.failures, other.failures);
        self.degraded = operation(self.degraded, other.degraded);
        self.verified = operation(self.verified, other.verified);
    }
}

// Both wrap, because a difference array passes through negative values on its way to a sum.
impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u32::wrapping_add);
    }
}

impl SubAssign for Counts {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u32::wrapping_sub);
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

pub fn witness_weight(class: Class) -> u32 {
    if class.is_probe() { PROBE_WITNESSES } else { u32::from(!class.is_hearsay()) }
}

/// The counts of one launch, by its class.
pub struct Weights([Counts; Class::COUNT]);

impl Weights {
    /// Every launch counts once. Only those seen to communicate are verified.
    pub fn launches() -> Self {
        Self::new(Observed::Communication, |_| 1)
    }

    /// Evidence about a stack: like steps of one submission that go the same way count once.
    pub fn stack_witnesses() -> Self {
        Self::new(
            Observed::Init,
            |class| if class.repeats_stack() { 0 } else { witness_weight(class) },
        )
    }

    /// Evidence about nodes: likewise, as long as they ran on the same nodes.
    pub fn node_witnesses() -> Self {
        Self::new(Observed::Communication, |class| {
            if class.repeats_nodes() { 0 } else { witness_weight(class) }
        })
    }

    fn new(enough: Observed, weight: impl Fn(Class) -> u32) -> Self {
        Self(Class::table(|class| {
            std::iter::repeat_n(Counts::of(class, enough), weight(class) as usize).sum()
        }))
    }

    pub fn of(&self, segment: &Segment, row: u16) -> Counts {
        self.0[segment.classes[usize::from(row)].index()]
    }

    pub fn of_group(&self, group: &Group) -> Counts {
        let mut counts = self.0[group.class.index()];
        counts.combine(Counts::default(), |one, _| one * u32::from(group.launches));
        counts
    }

    pub fn total(&self, segment: &Segment, rows: &[u16]) -> Counts {
        rows.iter().map(|&row| self.of(segment, row)).sum()
    }
}

pub fn summary(snapshot: &Snapshot, filter: &Filter) -> Counts {
    let weights = Weights::launches();
    Selection::each(snapshot, filter).map(|selection| selection.total(&weights)).sum()
}
