//! This library's own place: its path, and its entries in the loader's variables.

use crate::shared::environment::variable;
use crate::shared::file::{PathText, joined, parent};
use crate::shared::libraries::find_object;
use crate::shared::loader::{ALIAS, ALIAS_FOLDER, names_library, with_entry};
use crate::sys;

static mut PATH: Option<PathText> = None;

/// # Safety
/// No other thread may be using the library.
pub unsafe fn locate() {
    let found = find_object(|object| {
        let loaded_as =
            Some(object.path()).filter(|path| path.starts_with(b"/") && names_library(path))?;
        let by_alias = || parent(loaded_as)?.strip_suffix(ALIAS_FOLDER.as_bytes());
        Some(joined(&[if loaded_as.ends_with(&ALIAS) { by_alias()? } else { loaded_as }]))
    });
    // SAFETY: as the caller promises.
    unsafe { PATH = found };
}

pub fn path() -> Option<&'static PathText> {
    // SAFETY: only written while the process is being loaded.
    unsafe { (*core::ptr::addr_of!(PATH)).as_ref() }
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
