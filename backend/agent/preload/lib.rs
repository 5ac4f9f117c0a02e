//! The library that the agent preloads into a launch. It notes how far each rank gets.
//!
//! It lives inside other people's programs, so it has no standard library, allocates only
//! while it is loaded, prints nothing, and gives up silently. `src/observe/markers.rs` describes and reads what it writes.

#![cfg_attr(freestanding, no_std)]

mod boundaries;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod dlsym;
mod exec;
mod library;
mod load;
mod marker;
mod mpi;
mod node;
mod remote;
#[allow(dead_code, reason = "the agent uses the rest")]
mod secrets;
mod settings;
#[allow(dead_code, unused_imports, reason = "the agent uses the rest")]
mod shared;
mod sockets;
mod sys;
mod task;
mod watchdog;
mod weak;

use core::ffi::{c_char, c_int};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, *mut *const c_char) = load::at_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = load::at_exit;

/// For an AddressSanitizer program whose script has replaced `ASAN_OPTIONS`.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[cfg(freestanding)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
