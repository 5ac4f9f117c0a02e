//! What is kept of a launcher's two streams of output as they pass.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use launchwatch_model::excerpt::StackMessages;
use launchwatch_model::explain::Catalogue;

/// Lines are only counted to see whether any is the application's.
const MAX_COUNTED_LINES: usize = 10_000;

pub struct Output {
    streams: [Mutex<StackMessages>; 2],
    lines: AtomicUsize,
}

/// Blank lines do not count, and neither does one that is unfinished.
pub fn count_lines(bytes: &[u8]) -> usize {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    lines.filter(|line| line.ends_with(b"\n") && line.iter().any(u8::is_ascii_alphanumeric)).count()
}

impl Output {
    pub fn new(catalogue: &Catalogue) -> Self {
        Self {
            streams: [(); 2].map(|()| StackMessages::for_site(catalogue).into()),
            lines: 0.into(),
        }
    }

    fn stream(&self, index: usize) -> MutexGuard<'_, StackMessages> {
        self.streams[index].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, stream: usize, bytes: &[u8]) {
        // A fault in the filter must not stop the relay.
        let _ = catch_unwind(AssertUnwindSafe(|| self.stream(stream).push(bytes)));
        if self.lines() < MAX_COUNTED_LINES {
            self.lines.fetch_add(count_lines(bytes), Ordering::Relaxed);
        }
    }

    pub fn lines(&self) -> usize {
        self.lines.load(Ordering::Relaxed)
    }

    /// The launch stack's messages so far. The relay does not wait while they are worked out.
    pub fn text(&self) -> String {
        [0, 1]
            .map(|index| self.stream(index).clone())
            .into_iter()
            .map(StackMessages::finish)
            .collect()
    }
}
