//! Stands in for the calls that begin and end MPI. Messages never pass through here.
//!
//! Fortran bindings call only the `PMPI_` names and C calls only the `MPI_` ones, so both are
//! covered. Each hands on to the next function of its own name, which keeps profilers working.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::marker::{Markers, number};
use crate::shared::libraries::{banner, find_object, held};
use crate::shared::loader::names_library;
use crate::shared::text::{file_name, find};
use crate::sockets::Survey;
use crate::task::Task;
use crate::{node, settings, sys, watchdog};

const MPI_ERR_OTHER: c_int = 16;
const STANDARD_ABI_WORLD: usize = 0x101;
const MPICH_WORLD: usize = 0x4400_0000;

/// Every argument of these calls is a pointer or an integer, and so travels in one register.
type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> c_int;
type Call<'a> = &'a dyn Fn() -> c_int;

pub struct Hook {
    pub name: &'static str,
    /// What a linked program calls.
    pub exported: Function,
    /// What a program calls that has asked one library for the name. It hands on to `asked_for`.
    pub opened: Function,
    pub asked_for: &'static AtomicPtr<c_void>,
}

macro_rules! hooks {
    ($($name:ident $around:ident,)+) => {
        pub static HOOKS: &[Hook] = &[$({
            static ASKED_FOR: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
            /// Adds its return address to the arguments.
            #[cfg_attr(any(target_arch = "x86_64", target_arch = "aarch64"), unsafe(naked))]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
                #[cfg(target_arch = "x86_64")]
                core::arch::naked_asm!("mov r8, [rsp]; jmp {}", sym called);
                #[cfg(target_arch = "aarch64")]
                core::arch::naked_asm!("mov x4, x30; b {}", sym called);
                #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
                // SAFETY: no object holds the address 0.
                unsafe { called(a, b, c, d, 0) }
            }
            unsafe extern "C" fn called(a: usize, b: usize, c: usize, d: usize, from: usize) -> c_int {
                let name = stringify!($name);
                let real = || sys::next(name).or_else(|| of_caller(from, name)).or_else(|| of_any(name));
                forward(sys::quietly(real), [a, b, c, d], $around)
            }
            unsafe extern "C" fn opened(a: usize, b: usize, c: usize, d: usize) -> c_int {
                forward(Some(ASKED_FOR.load(Ordering::Relaxed)), [a, b, c, d], $around)
            }
            Hook { name: stringify!($name), exported: $name, opened, asked_for: &ASKED_FOR }
        }),+];
    };
}

hooks! {
    MPI_Init init,
    PMPI_Init init,
    MPI_Init_thread init,
    PMPI_Init_thread init,
    MPI_Session_init session_init,
    PMPI_Session_init session_init,
    MPI_Finalize finalize,
    PMPI_Finalize finalize,
    MPI_Abort abort,
    PMPI_Abort abort,
    PMIx_Abort abort,
}

/// The function that a hook stands in for, if any library has it.
pub fn real(name: &str) -> Option<*mut c_void> {
    lookup(sys::next, name)
}

/// A process may hold both an MPI and a serial stand-in for one, each for other modules.
fn of_caller(address: usize, name: &str) -> Option<*mut c_void> {
    let caller = find_object(|object| object.contains(address).then_some(*object))?;
    held(|file| file == file_name(caller.path())).find_map(|it| it.symbol(name.as_bytes()))
}

/// Python loads its MPI privately, where only a search of each library finds it.
fn of_any(name: &str) -> Option<*mut c_void> {
    held(|file| !names_library(file)).find_map(|library| library.symbol(name.as_bytes()))
}

fn lookup(global: fn(&str) -> Option<*mut c_void>, name: &str) -> Option<*mut c_void> {
    global(name).or_else(|| of_any(name))
}

fn forward(
    real: Option<*mut c_void>,
    [a, b, c, d]: [usize; 4],
    around: fn(Call) -> c_int,
) -> c_int {
    let Some(real) = real else { return MPI_ERR_OTHER };
    // SAFETY: the caller's registers go on unchanged to the function that it meant to call.
    around(&|| unsafe { transmute::<*mut c_void, Function>(real)(a, b, c, d) })
}

/// Not inlined, so that the buffer is off the stack while MPI runs.
#[inline(never)]
fn mark(write: impl FnOnce(Task, &mut Markers)) {
    sys::quietly(|| write(Task::current(), &mut Markers::of(Task::current())));
}

/// `MPI_Init` may call `PMPI_Init`, and only the outer of the two is marked.
fn outermost(call: Call, marked: impl FnOnce() -> c_int) -> c_int {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    if INSIDE.swap(true, Ordering::Relaxed) {
        return call();
    }
    let status = marked();
    INSIDE.store(false, Ordering::Relaxed);
    status
}

fn init(call: Call) -> c_int {
    outermost(call, || start(call, world_size))
}

fn session_init(call: Call) -> c_int {
    outermost(call, || start(call, || None))
}

fn finalize(call: Call) -> c_int {
    outermost(call, || finish(call))
}

/// Slurm answers this by cancelling the step, in the same words as for `scancel`.
fn abort(call: Call) -> c_int {
    mark(|_, markers| markers.add("aborted", &[]));
    call()
}

fn start(call: Call, size: fn() -> Option<c_int>) -> c_int {
    mark(|task, markers| {
        node::announce(task, markers, "entered");
        if task.world == 0 {
            node::describe(task, markers);
        }
        if task.speaks_for_node {
            markers.add_libraries();
            settings::add_parameter_files(markers);
        }
        watchdog::enter(watchdog::IN_INIT);
    });
    let status = call();
    mark(|task, markers| {
        watchdog::enter(watchdog::INITIALISED);
        if task.speaks_for_node {
            markers.add_libraries();
        }
        let size = (status == 0).then(size).flatten().unwrap_or(0);
        markers.add("left", &[number(status).bytes(), number(size).bytes()]);
    });
    status
}

fn finish(call: Call) -> c_int {
    mark(|_, markers| {
        watchdog::enter(watchdog::OVER);
        Survey::default().take(markers);
        markers.add("finalizing", &[]);
    });
    let status = call();
    mark(|_, markers| markers.add("finalized", &[]));
    status
}

/// `MPI_COMM_WORLD`. A wrong handle is fatal, so an MPI that is not recognised is not asked.
fn world() -> Option<usize> {
    let loaded = |prefix: &'static [u8]| held(|file| file.starts_with(prefix)).next();
    if let Some(library) = loaded(b"libmpi_abi.so") {
        return library.symbol(b"MPI_Abi_get_version").map(|_| STANDARD_ABI_WORLD);
    }
    if loaded(b"libmpitrampoline").is_some() {
        return None;
    }
    // SAFETY: the function is the one that `banner` expects.
    let name = unsafe { banner(lookup(sys::first, "PMPI_Get_library_version")?) };
    let is = |vendor: &str| find(name.bytes(), vendor.as_bytes()).is_some();
    if ["MPICH", "MVAPICH", "Intel(R) MPI"].into_iter().any(is) {
        return Some(MPICH_WORLD);
    }
    lookup(sys::first, "ompi_mpi_comm_world").map(|address| address as usize)
}

fn world_size() -> Option<c_int> {
    let (mut size, mut has_begun) = (0, 1);
    if let Some(ask) = lookup(sys::first, "PMPI_Initialized") {
        // SAFETY: it may be called at any time. It says no if only a serial stand-in has begun.
        unsafe { transmute::<*mut c_void, unsafe extern "C" fn(&mut c_int)>(ask)(&mut has_begun) };
    }
    (has_begun != 0).then_some(())?;
    // SAFETY: MPI is initialised, and the handle is the one that this library uses.
    let status = unsafe {
        let ask: unsafe extern "C" fn(usize, &mut c_int) -> c_int =
            transmute(lookup(sys::first, "PMPI_Comm_size")?);
        ask(world()?, &mut size)
    };
    (status == 0).then_some(size)
}
