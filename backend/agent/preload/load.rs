//! What happens as each process of a launch starts: most often, nothing.

use core::ffi::{c_char, c_int};
use core::slice;

use crate::marker::{Markers, number};
use crate::remote::{self, Words};
use crate::shared::environment::{TASK, variable};
use crate::shared::launchers::{self, LAUNCHERS, Launcher, SRUN};
use crate::shared::loader::{ASAN_OPTIONS, PRELOAD, SEARCH_PATH};
use crate::shared::schedulers::SLURM;
use crate::shared::task::State;
use crate::shared::text::{file_name, lists};
use crate::task::Task;
use crate::{boundaries, exec, library, node, sockets, sys, weak};

/// # Safety
/// The arguments must be those of the process, as glibc passes them to constructors.
pub unsafe extern "C" fn at_load(count: c_int, words: *mut *const c_char) {
    sys::quietly(|| {
        exec::find_real_calls();
        // Other C libraries pass constructors nothing.
        if sys::first("gnu_get_libc_version").is_some() && count > 0 {
            weak::hide_hooks();
            // SAFETY: the arguments last as long as the process, which has only one thread so far.
            unsafe { begin(Words(slice::from_raw_parts_mut(words, count as usize))) };
        }
    });
}

unsafe fn begin(mut words: Words) -> Option<()> {
    let program = file_name(words.iter().next()?);
    let inherited = State::read(variable(TASK)?)?;
    let mut state = inherited;
    let is_new_task = state.advance();
    let launcher = launchers::by_command(program);
    if is_new_task && state.launcher().is_some_and(is_task_hook) {
        // What a prolog makes of the variables goes to the task, so they stay as they are.
        return sys::set_variable(TASK, &[state.text().bytes()]);
    }
    // SAFETY: as the caller promises.
    let task = unsafe {
        library::locate();
        Task::settle(&state, program)
    };
    let mut markers = Markers::of(task);
    let is_daemon = launchers::is_daemon(program);
    if is_new_task {
        node::announce(task, &mut markers, if is_daemon { "daemon" } else { "spawned" });
    }
    if is_new_task && task.speaks_for_node {
        node::describe(task, &mut markers);
    } else if is_daemon {
        // This shows that the node can be heard, whether or not a rank follows.
        sockets::add_addresses(&mut markers);
    }
    if let Some(launcher) = launcher {
        markers.add("launcher", &[sys::link_target(c"/proc/self/exe").bytes()]);
        // An srun may be mpirun's helper, whose tasks belong with those that mpirun starts itself.
        if *launcher != SRUN {
            state.launcher_pid = sys::getpid() as u32;
        }
    }
    if state != inherited {
        sys::set_variable(TASK, &[state.text().bytes()]);
    }

    let is_submitter = lists(boundaries::SUBMITTERS, program);
    let is_shallow = is_new_task && state.shallow != 0;
    if is_submitter || is_shallow || boundaries::may_start_container(program, words.iter()) {
        if !is_submitter {
            markers.add("unobserved", &[]);
        }
        for name in [PRELOAD, SEARCH_PATH, ASAN_OPTIONS] {
            library::set_entry(name, b"");
        }
        return None;
    }
    if task.world != 0 || is_daemon || launcher.is_some() {
        exec::mark_unobserved_children();
    }
    if let Some(launcher) = launcher {
        return remote::prepare_launcher(launcher, &mut words);
    }
    // This process has shown that the node sees the library. Scripts often replace the search
    // path, so its children get the library's own path instead.
    library::set_entry(PRELOAD, library::path()?.bytes());
    library::set_entry(SEARCH_PATH, b"");
    if program == b"ssh" && state.launcher_pid != 0 {
        remote::prepare_ssh(&mut words);
    }
    Some(())
}

/// `srun` keeps the job that it was granted in its own environment, even if no task then runs.
pub extern "C" fn at_exit() {
    let task = Task::current();
    if lists(SRUN.commands, task.program)
        && let Some(state) = variable(TASK).and_then(State::read)
    {
        let mut markers = Markers::of(Task { world: 0, ..task });
        node::describe_job(&mut markers);
        markers.add_variables(SLURM.node_list);
        // Inside another step, these may still be that step's.
        if LAUNCHERS.iter().zip(state.seen).any(|(&launcher, seen)| *launcher == SRUN && seen == 0)
        {
            markers.add_variables("SLURM_STEP_ID SLURM_MPI_TYPE");
        }
    }
}

/// Slurm's task prolog and epilog have a task's variables, and are not the task. The task keeps
/// the prolog's context, but is its parent. So is a launcher's daemon to its ranks.
fn is_task_hook(launcher: &Launcher) -> bool {
    match variable("SLURM_SCRIPT_CONTEXT") {
        _ if !launcher.daemons.is_empty() => false,
        Some(b"prolog_task") => variable("SLURM_TASK_PID") == Some(number(sys::getppid()).bytes()),
        context => context == Some(b"epilog_task"),
    }
}
