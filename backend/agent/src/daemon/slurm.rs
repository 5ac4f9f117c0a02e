//! What the daemon asks of Slurm and of the node's own files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use launchwatch_model::HostList;

use super::context::Context;
use crate::observe::versions::survey::Surveyor;
use crate::observe::versions::{Cache, first_number};
use crate::shared::launchers::SRUN;
use crate::system::programs::{is_binary, on_path, output};

/// Those that the loader finds by default, which is what differs when a node misses an update.
const SYSTEM_LIBRARIES: [&str; 4] =
    ["libpmix.so.2", "libucp.so.0", "libfabric.so.1", "libhwloc.so.15"];
/// Parts of the names of the states in which a node is not expected to answer.
const EXCUSES: [&str; 7] = ["drain", "power", "reserved", "maint", "reboot", "future", "cloud"];

fn program(name: &str) -> Option<PathBuf> {
    on_path(name).chain(on_path(&format!("/usr/sbin/{name}"))).find(|path| is_binary(path))
}

/// Answered from the cache for as long as the files stay the same.
pub fn installed_versions(context: &Context) -> BTreeMap<String, String> {
    let site_libraries = context.config.site_libraries();
    let (cache, library_path) = (&Cache::new(Some(&context.state)), String::new());
    let surveyor = Surveyor { cache, library_path, site_libraries: &site_libraries };
    let srun = program("srun");
    let mut libraries = surveyor.loaded_by(&SYSTEM_LIBRARIES.map(PathBuf::from));
    libraries.extend(srun.iter().flat_map(|srun| surveyor.launcher(&SRUN, srun, Some("pmix"))));
    let mut versions: BTreeMap<_, _> =
        libraries.into_iter().map(|it| (it.component, it.version)).collect();
    let slurm = program("slurmd").or(srun).and_then(|path| surveyor.slurm(&path));
    versions.extend(slurm.map(|slurm| ("slurm_on_disk".into(), slurm.version)));
    versions.insert("kernel".into(), rustix::system::uname().release().to_string_lossy().into());
    versions.insert("launchwatch".into(), env!("CARGO_PKG_VERSION").into());
    versions
}

/// Asks this node's slurmd, not the controller.
pub fn running_slurmd() -> Option<String> {
    let status = output(Command::new(program("scontrol")?).args(["show", "slurmd"]))?;
    status.lines().find_map(|line| first_number(line.strip_prefix("Version")?)).map(String::from)
}

/// The nodes that are out of service on purpose, by state. None if Slurm does not answer.
pub fn excused_nodes() -> Option<BTreeMap<String, HostList>> {
    let format = ["--all", "--noheader", "--Format=StateComplete:0 ,NodeList:0"];
    let listing = output(Command::new(program("sinfo")?).args(format))?;
    let mut excused = BTreeMap::<String, HostList>::new();
    for (state, nodes) in listing.lines().filter_map(|line| line.split_once(' ')) {
        if EXCUSES.iter().any(|excuse| state.to_lowercase().contains(excuse)) {
            let known = excused.entry(state.into()).or_default();
            *known = HostList::union([&*known, &nodes.parse().ok()?]);
        }
    }
    (!listing.trim().is_empty()).then_some(excused)
}

pub fn configured_nodes() -> Option<HostList> {
    let format = ["--all", "--noheader", "--format=%N"];
    output(Command::new(program("sinfo")?).args(format))?.parse().ok()
}
