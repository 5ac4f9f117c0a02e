//! From the messages in a text to an outcome, and to the one message that explains it.

use super::Effect::{
    Abort, Cancel, Crash, Error, Exit, Fatal, Killed, Late, NodeFailure, Queued, StepWait,
    TimeLimit, Unreachable, Warning,
};
use super::evidence::{Clue, Evidence};
use super::{Blame, Effect, Ending, Verdict};
use crate::output::source::Source;
use crate::{Outcome, Stage};

impl<'c> Evidence<'c> {
    /// The outcome when text and ending are all that is known.
    pub fn outcome(&self, ending: Ending) -> Outcome {
        let exited_well = ending.exit_code == Some(0);
        let errors: Vec<&Clue> = self.errors().collect();
        let went_on = exited_well || self.has(&[Abort, Late]);
        let is_stopped = errors.iter().any(|clue| match clue.effect() {
            Fatal => !(went_on && has_way_round(clue) || exited_well && clue.signature.family),
            Unreachable => !exited_well,
            _ => false,
        });
        let is_to_blame = errors.iter().any(|clue| self.outweighs_ending(clue));
        if ending.timed_out {
            let has_died =
                self.has(&[Abort, Crash]) || self.failed_call().is_some() && !is_to_blame;
            return if has_died && !is_stopped { Outcome::AppError } else { Outcome::Hung };
        }
        if is_stopped {
            // A launch that printed its error and then sat until its time limit was stuck.
            return if self.has(&[TimeLimit]) { Outcome::Hung } else { Outcome::Failed };
        }
        if self.node_failure().is_some() && !exited_well {
            // The text does not say whether the launch had started by then.
            return if self.has(&[Late]) { Outcome::AppError } else { Outcome::Unknown };
        }
        let has_failed = ending.exit_code.map_or(self.has(&[Exit, Crash, Killed]), |it| it != 0);
        let is_explained = self.has(&[Abort, Cancel, TimeLimit]);
        if has_failed && !is_explained && is_to_blame {
            return Outcome::Failed;
        }
        match (self.how_it_ended(ending), ending.exit_code) {
            (Some(outcome), _) => outcome,
            (None, Some(0)) if errors.is_empty() => Outcome::Ok,
            (None, Some(0)) => Outcome::Degraded,
            (None, Some(_)) if self.has(&[Late]) => Outcome::AppError,
            (None, None) if self.has(&[Late]) => Outcome::Degraded,
            (None, None) if errors.iter().any(|clue| clue.signature.symptom) => Outcome::Failed,
            (None, _) => Outcome::Unknown,
        }
    }

    /// The outcome when every rank was seen to leave `MPI_Init`.
    pub fn outcome_after_init(&self, ending: Ending) -> Outcome {
        // A missing program after start-up is one that the application tried to run.
        let errors = || self.errors().filter(|clue| clue.signature.blame == Blame::Site);
        let has_failed = ending.exit_code.is_some_and(|code| code != 0);
        if self.node_failure().is_some() {
            return if has_failed { Outcome::AppError } else { Outcome::Degraded };
        }
        if errors().any(|clue| clue.effect() == Unreachable) {
            if ending.timed_out || self.has(&[TimeLimit]) {
                return Outcome::Hung;
            }
            if has_failed {
                return Outcome::Failed;
            }
        }
        self.how_it_ended(ending).unwrap_or(match errors().next() {
            _ if has_failed => Outcome::AppError,
            Some(_) => Outcome::Degraded,
            None => Outcome::Ok,
        })
    }

    pub fn verdict(&self, outcome: Outcome) -> Verdict {
        let deciding = self.deciding(outcome);
        let stage = deciding.and_then(|clue| clue.signature.stage);
        // A UCX error and the MPI error that it causes each know a part of who was involved.
        let related = self.errors().filter(|it| stage.is_some() && it.signature.stage == stage);
        let exits = self.first(&[Exit]).filter(|_| deciding.is_some());
        let witnesses: Vec<&Clue> = deciding.into_iter().chain(related).chain(exits).collect();
        let is_link = deciding.is_some_and(|clue| clue.effect() == Unreachable);
        let hosts = (witnesses.iter().find(|clue| is_link && !clue.hosts.pairs.is_empty()))
            .or_else(|| witnesses.iter().find(|clue| !clue.hosts.nodes.is_empty()))
            .map(|clue| clue.hosts.clone())
            .unwrap_or_default();
        Verdict {
            outcome,
            stage: stage.filter(|_| outcome.is_trouble()),
            signature: deciding.map(|clue| clue.id.clone()),
            line: deciding.map(|clue| clue.line.clone()),
            nodes: hosts.nodes.into_iter().collect(),
            pairs: hosts.pairs.into_iter().collect(),
        }
    }

    fn deciding(&self, outcome: Outcome) -> Option<&Clue<'c>> {
        let failure = || {
            let worst = self.clues.iter().filter(|clue| [Abort, Crash].contains(&clue.effect()));
            worst
                .min_by_key(|clue| (clue.signature.symptom, clue.at()))
                .or(self.failed_call())
                .or(self.first(&[Exit]))
        };
        let node_failure = self.node_failure();
        match outcome {
            Outcome::Ok => None,
            Outcome::Failed | Outcome::Hung if self.cause().is_none() && node_failure.is_some() => {
                node_failure
            }
            Outcome::AppError | Outcome::Degraded | Outcome::Unknown if node_failure.is_some() => {
                node_failure
            }
            Outcome::Failed => self.cause().or_else(failure),
            Outcome::Hung => self
                .cause()
                .or_else(|| self.waiting().and(self.first(&[StepWait]).or(self.first(&[Queued]))))
                .or_else(|| self.first(&[Exit, Crash]).filter(|it| !self.follows_stop(it))),
            Outcome::Degraded => self.cause().or(self.first(&[Warning])),
            // When nothing crashed, the network's error says more than the call that it failed.
            Outcome::AppError if self.failed_call().is_some() && !self.has(&[Abort, Crash]) => self
                .cause()
                .filter(|it| it.signature.stage == Some(Stage::Transport))
                .or_else(failure),
            Outcome::AppError => failure().or(self.first(&[Late])),
            Outcome::Cancelled => self.first(&[Cancel, TimeLimit]).or(self.first(&[Killed])),
            Outcome::Unknown => self.cause(),
        }
    }

    /// Slurm says this late, after the clean-up that it set off, so only a certain cause comes first.
    fn node_failure(&self) -> Option<&Clue<'c>> {
        let stop = self.first(&[TimeLimit, Abort]);
        self.first(&[NodeFailure])
            .filter(|failure| stop.is_none_or(|stop| failure.at() < stop.at()))
    }

    /// The stack's errors, without those that only follow from a cancel or a rank's death.
    fn errors(&self) -> impl Iterator<Item = &Clue<'c>> {
        self.clues.iter().filter(|clue| clue.effect().is_error() && !self.is_fallout(clue))
    }

    /// Whether an error that launches can survive explains a failure better than the
    /// application does. In doubt it does not: a good start must not be blamed.
    fn outweighs_ending(&self, error: &Clue) -> bool {
        let signature = error.signature;
        let is_vague = signature.family || signature.symptom;
        if self.has(&[Late]) || is_vague && self.failed_call().is_some() {
            return false;
        }
        if error.source == Some(Source::Openmpi) && signature.stage == Some(Stage::Pmi) {
            // When PMIx's errors do stop a launch, MPI_Init says so.
            return !self.has(&[Crash, Exit]);
        }
        if error.source == Some(Source::Ucx) && self.has(&[Exit]) && !self.has(&[Crash]) {
            // So it does for UCX's, unless they end in a crash.
            return false;
        }
        !signature.family || !self.has(&[Crash])
    }

    /// The error that explains the others.
    fn cause(&self) -> Option<&Clue<'c>> {
        let best = self.errors().min_by_key(|clue| (doubt(clue), clue.at()))?;
        if !best.signature.symptom && best.signature.stage.is_some() {
            return Some(best);
        }
        // A symptom says where it hurts; an unknown error or a warning there may say why.
        let stage = best.signature.stage;
        let is_upstream = |clue: &&Clue| {
            let own = clue.signature.stage;
            clue.signature.family
                && own.is_some()
                && (own == stage
                    || own < stage && own != Some(Stage::Spawn) && clue.at() < best.at())
        };
        let warnings = self.clues.iter().filter(|clue| {
            clue.effect() == Warning && (stage.is_none() || clue.signature.stage == stage)
        });
        // The last warning is the nearest to the failure, and in an error stack the deepest.
        let warning = || warnings.max_by_key(|clue| (!clue.signature.family, clue.at()));
        let is_vague = stage.is_none() || best.effect() == Fatal && stage != Some(Stage::Spawn);
        (self.errors().filter(is_upstream).min_by_key(|clue| clue.at()))
            .or_else(|| {
                warning().filter(|it| is_vague && !(it.signature.family && stage.is_some()))
            })
            .or(Some(best))
    }

    fn is_fallout(&self, clue: &Clue) -> bool {
        let is_after = |effects| self.first(effects).is_some_and(|it| it.at() < clue.at());
        // Ranks' errors often arrive after the launcher's report that they ended.
        let is_after_end = |effects| is_after(effects) && self.failed_call().is_none();
        let signature = clue.signature;
        is_after(&[Cancel, TimeLimit, NodeFailure])
            || match clue.effect() {
                Fatal => false,
                // Clean-up errors race with the report of what set them off.
                Error if signature.symptom => {
                    self.has(&[Abort, Crash, Cancel, TimeLimit]) || is_after_end(&[Killed])
                }
                Error if signature.family => {
                    is_after(&[Abort, Crash]) || is_after_end(&[Exit, Killed])
                }
                _ => is_after(&[Abort, Crash]),
            }
    }

    /// A rank's own word that it failed, as against the launcher's report of its status.
    fn failed_call(&self) -> Option<&Clue<'c>> {
        self.clues.iter().find(|clue| clue.effect() == Exit && !clue.signature.symptom)
    }

    fn follows_stop(&self, clue: &Clue) -> bool {
        self.first(&[Cancel, TimeLimit, Killed]).is_some_and(|stop| stop.at() < clue.at())
    }

    /// Whether the application failed or the launch was cancelled: whichever came first.
    fn how_it_ended(&self, ending: Ending) -> Option<Outcome> {
        let weak: &[Effect] = if ending.exit_code == Some(0) { &[] } else { &[Exit, Killed] };
        let stop = self.first(&[Cancel, TimeLimit]);
        let failure = self.first(&[Abort, Crash]).filter(|clue| {
            // Hydra reports the ranks that a cancel kills as a bad termination.
            !(clue.signature.symptom && (stop.is_some() || self.follows_stop(clue)))
        });
        let first = stop.into_iter().chain(failure).min_by_key(|it| it.at());
        let first = first.or(self.failed_call()).or(self.first(weak))?;
        let is_stop = [Cancel, TimeLimit, Killed].contains(&first.effect());
        Some(if is_stop { Outcome::Cancelled } else { Outcome::AppError })
    }

    fn has(&self, effects: &[Effect]) -> bool {
        self.first(effects).is_some()
    }
}

/// Scripts run ssh and other programs too and survive their failure, and an MPI library that
/// cannot have one transport takes the next.
fn has_way_round(clue: &Clue) -> bool {
    matches!(clue.source, Some(Source::Ssh | Source::Loader))
        || clue.signature.stage == Some(Stage::Transport) && !clue.signature.symptom
}

/// How far a message is from naming the cause. Among equals the first one wins.
pub(crate) fn doubt(clue: &Clue) -> u8 {
    let signature = clue.signature;
    // Nothing else in the launch can have caused a refused request or a missing file.
    let is_certain = matches!(signature.stage, Some(Stage::Allocation | Stage::Environment));
    match (signature.effect, signature.stage) {
        (effect, _) if !effect.is_error() && effect != Warning => 7,
        (Warning, _) => 5,
        (_, None) => 4,
        _ if signature.family => 3,
        _ if signature.symptom => 2,
        (Fatal, _) if is_certain => 0,
        _ => 1,
    }
}
