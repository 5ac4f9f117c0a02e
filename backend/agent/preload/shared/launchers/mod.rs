//! The launchers, one file each. A new one needs its file and a place in [`LAUNCHERS`].

mod hydra;
mod open_mpi;
mod others;
mod row;
mod srun;

pub use hydra::HYDRA;
pub use open_mpi::OPEN_MPI;
pub use others::OTHER;
pub use row::{Launcher, Options};
pub use srun::SRUN;

use super::text::lists;

/// The innermost come first: a rank of `mpirun` also inherits its daemon's Slurm task.
pub static LAUNCHERS: [&Launcher; 5] = [&OPEN_MPI, &HYDRA, &SRUN, &others::OTHER_PMI, &OTHER];

/// The launcher that a program of this name is, as far as the name tells.
pub fn by_command(program: &[u8]) -> Option<&'static Launcher> {
    LAUNCHERS.into_iter().find(|launcher| lists(launcher.commands, program))
}

pub fn is_daemon(program: &[u8]) -> bool {
    LAUNCHERS.iter().any(|launcher| lists(launcher.daemons, program))
}
