//! Reports that wait for the server, one JSON file each.
//!
//! A file is named `START_ID_BOOT_CLUSTER_REVISION_BYTES.json`, so that ordering, replacing and
//! bounding need only a listing. `BOOT` is a [`Boot`], and `CLUSTER` a digest of the name. In a
//! daemon's spool, `ID` ends in `~` and a digest of the user.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use launchwatch_model::Report;

use crate::config::Config;
use crate::privacy::Scrubbed;
use crate::shared::text::digest;
use crate::state::StateDir;
use crate::system::boot::Boot;
use crate::system::files::write_whole;

pub struct Spool {
    pub folder: PathBuf,
    max_reports: usize,
    max_bytes: u64,
}

/// The entries, with the time at which the folder had last changed.
pub struct Listing(SystemTime, Vec<Entry>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// Those that the server refused sort last, and make room first.
    pub refused: bool,
    launch: String,
    pub boot: Boot,
    pub cluster: String,
    revision: u64,
    pub bytes: u64,
    pub path: PathBuf,
}

impl Entry {
    fn parse(path: PathBuf) -> Option<Self> {
        let (name, kind) = path.file_name()?.to_str()?.rsplit_once('.')?;
        let mut fields = name.rsplitn(5, '_');
        Some(Self {
            refused: (kind == "refused" || kind == "json").then_some(kind == "refused")?,
            bytes: fields.next()?.parse().ok()?,
            revision: fields.next()?.parse().ok()?,
            cluster: fields.next()?.to_owned(),
            boot: fields.next()?.parse().ok()?,
            launch: fields.next()?.to_owned(),
            path,
        })
    }

    fn owner(&self) -> Option<&str> {
        Some(self.launch.rsplit_once('~')?.1)
    }

    pub fn report(&self) -> Option<Report> {
        Report::from_json(&fs::read_to_string(&self.path).ok()?).ok()
    }

    pub fn remove(&self) -> io::Result<()> {
        gone_is_done(fs::remove_file(&self.path))
    }

    /// Keeps a report that would be refused again, without sending it.
    pub fn set_aside(&self) -> io::Result<()> {
        gone_is_done(fs::rename(&self.path, self.path.with_extension("refused")))
    }
}

/// A later revision may have replaced the file meanwhile.
fn gone_is_done(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// A refused report, or else the oldest of the user who holds most, since users choose their times.
fn next_to_drop(entries: &[Entry], weight: impl Fn(&Entry) -> u64) -> Option<usize> {
    let mut held = BTreeMap::<_, u64>::new();
    for entry in entries {
        *held.entry(entry.owner()).or_default() += weight(entry);
    }
    let most = *held.values().max()?;
    entries.iter().position(|entry| entry.refused || held[&entry.owner()] == most)
}

pub fn cluster_key(cluster: &str) -> String {
    format!("{:x}", digest([cluster.as_bytes()]))
}

impl Spool {
    pub fn open(state: &StateDir, config: &Config) -> Result<Self> {
        Ok(Self {
            folder: state.folder("spool").context("cannot make the spool")?,
            max_reports: config.spool_max_reports,
            max_bytes: config.spool_max_megabytes.saturating_mul(1_000_000),
        })
    }

    /// Oldest first.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let paths = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path());
        let mut entries: Vec<_> = paths.filter_map(Entry::parse).collect();
        entries.sort_unstable();
        Ok(entries)
    }

    /// A full spool takes milliseconds to list, so an earlier listing serves while it holds.
    pub fn listing(&self, earlier: Option<Listing>) -> io::Result<Listing> {
        let changed = self.folder.metadata()?.modified()?;
        let current = earlier.filter(|earlier| earlier.0 == changed);
        current.map_or_else(|| Ok(Listing(changed, self.entries()?)), Ok)
    }

    /// Adds a report in place of its earlier revisions. The oldest reports make room for it,
    /// and are counted in its `dropped_reports` along with any that they had counted. `boot` is
    /// from when the launch began, since the clock may have been set while it ran.
    pub fn add(
        &self,
        report: &mut Scrubbed<Report>,
        boot: Option<Boot>,
        listed: Option<Listing>,
    ) -> Result<()> {
        let mut launch = format!("{:016}_{}", report.started_at.timestamp_micros(), report.id);
        if let Some(user) = report.user.as_ref().filter(|_| report.part.is_some()) {
            launch += &format!("~{:x}", digest([user.as_bytes()]));
        }
        let Listing(_, mut others) = self.listing(listed)?;
        let earlier: Vec<_> = others.extract_if(.., |entry| entry.launch == launch).collect();
        others.sort_by_key(|entry| !entry.refused);
        let mut count = others.len() + 1;
        let mut bytes = others.iter().map(|entry| entry.bytes).sum::<u64>();
        bytes += serde_json::to_vec(&**report)?.len() as u64;
        while count > self.max_reports || bytes > self.max_bytes {
            let weight = |entry: &Entry| if bytes > self.max_bytes { entry.bytes } else { 1 };
            let Some(oldest) = next_to_drop(&others, weight).map(|at| others.remove(at)) else {
                break;
            };
            let carried = oldest.report().and_then(|it| it.dropped_reports).unwrap_or(0);
            // Of several agents that make room at once, the one that removes a file counts it.
            if fs::remove_file(&oldest.path).is_ok() {
                report.count_dropped(1 + carried);
            }
            (count, bytes) = (count - 1, bytes - oldest.bytes);
        }
        let json = serde_json::to_vec(&**report)?;
        let (boot, cluster) = (boot.unwrap_or_default(), cluster_key(&report.cluster));
        let name = format!("{launch}_{boot}_{cluster}_{}_{}.json", report.revision, json.len());
        write_whole(&self.folder.join(name), &json)
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        Ok(earlier.iter().filter(|it| it.revision < report.revision).try_for_each(Entry::remove)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_listing_is_not_used_once_the_folder_has_changed() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool { folder: folder.path().into(), max_reports: 4, max_bytes: u64::MAX };
        fs::File::open(&folder).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let empty = spool.listing(None).unwrap();
        spool.add(&mut Scrubbed::new(Report::default(), &Default::default()), None, None).unwrap();
        assert_eq!(spool.listing(Some(empty)).unwrap().1.len(), 1);
    }

    #[test]
    fn a_flood_drops_only_its_own_users_reports() {
        let folder = tempfile::tempdir().unwrap();
        let spool = Spool { folder: folder.path().into(), max_reports: 4, max_bytes: u64::MAX };
        for (second, user) in (0..10).zip(["ann"].into_iter().chain(["bob"; 9])) {
            let report = Report {
                id: second.to_string(),
                started_at: chrono::DateTime::from_timestamp(second, 0).unwrap(),
                user: Some(user.into()),
                part: Some(Box::default()),
                ..Report::default()
            };
            spool.add(&mut Scrubbed::new(report, &Default::default()), None, None).unwrap();
        }
        let id = |entry: Entry| entry.launch.split(['_', '~']).nth(1).unwrap().to_owned();
        assert_eq!(
            Vec::from_iter(spool.entries().unwrap().into_iter().map(id)),
            ["0", "7", "8", "9"]
        );
    }
}
