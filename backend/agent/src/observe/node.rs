//! All that one node's markers say of one launch, or of the script around several.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;

use launchwatch_model::observation::Observation;
use launchwatch_model::report::{MAX_ADDRESSES, RanksView};
use launchwatch_model::{Report, Startup};

use super::clock::{Clock, Patience, SETTLING};
use super::markers::Marker;
use super::world::World;

/// A script may launch any number of times. Only its first launches are followed.
const MAX_WORLDS: usize = 256;

#[derive(Default)]
pub struct Node {
    pub worlds: BTreeMap<u32, World>,
    pub addresses: BTreeSet<IpAddr>,
    pub slurm_name: Option<String>,
    /// The first launcher to run outside any task.
    pub launcher: Option<PathBuf>,
    /// When a script last started a further one, in Unix milliseconds.
    relaunched_at: Option<i64>,
    pub clock: Clock,
    /// Its ranks may have got further than they could say.
    pub markers_lost: bool,
}

/// What an observer knows beyond the markers.
#[derive(Clone, Copy)]
pub struct Observer<'a> {
    pub patience: &'a Patience,
    /// The site's further variables.
    pub variables: &'a [String],
    /// The earliest that a rank can have started, in Unix milliseconds.
    pub began: i64,
    pub has_ended: bool,
}

impl Node {
    /// Tells whether start-up has got further. None for a marker that changes nothing.
    pub fn add(&mut self, marker: &Marker) -> Option<bool> {
        let mut has_advanced = marker.kind == "resumed";
        match (marker.kind, &marker.fields[..]) {
            ("resumed", _) => {}
            ("launcher", &[path, ..]) if marker.world == 0 => {
                self.relaunched_at = self.launcher.as_ref().map(|_| marker.time);
                self.launcher.get_or_insert(path.into());
            }
            ("address", &[address, ..]) if self.addresses.len() < MAX_ADDRESSES => {
                self.addresses.extend([address.parse::<IpAddr>().ok()?])
            }
            ("fact", &["SLURMD_NODENAME", name, ..]) => self.slurm_name = Some(name.into()),
            _ if self.worlds.len() < MAX_WORLDS || self.worlds.contains_key(&marker.world) => {
                has_advanced = self
                    .worlds
                    .entry(marker.world)
                    .or_insert_with(|| World::new(marker.time))
                    .add(marker)?;
            }
            _ => return None,
        }
        if has_advanced {
            self.clock = Clock::default();
        }
        Some(has_advanced)
    }

    /// Only one in which a task has announced itself.
    pub fn world(&self, id: u32) -> Option<&World> {
        self.worlds.get(&id).filter(|world| world.program.is_some() && !world.is_daemons)
    }

    /// What launchers and their daemons said.
    pub fn surroundings(&self) -> impl Iterator<Item = &World> {
        self.worlds
            .iter()
            .filter(|(id, world)| **id == 0 || world.is_daemons)
            .map(|(_, world)| world)
    }

    /// Whether waiting a moment is likely to spare a report that says less.
    pub fn is_early(&self, id: u32, patience: &Patience) -> bool {
        self.world(id).is_some_and(|world| {
            matches!(world.startup(), None | Some(Startup::InInit))
                && self.clock.stalled < SETTLING
                && !self.is_overdue(id, patience)
        })
    }

    pub fn is_starting(&self, id: u32) -> bool {
        self.world(id).is_some_and(|world| {
            world.startup() != Some(Startup::Complete) || !world.view.blocked.is_empty()
        })
    }

    pub fn is_overdue(&self, id: u32, patience: &Patience) -> bool {
        self.is_starting(id) && patience.is_overdue(&self.clock, self.worlds[&id].tasks())
    }

    pub fn part(&self, name: &str, id: u32, observer: Observer) -> Option<Report> {
        let (world, Observer { patience, has_ended, .. }) = (self.world(id)?, observer);
        let ended_in_startup = has_ended && self.is_starting(id);
        let view = RanksView {
            markers_lost: self.markers_lost,
            overdue: self.is_overdue(id, patience),
            stuck: ended_in_startup
                && patience.is_stuck(&self.clock, world.program.as_ref()?, world.tasks()),
            paused: ended_in_startup && self.clock.stalled >= SETTLING,
            ended: has_ended,
            addresses: self.addresses.clone(),
            ..world.view.clone()
        };
        Some(world.part(name, view, observer.began, observer.variables))
    }
}

/// The launch to report, of the several that a script may have made: the first that did not get
/// through, or else the first that used MPI.
pub fn main_world<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Option<u32> {
    let ids =
        nodes.clone().flat_map(|node| node.worlds.keys().filter(|&&id| node.world(id).is_some()));
    let ids: BTreeSet<u32> = ids.copied().collect();
    let relaunched_at = nodes.clone().filter_map(|node| node.relaunched_at).max();
    if ids.len() <= 1 && relaunched_at.is_none() {
        return ids.first().copied();
    }
    let ranked = ids.into_iter().filter_map(|id| {
        let worlds = nodes.clone().filter_map(|node| node.world(id));
        let first_heard = worlds.clone().map(|world| world.first_heard).min();
        let parts = worlds
            .enumerate()
            .map(|(number, world)| world.part(&format!("n{number}"), world.view.clone(), 0, &[]));
        let order = match Observation::from_iter(parts).startup()? {
            // As `srun hostname` is, once the script has gone on to its real work.
            Startup::TasksRunning if first_heard < relaunched_at => return None,
            Startup::TasksRunning => 2,
            Startup::Complete => 1,
            _ => 0,
        };
        Some((id == 0, order, first_heard, id))
    });
    ranked.min().map(|(.., id)| id)
}
