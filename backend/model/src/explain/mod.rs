//! Reads a launcher's output: how the launch went, which message shows it, and what to try.

mod catalogue;
mod evidence;
pub(crate) mod fingerprint;
pub(crate) mod hosts;
mod judge;
pub(crate) mod pattern;
mod shelf;
mod signature;
pub(crate) mod tone;

use std::io;
use std::ops::RangeInclusive;

pub use catalogue::{Catalogue, CatalogueError};
use evidence::Evidence;
use serde::Serialize;
pub use signature::{Blame, Effect, Signature};

use crate::output::lines::{self, Lines};
use crate::output::messages::{Message, Messages};
use crate::{Outcome, Stage, output};

/// How a launcher ended, as far as that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    pub exit_code: Option<i32>,
    /// The launch was seen to be stuck.
    pub timed_out: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub outcome: Outcome,
    pub stage: Option<Stage>,
    /// A catalogue id, or the fingerprint of a message that no signature knows.
    pub signature: Option<String>,
    /// The deciding line, as it stands in the cleaned text.
    pub line: Option<String>,
    pub nodes: Vec<String>,
    pub pairs: Vec<(String, String)>,
}

/// What Slurm says that a launch is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// An allocation, or nodes that are still booting.
    Queue,
    /// Resources that another step of the job holds.
    Step,
}

/// Unknown messages of one kind are `KIND.FINGERPRINT`, and share the kind's advice.
pub fn family(signature: &str) -> &str {
    signature.split_once('.').map_or(signature, |(family, _)| family)
}

impl Catalogue {
    /// Judges a launch from its text and its ending alone.
    pub fn explain(&self, text: &str, ending: Ending) -> Verdict {
        let evidence = self.read(text);
        evidence.verdict(evidence.outcome(ending))
    }

    /// Judges a launch whose ranks were all seen to leave `MPI_Init`. It is `failed` only if the
    /// first connections failed, and `hung` if they did and it is also stuck.
    pub fn explain_started(&self, text: &str, ending: Ending) -> Verdict {
        let evidence = self.read(text);
        evidence.verdict(evidence.outcome_after_init(ending))
    }

    /// Finds the stage, signature and line that fit an outcome that is already known.
    pub fn explain_known(&self, text: &str, outcome: Outcome) -> Verdict {
        self.read(if outcome == Outcome::Ok { "" } else { text }).verdict(outcome)
    }

    /// A wait that was announced and is not yet over.
    pub fn waiting(&self, text: &str) -> Option<Wait> {
        self.read(text).waiting()
    }

    /// Every signature that the text shows, harmless ones too.
    pub fn signatures_in(&self, text: &str) -> Vec<&Signature> {
        self.read(text).clues.iter().map(|clue| clue.signature).collect()
    }

    /// `explain` for text that comes in pieces, in constant memory.
    pub fn reader(&self) -> Reader<'_> {
        let messages = Messages::new(self.site_prefixes());
        Reader { lines: Lines::default(), messages, evidence: Evidence::new(self) }
    }

    /// The line numbers that a verdict can rest on, the weightiest first.
    pub(crate) fn telling_spans(&self, text: &str) -> Vec<RangeInclusive<usize>> {
        let mut evidence = self.read(text);
        evidence
            .clues
            .sort_by_key(|it| (it.effect() == Effect::Harmless, judge::doubt(it), it.at()));
        let last_wait = evidence.last_wait_line().map(|at| at..=at);
        last_wait.into_iter().chain(evidence.clues.into_iter().map(|clue| clue.span)).collect()
    }

    fn read(&self, text: &str) -> Evidence<'_> {
        let Reader { mut messages, mut evidence, .. } = self.reader();
        let mut read = |message: Message| evidence.read(&message);
        lines::split(&output::clean(text), |line| messages.push(line, &mut read));
        messages.finish(&mut read);
        evidence
    }
}

/// Takes a launch's output as it is written to it. Writing never fails.
#[derive(Debug)]
pub struct Reader<'c> {
    lines: Lines,
    messages: Messages,
    evidence: Evidence<'c>,
}

impl io::Write for Reader<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self { lines, messages, evidence } = self;
        lines.push(bytes, |line| messages.push(line, &mut |message| evidence.read(&message)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Reader<'_> {
    pub fn finish(mut self, ending: Ending) -> Verdict {
        let mut read = |message: Message| self.evidence.read(&message);
        self.lines.finish(|line| self.messages.push(line, &mut read));
        self.messages.finish(&mut read);
        self.evidence.verdict(self.evidence.outcome(ending))
    }
}
