//! The connections that ranks were seen to make between the nodes of one launch.

use std::collections::{BTreeMap, BTreeSet};

use crate::Phase;

/// Pairs of node numbers, the lower first.
type Pairs = BTreeSet<(u32, u32)>;

pub struct Links {
    reached: Pairs,
    blocked: Pairs,
}

impl Links {
    pub fn new(reached: Vec<(u32, u32)>, blocked: Vec<(u32, u32)>) -> Self {
        let [reached, blocked] = [reached, blocked].map(|ends| {
            ends.into_iter().filter(|(a, b)| a != b).map(|(a, b)| (a.min(b), a.max(b))).collect()
        });
        Self { reached, blocked }
    }

    /// A link that works by another address, or that the program finished without, is not blocked.
    pub fn unanswered(&self, has_finished: bool) -> Pairs {
        if has_finished { Pairs::new() } else { &self.blocked - &self.reached }
    }

    /// Whether connections between ranks were seen to join all nodes. One node needs none.
    pub fn join(&self, hosts: BTreeSet<u32>, all_reached: impl Fn(Phase) -> bool) -> bool {
        if hosts.len() == 1 {
            return all_reached(Phase::InFinalize);
        }
        let mut neighbours = BTreeMap::<u32, Vec<u32>>::new();
        for &(a, b) in &self.reached {
            neighbours.entry(a).or_default().push(b);
            neighbours.entry(b).or_default().push(a);
        }
        let mut frontier = Vec::from_iter(hosts.first().copied());
        let mut unjoined = hosts;
        while let Some(host) = frontier.pop() {
            unjoined.remove(&host);
            frontier.extend(neighbours.remove(&host).unwrap_or_default());
        }
        unjoined.is_empty()
            && all_reached(Phase::Initialised)
            && self.blocked.is_subset(&self.reached)
    }
}
