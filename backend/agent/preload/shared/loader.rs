//! How the library is named to the dynamic loader.
//!
//! The loader complains, in the job's output, of any preloaded file that it cannot open. So the
//! library's path is only given to a process that is known to see it. On the way to another node,
//! where nobody has looked yet, the library goes by [`ALIAS`].

use core::ops::Range;

use super::text::find;

/// The start of the library's file name.
pub const LIBRARY_PREFIX: &str = "liblaunchwatch-";
/// A name that always loads. It is in a folder at the end of `LD_LIBRARY_PATH`. Where that is
/// missing, the loader's cache, which compares digits as numbers, gives glibc's harmless
/// `libdl.so.2`. A set-user-id program silently skips a name of 255 bytes.
///
/// The file has no code, so it loads even from a `noexec` mount. It names [`ALIAS_TARGET`] as its
/// auxiliary filter, which the loader takes if it can and otherwise passes over in silence.
pub const ALIAS: [u8; 255] = {
    let mut name = [b'0'; 255];
    name.split_at_mut(9).0.copy_from_slice(b"libdl.so.");
    name[254] = b'2';
    name
};
/// Added to the library's path, this names the folder that holds [`ALIAS`].
pub const ALIAS_FOLDER: &str = ".d";
/// A link to the library, beside [`ALIAS`].
pub const ALIAS_TARGET: &str = "liblaunchwatch-here.so";

pub const PRELOAD: &str = "LD_PRELOAD";
pub const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
pub const ASAN_OPTIONS: &str = "ASAN_OPTIONS";
/// AddressSanitizer otherwise refuses to start behind any preloaded library. People write `=0`,
/// so their own entry is not taken for this one.
pub const ASAN_ENTRY: &[u8] = b"verify_asan_link_order=false";

/// Whether a path, or a list of them, names the library or its folder.
pub fn names_library(text: &[u8]) -> bool {
    own_entry(text).is_some()
}

fn own_entry(list: &[u8]) -> Option<Range<usize>> {
    let exactly = |entry: &[u8]| find(list, entry).map(|at| at..at + entry.len());
    let by_path = || {
        let at = find(list, LIBRARY_PREFIX.as_bytes())?;
        let is_separator = |byte: &u8| b": ".contains(byte);
        let start = list[..at].iter().rposition(is_separator).map_or(0, |before| before + 1);
        Some(start..list[at..].iter().position(is_separator).map_or(list.len(), |end| at + end))
    };
    by_path().or_else(|| exactly(&ALIAS)).or_else(|| exactly(ASAN_ENTRY))
}

/// The pieces of a list in which `entry` comes last, in place of any earlier one of the agent's.
/// The user's own entries stay exactly as they are.
pub fn with_entry<'a>(list: &'a [u8], entry: &'a [u8]) -> [&'a [u8]; 4] {
    let (before, after) = match own_entry(list) {
        None => (list, &[][..]),
        Some(own) if own.start == 0 => (&[][..], list.get(own.end + 1..).unwrap_or_default()),
        Some(own) => (&list[..own.start - 1], &list[own.end..]),
    };
    let joins = !entry.is_empty() && before.len() + after.len() > 0;
    [before, after, if joins { b":" } else { b"" }, entry]
}
