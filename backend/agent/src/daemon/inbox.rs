//! Lists and opens the files that users leave. A file speaks for its owner and nobody else.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::context::Context;
use crate::shared::environment::INBOX_JOINT;
use crate::site::handover::HANDOVER_SUFFIX;

const MAX_FILES_PER_USER: usize = 4096;
const MAX_BYTES_PER_USER: u64 = 32 << 20;
const MAX_KEY_BYTES: usize = 200;
/// A file that is still being written has a name that means nothing.
const DRAFT_LIFE: Duration = Duration::from_secs(60);
const STUCK_DIRECTORY: &str = "a user's directory takes up room in the inbox, and only root can \
    remove it; restart the launchwatch-agent unit, or run `launchwatch-agent prepare-node`";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Markers,
    Handover,
}

pub struct Dropped {
    pub path: PathBuf,
    pub key: String,
    pub kind: Kind,
    pub metadata: Metadata,
}

fn parse_name(name: &str) -> Option<(&str, Kind)> {
    let markers = name.split_once(INBOX_JOINT).map(|(key, _)| (key, Kind::Markers));
    let (key, kind) =
        markers.or_else(|| Some((name.strip_suffix(HANDOVER_SUFFIX)?, Kind::Handover)))?;
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@-_".contains(&byte));
    (is_plain && (1..=MAX_KEY_BYTES).contains(&key.len())).then_some((key, kind))
}

/// A second link may be to another user's file, and a file that others can write is anyone's.
fn is_trustworthy(metadata: &Metadata) -> bool {
    metadata.is_file()
        && metadata.nlink() == 1
        && metadata.mode() & 0o022 == 0
        && metadata.len() <= MAX_BYTES_PER_USER
}

/// By owner. Whatever does not belong there is removed unread.
pub fn list(inbox: &Path, context: &Context) -> BTreeMap<u32, Vec<Dropped>> {
    let mut by_owner = BTreeMap::<u32, Vec<Dropped>>::new();
    let mut used = BTreeMap::<u32, (usize, u64)>::new();
    let mut has_directory = false;
    for entry in fs::read_dir(inbox).into_iter().flatten().flatten() {
        // This does not follow links.
        let Ok(metadata) = entry.metadata() else { continue };
        let (name, path) = (entry.file_name(), entry.path());
        let is_young =
            || metadata.modified().is_ok_and(|it| it.elapsed().is_ok_and(|age| age < DRAFT_LIFE));
        let named = name.to_str().and_then(parse_name);
        if is_trustworthy(&metadata) && (named.is_some() || is_young()) {
            let (files, bytes) = used.entry(metadata.uid()).or_default();
            if *files < MAX_FILES_PER_USER && *bytes + metadata.len() <= MAX_BYTES_PER_USER {
                (*files, *bytes) = (*files + 1, *bytes + metadata.len());
                if let Some((key, kind)) = named {
                    let own = by_owner.entry(metadata.uid()).or_default();
                    own.push(Dropped { key: key.into(), kind, metadata, path });
                }
                continue;
            }
            context.status.note_excess();
        }
        let removed = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
        if removed.is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty) {
            has_directory = true;
        }
    }
    context.status.set_trouble("directory", has_directory.then(|| STUCK_DIRECTORY.into()));
    by_owner
}

impl Dropped {
    /// None if the name has since come to stand for something else.
    pub fn open(&self) -> Option<File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(&self.path).ok()?;
        let found = file.metadata().ok()?;
        let is_same = (found.ino(), found.uid()) == (self.metadata.ino(), self.metadata.uid());
        (is_same && is_trustworthy(&found)).then_some(file)
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
