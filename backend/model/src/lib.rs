//! What the launchwatch server and agent share. Nothing here does I/O.

pub mod clock;
pub mod excerpt;
pub mod explain;
pub mod heartbeat;
pub mod hostlist;
pub mod judge;
pub mod known_issues;
pub mod links;
pub mod names;
pub mod output;
pub mod parts;
pub mod ranks;
pub mod record;
pub mod report;
pub mod secrets;
pub mod tuple;
pub mod version;
mod vocabulary;

pub use hostlist::HostList;
pub use report::{
    NodeProgress, NodeVersions, Observed, Outcome, Phase, Report, Source, Stage, Startup,
};
