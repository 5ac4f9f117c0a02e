//! `run`: starts a launcher and stays out of its way.
//!
//! The process that the user started is the launcher's parent, and only passes on signals and the
//! exit status. All that can fail or block happens in a detached `watcher`. Either of the two
//! carries the launcher's output if the other dies.

mod args;
mod channel;
mod fork;
mod front;
mod monitor;
mod relay;
mod reporter;
mod script;
pub mod shim;
pub(crate) mod signals;
mod watcher;

pub use args::Args;
pub use front::run;
