//! What all of the daemon's work needs to know.

use std::sync::Mutex;
use std::time::Duration;

use super::roster::Roster;
use super::status::Status;
use crate::config::Config;
use crate::send::spool::Spool;
use crate::state::StateDir;

pub const TICK: Duration = Duration::from_millis(500);

pub struct Context {
    pub config: Config,
    pub cluster: String,
    pub node: String,
    pub boot: String,
    pub state: StateDir,
    pub spool: Spool,
    pub status: Status,
    pub roster: Mutex<Roster>,
}
