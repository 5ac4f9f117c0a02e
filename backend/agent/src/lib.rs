//! Observes MPI launches and reports them to a launchwatch server.
//!
//! [`observe`] turns what ranks and launchers show into parts, which the model assembles into a
//! report, and [`send`] gets that to the server. The commands differ only in who watches what.

pub mod config;
pub mod daemon;
pub mod doctor;
pub mod explain;
pub mod import;
pub mod launchers;
pub mod observe;
pub mod privacy;
pub mod probe;
pub mod run;
mod schedulers;
pub mod send;
#[path = "../preload/shared/mod.rs"]
pub mod shared;
pub mod site;
mod state;
pub mod system;
