//! The names of the files in the inbox, and what a shim leaves there about its launcher.
//!
//! `KEY+HOST` holds markers and `KEY.json` a [`Handover`]. A shim's key is `RANDOM@NODE`. The key
//! of a TaskProlog starts with `job`, and its file may hold many launches.

use std::path::PathBuf;

use anyhow::Result;
use launchwatch_model::Report;
use serde::{Deserialize, Serialize};

use super::node_dir::NodeDir;
use crate::observe::inject::Place;
use crate::privacy::Scrubbed;
use crate::system::files::{random_id, write_with_mode};
use crate::system::processes::Process;

pub const HANDOVER_SUFFIX: &str = ".json";
/// Set by a shim for the TaskProlog, which then leaves that launch alone. Slurm passes on
/// variables with this prefix whatever `--export` says.
pub const CLAIMED: &str = "SLURM_LAUNCHWATCH_CLAIMED";

#[derive(Serialize, Deserialize)]
pub struct Handover {
    /// The process that will tell of the launch's end.
    #[serde(flatten)]
    pub writer: Process,
    pub report: Report,
}

/// One launch's place in the inbox.
#[derive(Clone)]
pub struct Slot {
    pub place: Place,
    handover: PathBuf,
}

impl Slot {
    pub fn new(node_dir: &NodeDir) -> Result<Self> {
        let key = format!("{}@{}", random_id(), node_dir.node_name()?);
        Ok(Self {
            place: node_dir.place(&key),
            handover: node_dir.inbox().join(key + HANDOVER_SUFFIX),
        })
    }

    pub fn hand_over(&self, lead: &Scrubbed<Report>) -> Result<()> {
        let json =
            serde_json::to_vec(&Handover { writer: Process::this(), report: Report::clone(lead) })?;
        Ok(write_with_mode(&self.handover, &json, 0o640)?)
    }
}
