//! Picks a launch's lines from what its nodes' slurmds logged while it ran.

use std::collections::BTreeSet;

use crate::explain::{Catalogue, Effect};
use crate::heartbeat::LogLine;
use crate::{Outcome, Report};

/// Thousands of nodes tend to log the same thing.
const MAX_LOG_LINES: usize = 24;

/// Only a line that names the very step of a failure is surely about it. Any other counts if
/// the catalogue knows it, and it names the job or comes from a node where no task started.
pub fn lines_about(
    report: &Report,
    heard: &BTreeSet<String>,
    errors: &[(String, LogLine)],
    catalogue: &Catalogue,
) -> String {
    let is_known = |text: &str| {
        let found = catalogue.signatures_in(&format!("slurmd: {text}"));
        found.iter().any(|signature| !signature.family && signature.effect != Effect::Harmless)
    };
    let has_failed = report.outcome.is_some_and(Outcome::is_failure);
    let is_ours = |(node, line): &&(String, LogLine)| {
        let named = line.step.as_ref().and_then(|it| it.split_once('.'));
        match (named, report.step.as_deref()) {
            (None, _) => !heard.contains(node) && is_known(&line.text),
            (Some((job, _)), _) if report.job.as_deref() != Some(job) => false,
            (Some((_, step)), Some(own)) => step == own && (has_failed || is_known(&line.text)),
            (Some(_), None) => is_known(&line.text),
        }
    };
    let mut said = BTreeSet::new();
    let lines =
        errors.iter().filter(is_ours).filter(|(node, line)| said.insert((node, &line.text)));
    lines
        .take(MAX_LOG_LINES)
        .map(|(node, line)| format!("slurmd: {node}: {}\n", line.text))
        .collect()
}
