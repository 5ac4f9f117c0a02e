//! Remembers slow answers for as long as the files that they came from stay the same.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::shared::text::digest;
use crate::state::StateDir;
use crate::system::files::{remove_stale, write_whole};

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Without a folder, it remembers nothing.
#[derive(Clone, Default)]
pub struct Cache {
    pub(super) folder: Option<PathBuf>,
}

/// Size and time of change. Inode numbers would differ between nodes that share the cache.
type Stamp = Option<(u64, i64, i64)>;

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    sources: Vec<(PathBuf, Stamp)>,
    answer: T,
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|it| (it.len(), it.mtime(), it.mtime_nsec()))
}

impl Cache {
    pub fn new(state: Option<&StateDir>) -> Self {
        Self { folder: state.and_then(|state| state.folder("cache").ok()) }
    }

    fn path(&self, question: &impl Serialize) -> Option<PathBuf> {
        let key = serde_json::to_vec(question).ok()?;
        let name = digest([env!("CARGO_PKG_VERSION").as_bytes(), &key]);
        Some(self.folder.as_ref()?.join(format!("{name:016x}")))
    }

    pub fn get<T: DeserializeOwned>(&self, question: &impl Serialize) -> Option<T> {
        let entry: Entry<T> = serde_json::from_slice(&fs::read(self.path(question)?).ok()?).ok()?;
        entry.sources.iter().all(|(path, then)| stamp(path) == *then).then_some(entry.answer)
    }

    pub fn put(
        &self,
        question: &impl Serialize,
        answer: &impl Serialize,
        sources: &[PathBuf],
    ) -> Option<()> {
        let sources = sources.iter().map(|path| (path.clone(), stamp(path))).collect();
        remove_stale(self.folder.as_ref()?, KEPT_FOR);
        write_whole(&self.path(question)?, &serde_json::to_vec(&Entry { sources, answer }).ok()?)
            .ok()
    }

    /// `work` gives the answer and the files that it depends on, or nothing if it was cut short.
    pub fn answer<T: Serialize + DeserializeOwned>(
        &self,
        question: &impl Serialize,
        work: impl FnOnce() -> Option<(T, Vec<PathBuf>)>,
    ) -> Option<T> {
        self.get(question).or_else(|| {
            let (answer, sources) = work()?;
            self.put(question, &answer, &sources);
            Some(answer)
        })
    }
}
