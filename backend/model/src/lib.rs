//! What the launchwatch server and agent share. Nothing here does I/O.

pub mod clock;
pub mod excerpt;
pub mod explain;
pub mod heartbeat;
pub mod hostlist;
pub mod known_issues;
pub mod names;
pub mod observation;
pub mod output;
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
