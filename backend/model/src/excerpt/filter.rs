//! Keeps the launch stack's messages from a stream of output, and nothing else.

use std::collections::{HashSet, VecDeque};

use super::own_words::OwnWords;
use crate::explain::{Catalogue, fingerprint, tone};
use crate::output::banner;
use crate::output::lines::Lines;
use crate::output::messages::{Message, Messages};
use crate::output::source::Source;

/// Until this much is kept, so is every repeat: each names another node.
const ROOM_FOR_REPEATS: usize = 12 * 1024;
/// Until this much is kept, so is the first message of each kind.
const ROOM_FOR_KINDS: usize = 48 * 1024;
/// The last messages say how the launch ended, so they are always kept.
const ROOM_FOR_ENDING: usize = 8 * 1024;

/// A streaming filter that works in constant memory. Its text is at most about 64 KB.
#[derive(Clone, Debug, Default)]
pub struct StackMessages {
    lines: Lines,
    messages: Messages,
    kept: Kept,
}

impl StackMessages {
    /// Also keeps the lines that begin with a prefix from the site's signature files, and the
    /// words of its signatures.
    pub fn for_site(catalogue: &Catalogue) -> Self {
        Self {
            lines: Lines::default(),
            messages: Messages::new(catalogue.site_prefixes()),
            kept: Kept { own_words: OwnWords::new(catalogue), ..Kept::default() },
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let Self { lines, messages, kept } = self;
        lines.push(bytes, |line| messages.push(line, &mut |message| kept.offer(&message)));
    }

    /// The messages so far.
    pub fn text(&self) -> String {
        self.clone().finish()
    }

    pub fn finish(mut self) -> String {
        let mut offer = |message: Message| self.kept.offer(&message);
        self.lines.finish(|line| self.messages.push(line, &mut offer));
        self.messages.finish(&mut offer);
        self.kept.into_text()
    }
}

/// A stack message that is not yet fit to leave the node.
#[derive(Clone, Debug)]
struct Held {
    line_number: usize,
    lines: String,
    source: Source,
    /// A banner that has both its rules.
    framed: bool,
}

#[derive(Clone, Debug, Default)]
struct Kept {
    own_words: OwnWords,
    start: Vec<Held>,
    start_bytes: usize,
    kinds: HashSet<u64>,
    ending: VecDeque<Held>,
    ending_bytes: usize,
    left_out: u64,
}

impl Kept {
    #[inline]
    fn offer(&mut self, message: &Message) {
        if let Some(source) = message.source {
            self.keep(message, source);
        }
    }

    fn keep(&mut self, message: &Message, source: Source) {
        // Now and not at the end, so that an application's log takes up none of the room.
        if self.own_words.is_imitation(source, message.own_text()) {
            return;
        }
        let held = Held {
            line_number: *message.span.start(),
            lines: message.own_text().to_owned(),
            source,
            framed: message.framed,
        };
        // Debug logs and backtraces have endless kinds, which would crowd out a late error.
        let is_new_kind = self.start_bytes < ROOM_FOR_KINDS
            && (self.start_bytes < ROOM_FOR_KINDS / 2
                || source.is_banner()
                || tone::is_error(source, message.lines))
            && self.kinds.insert(fingerprint::of(message));
        if is_new_kind || self.start_bytes < ROOM_FOR_REPEATS {
            self.start_bytes += held.size();
            self.start.push(held);
            return;
        }
        self.ending_bytes += held.size();
        self.ending.push_back(held);
        while self.ending_bytes > ROOM_FOR_ENDING
            && let Some(oldest) = self.ending.pop_front()
        {
            self.ending_bytes -= oldest.size();
            self.left_out += 1;
        }
    }

    fn into_text(mut self) -> String {
        self.start.extend(self.ending);
        self.start.sort_by_key(|held| held.line_number);
        let mut text: String =
            self.start.iter().map(|held| held.publishable(&self.own_words)).collect();
        if self.left_out > 0 {
            text += &format!("[{} more messages left out]\n", self.left_out);
        }
        text
    }
}

impl Held {
    fn size(&self) -> usize {
        self.lines.len() + if self.source.is_banner() { 2 * (banner::USUAL_WIDTH + 1) } else { 1 }
    }

    fn publishable(&self, own_words: &OwnWords) -> String {
        if !self.source.is_banner() {
            return own_words.line(self.source, &self.lines) + "\n";
        }
        let lines = own_words.banner(self.source, &self.lines, self.framed);
        format!("{0}\n{lines}{0}\n", "-".repeat(banner::USUAL_WIDTH))
    }
}
