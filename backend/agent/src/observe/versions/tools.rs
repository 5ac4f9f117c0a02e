//! Asks other processes about libraries, so that loading one cannot hang or crash the agent.

use std::ffi::{CString, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::library::Library;
use crate::shared::environment::LIBRARIES;
use crate::shared::libraries;
use crate::system::programs::output;

/// The libraries that the loader would give a program or library, without running it.
pub fn dependencies(file: &Path, library_path: &str) -> Option<Vec<PathBuf>> {
    let listing = output(Command::new("ldd").arg(file).env("LD_LIBRARY_PATH", library_path))?;
    let paths = listing.lines().filter_map(|line| line.rsplit("=> ").next()?.rsplit_once(" (0x"));
    Some(paths.map(|(path, _)| PathBuf::from(path.trim())).collect())
}

/// Loads libraries in a process of their own, and asks them as a rank would.
pub fn describe(
    files: &[PathBuf],
    library_path: &str,
    site_libraries: &str,
) -> Option<Vec<Library>> {
    let mut command = Command::new("/proc/self/exe");
    command
        .args(["inspect", "--"])
        .args(files)
        .env(LIBRARIES, site_libraries)
        .env("LD_LIBRARY_PATH", library_path);
    let mut found: Vec<Library> = Vec::new();
    for line in output(&mut command)?.lines() {
        let fields: Vec<_> =
            line.strip_prefix("library\t").unwrap_or_default().split('\t').collect();
        let library = fields.try_into().ok().and_then(Library::from_fields);
        found.extend(library.filter(|new| found.iter().all(|it| it.component != new.component)));
    }
    Some(found)
}

/// The other side of [`describe`]. It prints after each library, as the next may crash it.
pub fn inspect(files: &[OsString]) -> anyhow::Result<()> {
    for file in files {
        let path = CString::new(file.as_bytes())?;
        // SAFETY: running these libraries' constructors is all that this process is for.
        unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) };
        let mut lines = String::new();
        libraries::describe(|fields| {
            let text = fields.map(|it| String::from_utf8_lossy(it).replace(char::is_control, " "));
            lines += &format!("\nlibrary\t{}\n", text.join("\t"));
        });
        std::io::stdout().write_all(lines.as_bytes())?;
    }
    Ok(())
}
