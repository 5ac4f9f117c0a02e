//! The one way from what was seen of a launch to its report.
//!
//! Each node on which anything was seen gives a *part*: a [`Report`] with a `part` field, whose
//! `versions` and `progress` describe that node's ranks. The node that ran the launcher *leads*, and
//! its part also holds what the launcher showed. A wrapper or a probe makes all of a launch's parts
//! itself, and each daemon makes one. Whoever has them merges them and calls [`assemble`].

mod assemble;
mod judge;
mod links;
mod ranks;
mod slurmd_log;

use std::collections::BTreeMap;

pub use assemble::{Assembled, Presence, assemble};

use crate::report::Part;
use crate::{Report, Startup};

/// The latest part from each node of one launch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation(BTreeMap<String, Report>);

impl Observation {
    /// Neither the order of adding nor a repeat makes a difference.
    fn add(&mut self, part: Report) {
        let Some(node) = part.speaker() else { return };
        // Two parts of one revision should be the same. If not, any fixed choice will do.
        let order = |part: &Report| (part.revision, serde_json::to_string(part).ok());
        if self.0.get(node).is_none_or(|known| order(known) < order(&part)) {
            self.0.insert(node.to_owned(), part);
        }
    }

    /// In the order of their nodes.
    pub fn parts(&self) -> impl Iterator<Item = &Report> + Clone {
        self.0.values()
    }

    /// How far the ranks have got together. None if none was heard.
    pub fn startup(&self) -> Option<Startup> {
        ranks::Ranks::of(self.parts()).startup()
    }
}

impl FromIterator<Report> for Observation {
    fn from_iter<Parts: IntoIterator<Item = Report>>(parts: Parts) -> Self {
        let mut observation = Self::default();
        parts.into_iter().for_each(|part| observation.add(part));
        observation
    }
}

/// Among daemons, a led launch's id ends in `@` and its leader's name, so no other node can lead.
pub fn leader(id: &str) -> Option<&str> {
    Some(id.split_once('@')?.1)
}

/// One part from what a launcher showed and what some ranks said. The ranks know best what they
/// are part of, since a script or an `srun` may have started another launcher.
pub fn with_ranks(lead: Report, ranks: &Report) -> Report {
    let view = ranks.part.as_ref().and_then(|part| part.ranks.clone());
    let uses_mpi = view.as_ref().is_some_and(|view| view.startup.is_some());
    let is_same_launcher = ranks.launcher.is_none() || ranks.launcher == lead.launcher;
    let own = |field: &Option<String>, of_lead| field.clone().or(of_lead);
    Report {
        launcher: own(&ranks.launcher, lead.launcher),
        pmi: lead.pmi.filter(|_| is_same_launcher).or(ranks.pmi.clone()),
        job: own(&ranks.job, lead.job),
        step: own(&ranks.step, lead.step.filter(|_| is_same_launcher)),
        submission: lead.submission.or(ranks.submission.clone()),
        partition: own(&ranks.partition, lead.partition),
        program: if uses_mpi {
            own(&ranks.program, lead.program)
        } else {
            lead.program.or(ranks.program.clone())
        },
        nodes: if ranks.nodes.is_empty() { lead.nodes } else { ranks.nodes.clone() },
        tasks: ranks.tasks.or(lead.tasks),
        versions: ranks.versions.clone(),
        builds: ranks.builds.clone(),
        progress: ranks.progress.clone(),
        part: lead.part.map(|part| Box::new(Part { ranks: view, ..*part })),
        ..lead
    }
}
