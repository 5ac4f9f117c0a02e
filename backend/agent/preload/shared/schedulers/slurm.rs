//! Slurm.

use core::ffi::{c_int, c_void};

use super::super::environment::variable;
use super::super::file::{File, PathText, joined, parent, resolved, until_nul};
use super::row::{Installed, MAX_VERSION_BYTES, Scheduler};

pub static SLURM: Scheduler = Scheduler {
    name: "slurm",
    job: "SLURM_JOB_ID SLURM_JOBID",
    submission: "SLURM_ARRAY_JOB_ID SLURM_JOB_ID_HET_GROUP_0",
    partition: "SLURM_JOB_PARTITION",
    node_list: "SLURM_JOB_NODELIST SLURM_NODELIST",
    node_file: "",
    installed,
};

const SLURMD_PID_FILES: [&[u8]; 2] = [b"/run/slurmd.pid", b"/run/slurm/slurmd.pid"];
/// For a task that was given no `PATH`.
const USUAL_FOLDERS: [&[u8]; 3] = [b"/usr/bin", b"/usr/local/bin", b"/opt/slurm/bin"];
/// Under Slurm's prefix. The last two are Debian's.
const SLURM_FOLDERS: [&[u8]; 4] = [
    b"/lib64/slurm",
    b"/lib/slurm",
    b"/lib/x86_64-linux-gnu/slurm-wlm",
    b"/lib/aarch64-linux-gnu/slurm-wlm",
];
const CHUNK_BYTES: usize = 16 * 1024;
/// The version stands before the debugging sections, which can be far larger.
const MAX_SEARCHED_BYTES: usize = 16 << 20;

unsafe extern "C" {
    fn memchr(bytes: *const c_void, wanted: c_int, count: usize) -> *mut c_void;
}

/// From the library that slurmstepd loads for each step: that of the running slurmd's
/// installation, or else of the first `srun` on `PATH` that has one.
fn installed() -> Option<Installed> {
    let path = variable("PATH").unwrap_or_default().split(|&byte| byte == b':');
    let folders = path.filter(|folder| folder.starts_with(b"/")).chain(USUAL_FOLDERS);
    let sruns = folders.map(|folder| joined(&[folder, b"/srun"]));
    let library = running_slurmd().into_iter().chain(sruns).find_map(|program| {
        let program = resolved(&program)?;
        let prefix = parent(parent(program.bytes())?)?;
        SLURM_FOLDERS.iter().find_map(|it| File::open(&joined(&[prefix, it, b"/libslurmfull.so"])))
    })?;
    let mut buffer = [0; CHUNK_BYTES];
    for offset in (0..MAX_SEARCHED_BYTES).step_by(CHUNK_BYTES - MAX_VERSION_BYTES) {
        let chunk = Some(library.read(offset, &mut buffer)).filter(|it| !it.is_empty())?;
        if let Some(version) = slurm_release(chunk) {
            return Some(Installed::new(version, &library));
        }
    }
    None
}

fn running_slurmd() -> Option<PathText> {
    let (mut pid, mut words) = ([0; 16], [0; 512]);
    let file = SLURMD_PID_FILES.iter().find_map(|path| File::open(&joined(&[path])))?;
    let command = joined(&[b"/proc/", file.read(0, &mut pid).trim_ascii(), b"/cmdline"]);
    let program = until_nul(File::open(&command)?.read(0, &mut words));
    (program.starts_with(b"/") && program.ends_with(b"/slurmd")).then(|| joined(&[program]))
}

/// A whole C string such as `23.11.6` or `24.05.0-0rc1`.
fn slurm_release(mut bytes: &[u8]) -> Option<&[u8]> {
    const SHAPE: &[u8] = b"\0dd.dd.d";
    const FIRST_DOT: usize = 3;
    loop {
        let rest = bytes.get(FIRST_DOT..)?;
        // SAFETY: the length is the slice's. A loop over single bytes takes ten times as long.
        let dot = unsafe { memchr(rest.as_ptr().cast(), b'.'.into(), rest.len()) };
        let start = bytes.get((dot as usize).checked_sub(rest.as_ptr() as usize)?..)?;
        bytes = &start[1..];
        let fits = |(&byte, &shape): (&u8, &u8)| match shape {
            b'd' => byte.is_ascii_digit(),
            _ => byte == shape,
        };
        if start.get(..SHAPE.len())?.iter().zip(SHAPE).all(fits) {
            let text = until_nul(bytes);
            // An IP address has a third dot.
            let is_release =
                text[SHAPE.len() - 1..].iter().all(|it| it.is_ascii_alphanumeric() || *it == b'-');
            if is_release && text.len() < bytes.len() {
                return Some(text);
            }
        }
    }
}
