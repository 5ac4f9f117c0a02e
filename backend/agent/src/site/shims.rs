//! Stand-ins for `srun`, `mpirun` and `mpiexec` that go first on PATH.
//!
//! They are links to a copy of the agent beside them. A shell script would lose exported
//! functions or run `BASH_ENV`, and a link to the installed agent would break the shells that
//! remember it once that is removed.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::system::files::write_with_mode;
use crate::system::programs::{SHIM_TARGET, SHIMS};

pub fn write(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let is_ours =
        |path: &Path| path.read_link().is_ok_and(|target| target == Path::new(SHIM_TARGET));
    let links = SHIMS.map(|name| folder.join(name));
    for link in &links {
        let is_free = link.symlink_metadata().is_err() || is_ours(link);
        ensure!(
            is_free,
            "{} exists and is no shim; choose a directory of their own",
            link.display()
        );
    }
    let cannot_write = || format!("cannot write to {}", folder.display());
    write_with_mode(&folder.join(SHIM_TARGET), &fs::read("/proc/self/exe")?, 0o755)
        .with_context(cannot_write)?;
    let mut missing = links.iter().filter(|link| !is_ours(link));
    missing.try_for_each(|link| symlink(SHIM_TARGET, link)).with_context(cannot_write)
}
