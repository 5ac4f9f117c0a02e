//! Stands in for `dlsym`, for the names of the MPI hooks alone.
//!
//! A program without MPI must not find a hook, and one that opens its MPI and asks that library
//! for `MPI_Init` would pass them by. `exports.map` hides this function from musl.

use core::arch::naked_asm;
use core::ffi::{c_char, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use crate::mpi::{self, HOOKS, Hook};
use crate::shared::symbols::{Dlsym, RTLD_DEFAULT, RTLD_NEXT, real_dlsym};

/// What `dlsym` finds depends on who calls it, so the real one is jumped to, never called.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn launchwatch_dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "push rdi; push rsi; push rax; call {}; pop rsi; pop rsi; pop rdi; jmp rax",
        sym choose
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "stp x0, x1, [sp, -32]!; str x30, [sp, 16]; bl {}; mov x16, x0",
        "ldr x30, [sp, 16]; ldp x0, x1, [sp], 32; br x16",
        sym choose
    );
}

#[cfg(freestanding)]
core::arch::global_asm!(
    ".symver launchwatch_dlsym, dlsym@GLIBC_2.2.5",
    ".symver launchwatch_dlsym, dlsym@GLIBC_2.17",
    ".symver launchwatch_dlsym, dlsym@GLIBC_2.34",
);

/// Compares by hand, since a sanitizer's `strlen` may not be ready.
unsafe fn hook_named(name: *const c_char) -> Option<&'static Hook> {
    // SAFETY: the comparison stops at the name's NUL at the latest.
    let is_here = |(at, byte)| unsafe { *name.cast::<u8>().add(at) == byte };
    HOOKS.iter().find(|hook| hook.name.bytes().chain([0]).enumerate().all(is_here))
}

unsafe extern "C" fn choose(handle: *mut c_void, name: *const c_char) -> Dlsym {
    let searches_all = [RTLD_DEFAULT, RTLD_NEXT].contains(&handle);
    // SAFETY: the caller gave dlsym a C string.
    match unsafe { hook_named(name) } {
        Some(hook) if !searches_all || mpi::real(hook.name).is_none() => find_hooked,
        _ => real_dlsym(),
    }
}

unsafe extern "C" fn find_hooked(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the caller's arguments to dlsym.
    let (found, hook) = unsafe { (real_dlsym()(handle, name), hook_named(name)) };
    let Some(hook) = hook.filter(|_| !found.is_null()) else { return found };
    if found != hook.exported as *mut c_void {
        // A second MPI in one process is left alone.
        return match hook.asked_for.compare_exchange(ptr::null_mut(), found, Relaxed, Relaxed) {
            Err(other) if other != found => found,
            _ => hook.opened as *mut c_void,
        };
    }
    if crate::sys::next(hook.name).is_some() {
        return found;
    }
    // This fails, and so sets `dlerror`. As a tail call it would search from the caller instead.
    // SAFETY: as above.
    core::hint::black_box(unsafe { real_dlsym()(RTLD_NEXT, name) })
}
