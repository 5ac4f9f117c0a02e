//! One user's launches on this node, within that user's allowance.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use launchwatch_model::observation::leader;
use sha2::{Digest, Sha256};

use super::context::Context;
use super::inbox::{Dropped, Kind};
use super::launch::OpenLaunch;
use crate::observe::clock::Patience;
use crate::observe::markers::Marker;
use crate::shared::environment::{JOB_KEY, MARKERS_LOST};
use crate::site::handover::Handover;
use crate::system::files::read_lines;
use crate::system::user_named;

const MAX_OPEN_LAUNCHES: usize = 2048;
/// Of the files of open launches, which is about what they cost to hold.
const MAX_HELD_BYTES: usize = 16 << 20;
const MAX_HANDOVER_BYTES: u64 = 512 << 10;
/// What one range of a host list costs to hold. A few bytes of text can stand for very many.
const RANGE_BYTES: usize = 256;
/// The merged launch takes these from the nodes' own parts, so they are not even expanded.
const UNUSED_LISTS: [&str; 4] = ["node_versions", "progress", "blocked_pairs", "suspects"];
/// A file is kept while its launches are open, for a daemon that restarts, unless it outgrows this.
const MAX_KEPT_FILE_BYTES: u64 = 4 << 20;
const SENDING_PERIOD: Duration = Duration::from_secs(60);
const MAX_SENT_BYTES: usize = 8 << 20;
/// How long the start-up times of a user who has stopped launching here are kept.
const MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);

/// How far a file has been read.
#[derive(Default)]
struct Position {
    /// Inode numbers are reused at once, so the time of change is needed too.
    identity: (u64, i64, i64),
    offset: u64,
}

pub struct User {
    uid: u32,
    name: String,
    /// By the key of the file, and the world for a key that holds many.
    launches: BTreeMap<(String, String), OpenLaunch>,
    positions: HashMap<PathBuf, Position>,
    patience: Patience,
    period_began: Instant,
    sent_bytes: usize,
    last_active: Instant,
}

impl User {
    pub fn new(uid: u32, context: &Context) -> Self {
        Self {
            uid,
            name: user_named(uid).unwrap_or_else(|| uid.to_string()),
            launches: BTreeMap::new(),
            positions: HashMap::new(),
            patience: Patience::new(context.config.hang_after),
            period_began: Instant::now(),
            sent_bytes: 0,
            last_active: Instant::now(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.launches.is_empty() && self.last_active.elapsed() > MEMORY
    }

    pub fn forget_launches(&mut self) {
        self.launches.clear();
    }

    /// Tells whether anything was spooled. What is over the allowance waits for its turn.
    pub fn tick(&mut self, mut files: Vec<Dropped>, context: &Context) -> bool {
        if !files.is_empty() {
            self.last_active = Instant::now();
        }
        let mut room =
            MAX_HELD_BYTES.saturating_sub(self.launches.values().map(OpenLaunch::bytes).sum());
        let listed: BTreeSet<_> = files.iter().map(|file| &file.path).collect();
        self.positions.retain(|path, _| listed.contains(path));
        files.retain(|file| self.read(file, &mut room, context));

        if self.period_began.elapsed() > SENDING_PERIOD {
            (self.period_began, self.sent_bytes) = (Instant::now(), 0);
        }
        let sent_before = self.sent_bytes;
        for ((key, world), launch) in &mut self.launches {
            launch.tick(self.uid, &mut self.patience, context);
            if self.sent_bytes >= MAX_SENT_BYTES {
                context.status.note_excess();
            } else {
                self.sent_bytes += launch.report(&self.patience, context, || {
                    (launch_id(self.uid, key, world), self.name.clone())
                });
            }
        }
        self.launches.retain(|_, launch| !launch.is_over());
        let open: BTreeSet<_> = self.launches.keys().map(|(key, _)| key).collect();
        for file in files
            .iter()
            .filter(|file| !open.contains(&file.key) || file.metadata.len() > MAX_KEPT_FILE_BYTES)
        {
            // A job's next launch may just have begun to write.
            if file.path.symlink_metadata().is_ok_and(|now| now.len() == file.metadata.len()) {
                file.remove();
                self.positions.remove(&file.path);
            }
        }
        self.sent_bytes > sent_before
    }

    /// Tells whether all that the file held is now known.
    fn read(&mut self, file: &Dropped, room: &mut usize, context: &Context) -> bool {
        let Self { launches, positions, .. } = self;
        let identity = (file.metadata.ino(), file.metadata.ctime(), file.metadata.ctime_nsec());
        let position = positions.entry(file.path.clone()).or_default();
        // Two changes within one tick of the kernel's clock have the same time.
        if position.identity == identity && position.offset == file.metadata.len() {
            return true;
        }
        let is_of_job = file.key.starts_with(JOB_KEY);
        let is_known = !is_of_job && launches.contains_key(&(file.key.clone(), String::new()));
        if *room == 0 || launches.len() >= MAX_OPEN_LAUNCHES && !is_known {
            context.status.note_excess();
            return false;
        }
        let Some(opened) = file.open() else {
            return file.metadata.len() > 0 && file.metadata.mode() & 0o040 == 0;
        };
        if position.identity.0 != identity.0 {
            position.offset = 0;
        }
        position.identity = identity;
        if file.kind == Kind::Handover {
            position.offset = file.metadata.len();
            let mut json = Vec::new();
            let handover = opened
                .take(MAX_HANDOVER_BYTES)
                .read_to_end(&mut json)
                .ok()
                .and_then(|_| read_handover(&json));
            let ranges = handover.as_ref().map_or(0, |it| it.report.range_count());
            let cost = json.len() + ranges * RANGE_BYTES;
            *room = room.saturating_sub(cost);
            if cost > MAX_HELD_BYTES / 2 {
                context.status.note_excess();
                file.remove();
            } else if let Some(handover) =
                handover.filter(|_| leader(&file.key) == Some(&context.node))
            {
                launches.entry((file.key.clone(), String::new())).or_default().lead(handover, cost);
            }
            return true;
        }
        let mut is_complete = true;
        read_lines(opened, &mut position.offset, |line| {
            let world = if is_of_job { line.split('\t').nth(1).unwrap_or("0") } else { "" };
            let name = (file.key.clone(), world.to_owned());
            is_complete =
                *room > 0 && (launches.len() < MAX_OPEN_LAUNCHES || launches.contains_key(&name));
            // Outside its tasks, a job says nothing about any one launch.
            if let Some(marker) = Marker::parse(line).filter(|_| is_complete && world != "0") {
                launches.entry(name).or_default().add(&marker, line.len(), context);
            }
            *room = room.saturating_sub(line.len() + 1);
            is_complete
        });
        if file.metadata.mode() & MARKERS_LOST != 0 {
            let own = launches.iter_mut().filter(|((key, _), _)| *key == file.key);
            own.for_each(|(_, launch)| launch.lose_markers());
        }
        is_complete
    }
}

fn read_handover(json: &[u8]) -> Option<Handover> {
    let mut handover: serde_json::Value = serde_json::from_slice(json).ok()?;
    let report = handover.get_mut("report")?.as_object_mut()?;
    report.retain(|field, _| !UNUSED_LISTS.contains(&field.as_str()));
    serde_json::from_value(handover).ok()
}

/// The owner is part of the id, so that no user can add to another's launch.
fn launch_id(uid: u32, key: &str, world: &str) -> String {
    let digest = Sha256::digest(format!("{uid} {key} {world}"));
    let name: String = digest[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    leader(key).map_or_else(|| name.clone(), |node| format!("{name}@{node}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_handovers_own_nodes_are_expanded() {
        let report = serde_json::json!({
            "cluster": "alpha", "id": "a", "started_at": "2026-04-18T16:57:03Z", "output": "text",
            "nodes": "r[1-3]n1", "suspects": "r[1-200000]n1", "blocked_pairs": ["r[1-200000]n1"],
        });
        let json = serde_json::json!({"pid": 1, "report": report}).to_string();
        let report = read_handover(json.as_bytes()).unwrap().report;
        assert_eq!((report.range_count(), report.output.as_deref()), (3, Some("text")));
    }
}
