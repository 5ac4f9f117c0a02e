//! What ranks tell the probe. Each mark is one line of their output, so it needs no shared files
//! and arrives as soon as the launcher passes it on.

use std::collections::BTreeSet;

use launchwatch_model::HostList;
use launchwatch_model::hostlist::short_name;
use serde::{Deserialize, Serialize};

use super::search::{Node, Pair};
use crate::observe::markers::Marker;
use crate::observe::sightings::Sightings;

const PREFIX: &str = "launchwatch-probe ";
/// Launchers break up lines that are longer than about a kilobyte.
pub const PEERS_PER_MARK: usize = 100;

/// What a rank is doing, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Spawn,
    Load,
    Reach,
    Init,
    Exchange,
    Finalize,
    Done,
}

impl Phase {
    pub fn words(self) -> &'static str {
        match self {
            Self::Spawn => "spawning",
            Self::Load => "loading the MPI library",
            Self::Reach => "the TCP test",
            Self::Init => "MPI_Init",
            Self::Exchange => "the exchange",
            Self::Finalize | Self::Done => "MPI_Finalize",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Entering(Phase),
    /// The library that it loads in place of the one asked for.
    Substituted(String),
    /// Nodes that took no TCP connection.
    Unreached(Vec<Node>),
    World {
        rank: usize,
        size: usize,
    },
    /// Ranks that the exchange is still waiting for. The first part replaces all earlier ones.
    Awaiting {
        part: usize,
        ranks: Vec<usize>,
    },
    Failed(String),
}

impl Mark {
    /// `node` is the sender's position among the launch's nodes.
    pub fn line(&self, node: Node) -> String {
        format!("{PREFIX}{}\n", serde_json::json!([node, self]))
    }

    /// Launchers may put a label in front.
    pub fn parse(line: &str) -> Option<(Node, Self)> {
        serde_json::from_str(line.split_once(PREFIX)?.1).ok()
    }
}

#[derive(Clone, Default)]
pub struct Rank {
    pub phase: Phase,
    pub world_size: Option<usize>,
    pub failure: Option<String>,
    number: Option<usize>,
    unreached: BTreeSet<Node>,
    awaiting: BTreeSet<usize>,
}

/// How far the rank on each node of a launch has got.
pub struct Progress {
    pub ranks: Vec<Rank>,
    pub substitute: Option<String>,
}

impl Progress {
    pub fn new(nodes: usize) -> Self {
        Self { ranks: vec![Rank::default(); nodes], substitute: None }
    }

    pub fn add(&mut self, node: Node, mark: Mark) {
        let Some(rank) = self.ranks.get_mut(node) else { return };
        match mark {
            Mark::Entering(phase) => rank.phase = rank.phase.max(phase),
            Mark::Substituted(library) => self.substitute = Some(library),
            Mark::Unreached(nodes) => rank.unreached.extend(nodes),
            Mark::World { rank: number, size } => {
                (rank.number, rank.world_size) = (Some(number), Some(size));
            }
            Mark::Awaiting { part: 0, ranks } => rank.awaiting = ranks.into_iter().collect(),
            Mark::Awaiting { ranks, .. } => rank.awaiting.extend(ranks),
            Mark::Failed(reason) => rank.failure = Some(reason),
        }
    }

    /// Says the same in markers, for the nodes that could write none.
    pub fn add_to(&self, sightings: &mut Sightings, nodes: &HostList) {
        let (heard, size) = (sightings.names_heard(), self.ranks.len().to_string());
        // Where a node goes by another name here, its rank would be counted twice.
        let is_named = heard.iter().all(|name| nodes.names().any(|node| short_name(&node) == name));
        let unheard = self
            .ranks
            .iter()
            .zip(nodes.names())
            .enumerate()
            .filter(|(_, (_, node))| is_named && !heard.contains(short_name(node)));
        let (world, time) =
            (sightings.main_world.unwrap_or(1), chrono::Utc::now().timestamp_millis());
        for (position, (rank, node)) in unheard {
            let world_size = rank.world_size.unwrap_or(0).to_string();
            let steps = [
                (Phase::Load, "spawned", vec!["", &size, "0", ""]),
                (Phase::Init, "entered", vec!["", &size, "1", ""]),
                (Phase::Exchange, "left", vec!["0", &world_size]),
                (Phase::Finalize, "finalizing", vec![]),
                (Phase::Done, "finalized", vec![]),
            ];
            let number =
                rank.number.filter(|_| self.astray().is_empty()).unwrap_or(position) as u32;
            for (_, kind, fields) in steps.into_iter().filter(|(phase, ..)| *phase <= rank.phase) {
                sightings.add(&node, &Marker { kind, world, rank: number, time, fields });
            }
        }
        sightings.choose_main_world();
    }

    /// That of the slowest rank.
    pub fn phase(&self) -> Phase {
        self.ranks.iter().map(|rank| rank.phase).min().unwrap_or_default()
    }

    /// The phase to hold responsible. The TCP test always ends, unless a rank that is ahead dies.
    pub fn last_phase(&self) -> Phase {
        if self.phase() == Phase::Reach { Phase::Init } else { self.phase() }
    }

    pub fn nodes_where(&self, test: impl Fn(&Rank) -> bool) -> Vec<Node> {
        (0..self.ranks.len()).filter(|&node| test(&self.ranks[node])).collect()
    }

    /// The nodes whose rank found itself in a world of the wrong size.
    pub fn astray(&self) -> Vec<Node> {
        self.nodes_where(|rank| rank.world_size.is_some_and(|size| size != self.ranks.len()))
    }

    /// Whether the launch can no longer pass, whatever the other ranks do.
    pub fn is_doomed(&self) -> bool {
        self.ranks.iter().any(|rank| rank.failure.is_some()) || !self.astray().is_empty()
    }

    pub fn has_passed(&self) -> bool {
        self.phase() >= Phase::Finalize && self.astray().is_empty()
    }

    /// Both ends must say so: a rank also misses one that merely started late.
    pub fn unreachable(&self) -> Vec<Pair> {
        self.mutual(|from, to| self.ranks[from].unreached.contains(&to))
    }

    /// Whether the TCP test failed in a way that a firewall between all nodes does not explain.
    pub fn has_cut(&self) -> bool {
        let (nodes, cuts) = (self.ranks.len(), self.unreachable().len());
        cuts > 0 && (nodes == 2 || cuts < nodes * (nodes - 1) / 2)
    }

    /// The pairs whose ranks are both through `MPI_Init` and waiting for each other.
    pub fn stuck_pairs(&self) -> Vec<Pair> {
        self.mutual(|from, to| {
            let (from, to) = (&self.ranks[from], &self.ranks[to]);
            from.phase == Phase::Exchange && to.number.is_some_and(|it| from.awaiting.contains(&it))
        })
    }

    fn mutual(&self, misses: impl Fn(Node, Node) -> bool) -> Vec<Pair> {
        let pairs = (0..self.ranks.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        pairs.filter(|&(a, b)| misses(a, b) && misses(b, a)).collect()
    }
}
