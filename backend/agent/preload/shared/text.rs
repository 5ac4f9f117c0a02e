//! Text as bytes, without allocating.

use core::ffi::c_char;

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len().max(1)).position(|window| window == part)
}

/// A pattern is a name, or a prefix and `*`.
pub fn fits(pattern: &[u8], name: &[u8]) -> bool {
    pattern.strip_suffix(b"*").map_or(pattern == name, |prefix| name.starts_with(prefix))
}

/// Whether a name fits one of the patterns, which have spaces between them.
pub fn lists(patterns: &str, name: impl AsRef<[u8]>) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| fits(pattern.as_bytes(), name.as_ref()))
}

/// FNV-1a, which unlike the standard hasher gives the same result in every release.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let bytes = parts.into_iter().flat_map(|part| part.iter().chain(&[0xff]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Text in a fixed buffer, which always has room for a final NUL. What does not fit is left out.
pub struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Default for Text<N> {
    fn default() -> Self {
        Self { bytes: [0; N], len: 0 }
    }
}

impl<const N: usize> Text<N> {
    pub fn push(&mut self, more: &[u8]) -> &mut Self {
        if self.len + more.len() < N {
            self.bytes[self.len..][..more.len()].copy_from_slice(more);
            self.len += more.len();
        }
        self
    }

    pub fn push_all(&mut self, pieces: &[&[u8]]) -> &mut Self {
        pieces.iter().fold(self, |text, piece| text.push(piece))
    }

    pub fn print(&mut self, value: core::fmt::Arguments) -> &mut Self {
        let _ = core::fmt::write(self, value);
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    pub fn c_string(&self) -> *const c_char {
        self.bytes.as_ptr().cast()
    }
}

impl<const N: usize> core::fmt::Write for Text<N> {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
