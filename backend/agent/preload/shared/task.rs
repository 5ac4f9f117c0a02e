//! Tells the first process of a new task from one that merely inherited a task's variables.

use super::environment::variable;
use super::launchers::{LAUNCHERS, Launcher};
use super::text::{Text, digest};

const WORDS: usize = 3 + LAUNCHERS.len();

/// What a process hands to its children.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct State {
    /// One more than the index in [`LAUNCHERS`] of the task that the process is part of, or 0.
    pub started_by: u32,
    /// Not 0 if a task's children are to be left alone, as those of an interactive shell are.
    pub shallow: u32,
    /// Tells apart the launchers of one script, since Hydra gives its launches no name.
    pub launcher_pid: u32,
    /// Per launcher, a digest of the task variables that are already accounted for, or 0.
    pub seen: [u32; LAUNCHERS.len()],
}

impl State {
    /// Accounts for every task that the current environment describes.
    pub fn here() -> Self {
        let seen = LAUNCHERS.map(|Launcher { ranks, .. }| {
            let names = [&ranks.rank, &ranks.size].into_iter().chain(ranks.instance);
            let values = names.map(|name| variable(name).unwrap_or_default());
            variable(ranks.sign).map_or(0, |_| digest(values) as u32 | 1)
        });
        Self { seen, ..Self::default() }
    }

    pub fn read(text: &[u8]) -> Option<Self> {
        let hex = |word| u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok();
        let mut words = text.chunks(8).map_while(hex);
        let (started_by, shallow, launcher_pid) = (words.next()?, words.next()?, words.next()?);
        Some(Self {
            started_by,
            shallow,
            launcher_pid,
            seen: LAUNCHERS.map(|_| words.next().unwrap_or(0)),
        })
    }

    pub fn text(&self) -> Text<{ 8 * WORDS + 1 }> {
        let mut text = Text::default();
        for word in [self.started_by, self.shallow, self.launcher_pid].iter().chain(&self.seen) {
            text.print(format_args!("{word:08x}"));
        }
        text
    }

    pub fn launcher(&self) -> Option<&'static Launcher> {
        LAUNCHERS.get((self.started_by as usize).wrapping_sub(1)).copied()
    }

    /// Moves on to the current environment. Tells whether that describes a task which no ancestor
    /// has accounted for.
    pub fn advance(&mut self) -> bool {
        let now = Self::here().seen;
        let is_new = |(&before, now): (&u32, u32)| now != 0 && now != before;
        let innermost = self.seen.iter().zip(now).position(is_new);
        self.started_by = innermost.map_or(self.started_by, |index| index as u32 + 1);
        self.seen = now;
        innermost.is_some()
    }
}
