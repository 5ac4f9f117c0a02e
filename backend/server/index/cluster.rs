//! One cluster's launches, and how changed rows are folded into them.

use std::sync::Arc;

use anyhow::Context;
use foldhash::{HashMap, HashSet};
use launchwatch_model::hostlist::Numbering;
use launchwatch_model::{HostList, Source};
use rayon::prelude::*;

use super::allocation::distinct;
use super::segment::MAX_ROWS;
use super::{Class, Label, Row, Run, Segment};
use crate::stack::Stack;
use crate::store::changes::ChangedLaunch;

#[derive(Clone, Default)]
pub struct Cluster {
    /// Every node seen, in name order. First-seen order would shatter allocations into many runs.
    pub nodes: Arc<Numbering>,
    stacks: Arc<StackTable>,
    /// In time order, without overlap.
    pub segments: Vec<Arc<Segment>>,
    /// The time of the newest import. No later report can have been imported as well.
    pub imported_until: Option<i64>,
}

#[derive(Clone, Default)]
struct StackTable {
    stacks: Vec<Arc<Stack>>,
    positions: HashMap<i64, u32>,
}

impl Cluster {
    /// Every stack seen. Segments refer to them by position.
    pub fn stacks(&self) -> &[Arc<Stack>] {
        &self.stacks.stacks
    }

    /// Everyone who launched anything, some of them many times.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().flat_map(|segment| segment.label(Label::User).values())
    }

    /// Adds launches, replacing earlier revisions wherever in time those were. Gives the number of
    /// rows in the segments that it rebuilt.
    pub(super) fn apply(
        &mut self,
        launches: &[ChangedLaunch],
        definitions: &HashMap<i64, Arc<Stack>>,
    ) -> anyhow::Result<usize> {
        let (places, lists) = distinct(launches.iter().map(|launch| launch.nodes));
        let runs = self.number_nodes(&lists)?;
        let imports = launches.iter().filter(|launch| launch.source == Source::Import.as_str());
        let newest = imports.map(|launch| launch.started_at.timestamp_micros()).max();
        self.imported_until = self.imported_until.max(newest);
        let listed = launches.iter().zip(places).filter(|(launch, _)| !launch.is_repeat);
        let rows = listed.map(|(launch, place)| {
            let observed = launch.observed.map(str::parse).transpose()?;
            Ok(Row {
                time: launch.started_at.timestamp_micros(),
                key: launch.key,
                stack: self.stack_position(launch.stack, definitions)?,
                class: Class::new(launch.outcome.parse()?, observed, launch.source.parse()?),
                tasks: launch.tasks.map(u32::try_from).transpose()?,
                startup_ms: launch.startup_ms.map(u32::try_from).transpose()?,
                runs: &runs[place],
                labels: Label::ALL.map(|label| label_of(launch, label).unwrap_or_default()),
            })
        });
        let mut rows = rows.collect::<anyhow::Result<Vec<_>>>()?;
        rows.sort_by_key(|row| (row.time, row.key));
        let merged = merge(&self.segments, rows, launches.iter().map(|it| it.key).collect());
        // The others are still shared with the old list.
        let rebuilt = merged.iter().filter(|segment| Arc::strong_count(segment) == 1);
        let rebuilt = rebuilt.map(|segment| segment.row_count()).sum();
        self.segments = merged;
        Ok(rebuilt)
    }

    pub(super) fn forget_before(&mut self, time: i64) {
        self.segments.retain(|segment| segment.times[segment.row_count() - 1] >= time);
        if let Some(oldest) = self.segments.first_mut() {
            let kept = oldest.times.partition_point(|&start| start < time)..oldest.row_count();
            let rows: Vec<Row> = kept.map(|row| oldest.row(row)).collect();
            *oldest = Arc::new(Segment::new(&rows));
        }
    }

    fn stack_position(
        &mut self,
        id: i64,
        definitions: &HashMap<i64, Arc<Stack>>,
    ) -> anyhow::Result<u32> {
        if let Some(&position) = self.stacks.positions.get(&id) {
            return Ok(position);
        }
        let stack = definitions.get(&id).with_context(|| format!("stack {id} is missing"))?;
        let table = Arc::make_mut(&mut self.stacks);
        table.positions.insert(id, table.stacks.len() as u32);
        table.stacks.push(stack.clone());
        Ok(table.stacks.len() as u32 - 1)
    }

    fn number_nodes(&mut self, lists: &[&str]) -> anyhow::Result<Vec<Vec<Run>>> {
        // A list's runs, or the list if a node is new.
        let mut read: Vec<Result<Vec<Run>, HostList>> = lists
            .par_iter()
            .with_min_len(1024)
            .map(|text| text.parse().map(|list| self.nodes.runs_of_all(&list).ok_or(list)))
            .collect::<Result<_, launchwatch_model::hostlist::HostListError>>()?;
        if read.iter().any(Result::is_err) {
            let new_lists = read.iter().filter_map(|launch| launch.as_ref().err());
            let grown = Numbering::new(HostList::union(new_lists.chain([self.nodes.nodes()])));
            let shift = Shift::new(&self.nodes, &grown);
            self.segments.par_iter_mut().for_each(|segment| {
                if shift.first_moved().is_some_and(|node| segment.allocations.reaches(node)) {
                    *segment = Arc::new(segment.renumbered(|run| shift.apply(run)));
                }
            });
            for runs in read.iter_mut().flatten() {
                *runs = runs.drain(..).flat_map(|run| shift.apply(run)).collect();
            }
            self.nodes = Arc::new(grown);
        }
        Ok(read.into_iter().map(|runs| runs.unwrap_or_else(|new| self.nodes.runs(&new))).collect())
    }
}

fn label_of<'a>(launch: &ChangedLaunch<'a>, label: Label) -> Option<&'a str> {
    match label {
        Label::Source => Some(launch.source),
        Label::Stage => launch.stage,
        Label::Signature => launch.signature,
        Label::Job => launch.job,
        Label::Submission => launch.submission.or(launch.job),
        Label::User => launch.user,
        Label::Partition => launch.partition,
        Label::Program => launch.program,
    }
}

/// How old node numbers move when new names are sorted in among them.
struct Shift {
    /// Runs of old numbers, and how far each moves up.
    pieces: Vec<(Run, u32)>,
}

impl Shift {
    fn new(old: &Numbering, new: &Numbering) -> Self {
        let mut next = 0;
        let pieces = new.runs(old.nodes()).into_iter().map(|run| {
            let start = next;
            next += run.end - run.start;
            (start..next, run.start - start)
        });
        Self { pieces: pieces.collect() }
    }

    fn first_moved(&self) -> Option<u32> {
        self.pieces.iter().find(|(_, by)| *by > 0).map(|(old, _)| old.start)
    }

    fn apply(&self, Run { start, end }: Run) -> impl Iterator<Item = Run> {
        let first = self.pieces.partition_point(|(old, _)| old.end <= start);
        let overlapping = self.pieces[first..].iter().take_while(move |(old, _)| old.start < end);
        overlapping.map(move |(old, by)| start.max(old.start) + by..end.min(old.end) + by)
    }
}

/// Rebuilds the segments that gain or lose a row, and shares the others.
fn merge(
    segments: &[Arc<Segment>],
    rows: Vec<Row>,
    mut changed_keys: Vec<i64>,
) -> Vec<Arc<Segment>> {
    if segments.is_empty() {
        return split(&rows);
    }
    let replaced: HashSet<i64> = changed_keys.iter().copied().collect();
    changed_keys.sort_unstable();
    let loses_a_row = |segment: &Segment| {
        let (lowest, highest) = segment.key_bounds;
        let next = changed_keys.get(changed_keys.partition_point(|&key| key < lowest));
        next.is_some_and(|&key| key <= highest) && segment.keys.iter().any(|k| replaced.contains(k))
    };
    let mut arrivals: Vec<Vec<Row>> = segments.iter().map(|_| Vec::new()).collect();
    for row in rows {
        let after = segments.partition_point(|s| (s.times[0], s.keys[0]) <= (row.time, row.key));
        arrivals[after.saturating_sub(1)].push(row);
    }
    let rebuilt = segments.par_iter().zip(arrivals).flat_map_iter(|(segment, arrivals)| {
        if arrivals.is_empty() && !loses_a_row(segment) {
            return vec![segment.clone()];
        }
        let kept = (0..segment.row_count()).filter(|&row| !replaced.contains(&segment.keys[row]));
        let mut rows = Vec::with_capacity(segment.row_count() + arrivals.len());
        rows.extend(kept.map(|row| segment.row(row)).chain(arrivals));
        rows.sort_by_key(|row| (row.time, row.key));
        split(&rows)
    });
    rebuilt.collect()
}

/// Equal parts, so that a late report into a full segment leaves no sliver.
fn split(rows: &[Row]) -> Vec<Arc<Segment>> {
    let parts = rows.len().div_ceil(MAX_ROWS).max(1);
    let size = rows.len().div_ceil(parts).max(1);
    rows.par_chunks(size).map(|part| Arc::new(Segment::new(part))).collect()
}
