//! The loader's own `dlsym`. The preload library has one too, which its look-ups must not enter.

use core::ffi::{c_char, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicPtr, Ordering};

use super::text::Text;

pub const RTLD_DEFAULT: *mut c_void = core::ptr::null_mut();
pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *mut c_char;
}

// musl has no dlvsym, and must still be able to load the library.
#[cfg(freestanding)]
core::arch::global_asm!(".weak dlvsym");

/// Calls nothing that a sanitizer intercepts, since sanitizers use it before they are ready.
pub fn real_dlsym() -> Dlsym {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
    let oldest = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    // SAFETY: both symbols have these types. Read as volatile, the weak one can be null.
    unsafe {
        if FOUND.load(Ordering::Relaxed).is_null()
            && let Some(by_version) = core::ptr::from_ref(&Some(dlvsym as Dlvsym)).read_volatile()
        {
            FOUND.store(
                by_version(RTLD_NEXT, c"dlsym".as_ptr(), oldest.as_ptr()),
                Ordering::Relaxed,
            );
        }
        transmute::<*mut c_void, Option<Dlsym>>(FOUND.load(Ordering::Relaxed)).unwrap_or(dlsym)
    }
}

/// Leaves no error behind for the program's `dlerror`.
///
/// # Safety
/// `handle` must be open, or one of the two above.
pub unsafe fn symbol(handle: *mut c_void, name: &[u8]) -> Option<*mut c_void> {
    // SAFETY: the name ends in NUL.
    let found = unsafe { real_dlsym()(handle, Text::<128>::default().push(name).c_string()) };
    dlerror();
    (!found.is_null()).then_some(found)
}
