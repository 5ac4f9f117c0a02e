//! What was seen of a launch on one node. [`crate::observation`] joins these.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Report;

/// Limit on each list of addresses in a part.
pub const MAX_ADDRESSES: usize = 64;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Part {
    /// The node that speaks. Its highest revision stands, which a daemon takes from its clock in
    /// Unix milliseconds.
    pub node: String,
    /// As in its heartbeats.
    #[serde(default)]
    pub boot: String,
    pub launcher: Option<LauncherView>,
    pub ranks: Option<RanksView>,
}

/// What the leading node saw of the launcher.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct LauncherView {
    pub waits_on_own_step: bool,
    pub overdue: bool,
    /// As in the ranks' view.
    pub stuck: bool,
    /// The launcher itself could not be run.
    pub not_started: bool,
    /// The program is a probe's, whose ranks all exchange messages and only then finalize.
    pub known_program: bool,
    /// Its ranks may be running where no daemon can hear them.
    pub out_of_sight: bool,
    pub ended: bool,
    /// If a signal ended it, the messages up to then.
    pub interrupted_after: Option<String>,
    /// Unix milliseconds: when it last waited for resources, or else its start.
    pub began: i64,
    /// What the node's files say that the launch loads, for components that no rank names.
    pub versions: BTreeMap<String, String>,
    pub builds: BTreeMap<String, String>,
}

/// What a node saw of its own ranks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
pub struct RanksView {
    pub count: u32,
    /// Judged as if there were no other nodes. None until a rank calls `MPI_Init`.
    pub startup: Option<Startup>,
    pub has_mpi: bool,
    pub partly_unobserved: bool,
    /// Markers could not be written, so its ranks may have got further than they could say.
    pub markers_lost: bool,
    /// Start-up has not moved here for longer than the threshold.
    pub overdue: bool,
    /// When it ended, it had not moved for far longer than launches like this one took.
    pub stuck: bool,
    /// When it ended, it had not moved for long enough that a person may have lost patience.
    pub paused: bool,
    /// A rank asked the launcher to end the launch.
    pub aborted: bool,
    pub ended: bool,
    /// Unix milliseconds: when the last rank left `MPI_Init`.
    pub initialised: Option<i64>,
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub addresses: BTreeSet<IpAddr>,
    /// Addresses that its ranks have connected to.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub reached: BTreeSet<IpAddr>,
    /// Addresses that gave them no answer.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub blocked: BTreeSet<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Startup {
    /// Some tasks have not been heard from, and none has called `MPI_Init`.
    Spawning,
    /// Every task runs, and none has called `MPI_Init`.
    TasksRunning,
    InInit,
    /// `MPI_Init` returned an error.
    Refused,
    /// Ranks found themselves in a smaller world than was asked for.
    Alone,
    /// Through `MPI_Init`, but a connection to another node gets no answer.
    Connecting,
    Complete,
}

impl Report {
    /// The node whose part this is.
    pub fn speaker(&self) -> Option<&str> {
        Some(&self.part.as_ref()?.node)
    }
}
