//! A few thousand launches of one cluster, in time order, stored by column.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use launchwatch_model::Outcome;

use super::group::{Group, groups_of};
use super::{Allocations, Class, Label, LabelColumn, Run};

/// Small enough to rebuild in about a millisecond, and for a row's number to fit 16 bits.
pub const MAX_ROWS: usize = 8192;
/// After this many like failures, one person's count once an interval (in microseconds).
const FLOOD_FROM: u32 = 5;
const FLOOD_INTERVAL: i64 = 1_800_000_000;
const ABSENT: u32 = u32::MAX;

/// One launch, on its way into or out of a segment.
pub struct Row<'a> {
    /// Microseconds since 1970.
    pub time: i64,
    pub key: i64,
    /// Its position among the cluster's stacks.
    pub stack: u32,
    pub class: Class,
    pub tasks: Option<u32>,
    pub startup_ms: Option<u32>,
    pub runs: &'a [Run],
    /// In the order of [`Label::ALL`].
    pub labels: [&'a str; Label::ALL.len()],
}

impl Row<'_> {
    fn size(&self) -> u32 {
        self.runs.iter().map(|run| run.end - run.start).sum()
    }
}

#[derive(Clone)]
pub struct Segment {
    pub times: Vec<i64>,
    pub keys: Vec<i64>,
    pub stacks: Vec<u32>,
    pub classes: Vec<Class>,
    /// How many nodes each launch had.
    pub sizes: Vec<u32>,
    tasks: Vec<u32>,
    startup_ms: Vec<u32>,
    labels: [LabelColumn; Label::ALL.len()],
    pub allocations: Allocations,
    groups: OnceLock<Box<[Group]>>,
    /// The first and last of `times`, where reading them costs no further trip to memory.
    pub time_bounds: (i64, i64),
    pub(super) key_bounds: (i64, i64),
}

impl Segment {
    /// Takes from 1 to [`MAX_ROWS`] rows, sorted by time and key.
    pub(super) fn new(rows: &[Row]) -> Self {
        fn column<T>(rows: &[Row], of: impl Fn(&Row) -> T) -> Vec<T> {
            rows.iter().map(of).collect()
        }
        let labels = std::array::from_fn(|at| LabelColumn::new(rows.iter().map(|r| r.labels[at])));
        let keys = column(rows, |row| row.key);
        let allocations = Allocations::new(rows.iter().map(|row| row.runs));
        Self {
            times: column(rows, |row| row.time),
            stacks: column(rows, |row| row.stack),
            classes: classes_with_repeats(rows, &allocations, &labels),
            sizes: column(rows, |row| row.size()),
            tasks: column(rows, |row| row.tasks.unwrap_or(ABSENT)),
            startup_ms: column(rows, |row| row.startup_ms.unwrap_or(ABSENT)),
            allocations,
            key_bounds: keys.iter().fold((i64::MAX, i64::MIN), |(a, b), &k| (a.min(k), b.max(k))),
            keys,
            groups: OnceLock::new(),
            time_bounds: (rows[0].time, rows[rows.len() - 1].time),
            labels,
        }
    }

    /// Summed when first asked for, since the newest segment is rebuilt more often than read.
    pub fn groups(&self) -> &[Group] {
        self.groups.get_or_init(|| groups_of(self))
    }

    pub fn row_count(&self) -> usize {
        self.times.len()
    }

    pub fn row(&self, row: usize) -> Row<'_> {
        Row {
            time: self.times[row],
            key: self.keys[row],
            stack: self.stacks[row],
            class: self.classes[row],
            tasks: self.tasks(row),
            startup_ms: self.startup_ms(row),
            runs: self.runs(row),
            labels: std::array::from_fn(|at| self.labels[at].at(row)),
        }
    }

    pub fn tasks(&self, row: usize) -> Option<u32> {
        Some(self.tasks[row]).filter(|&tasks| tasks != ABSENT)
    }

    /// Rounded up: some node ran at least this many.
    pub fn tasks_per_node(&self, row: usize) -> Option<u32> {
        let nodes = Some(self.sizes[row]).filter(|&nodes| nodes > 0)?;
        Some(self.tasks(row)?.div_ceil(nodes))
    }

    pub fn startup_ms(&self, row: usize) -> Option<u32> {
        Some(self.startup_ms[row]).filter(|&time| time != ABSENT)
    }

    pub fn label(&self, label: Label) -> &LabelColumn {
        &self.labels[label as usize]
    }

    /// A launch's nodes, as rising runs that do not touch.
    pub fn runs(&self, row: usize) -> &[Run] {
        self.allocations.runs(self.allocations.of_row[row])
    }

    pub(super) fn renumbered<I: Iterator<Item = Run>>(&self, renumber: impl Fn(Run) -> I) -> Self {
        Self { allocations: self.allocations.renumbered(renumber), ..self.clone() }
    }
}

/// Marks the launches that add nothing to what their submission already showed.
fn classes_with_repeats<'a>(
    rows: &[Row<'a>],
    allocations: &Allocations,
    labels: &[LabelColumn; Label::ALL.len()],
) -> Vec<Class> {
    let has_others = labels[Label::User as usize].values().count() > 1;
    let mut floods: HashMap<_, (i64, u32)> = HashMap::default();
    let mut is_flood = |row: &Row<'a>| {
        let [user, signature] =
            [Label::User, Label::Signature].map(|label| row.labels[label as usize]);
        if !row.class.outcome().is_trouble() || row.class.is_probe() || user.is_empty() {
            return false;
        }
        let (counted_at, count) = floods.entry((user, signature, row.stack)).or_default();
        let repeats = *count >= FLOOD_FROM && row.time - *counted_at < FLOOD_INTERVAL;
        if !repeats {
            (*counted_at, *count) = (row.time, *count + 1);
        }
        repeats
    };
    let mut on_stack = HashSet::with_capacity_and_hasher(rows.len(), Default::default());
    let mut on_nodes = HashSet::with_capacity_and_hasher(rows.len(), Default::default());
    let classes =
        rows.iter().zip(&allocations.of_row).enumerate().map(|(at, (row, &allocation))| {
            let code = |label: Label| labels[label as usize].codes[at];
            let submission = code(Label::Submission);
            // A filter could select this launch without the earlier one, and would find no witness.
            // Jobs and nodes are left out, since every task of an array has its own.
            let details = [Label::Program, Label::Partition, Label::Source].map(code);
            let setup = (row.stack, row.size(), row.tasks, details);
            let outcome = row.class.outcome();
            let known = outcome != Outcome::Unknown;
            let result = (known, outcome.is_failure(), outcome.is_trouble(), row.class.observed());
            let named = !row.labels[Label::Submission as usize].is_empty();
            let on_stack = named && !on_stack.insert((submission, result, setup));
            let on_nodes = named && !on_nodes.insert((submission, result, allocation));
            row.class.with_repeats(on_stack || has_others && is_flood(row), on_nodes)
        });
    classes.collect()
}
