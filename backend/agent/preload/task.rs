//! This process's place in a launch.

use crate::shared::environment::{MARKERS, variable};
use crate::shared::task::State;
use crate::shared::text::digest;

/// Outside any task, a process is rank 0 of 1 in world 0.
#[derive(Clone, Copy)]
pub struct Task {
    pub world: u32,
    pub rank: u32,
    /// 0 if the launcher does not say.
    pub size: u32,
    /// One task a node describes the node and its libraries.
    pub speaks_for_node: bool,
    pub launcher: &'static str,
    pub program: &'static [u8],
    /// The value of [`MARKERS`], kept in case the program clears its environment.
    pub markers: &'static [u8],
}

static mut CURRENT: Task = Task {
    world: 0,
    rank: 0,
    size: 1,
    speaks_for_node: true,
    launcher: "",
    program: b"",
    markers: b"",
};

impl Task {
    pub fn current() -> Self {
        // SAFETY: only written while the process is being loaded.
        unsafe { CURRENT }
    }

    /// # Safety
    /// No other thread may be using the library.
    pub unsafe fn settle(state: &State, program: &'static [u8]) -> Self {
        let mut task =
            Self { program, markers: variable(MARKERS).unwrap_or_default(), ..Self::current() };
        if let Some(launcher) = state.launcher() {
            let count = |name| str::from_utf8(variable(name)?).ok()?.parse::<u32>().ok();
            let size = count(launcher.ranks.size).unwrap_or(0);
            let names = launcher.ranks.world.iter().map(|name| variable(name).unwrap_or_default());
            let (pid, size_bytes) = (state.launcher_pid.to_ne_bytes(), size.to_ne_bytes());
            task = Self {
                world: digest(names.chain([launcher.name.as_bytes(), &pid, &size_bytes])) as u32
                    | 1,
                rank: count(launcher.ranks.rank).unwrap_or(0),
                size,
                speaks_for_node: count(launcher.ranks.local_rank).unwrap_or(0) == 0,
                launcher: launcher.name,
                ..task
            };
        }
        // SAFETY: as the caller promises.
        unsafe { CURRENT = task };
        task
    }
}
