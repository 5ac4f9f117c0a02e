//! Starts the agent's helper processes.

use std::ffi::CStr;
use std::os::fd::RawFd;

use rustix::process::Pid;

/// Runs `child` in a new process that keeps only the descriptors given.
pub fn fork(name: &CStr, keep: &[RawFd], child: impl FnOnce()) -> Option<Pid> {
    // SAFETY: there is only one thread so far. The child never returns, so nothing that owns one
    // of the closed descriptors is dropped in it.
    unsafe {
        let pid = libc::fork();
        if pid != 0 {
            return Pid::from_raw(pid.max(0));
        }
        rename(name);
        let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let open: Vec<RawFd> =
            open.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        for standard in 0..3 {
            libc::dup2(null, standard);
        }
        for other in open.into_iter().filter(|it| *it > 2 && !keep.contains(it)) {
            libc::close(other);
        }
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
        libc::_exit(0)
    }
}

/// Under another name, a process is not caught by a `pkill` that is meant for the agent.
fn rename(name: &CStr) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let length = std::env::args_os().map(|word| word.len() + 1).sum::<usize>();
    // SAFETY: the arguments lie one after another from there, and have all been copied.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        program_invocation_name.write_bytes(0, length);
        program_invocation_name.copy_from(name.as_ptr().cast(), name.count_bytes().min(length - 1));
    }
}
