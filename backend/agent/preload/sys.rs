//! The C library's side of things, as it is on 64-bit Linux.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::mem::transmute;

pub use crate::shared::file::{O_CLOEXEC, O_NONBLOCK, close, open, until_nul};
use crate::shared::file::{PathText, joined};
use crate::shared::symbols::{RTLD_DEFAULT, RTLD_NEXT, symbol};
use crate::shared::text::Text;

pub const O_WRONLY: c_int = 0o1;
pub const O_CREAT: c_int = 0o100;
pub const O_APPEND: c_int = 0o2000;
pub const O_NOFOLLOW: c_int =
    if cfg!(any(target_arch = "aarch64", target_arch = "powerpc64")) { 0o100000 } else { 0o400000 };
pub const CLOCK_REALTIME: c_int = 0;
pub const CLOCK_MONOTONIC: c_int = 1;
pub const X_OK: c_int = 1;
pub const R_OK: c_int = 4;
const SIG_SETMASK: c_int = 2;
const SIGXFSZ: u32 = 25;
const EFBIG: c_int = 27;

/// `struct utsname`: system, node, release, version, machine, domain.
pub type SystemNames = [[u8; 65]; 6];
type SignalSet = [u64; 16];
/// As long as the kernel lets a variable or an argument be.
pub type LongText = Text<{ 128 << 10 }>;

unsafe extern "C" {
    pub fn pwrite(descriptor: c_int, bytes: *const c_void, count: usize, offset: i64) -> isize;
    pub fn strdup(text: *const c_char) -> *const c_char;
    pub safe fn fchmod(descriptor: c_int, mode: c_uint) -> c_int;
    pub safe fn uname(names: &mut SystemNames) -> c_int;
    pub safe fn getpid() -> c_int;
    pub safe fn getppid() -> c_int;
    pub safe fn usleep(microseconds: c_uint) -> c_int;
    fn write(descriptor: c_int, bytes: *const c_void, count: usize) -> isize;
    fn syscall(number: isize, ...) -> isize;
    fn mmap(
        at: usize,
        size: usize,
        rights: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn readlink(path: *const c_char, target: *mut c_char, size: usize) -> isize;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    safe fn sigfillset(set: &mut SignalSet) -> c_int;
    safe fn sigprocmask(how: c_int, set: &SignalSet, before: Option<&mut SignalSet>) -> c_int;
    safe fn sigtimedwait(set: &SignalSet, info: usize, patience: &[i64; 2]) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

pub fn milliseconds(clock: c_int) -> i64 {
    let mut time = [0; 2];
    clock_gettime(clock, &mut time);
    time[0] * 1000 + time[1] / 1_000_000
}

pub fn errno() -> c_int {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() }
}

/// Runs `work` and leaves `errno` as the program had it.
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    let before = errno();
    let result = work();
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() = before };
    result
}

pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = ([0; 16], [0; 16]);
    sigfillset(&mut all);
    sigprocmask(SIG_SETMASK, &all, Some(&mut before));
    let result = work();
    sigprocmask(SIG_SETMASK, &before, None);
    result
}

/// Tells whether all was written. Past `ulimit -f`, the signal that would kill the rank is taken.
pub fn write_whole(descriptor: c_int, bytes: &[u8]) -> bool {
    without_signals(|| {
        // SAFETY: the length is the slice's.
        let written = unsafe { write(descriptor, bytes.as_ptr().cast(), bytes.len()) };
        if written < 0 && errno() == EFBIG {
            let mut only = [0; 16];
            only[0] = 1 << (SIGXFSZ - 1);
            sigtimedwait(&only, 0, &[0, 0]);
        }
        written == bytes.len() as isize
    })
}

pub fn may(path: &PathText, mode: c_int) -> bool {
    // SAFETY: the path ends in NUL.
    unsafe { access(path.c_string(), mode) == 0 }
}

/// A file's permissions. `fstat` has no symbol of its own before glibc 2.33.
pub fn mode(descriptor: c_int) -> c_uint {
    // The call's number, and where `st_mode` stands among the 32-bit words of `struct stat`.
    let (fstat, place) = match () {
        () if cfg!(target_arch = "x86_64") => (5, 6),
        () if cfg!(target_arch = "powerpc64") => (108, 6),
        () => (80, 4),
    };
    let mut status = [0; 64];
    // SAFETY: the buffer is larger than any `struct stat`.
    unsafe { syscall(fstat, descriptor as isize, status.as_mut_ptr()) };
    status[place]
}

/// Memory that is shared with forked children, or null.
pub fn shared_page() -> *mut c_void {
    let (read_write, shared_anonymous) = (0x3, 0x21);
    // SAFETY: a new mapping touches nothing that exists.
    let page = unsafe { mmap(0, 1, read_write, shared_anonymous, -1, 0) };
    if page as isize == -1 { core::ptr::null_mut() } else { page }
}

pub fn link_target(path: &CStr) -> PathText {
    let mut target = [0u8; 1024];
    // SAFETY: the buffer is longer than the size given.
    unsafe { readlink(path.as_ptr(), target.as_mut_ptr().cast(), 1023) };
    joined(&[until_nul(&target)])
}

/// The definition of a name that the program's calls go to.
pub fn first(name: &str) -> Option<*mut c_void> {
    // SAFETY: the handle is one of the loader's own.
    unsafe { symbol(RTLD_DEFAULT, name.as_bytes()) }
}

/// The definition of a name that comes after this library.
pub fn next(name: &str) -> Option<*mut c_void> {
    // SAFETY: the handle is one of the loader's own.
    unsafe { symbol(RTLD_NEXT, name.as_bytes()) }
}

/// Sets a variable, or removes it if the value is empty. Only for use while the process is being
/// loaded, and through the C library's own functions, since bash has others of these names.
#[inline(never)]
pub fn set_variable(name: &str, pieces: &[&[u8]]) -> Option<()> {
    type Set = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    fn set<const N: usize>(name: &str, pieces: &[&[u8]]) -> Option<()> {
        let mut value = Text::<N>::default();
        value.push_all(pieces);
        let function = next(if value.bytes().is_empty() { "unsetenv" } else { "setenv" })?;
        let name = joined(&[name.as_bytes()]);
        // SAFETY: both texts end in NUL, and unsetenv ignores the further arguments.
        unsafe { transmute::<*mut c_void, Set>(function)(name.c_string(), value.c_string(), 1) };
        Some(())
    }
    // The long buffer takes time to clear.
    let choice = match pieces.iter().map(|piece| piece.len()).sum::<usize>() {
        ..4096 => set::<4096>,
        4096..0x2_0000 => set::<0x2_0000>,
        _ => return None,
    };
    core::hint::black_box(choice)(name, pieces)
}
