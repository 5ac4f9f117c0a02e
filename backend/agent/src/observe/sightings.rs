//! Follows the marker files that one observer can read: every node's, or under a daemon its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use launchwatch_model::Report;
use launchwatch_model::observation::{Observation, with_ranks};

use super::markers::{self, Marker};
use super::names::Names;
use super::node::{Node, Observer, main_world};
use super::world::World;
use crate::shared::environment::{INBOX_JOINT, MARKERS_LOST};
use crate::system::files::{files_in, name_of, read_lines, write_whole};
use crate::system::{Variables, host_name};

#[derive(Default)]
pub struct Sightings {
    /// The value of `LAUNCHWATCH_MARKERS`. None if the library was kept out of the launch.
    pub source: Option<PathBuf>,
    offsets: BTreeMap<String, u64>,
    /// By host name.
    pub nodes: BTreeMap<String, Node>,
    pub main_world: Option<u32>,
    /// Counts the markers that have changed anything.
    pub changes: u64,
    /// When a rank last gave a sign of life.
    pub last_heard: Option<Instant>,
}

impl Sightings {
    pub fn of(source: Option<PathBuf>) -> Self {
        Self { source, ..Self::default() }
    }

    fn inbox_key(&self) -> Option<&str> {
        self.source.as_ref()?.to_str().filter(|source| source.ends_with(INBOX_JOINT))
    }

    /// Adds the lines that have been completed since the last call. Tells whether start-up has got further.
    pub fn read(&mut self) -> bool {
        let files = match (self.inbox_key(), &self.source) {
            (Some(key), _) => vec![(host_name(), format!("{key}{}", host_name()).into())],
            (_, folder) => folder
                .iter()
                .flat_map(|folder| files_in(folder))
                .map(|path| (name_of(&path).to_owned(), path))
                .collect(),
        };
        let (changes, mut has_advanced) = (self.changes, false);
        for (host, path) in
            files.into_iter().filter(|(host, path)| !host.starts_with('.') && path.is_file())
        {
            // Opened every time, since only that makes NFS look for new lines.
            let Ok(file) = File::open(path) else { continue };
            if file.metadata().is_ok_and(|found| found.mode() & MARKERS_LOST != 0) {
                self.nodes.entry(host.clone()).or_default().markers_lost = true;
            }
            let mut offset = self.offsets.remove(&host).unwrap_or(0);
            read_lines(file, &mut offset, |line| {
                has_advanced |= Marker::parse(line).is_some_and(|marker| self.add(&host, &marker));
                true
            });
            self.offsets.insert(host, offset);
        }
        if self.changes != changes {
            self.choose_main_world();
        }
        has_advanced
    }

    pub fn add(&mut self, host: &str, marker: &Marker) -> bool {
        let change = self.nodes.entry(host.into()).or_default().add(marker);
        (self.changes, self.last_heard) =
            (self.changes + u64::from(change.is_some()), Some(Instant::now()));
        change == Some(true)
    }

    pub fn choose_main_world(&mut self) {
        self.main_world = main_world(self.nodes.values());
    }

    /// Each node's share of the main world.
    pub fn worlds(&self) -> impl Iterator<Item = &World> + Clone {
        self.nodes.values().filter_map(|node| node.world(self.main_world?))
    }

    /// The nodes on which ranks of the main world were heard.
    pub fn names_heard(&self) -> BTreeSet<String> {
        let names = Names::new(&self.nodes);
        let with_ranks = self
            .nodes
            .iter()
            .filter(|(_, node)| self.main_world.and_then(|id| node.world(id)).is_some());
        with_ranks.map(|(host, _)| names.of_host(host)).collect()
    }

    pub fn are_all_heard(&self) -> bool {
        let heard: usize = self.worlds().map(|world| world.ranks.len()).sum();
        self.main_world != Some(0)
            && self.worlds().map(World::tasks).max().is_some_and(|tasks| heard >= tasks as usize)
    }

    /// What the main world's ranks say of their job, or else the daemons and launchers around them.
    pub fn facts(&self) -> Variables {
        let around = self.nodes.values().flat_map(Node::surroundings);
        let worlds: Vec<_> = self.worlds().take(1).chain(around.take(2)).collect();
        worlds.into_iter().rev().flat_map(|world| world.facts.clone()).collect()
    }

    /// Whether markers can still be written. Only trying shows that a quota is used up.
    pub fn has_room(&self) -> bool {
        match (self.inbox_key(), &self.source) {
            (Some(key), _) => markers::has_room(&Path::new(key).with_file_name("")),
            (_, folder) => folder
                .as_ref()
                .is_some_and(|folder| write_whole(&folder.join(".room"), &[0; 8192]).is_ok()),
        }
    }

    /// All parts of the launch, as its daemons would send them.
    pub fn observation(&self, lead: Report, observer: Observer) -> Observation {
        let names = Names::new(&self.nodes);
        let parts = self
            .nodes
            .iter()
            .filter_map(|(host, node)| node.part(&names.of_host(host), self.main_world?, observer));
        let (own, others): (Vec<_>, Vec<_>) =
            parts.partition(|part| part.speaker() == lead.speaker());
        others.into_iter().chain([own.iter().fold(lead, with_ranks)]).collect()
    }

    /// The folder of markers that was made for this launch alone.
    pub fn own_folder(&self) -> Option<&Path> {
        self.source.as_deref().filter(|_| self.inbox_key().is_none())
    }
}
