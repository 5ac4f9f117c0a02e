//! Appends markers to this node's file.

use core::ffi::c_int;

use crate::secrets::{SHORTEST_VALUE, secrets_in};
use crate::shared::environment::{INBOX_JOINT, MARKERS_LOST, environment, variable};
use crate::shared::file::joined;
use crate::shared::libraries;
use crate::shared::text::{Text, find};
use crate::sys;
use crate::task::Task;

pub type Markers = Buffer<8192>;

/// Markers that are written together when this is dropped. Opening the file anew each time
/// leaves the program no descriptor to trip over, and makes NFS publish the lines.
pub struct Buffer<const BUFFER_BYTES: usize> {
    task: Task,
    lines: Text<BUFFER_BYTES>,
    /// How many variables come before the first that holds a secret, and how many up to the last.
    secret_variables: Option<(usize, usize)>,
}

impl<const BUFFER_BYTES: usize> Buffer<BUFFER_BYTES> {
    pub fn of(task: Task) -> Self {
        Self { task, lines: Text::default(), secret_variables: None }
    }

    /// A node's daemon cannot know the user's secrets, so they are taken out here.
    fn holds_secret(&mut self, field: &[u8]) -> bool {
        let (skipped, count) = *self.secret_variables.get_or_insert_with(|| {
            let all = environment().enumerate();
            let mut places = all.filter(|(_, (name, value))| secrets_in(name, value).count() > 0);
            let Some((first, _)) = places.next() else { return (0, 0) };
            (first, places.last().map_or(first, |(last, _)| last) + 1)
        });
        // Comparing the value first is far cheaper than judging the name.
        let suspects = environment().take(count).skip(skipped).filter(|(_, value)| {
            value.iter().any(|byte| b"\n@".contains(byte))
                || find(field, value.trim_ascii()).is_some()
        });
        suspects
            .flat_map(|(name, value)| secrets_in(name, value))
            .any(|secret| find(field, secret).is_some())
    }

    pub fn add(&mut self, kind: &str, fields: &[&[u8]]) {
        let length = 80 + fields.iter().map(|field| field.len() + 1).sum::<usize>();
        if length >= BUFFER_BYTES {
            return;
        }
        if self.lines.bytes().len() + length >= BUFFER_BYTES {
            self.write();
        }
        let (Task { world, rank, .. }, now) = (self.task, sys::milliseconds(sys::CLOCK_REALTIME));
        self.lines.print(format_args!("{kind}\t{world:x}\t{rank}\t{now}"));
        for &field in fields {
            let is_hidden = field.len() >= SHORTEST_VALUE && self.holds_secret(field);
            self.lines.push(b"\t");
            for &byte in if is_hidden { "…".as_bytes() } else { field } {
                self.lines.push(&[if byte.is_ascii_control() { b' ' } else { byte }]);
            }
        }
        self.lines.push(b"\n");
    }

    /// `names` has spaces between them.
    pub fn add_variables(&mut self, names: &str) {
        for name in names.split_ascii_whitespace() {
            if let Some(value) = variable(name) {
                self.add("fact", &[name.as_bytes(), value]);
            }
        }
    }

    pub fn add_libraries(&mut self) {
        libraries::describe(|fields| self.add("library", &fields));
    }

    fn write(&mut self) {
        let lines = core::mem::take(&mut self.lines);
        let directory = self.task.markers;
        let mut names = [[0; 65]; 6];
        sys::uname(&mut names);
        let is_inbox = directory.ends_with(INBOX_JOINT.as_bytes());
        let pieces = [directory, if is_inbox { b"" } else { b"/" }, sys::until_nul(&names[1])];
        let path = joined(&pieces);
        if !directory.starts_with(b"/")
            || path.bytes().len() < pieces.iter().map(|piece| piece.len()).sum()
        {
            return;
        }
        // In the inbox, another user may have put a link or a pipe under this name.
        let flags =
            sys::O_WRONLY | sys::O_APPEND | sys::O_CLOEXEC | sys::O_NOFOLLOW | sys::O_NONBLOCK;
        let mode = if is_inbox { 0o640 } else { 0o600 };
        // SAFETY: the path ends in NUL.
        let file = unsafe { sys::open(path.c_string(), flags | sys::O_CREAT, 0o600 as c_int) };
        if file < 0 {
            return;
        }
        // Changing the mode lets the daemon read, and fails on a file of another user.
        let is_own = !is_inbox || sys::fchmod(file, mode | sys::mode(file) & MARKERS_LOST) == 0;
        if is_own && !sys::write_whole(file, lines.bytes()) {
            sys::fchmod(file, mode | MARKERS_LOST);
        }
        // SAFETY: the descriptor is this function's own.
        unsafe { sys::close(file) };
    }
}

impl<const BUFFER_BYTES: usize> Drop for Buffer<BUFFER_BYTES> {
    fn drop(&mut self) {
        if !self.lines.bytes().is_empty() {
            self.write();
        }
    }
}

pub fn number(value: impl Into<i64>) -> Text<24> {
    let mut text = Text::default();
    text.print(format_args!("{}", value.into()));
    text
}
