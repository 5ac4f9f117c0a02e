//! Compiled into both the preload library and the agent, so that the two cannot disagree.

pub mod environment;
pub mod file;
pub mod launchers;
pub mod libraries;
pub mod loader;
pub mod schedulers;
pub mod symbols;
pub mod task;
pub mod text;
pub mod tuning;
