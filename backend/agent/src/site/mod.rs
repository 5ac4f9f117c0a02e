//! What a node has once an administrator has prepared it for all users.
//!
//! Hooks and ranks leave files in the inbox, and the daemon picks them up, so nothing
//! that a job does ever waits for the daemon. Root owns all that users run; the daemon's account
//! owns only the inbox and its own state.

pub mod handover;
pub mod node_dir;
pub mod prolog;
pub mod rollout;
pub mod shims;
