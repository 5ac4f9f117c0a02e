//! The schedulers, one file each.

mod pbs;
mod row;
mod slurm;

pub use pbs::PBS;
pub use row::{Installed, Scheduler};
pub use slurm::SLURM;

pub static SCHEDULERS: [&Scheduler; 2] = [&SLURM, &PBS];
