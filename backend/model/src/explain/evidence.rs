//! What a text holds: the first message of each signature, and the hosts that all of them name.

use std::ops::RangeInclusive;

use super::hosts::Hosts;
use super::pattern::flatten;
use super::{Catalogue, Effect, Signature, Wait, fingerprint};
use crate::output::messages::Message;
use crate::output::source::Source;

#[derive(Clone, Debug)]
pub(crate) struct Clue<'c> {
    pub signature: &'c Signature,
    /// The signature's id, with a fingerprint if it is a family's.
    pub id: String,
    pub source: Option<Source>,
    pub line: String,
    pub span: RangeInclusive<usize>,
    pub hosts: Hosts,
}

impl Clue<'_> {
    pub fn effect(&self) -> Effect {
        self.signature.effect
    }

    pub fn at(&self) -> usize {
        *self.span.start()
    }
}

/// Its size is bounded by the catalogue's, however long the text is.
#[derive(Clone, Debug)]
pub(crate) struct Evidence<'c> {
    catalogue: &'c Catalogue,
    pub clues: Vec<Clue<'c>>,
    /// The last message that began or ended a wait, and its line number.
    last_wait: Option<(Option<Wait>, usize)>,
    flat: String,
    lower: String,
}

impl<'c> Evidence<'c> {
    pub fn new(catalogue: &'c Catalogue) -> Self {
        let (flat, lower) = Default::default();
        Self { catalogue, clues: Vec::new(), last_wait: None, flat, lower }
    }

    pub fn read(&mut self, message: &Message) {
        flatten(message.own_text(), &mut self.flat);
        if self.flat.is_empty() {
            return;
        }
        self.lower.clone_from(&self.flat);
        self.lower.make_ascii_lowercase();
        let Some(signature) = self.catalogue.find(message.source, &self.lower) else { return };
        if self.clues.iter().any(|it| signature.unless_after.as_ref() == Some(&it.signature.id)) {
            return;
        }
        let at = *message.span.start();
        match signature.effect {
            Effect::Queued => self.last_wait = Some((Some(Wait::Queue), at)),
            Effect::StepWait => self.last_wait = Some((Some(Wait::Step), at)),
            Effect::Granted => self.last_wait = Some((None, at)),
            _ => {}
        }
        let known = self.clues.iter().position(|clue| std::ptr::eq(clue.signature, signature));
        let index = known.unwrap_or_else(|| {
            self.clues.push(Clue {
                signature,
                source: message.source,
                id: id_of(signature, message),
                line: message.lines.lines().next().unwrap_or_default().to_owned(),
                span: message.span.clone(),
                hosts: Hosts::default(),
            });
            self.clues.len() - 1
        });
        // A node that reports its step cancelled is not the one that failed.
        if signature.effect != Effect::Harmless && !self.lower.contains("due to node failure") {
            self.clues[index].hosts.read(&self.flat);
        }
    }

    pub fn waiting(&self) -> Option<Wait> {
        self.last_wait?.0
    }

    pub fn last_wait_line(&self) -> Option<usize> {
        self.last_wait.map(|(_, at)| at)
    }

    /// The earliest clue with one of these effects.
    pub fn first(&self, effects: &[Effect]) -> Option<&Clue<'c>> {
        self.clues.iter().filter(|it| effects.contains(&it.effect())).min_by_key(|it| it.at())
    }
}

fn id_of(signature: &Signature, message: &Message) -> String {
    if !signature.family {
        return signature.id.clone();
    }
    format!("{}.{:08x}", signature.id, fingerprint::of(message) >> 32)
}
