//! This library's own place: its path, and its entries in the loader's variables.

use crate::shared::environment::variable;
use crate::shared::file::{PathText, joined, parent};
use crate::shared::libraries::find_object;
use crate::shared::loader::{ALIAS_FOLDER, PRELOAD, names_library, with_entry};
use crate::shared::text::{file_name, find};
use crate::sys;

static mut PATH: Option<PathText> = None;

/// # Safety
/// No other thread may be using the library.
pub unsafe fn locate() {
    let found = find_object(|object| {
        let loaded_as =
            Some(object.path()).filter(|path| path.starts_with(b"/") && names_library(path))?;
        let by_alias = parent(loaded_as)?.strip_suffix(ALIAS_FOLDER.as_bytes());
        Some(joined(&[by_alias.filter(|it| names_library(file_name(it))).unwrap_or(loaded_as)]))
    });
    // SAFETY: as the caller promises.
    unsafe { PATH = found };
}

pub fn path() -> Option<&'static PathText> {
    // SAFETY: only written while the process is being loaded.
    unsafe { (*core::ptr::addr_of!(PATH)).as_ref() }
}

/// Whether a child could load the library. On a `noexec` mount, no file counts as executable.
pub fn is_loadable() -> bool {
    path().is_some_and(|path| sys::may(path, sys::R_OK | sys::X_OK))
}

/// Blanks the library's entry in `LD_PRELOAD` while it cannot be loaded, for the sake of calls
/// such as `system` and `execl`, which pass no hook. Works in place, and so never allocates.
pub fn blank_while_unloadable() -> Option<()> {
    let (path, list) = (path()?.bytes(), variable(PRELOAD)?);
    let blank = [b' '; size_of::<PathText>()];
    let blank = &blank[..path.len()];
    let (old, new) = if is_loadable() { (blank, path) } else { (path, blank) };
    let place = list[find(list, old)?..].as_ptr().cast_mut();
    // SAFETY: a variable that names the library is on the stack or the heap, and keeps its length.
    unsafe { place.copy_from(new.as_ptr(), new.len()) };
    Some(())
}

/// Whether a variable holds anything but the agent's entry.
pub fn has_own_entries(name: &str) -> bool {
    with_entry(variable(name).unwrap_or_default(), b"").iter().any(|piece| !piece.is_empty())
}

/// Puts the agent's entry at the end of a variable. An empty entry takes it out.
pub fn set_entry(name: &str, entry: &[u8]) {
    let list = variable(name).unwrap_or_default();
    if if entry.is_empty() { names_library(list) } else { !list.ends_with(entry) } {
        sys::set_variable(name, &with_entry(list, entry));
    }
}
