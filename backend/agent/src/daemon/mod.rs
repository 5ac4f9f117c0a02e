//! `daemon`: holds the node's token, and reports for all of its users.
//!
//! One thread reads the inbox and slurmd's log, and spools this node's part of each launch.
//! Another talks to the server, so that an outage holds up nothing.

mod context;
mod inbox;
mod launch;
mod roster;
mod sender;
mod serve;
mod slurm;
mod slurmd_log;
mod status;
mod user;

pub use serve::run;
