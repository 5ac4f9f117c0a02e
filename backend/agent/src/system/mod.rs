//! This machine: its environment, files, programs, processes and users.

pub mod boot;
pub mod files;
pub mod processes;
pub mod programs;

use std::collections::BTreeMap;
use std::ffi::CStr;

pub type Variables = BTreeMap<String, String>;

/// An environment variable that is set, not empty, and text.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn environment() -> Variables {
    let all = std::env::vars_os();
    all.map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect()
}

/// Reads what `env -0` prints, or a process's `environ`.
pub fn variables_in(listing: &[u8]) -> Variables {
    let text = String::from_utf8_lossy(listing);
    let pairs = text.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn user() -> Option<String> {
    user_named(rustix::process::getuid().as_raw()).or_else(|| variable("USER"))
}

pub fn user_named(uid: u32) -> Option<String> {
    let (mut buffer, mut found) = (vec![0; 16 * 1024], std::ptr::null_mut());
    // SAFETY: the entry points into the buffer, which outlives it, and is read only if found.
    unsafe {
        let mut entry: libc::passwd = std::mem::zeroed();
        let (start, size) = (buffer.as_mut_ptr(), buffer.len());
        libc::getpwuid_r(uid, &raw mut entry, start, size, &raw mut found);
        (!found.is_null()).then(|| CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned())
    }
}
