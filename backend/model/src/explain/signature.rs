//! One entry of the catalogue, as it is written in a signature file.

use serde::{Deserialize, Serialize};

use super::pattern::Pattern;
use super::tone;
use crate::Stage;
use crate::output::source::Source;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub id: String,
    /// One short line.
    pub title: String,
    pub explanation: String,
    pub advice: String,
    pub stage: Option<Stage>,
    #[serde(default)]
    pub effect: Effect,
    #[serde(default)]
    pub blame: Blame,
    /// It usually follows from another message, which is then the better explanation.
    #[serde(default)]
    pub symptom: bool,
    /// It describes a family of messages, each of which gets an id of its own: this id, a dot and
    /// the message's fingerprint.
    #[serde(default)]
    pub family: bool,
    pub example: String,
    #[serde(default, rename = "match")]
    pub(crate) patterns: Vec<Pattern>,
    #[serde(default)]
    unless: Vec<Pattern>,
    /// The id of a signature after whose message this one means nothing.
    pub(crate) unless_after: Option<String>,
    #[serde(default)]
    from: Vec<Source>,
}

impl Signature {
    pub(crate) fn is_from(&self, source: Option<Source>) -> bool {
        let takes_any_stack = self.from.is_empty();
        match source {
            Some(source) => takes_any_stack || self.from.contains(&source),
            None => takes_any_stack && !self.family,
        }
    }

    /// Whether nothing rules out a message that matches. A family of errors takes only the
    /// messages that read as errors.
    pub(crate) fn admits(&self, source: Option<Source>, text: &str) -> bool {
        !self.unless.iter().any(|pattern| pattern.matches(text))
            && (!self.family
                || !self.effect.is_error()
                || source.is_some_and(|it| tone::is_error(it, text)))
    }
}

/// What a message says about the launch that printed it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Start-up cannot go on.
    Fatal,
    /// Ranks could not connect, which fails start-up even after `MPI_Init`.
    Unreachable,
    /// A real error, which a launch may survive.
    #[default]
    Error,
    /// A real error that cannot happen before start-up is over.
    Late,
    /// Harmless in a launch that starts; a suspect in one that fails for no other reason.
    Warning,
    /// Never a cause.
    Harmless,
    /// The application failed, and was certainly past start-up.
    Abort,
    /// A rank was killed by a signal or for its memory.
    Crash,
    /// A rank ended with an error, for a reason that the message does not give.
    Exit,
    /// A node of the launch died, at any point of it.
    NodeFailure,
    /// A person or the scheduler ended the launch.
    Cancel,
    TimeLimit,
    /// The launch was ended from outside, as it also is after one rank fails.
    Killed,
    /// The launch waits for an allocation or for nodes to boot.
    Queued,
    /// The launch waits for resources that another step holds.
    StepWait,
    /// A wait is over.
    Granted,
}

impl Effect {
    /// Whether the launch stack went wrong.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Fatal | Self::Unreachable | Self::Error | Self::Late)
    }
}

/// Whose mistake a message normally is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Blame {
    #[default]
    Site,
    /// One person's script or program: it says nothing about the cluster.
    User,
}
