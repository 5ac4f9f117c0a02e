//! Reads command lines by the table of launchers, which is in `preload/shared/launchers`.

mod command_line;
mod syntax;
pub mod variables;

pub use command_line::{CommandLine, pmi_of, reported_pmi};
