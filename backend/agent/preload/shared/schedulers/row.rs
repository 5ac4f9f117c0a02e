//! What is known of a scheduler.

use super::super::file::File;
use super::super::text::{Text, digest};

pub const MAX_VERSION_BYTES: usize = 48;

/// The variables with which it describes a job. Of several, the first that is set counts.
pub struct Scheduler {
    /// Its key in a report's `versions`.
    pub name: &'static str,
    pub job: &'static str,
    /// What the jobs of an array, or the parts of a heterogeneous job, share.
    pub submission: &'static str,
    pub partition: &'static str,
    pub node_list: &'static str,
    pub node_file: &'static str,
    /// Reads this node's files. The daemons belong to root, so `/proc` hides what they have loaded,
    /// and a rank must not start a program to ask.
    pub installed: fn() -> Option<Installed>,
}

pub struct Installed {
    pub version: Text<MAX_VERSION_BYTES>,
    pub build: Text<17>,
}

impl Installed {
    /// A program's first page holds its build id and the sizes of its parts.
    pub fn new(version: &[u8], program: &File) -> Self {
        let mut found = Self { version: Text::default(), build: Text::default() };
        found.version.push(version);
        found.build.print(format_args!("{:016x}", digest([program.read(0, &mut [0; 4096])])));
        found
    }
}
