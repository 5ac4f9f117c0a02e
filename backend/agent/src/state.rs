//! The user's private directory: spool, markers, version cache and the preload library.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::Access;
use rustix::process::geteuid;

use crate::config::{Config, user_directory};
use crate::system::files::{private_file, read_text, write_whole};

const LOCK_POLL: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub struct StateDir {
    pub path: PathBuf,
    /// A stand-in on this node alone, which ranks elsewhere cannot see.
    pub is_stand_in: bool,
}

impl StateDir {
    pub fn usual(config: &Config) -> Result<Self> {
        let path = config.state_dir.clone();
        let path = path.or_else(|| user_directory("XDG_STATE_HOME", ".local/state"));
        Self::own(&path.context("HOME is not set, and neither is state_dir")?, false)
    }

    /// The usual directory, or one in the temporary directory if that cannot be written.
    pub fn open(config: &Config) -> Result<Self> {
        Self::usual(config).or_else(|_| Self::stand_in())
    }

    /// Every directory that may hold reports.
    pub fn all(config: &Config) -> Result<Vec<Self>> {
        let mut all = vec![Self::open(config)?];
        if !all[0].is_stand_in && Self::stand_in_path().exists() {
            all.extend(Self::stand_in());
        }
        Ok(all)
    }

    pub fn stand_in() -> Result<Self> {
        Self::own(&Self::stand_in_path(), true)
    }

    fn stand_in_path() -> PathBuf {
        std::env::temp_dir().join(format!("launchwatch-{}", geteuid().as_raw()))
    }

    fn own(path: &Path, is_stand_in: bool) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let check = || {
            create_private(&path)?;
            // In a directory that everyone shares, a link may be someone else's.
            let found = if is_stand_in { path.symlink_metadata() } else { path.metadata() }?;
            ensure!(found.is_dir() && found.uid() == geteuid().as_raw(), "belongs to another user");
            Ok(rustix::fs::access(&path, Access::WRITE_OK)?)
        };
        check().with_context(|| format!("state directory {}", path.display()))?;
        Ok(Self { path, is_stand_in })
    }

    pub fn folder(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        create_private(&path).map(|()| path)
    }

    pub fn lock(&self, name: &str) -> io::Result<Lock> {
        private_file().read(true).open(self.path.join(format!("{name}.lock"))).map(Lock)
    }

    /// Keeps how a chore last went for `doctor`, since a launch's output is not the place for it.
    pub fn set_trouble(&self, chore: Chore, trouble: Option<&anyhow::Error>) {
        let path = self.path.join(chore.file_name());
        let note = trouble.map(|it| format!("{}: {it:#}", chrono::Utc::now().format("%FT%TZ")));
        let _ = match note {
            Some(note) => write_whole(&path, note.as_bytes()),
            None => fs::remove_file(path),
        };
    }

    pub fn trouble(&self, chore: Chore) -> Option<String> {
        read_text(self.path.join(chore.file_name())).ok()
    }
}

#[derive(Clone, Copy)]
pub enum Chore {
    Observing,
    Sending,
}

impl Chore {
    fn file_name(self) -> &'static str {
        match self {
            Self::Observing => "trouble-observing",
            Self::Sending => "trouble-sending",
        }
    }
}

/// Released when dropped. A file system without locks, as Lustre can be, grants every request.
pub struct Lock(File);

impl Lock {
    pub fn share(&self, deadline: Instant) -> bool {
        Self::retry(|| self.0.try_lock_shared(), deadline)
    }

    pub fn take(&self, deadline: Instant) -> bool {
        Self::retry(|| self.0.try_lock(), deadline)
    }

    fn retry(attempt: impl Fn() -> Result<(), TryLockError>, deadline: Instant) -> bool {
        while let Err(TryLockError::WouldBlock) = attempt() {
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(LOCK_POLL);
        }
        true
    }
}

fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
