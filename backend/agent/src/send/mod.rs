//! Gets reports to the server. They wait in the [`spool`] until [`delivery`] has seen them stored.

pub mod delivery;
pub mod pause;
pub mod server;
pub mod spool;
