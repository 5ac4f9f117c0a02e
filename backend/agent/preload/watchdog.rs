//! A thread that speaks for a rank while it is stuck in `MPI_Init` or at its first connections.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::ptr;
use core::sync::atomic::{AtomicU8, Ordering};

use crate::marker::Markers;
use crate::sockets::Survey;
use crate::sys;
use crate::task::Task;

const UNSTARTED: u8 = 0;
pub const IN_INIT: u8 = 1;
pub const INITIALISED: u8 = 2;
pub const OVER: u8 = 3;

const SHORTEST_PAUSE_MS: i64 = 500;
const LONGEST_PAUSE_MS: i64 = 10_000;
/// Connections that are first tried later than this after `MPI_Init` are not part of start-up.
const WATCH_CONNECTIONS_MS: i64 = 600_000;
/// Oversleeping by this much means that the job was suspended.
const SUSPENSION_MS: i64 = 2_000;

static PHASE: AtomicU8 = AtomicU8::new(UNSTARTED);

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

pub fn enter(phase: u8) {
    if PHASE.fetch_max(phase, Ordering::Relaxed) == UNSTARTED && !Task::current().markers.is_empty()
    {
        spawn();
    }
}

fn spawn() -> Option<()> {
    // Looked up late: before glibc 2.34, only programs that use threads have these.
    let create = sys::first("pthread_create")?;
    let detach = sys::first("pthread_detach")?;
    let mut thread = 0;
    // The thread inherits a full mask, so that it takes none of the program's signals.
    // SAFETY: POSIX fixes both signatures.
    sys::without_signals(|| unsafe {
        let create: unsafe extern "C" fn(&mut usize, usize, Routine, usize) -> c_int =
            transmute(create);
        let detach: unsafe extern "C" fn(usize) -> c_int = transmute(detach);
        if create(&mut thread, 0, watch, 0) == 0 {
            detach(thread);
        }
    });
    Some(())
}

extern "C" fn watch(_: *mut c_void) -> *mut c_void {
    let now = || sys::milliseconds(sys::CLOCK_MONOTONIC);
    let (task, mut survey) = (Task::current(), Survey::default());
    let (mut since, mut libraries_due) = (now(), true);
    loop {
        let asleep = now();
        let pause = ((asleep - since) / 16).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
        let was_in_init = PHASE.load(Ordering::Relaxed) == IN_INIT;
        sys::usleep(pause as u32 * 1000);
        let mut markers = Markers::of(task);
        match PHASE.load(Ordering::Relaxed) {
            IN_INIT if task.speaks_for_node => {
                let suspended = now() - asleep > pause + SUSPENSION_MS;
                markers.add(if suspended { "resumed" } else { "waiting" }, &[]);
                // Open MPI 4 loads PMIx only during MPI_Init.
                if core::mem::take(&mut libraries_due) {
                    markers.add_libraries();
                }
            }
            IN_INIT => {}
            INITIALISED => {
                since = if was_in_init { now() } else { since };
                if !survey.take(&mut markers) && now() - since > WATCH_CONNECTIONS_MS {
                    return ptr::null_mut();
                }
            }
            _ => return ptr::null_mut(),
        }
    }
}
