//! Gets the preload library into a launch's first process. From there it finds its own way.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::StatVfsMountFlags;

use crate::config::Config;
use crate::launchers::CommandLine;
use crate::shared::environment::{LIBRARIES, MARKERS, TASK};
use crate::shared::loader::{
    ALIAS, ALIAS_FOLDER, ALIAS_TARGET, ASAN_ENTRY, ASAN_OPTIONS, LIBRARY_PREFIX, PRELOAD,
    SEARCH_PATH, names_library, with_entry,
};
use crate::shared::task::State;
use crate::state::StateDir;
use crate::system::files::{random_id, write_with_mode};
use crate::system::variable;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const ALIAS_FILE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/alias.so"));

pub type Injection = Vec<(String, OsString)>;

/// The library, and where its markers go.
#[derive(Clone)]
pub struct Place {
    pub library: PathBuf,
    pub markers: PathBuf,
}

impl Place {
    /// For one launch of one user. Old libraries stay, as running jobs may name them.
    pub fn in_state(state: &StateDir) -> Result<Self> {
        ensure!(!state.is_stand_in, "other nodes cannot see {}", state.path.display());
        let library = state.path.join(format!("{LIBRARY_PREFIX}{}.so", env!("PRELOAD_DIGEST")));
        write_library(&library, 0o700)?;
        Ok(Self { library, markers: state.folder(Path::new("markers").join(random_id()))? })
    }

    pub fn for_launcher(&self, config: &Config, command: &CommandLine) -> Injection {
        self.variables(config, State { shallow: command.has("pty").into(), ..State::here() })
    }

    pub fn variables(&self, config: &Config, task: State) -> Injection {
        let folder = alias_folder(&self.library);
        let entries = [
            (PRELOAD, &ALIAS[..]),
            (SEARCH_PATH, folder.as_os_str().as_bytes()),
            (ASAN_OPTIONS, ASAN_ENTRY),
        ];
        let lists = entries.map(|(name, entry)| {
            (
                name,
                with_entry(std::env::var_os(name).unwrap_or_default().as_bytes(), entry).concat(),
            )
        });
        let own = [
            (MARKERS, self.markers.as_os_str().as_bytes().into()),
            (TASK, task.text().bytes().into()),
            (LIBRARIES, config.site_libraries().into()),
        ];
        let all = own.into_iter().chain(lists).filter(|(_, value)| !value.is_empty());
        all.map(|(name, value)| (name.into(), OsString::from_vec(value))).collect()
    }
}

fn alias_folder(library: &Path) -> PathBuf {
    format!("{}{ALIAS_FOLDER}", library.display()).into()
}

/// Writes the library and its [`ALIAS`], unless they are there.
pub fn write_library(path: &Path, mode: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let is_nameable =
        path.to_str().is_some_and(|path| !path.contains([' ', ':', ',', ';', '$', '=']));
    ensure!(is_nameable, "LD_PRELOAD cannot name {}; set state_dir", path.display());
    let flags = rustix::fs::statvfs(folder)?.f_flag;
    ensure!(!flags.contains(StatVfsMountFlags::NOEXEC), "{} is mounted noexec", folder.display());
    let folder = alias_folder(path);
    let (alias, link) = (folder.join(OsStr::from_bytes(&ALIAS)), folder.join(ALIAS_TARGET));
    // A damaged library would crash every process that loaded it.
    let holds = |path: &Path, bytes| fs::read(path).is_ok_and(|found| found == bytes);
    if !holds(&link, LIBRARY) || !holds(&alias, ALIAS_FILE) {
        write_with_mode(path, LIBRARY, mode)
            .with_context(|| format!("cannot write {}", path.display()))?;
        fs::create_dir_all(&folder)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        // Another agent may have been first.
        let linked = symlink(Path::new("..").join(path.file_name().unwrap_or_default()), &link);
        linked.or_else(|error| if holds(&link, LIBRARY) { Ok(()) } else { Err(error) })?;
        write_with_mode(&alias, ALIAS_FILE, mode)?;
    }
    Ok(())
}

/// Whether this process's children would load the library.
pub fn is_inherited() -> bool {
    variable(PRELOAD).is_some_and(|list| names_library(list.as_bytes()))
}
