//! Shows progress, and at the end what was imported and what was not.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use launchwatch_model::{Outcome, Report};

use super::Skip;
use super::upload::Stored;

const EXAMPLES: usize = 3;
const CLUSTERS_SHOWN: usize = 10;
const ON_TERMINAL: Duration = Duration::from_millis(250);
const IN_LOG: Duration = Duration::from_secs(10);
const CLEAR_LINE: &str = "\r\x1b[K";

#[derive(Default)]
struct Skipped {
    count: u64,
    examples: Vec<String>,
}

pub struct Tally {
    verbose: bool,
    is_terminal: bool,
    shown_at: Instant,
    outcomes: BTreeMap<Outcome, u64>,
    clusters: Vec<String>,
    times: Option<[DateTime<Utc>; 2]>,
    /// By whether it is a fault, and the reason.
    skipped: BTreeMap<(bool, &'static str), Skipped>,
}

/// Names and cells come from other people, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.chars().take(300).map(|c| if c.is_control() { '?' } else { c }).collect()
}

impl Tally {
    pub fn new(verbose: bool) -> Self {
        let (is_terminal, shown_at) = (io::stderr().is_terminal(), Instant::now());
        let (outcomes, clusters, times, skipped) = Default::default();
        Self { verbose, is_terminal, shown_at, outcomes, clusters, times, skipped }
    }

    pub fn count(&mut self, name: &str, report: &Report) {
        *self.outcomes.entry(report.outcome.unwrap_or(Outcome::Unknown)).or_default() += 1;
        let [first, last] = self.times.unwrap_or([report.started_at; 2]);
        self.times = Some([first.min(report.started_at), last.max(report.started_at)]);
        if self.clusters.len() < CLUSTERS_SHOWN && !self.clusters.contains(&report.cluster) {
            self.clusters.push(report.cluster.clone());
        }
        self.progress(name);
    }

    pub fn show(&self, report: &Report) -> anyhow::Result<()> {
        if self.verbose {
            writeln!(io::stdout(), "{}", serde_json::to_string(report)?)?;
        }
        Ok(())
    }

    pub fn skip(&mut self, name: &str, line: u64, Skip { reason, detail, is_fault }: Skip) {
        let example = || {
            let line = if line > 0 { format!(":{line}") } else { String::new() };
            let colon = if detail.is_empty() { "" } else { ": " };
            format!("{}{line}{colon}{}", printable(name), printable(&detail))
        };
        let skipped = self.skipped.entry((is_fault, reason)).or_default();
        skipped.count += 1;
        if self.verbose {
            self.note(&format!("{} ({reason})", example()));
        } else if skipped.examples.len() < EXAMPLES {
            skipped.examples.push(example());
        }
        self.progress(name);
    }

    pub fn note(&self, text: &str) {
        // Losing the terminal is no reason to lose the import.
        let _ = writeln!(io::stderr(), "{}{text}", if self.is_terminal { CLEAR_LINE } else { "" });
    }

    fn progress(&mut self, name: &str) {
        if self.shown_at.elapsed() < if self.is_terminal { ON_TERMINAL } else { IN_LOG } {
            return;
        }
        self.shown_at = Instant::now();
        let launches: u64 = self.outcomes.values().sum();
        let skipped: u64 = self.skipped.values().map(|it| it.count).sum();
        let name = printable(crate::system::programs::base_name(name));
        let text = format!("{launches} launches read, {skipped} skipped, now in {name:.30}");
        match self.is_terminal {
            true => drop(write!(io::stderr(), "{CLEAR_LINE}{text}")),
            false => self.note(&text),
        }
    }

    /// Whether launches were found, and none was lost.
    pub fn finish(&self, stored: Option<Stored>) -> bool {
        let mut lines = Vec::new();
        for ((is_fault, reason), Skipped { count, examples }) in &self.skipped {
            let verb = if *is_fault { "Skipped" } else { "Passed over" };
            lines.push(format!("{verb} {count}: {reason}"));
            lines.extend(examples.iter().map(|example| format!("  {example}")));
            if !self.verbose && *count > EXAMPLES as u64 {
                lines.push("  and more, which --verbose lists".into());
            }
        }
        lines.push(self.times.map_or("Found no launch.".into(), |times| {
            let [first, last] = times.map(|time| time.format("%Y-%m-%d %H:%M"));
            let launches: u64 = self.outcomes.values().sum();
            let outcomes = self.outcomes.iter().map(|(word, count)| format!("{count} {word}"));
            let clusters = printable(&self.clusters.join(", "));
            let outcomes = Vec::from_iter(outcomes).join(", ");
            format!("Launches of {clusters}, {first} to {last} UTC: {launches} ({outcomes})")
        }));
        lines.extend(self.times.map(|_| match stored {
            Some(Stored { new, unchanged, repeats: 0, .. }) => {
                format!("Stored {new}; {unchanged} were there already.")
            }
            Some(Stored { new, unchanged, repeats, .. }) => format!(
                "Stored {new}; {unchanged} were there already. {repeats} records turned out to \
                 repeat another launch, and are not listed."
            ),
            None => "This was a dry run: nothing was sent.".into(),
        }));
        if let Some(Stored { simplified: count @ 1.., .. }) = stored {
            lines.push(format!(
                "{count} are counted under a simpler stack, being past the server's limit."
            ));
        }
        self.note(&lines.join("\n"));
        self.times.is_some() && !self.skipped.keys().any(|(is_fault, _)| *is_fault)
    }
}
