//! Decides a launch's outcome from what the ranks, the launcher's text and the clock say.

use crate::explain::{Catalogue, Effect, Ending, Verdict};
use crate::{Observed, Outcome, Stage, Startup};

const WORLDS_OF_ONE: &str = "worlds-of-one";
const NOT_FOUND: &str = "program-not-found";

/// Everything that the outcome depends on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// None if no rank was heard from.
    pub startup: Option<Startup>,
    /// The launch stack's messages.
    pub text: String,
    /// Nothing has moved for longer than the threshold, and no wait excuses it.
    pub overdue: bool,
    /// Nothing has moved for far longer than launches like this one took.
    pub stuck: bool,
    /// Ranks that vanished in start-up may as well have been cancelled as have died.
    pub may_be_cancelled: bool,
    /// A rank asked the launcher to end the launch.
    pub aborted: bool,
    pub not_started: bool,
    /// Every rank would have been heard, and nobody cancels it.
    pub known_program: bool,
    /// Ranks may be running where they cannot be heard, so their silence shows nothing.
    pub out_of_sight: bool,
    /// The tasks have loaded an MPI library.
    pub has_mpi: bool,
    /// The ranks were seen to get beyond their first connections.
    pub under_way: bool,
    /// The launch is waiting for resources that its own enclosing step holds.
    pub waits_on_own_step: bool,
    pub end: Option<End>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct End {
    /// None if the agent was killed before the launcher ended.
    pub exit_code: Option<i32>,
    /// If a signal ended the launch, the messages up to then. Later ones are only its effects.
    pub interrupted_after: Option<String>,
}

impl Evidence {
    pub fn observed(&self, has_communicated: bool) -> Observed {
        match self.startup {
            None | Some(Startup::Spawning) => Observed::Nothing,
            Some(Startup::TasksRunning) if self.out_of_sight => Observed::Nothing,
            Some(Startup::TasksRunning) => Observed::NotMpi,
            Some(Startup::Complete) if has_communicated => Observed::Communication,
            Some(_) => Observed::Init,
        }
    }
}

/// None while a running launch has shown nothing worth reporting.
pub fn judge(evidence: &Evidence, catalogue: &Catalogue) -> Option<Verdict> {
    // Slurm signals a job's processes before it says that a node has failed.
    let has_lost_node = !evidence.text.is_empty()
        && catalogue
            .signatures_in(&evidence.text)
            .iter()
            .any(|found| found.effect == Effect::NodeFailure);
    let before_signal = evidence.end.as_ref().and_then(|end| end.interrupted_after.as_deref());
    let text = before_signal.filter(|_| !has_lost_node).unwrap_or(&evidence.text);
    let judge = Judge { evidence, catalogue, text };
    let outcome = match (evidence.startup, &evidence.end) {
        _ if evidence.not_started => Outcome::Failed,
        (Some(Startup::Alone | Startup::Refused), _) => Outcome::Failed,
        (_, None) => judge.while_running()?,
        (startup, _) if evidence.known_program && startup != Some(Startup::Complete) => {
            if evidence.overdue { Outcome::Hung } else { Outcome::Failed }
        }
        (_, Some(_)) if has_lost_node => judge.when_node_failed(),
        (_, Some(End { interrupted_after: Some(_), .. })) => judge.when_interrupted(),
        (_, Some(End { exit_code, .. })) => judge.when_ended(*exit_code),
    };
    let mut verdict = catalogue.explain_known(text, outcome);
    if evidence.not_started {
        (verdict.stage, verdict.signature) = (Some(Stage::Environment), Some(NOT_FOUND.into()));
    } else if evidence.startup == Some(Startup::Alone) {
        (verdict.stage, verdict.signature) = (Some(Stage::Pmi), Some(WORLDS_OF_ONE.into()));
    } else if outcome.is_failure() {
        verdict.stage = verdict.stage.or(judge.stage_reached(outcome));
    }
    Some(verdict)
}

#[derive(Clone, Copy)]
struct Judge<'a> {
    evidence: &'a Evidence,
    catalogue: &'a Catalogue,
    text: &'a str,
}

impl Judge<'_> {
    fn by_text(&self, exit_code: Option<i32>) -> Outcome {
        self.catalogue.explain(self.text, Ending { exit_code, timed_out: false }).outcome
    }

    fn after_init(&self, exit_code: Option<i32>) -> Outcome {
        let timed_out = self.evidence.overdue && !self.evidence.under_way && exit_code != Some(0);
        match self.catalogue.explain_started(self.text, Ending { exit_code, timed_out }).outcome {
            // A link that breaks later is no longer a matter of start-up.
            Outcome::Failed if self.evidence.under_way => Outcome::AppError,
            Outcome::Hung if self.evidence.under_way => Outcome::Cancelled,
            outcome => outcome,
        }
    }

    fn is_hung(&self) -> bool {
        let Evidence { overdue, out_of_sight, startup, .. } = *self.evidence;
        overdue
            && match startup {
                Some(Startup::Complete) => self.after_init(None) == Outcome::Hung,
                Some(Startup::InInit | Startup::Connecting) if !out_of_sight => true,
                _ => match self.by_text(None) {
                    Outcome::Failed | Outcome::Hung => true,
                    Outcome::AppError => false,
                    _ => !out_of_sight && startup != Some(Startup::TasksRunning),
                },
            }
    }

    /// People end a stuck launch sooner than any threshold would.
    fn was_hung_when_stopped(&self) -> bool {
        let overdue = self.evidence.overdue || self.evidence.stuck;
        Judge { evidence: &Evidence { overdue, ..self.evidence.clone() }, ..*self }.is_hung()
    }

    fn while_running(&self) -> Option<Outcome> {
        let Evidence { startup, overdue, out_of_sight, has_mpi, .. } = *self.evidence;
        match startup {
            _ if self.is_hung() => Some(Outcome::Hung),
            Some(Startup::Complete | Startup::Connecting) => Some(self.after_init(None)),
            Some(Startup::TasksRunning) if !has_mpi && !out_of_sight => {
                (self.by_text(None) != Outcome::Failed).then_some(Outcome::Ok)
            }
            // A job is often killed together with its agent, so this does not wait for the end.
            _ if self.by_text(None) == Outcome::Failed => Some(Outcome::Failed),
            _ => overdue.then_some(Outcome::Unknown),
        }
    }

    fn when_node_failed(&self) -> Outcome {
        match self.evidence.startup {
            Some(Startup::Complete) => Outcome::AppError,
            _ if self.is_hung() => Outcome::Hung,
            _ if self.evidence.out_of_sight => self.by_text(None),
            Some(Startup::TasksRunning) if !self.evidence.has_mpi => Outcome::AppError,
            _ => Outcome::Failed,
        }
    }

    fn when_interrupted(&self) -> Outcome {
        let already = match self.evidence.startup {
            _ if self.is_hung() => return Outcome::Hung,
            Some(Startup::Complete) => self.after_init(None),
            _ => self.by_text(None),
        };
        match already {
            Outcome::AppError if self.evidence.startup == Some(Startup::InInit) => Outcome::Failed,
            Outcome::Failed | Outcome::AppError => already,
            _ if self.was_hung_when_stopped() => Outcome::Hung,
            _ => Outcome::Cancelled,
        }
    }

    /// The first thing that went wrong decides, and not the clean-up after it.
    fn when_ended(&self, exit_code: Option<i32>) -> Outcome {
        let Evidence { startup, aborted, may_be_cancelled, out_of_sight, .. } = *self.evidence;
        let is_unexplained = || exit_code.is_none() && self.by_text(None) == Outcome::Unknown;
        // Slurm cancels a step in the same words for a person and for a rank that aborts.
        let names_a_cancel = || self.says(&[Effect::Cancel, Effect::TimeLimit]);
        match self.by_ending(exit_code) {
            Outcome::Cancelled if aborted && !names_a_cancel() => match startup {
                Some(Startup::Complete) => Outcome::AppError,
                _ => Outcome::Failed,
            },
            Outcome::Cancelled if self.was_hung_when_stopped() => Outcome::Hung,
            // A task gave up by itself, and nobody heard whether it had first asked for the cancel.
            Outcome::Cancelled
                if out_of_sight && self.says(&[Effect::Exit]) && !names_a_cancel() =>
            {
                Outcome::Unknown
            }
            Outcome::Failed if may_be_cancelled && is_unexplained() => {
                if self.was_hung_when_stopped() { Outcome::Hung } else { Outcome::Unknown }
            }
            outcome => outcome,
        }
    }

    fn says(&self, effects: &[Effect]) -> bool {
        self.catalogue.signatures_in(self.text).iter().any(|found| effects.contains(&found.effect))
    }

    fn by_ending(&self, exit_code: Option<i32>) -> Outcome {
        let Evidence { startup, out_of_sight, has_mpi, .. } = *self.evidence;
        let by_text = self.by_text(exit_code);
        let unless_cancelled =
            |outcome| if by_text == Outcome::Cancelled { by_text } else { outcome };
        match startup {
            Some(Startup::Complete) => self.after_init(exit_code),
            Some(Startup::Connecting) if by_text == Outcome::Ok => self.after_init(exit_code),
            Some(Startup::InInit | Startup::Connecting) if !out_of_sight => {
                if self.is_hung() {
                    Outcome::Hung
                } else {
                    unless_cancelled(Outcome::Failed)
                }
            }
            // It got to its end, so the ranks that were never heard from had been running.
            _ if matches!(by_text, Outcome::Ok | Outcome::Degraded) => by_text,
            _ if self.is_hung() => Outcome::Hung,
            Some(Startup::TasksRunning) if !out_of_sight && by_text != Outcome::Failed => {
                match exit_code {
                    None if by_text == Outcome::Unknown && !has_mpi => Outcome::Ok,
                    None if by_text == Outcome::Unknown => by_text,
                    _ => {
                        unless_cancelled(if has_mpi { Outcome::Failed } else { Outcome::AppError })
                    }
                }
            }
            _ => by_text,
        }
    }

    /// Inside `MPI_Init`, markers cannot tell the key exchange from the transport.
    fn stage_reached(&self, outcome: Outcome) -> Option<Stage> {
        match self.evidence.startup {
            Some(Startup::Connecting) => Some(Stage::Transport),
            _ if outcome != Outcome::Hung && !self.evidence.known_program => None,
            _ if self.evidence.waits_on_own_step => Some(Stage::Allocation),
            None | Some(Startup::Spawning) => Some(Stage::Spawn),
            _ => None,
        }
    }
}
