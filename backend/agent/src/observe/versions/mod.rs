//! The versions and builds of a launch's components.
//!
//! Ranks say what they loaded. Where a launch ends before they can, [`survey`] finds what they
//! would have loaded, so that a failed launch has the same keys as a good one.

mod cache;
mod library;
pub mod python;
pub mod script;
pub mod survey;
mod tools;

pub use cache::Cache;
pub use library::{Library, first_number, tuple};
pub use tools::inspect;
