//! Reads files without allocating.

use core::ffi::{c_char, c_int, c_void};

use super::text::Text;

pub const O_NONBLOCK: c_int = 0o4000;
pub const O_CLOEXEC: c_int = 0o2000000;
pub const PATH_MAX: usize = 4096;

unsafe extern "C" {
    pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub fn close(descriptor: c_int) -> c_int;
    pub fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char;
    fn pread(descriptor: c_int, bytes: *mut c_void, count: usize, offset: i64) -> isize;
}

pub type PathText = Text<1024>;

pub fn joined(parts: &[&[u8]]) -> PathText {
    let mut path = PathText::default();
    path.push_all(parts);
    path
}

pub fn parent(path: &[u8]) -> Option<&[u8]> {
    Some(&path[..path.iter().rposition(|&byte| byte == b'/')?])
}

/// With links followed.
pub fn resolved(path: &PathText) -> Option<PathText> {
    let mut real = [0u8; PATH_MAX];
    // SAFETY: the buffer has the size that realpath assumes.
    let found = unsafe { realpath(path.c_string(), real.as_mut_ptr().cast()) };
    (!found.is_null()).then(|| joined(&[until_nul(&real)]))
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

pub struct File(c_int);

impl File {
    pub fn open(path: &PathText) -> Option<Self> {
        // SAFETY: the path ends in NUL.
        let descriptor = unsafe { open(path.c_string(), O_NONBLOCK | O_CLOEXEC) };
        (descriptor >= 0).then(|| Self(descriptor))
    }

    /// Empty at the end, and after an error.
    pub fn read<'a>(&self, offset: usize, buffer: &'a mut [u8]) -> &'a [u8] {
        // SAFETY: the buffer has the length given.
        let count = unsafe { pread(self.0, buffer.as_mut_ptr().cast(), buffer.len(), offset as _) };
        &buffer[..count.max(0) as usize]
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's own.
        unsafe { close(self.0) };
    }
}

/// Whether the loader would not preload into this program, as it is static or of another word
/// size. A script's interpreter is taken to be neither.
pub fn takes_no_preload(program: &PathText) -> bool {
    const PT_INTERP: [u8; 4] = 3u32.to_ne_bytes();
    const SEGMENT_BYTES: usize = 56;
    let Some(file) = File::open(program) else { return false };
    let mut buffer = [0; 1024];
    let start = file.read(0, &mut buffer);
    let has_interpreter = || {
        let table = usize::from_ne_bytes(*start.get(32..)?.first_chunk()?);
        let count = u16::from_ne_bytes(*start.get(56..)?.first_chunk()?);
        let mut segments = start.get(table..)?.chunks(SEGMENT_BYTES).take(count.into());
        Some(segments.any(|segment| segment.starts_with(&PT_INTERP)))
    };
    match start.strip_prefix(b"\x7fELF") {
        Some([2, ..]) => has_interpreter() == Some(false),
        other => other.is_some(),
    }
}

/// The names and values of a file's `name = value` lines.
pub fn assignments(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = line.split(|&byte| byte == b'#').next()?;
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
        let value = value[1..].trim_ascii();
        let unquoted = value.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\""));
        Some((name.trim_ascii(), unquoted.unwrap_or(value)))
    })
}
