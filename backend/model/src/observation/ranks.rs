//! What the nodes' views of their own ranks add up to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use super::links::Links;
use crate::ranks::{read_ranges, write_ranges};
use crate::report::RanksView;
use crate::{HostList, NodeProgress, Phase, Report, Startup};

/// A node on which ranks were heard.
pub struct Host<'a> {
    pub name: &'a str,
    pub report: &'a Report,
    pub view: &'a RanksView,
}

pub struct Ranks<'a> {
    /// In the order of their names.
    pub hosts: Vec<Host<'a>>,
    pub tasks: u32,
    /// Between positions in `hosts`.
    pub links: Links,
}

impl<'a> Ranks<'a> {
    /// `parts` come in the order of their nodes.
    pub fn of(parts: impl Iterator<Item = &'a Report>) -> Self {
        let hosts = parts.filter_map(|report| {
            let part = report.part.as_ref()?;
            Some(Host { name: &part.node, report, view: part.ranks.as_ref()? })
        });
        let hosts: Vec<_> = hosts.collect();
        let mut owners = HashMap::<IpAddr, Option<u32>>::new();
        for (number, host) in (0..).zip(&hosts) {
            for &address in &host.view.addresses {
                owners.entry(address).and_modify(|shared| *shared = None).or_insert(Some(number));
            }
        }
        let pairs = |peers: fn(&RanksView) -> &BTreeSet<IpAddr>| {
            let ends = (0..).zip(&hosts).flat_map(|(number, host)| {
                let others = peers(host.view).iter().filter_map(|peer| *owners.get(peer)?);
                others.map(move |other| (number, other))
            });
            ends.collect::<Vec<_>>()
        };
        let links = Links::new(pairs(|view| &view.reached), pairs(|view| &view.blocked));
        let tasks = hosts.iter().filter_map(|host| host.report.tasks).max().unwrap_or(0);
        Self { hosts, tasks, links }
    }

    pub fn views(&self) -> impl Iterator<Item = &'a RanksView> {
        self.hosts.iter().map(|host| host.view)
    }

    pub fn all_heard(&self) -> bool {
        let heard: u64 = self.views().map(|view| u64::from(view.count)).sum();
        heard >= u64::from(self.tasks.max(1))
    }

    pub fn all_reached(&self, phase: Phase) -> bool {
        let mut groups = self.hosts.iter().flat_map(|host| &host.report.progress);
        self.all_heard() && groups.all(|group| group.reached >= phase)
    }

    /// The nodes whose ranks have not got through `MPI_Init`, as of their last word.
    pub fn behind(&self) -> impl Iterator<Item = &'a RanksView> {
        let is_behind =
            |view: &&RanksView| view.startup.map_or(view.has_mpi, |it| it == Startup::InInit);
        self.views().filter(is_behind)
    }

    pub fn startup(&self) -> Option<Startup> {
        let any = |startup| self.views().any(|view| view.startup == Some(startup));
        let mut groups = self.hosts.iter().flat_map(|host| &host.report.progress);
        let is_alone = groups.any(|group| group.world_size.is_some_and(|size| size < self.tasks));
        // Another node's word that init is over outweighs one that may merely be old.
        let is_stuck = self.behind().any(|view| !view.markers_lost && (view.overdue || view.ended));
        Some(match () {
            () if self.hosts.is_empty() => return None,
            () if is_alone || any(Startup::Alone) => Startup::Alone,
            () if any(Startup::Refused) => Startup::Refused,
            () if any(Startup::Complete) && !is_stuck => match self.blocked().is_empty() {
                true => Startup::Complete,
                false => Startup::Connecting,
            },
            () if any(Startup::Complete) || any(Startup::InInit) => Startup::InInit,
            () if self.all_heard() => Startup::TasksRunning,
            () => Startup::Spawning,
        })
    }

    pub fn blocked(&self) -> BTreeSet<(u32, u32)> {
        self.links.unanswered(self.all_reached(Phase::InFinalize))
    }

    pub fn have_communicated(&self) -> bool {
        let hosts = (0..self.hosts.len() as u32).collect();
        self.links.join(hosts, |phase| self.all_reached(phase))
    }

    /// `silent` holds the nodes from which no rank was heard.
    pub fn progress(&self, silent: HostList) -> Vec<NodeProgress> {
        let mut groups = BTreeMap::<_, (Vec<&HostList>, Vec<_>)>::new();
        for group in self.hosts.iter().flat_map(|host| &host.report.progress) {
            let (nodes, ranks) = groups.entry((group.reached, group.world_size)).or_default();
            nodes.push(&group.nodes);
            ranks.extend(read_ranges(group.ranks.as_deref().unwrap_or_default()));
        }
        let mut heard: Vec<_> = groups.values().flat_map(|(_, ranks)| ranks).cloned().collect();
        heard.sort_by_key(|range| range.start);
        heard.push(self.tasks..self.tasks);
        let mut next = 0;
        let gaps = heard.into_iter().map(|range| {
            let gap = next..range.start;
            next = next.max(range.end);
            gap
        });
        let unheard = write_ranges(gaps);
        let has_silent = unheard.is_some() || !silent.is_empty();
        let silent = NodeProgress {
            nodes: silent,
            reached: Phase::Silent,
            ranks: unheard,
            world_size: None,
        };
        let groups =
            groups.into_iter().map(|((reached, world_size), (nodes, ranks))| NodeProgress {
                nodes: HostList::union(nodes),
                reached,
                ranks: write_ranges(ranks),
                world_size,
            });
        has_silent.then_some(silent).into_iter().chain(groups).collect()
    }
}
