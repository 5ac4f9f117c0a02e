//! The lines in which ranks speak of themselves.
//!
//! Each node has one file, named by its host name. A marker is one line of tab-separated fields:
//! kind, world (hexadecimal), rank, Unix time in milliseconds, and then by kind:
//!
//! | Kind | Further fields |
//! | --- | --- |
//! | `spawned`, `daemon`, `entered` | launcher, tasks asked for, 1 if linked to MPI, program, pid, PID namespace |
//! | `left` | status of `MPI_Init`, size of the world or 0 |
//! | `waiting`, `resumed`, `aborted`, `finalizing`, `finalized`, `unobserved` | |
//! | `library` | component, its words for its version, build, path |
//! | `kernel` | release, build |
//! | `scheduler` | component, version, build |
//! | `fact`, `setting`, `parameter` | variable, value. A parameter is a setting from a file |
//! | `address`, `reached`, `blocked` | IP address |
//! | `launcher` | path |
//!
//! A world is the tasks of one launch, and world 0 is what happens outside any task. Unknown kinds,
//! further fields and damaged lines are passed over.

use std::path::Path;

/// The years 1970 to 9999, which a report can hold.
const TIMES: std::ops::Range<i64> = 0..253_402_300_800_000;

pub struct Marker<'a> {
    pub kind: &'a str,
    pub world: u32,
    pub rank: u32,
    pub time: i64,
    pub fields: Vec<&'a str>,
}

impl<'a> Marker<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        // A crash, or NFS, can leave a hole in a file.
        let mut fields = line.rsplit('\0').next()?.split('\t');
        Some(Self {
            kind: fields.next()?,
            world: u32::from_str_radix(fields.next()?, 16).ok()?,
            rank: fields.next()?.parse().ok().filter(|&rank| rank < u32::MAX)?,
            time: fields.next()?.parse().ok().filter(|time| TIMES.contains(time))?,
            fields: fields.collect(),
        })
    }
}

/// Whether markers can still be written there. If not, silence shows nothing.
pub fn has_room(folder: &Path) -> bool {
    // A file system that does not count its files gives a total of 0.
    rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_bavail > 2 && (disk.f_files == 0 || disk.f_favail > 0))
}
