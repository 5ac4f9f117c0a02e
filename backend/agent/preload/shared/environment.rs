//! The process's environment, and the variables through which the agent instructs the library.

use core::ffi::{CStr, c_char};

use super::text::file_name;

/// The directory that markers are written to.
pub const MARKERS: &str = "LAUNCHWATCH_MARKERS";
/// A value of [`MARKERS`] that ends in this is the start of a file name in the daemon's inbox.
pub const INBOX_JOINT: &str = "+";
/// The start of a name in the inbox that a TaskProlog chose.
pub const JOB_KEY: &str = "job";
/// A permission bit on a file of markers, set when one could not be written. That takes no room.
pub const MARKERS_LOST: u32 = 0o100;
/// A task's `State`.
pub const TASK: &str = "LAUNCHWATCH_TASK";
/// The site's libraries, as `component:file prefix:version function`, with commas between.
pub const LIBRARIES: &str = "LAUNCHWATCH_LIBRARIES";
/// Asks the ranks for their settings. It holds the site's further variables, with spaces between.
pub const SETTINGS: &str = "LAUNCHWATCH_SETTINGS";

unsafe extern "C" {
    pub static environ: *const *const c_char;
}

pub trait Texts: Iterator<Item = &'static [u8]> + Clone {}
impl<T: Iterator<Item = &'static [u8]> + Clone> Texts for T {}

unsafe fn pointers(list: *const *const c_char) -> impl Iterator<Item = *const c_char> + Clone {
    // SAFETY: as the callers promise.
    let entry = move |at| unsafe { (!list.is_null()).then(|| *list.add(at)) };
    (0..).map_while(move |at| entry(at).filter(|text| !text.is_null()))
}

/// # Safety
/// `list` must be null, or a null-terminated array of C strings that outlive their use.
pub unsafe fn strings(list: *const *const c_char) -> impl Texts {
    // SAFETY: as the caller promises.
    unsafe { pointers(list).map(|text| CStr::from_ptr(text).to_bytes()) }
}

/// Reads the environment itself: bash, for one, replaces `getenv` with its own.
pub fn variable(name: &str) -> Option<&'static [u8]> {
    // SAFETY: the strings are never freed, and the comparison stops at a NUL at the latest.
    unsafe {
        pointers(environ).find_map(|text| {
            let is_here = |(at, byte)| *text.cast::<u8>().add(at) == byte;
            let is_named = name.bytes().chain([b'=']).enumerate().all(is_here);
            is_named.then(|| CStr::from_ptr(text.add(name.len() + 1)).to_bytes())
        })
    }
}

pub fn environment() -> impl Iterator<Item = (&'static [u8], &'static [u8])> {
    // SAFETY: the strings are never freed.
    unsafe { strings(environ) }.filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        Some((name, &value[1..]))
    })
}

/// Whether a value of [`MARKERS`] is a TaskProlog's.
pub fn is_of_job(markers: &[u8]) -> bool {
    file_name(markers).starts_with(JOB_KEY.as_bytes()) && markers.ends_with(INBOX_JOINT.as_bytes())
}
