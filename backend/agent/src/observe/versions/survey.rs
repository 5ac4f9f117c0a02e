//! Works out from this node's files what a launch loads, without a rank to ask.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::cache::Cache;
use super::library::{Library, first_number};
use super::tools;
use crate::shared::launchers::{Launcher, OPEN_MPI, SRUN};
use crate::shared::libraries;
use crate::shared::text::digest;
use crate::system::files::{files_in, name_of, write_whole};
use crate::system::programs::{is_binary, on_path, output};
use crate::system::{Variables, variable};

/// The frameworks of Open MPI whose plugins bring in a library that is reported.
const FRAMEWORKS: [&str; 6] = ["pmix", "pml", "mtl", "btl", "osc", "coll"];
const PLUGIN_NAMES: [&str; 8] = ["pmix", "ext", "ucx", "uct", "ofi", "usnic", "ucc", "hcoll"];
/// Relative to the library. The second is Debian's.
const PLUGIN_FOLDERS: [&str; 2] = ["openmpi", "openmpi/lib/openmpi3"];
/// Where Intel MPI keeps its own libfabric, relative to its library.
const FABRIC_FOLDERS: [&str; 5] =
    [".", "libfabric", "../libfabric/lib", "../../libfabric/lib", "../opt/mpi/libfabric/lib"];
/// Without a config, `srun --version` asks DNS for a controller and fetches one from it.
const OFFLINE_SLURM_CONF: &str = "ClusterName=none\nSlurmctldHost=localhost\n";

pub struct Surveyor<'a> {
    pub cache: &'a Cache,
    /// The `LD_LIBRARY_PATH` that the ranks get.
    pub library_path: String,
    /// The value of `LAUNCHWATCH_LIBRARIES`.
    pub site_libraries: &'a str,
}

fn folders_in(list: &str) -> Vec<PathBuf> {
    std::env::split_paths(list).filter(|it| it.is_absolute()).collect()
}

/// Whether an MCA selection such as `ob1,cm` or `^ucx` lets a plugin be opened.
fn selects(selection: Option<&String>, plugin: &str) -> bool {
    selection.filter(|list| !list.is_empty()).is_none_or(|list| {
        list.trim_start_matches('^').split(',').any(|it| it.trim() == plugin)
            != list.starts_with('^')
    })
}

/// The plugins that the Open MPI of this library opens, and that may matter here.
fn plugins(library: &Path, settings: &Variables) -> Vec<PathBuf> {
    let folders = PLUGIN_FOLDERS.map(|folder| library.with_file_name(folder));
    let opened = |path: &PathBuf| {
        let name = name_of(path).strip_prefix("mca_")?.strip_suffix(".so")?;
        let (framework, plugin) = name.split_once('_')?;
        let matters =
            FRAMEWORKS.contains(&framework) && PLUGIN_NAMES.iter().any(|it| plugin.starts_with(it));
        Some(matters && selects(settings.get(&format!("OMPI_MCA_{framework}")), plugin))
    };
    folders.iter().flat_map(|it| files_in(it)).filter(|it| opened(it) == Some(true)).collect()
}

/// The libfabric that Intel MPI opens, and the providers that libfabric then opens.
fn intel_fabric(library: &Path, library_path: &str, settings: &Variables) -> Vec<PathBuf> {
    let own = FABRIC_FOLDERS.iter().map(|folder| library.with_file_name(folder));
    let folders = folders_in(library_path).into_iter().chain(own);
    let fabric = folders.map(|folder| folder.join("libfabric.so.1")).find(|path| path.exists());
    let providers = settings
        .get("FI_PROVIDER_PATH")
        .into_iter()
        .flat_map(|list| folders_in(list))
        .flat_map(|it| files_in(&it));
    fabric.into_iter().chain(providers.filter(|path| name_of(path).ends_with("-fi.so"))).collect()
}

/// Slurm's plugin opens libpmix from a directory that is compiled into it.
fn pmix_of_plugin(plugin: &Path) -> Option<PathBuf> {
    let bytes = fs::read(plugin).ok()?;
    let strings = bytes.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/"));
    let paths = strings.flat_map(|text| std::env::split_paths(std::ffi::OsStr::from_bytes(text)));
    let mut candidates = paths.flat_map(|it| [it.join("libpmix.so.2"), it.join("libpmix.so"), it]);
    let found = candidates.find(|path| name_of(path).starts_with("libpmix.so") && path.exists());
    Some(found.unwrap_or_else(|| "libpmix.so.2".into()))
}

impl Surveyor<'_> {
    /// What a file needs. Empty for a script, and for a static program.
    fn dependencies(&self, file: &Path) -> Option<Vec<PathBuf>> {
        let folders = folders_in(&self.library_path);
        self.cache.answer(&("dependencies", file, &folders), || {
            let needed = if is_binary(file) {
                tools::dependencies(file, &self.library_path)?
            } else {
                Vec::new()
            };
            let mut sources = [&needed, &folders, &[file.to_owned()][..]].concat();
            sources.retain(|path| path.is_absolute());
            Some((needed, sources))
        })
    }

    fn is_reported(&self, path: &Path) -> bool {
        let mut site = self.site_libraries.split(',').filter_map(|entry| entry.split(':').nth(1));
        libraries::component(name_of(path).as_bytes()).is_some()
            || site.any(|prefix| name_of(path).starts_with(prefix))
    }

    /// The reported libraries among these files and what they need.
    pub fn loaded_by(&self, roots: &[PathBuf]) -> Vec<Library> {
        let mut files = Vec::new();
        for root in roots {
            let needed = self.dependencies(root).unwrap_or_default();
            files
                .extend([root.clone()].into_iter().chain(needed).filter(|it| self.is_reported(it)));
        }
        if files.is_empty() {
            return Vec::new();
        }
        let question = ("libraries", &files, self.site_libraries, &self.library_path);
        let described = self.cache.answer(&question, || {
            let found = tools::describe(&files, &self.library_path, self.site_libraries)?;
            let sources = found.iter().map(|it| it.path.clone()).chain(files.clone()).collect();
            Some((found, sources))
        });
        described.unwrap_or_default()
    }

    /// What an MPI library needs, and what it opens during `MPI_Init`.
    pub fn opened_by(&self, mpi: &Library, settings: &Variables, slurm_pmix: bool) -> Vec<Library> {
        let mut roots = vec![mpi.path.clone()];
        match mpi.component.as_str() {
            "openmpi" => roots.extend(plugins(&mpi.path, settings)),
            "intelmpi" => {
                roots.extend(intel_fabric(&mpi.path, &self.library_path, settings));
                let named = settings.get("I_MPI_PMI_LIBRARY").map(PathBuf::from);
                roots.extend(named.or(slurm_pmix.then(|| "libpmix.so.2".into())));
            }
            _ => {}
        }
        self.loaded_by(&roots)
    }

    /// The launcher's own components. Its PMIx is `launcher_pmix`.
    pub fn launcher(&self, launcher: &Launcher, path: &Path, pmi: Option<&str>) -> Vec<Library> {
        let needed = || self.dependencies(path).unwrap_or_default();
        let mut roots = Vec::new();
        if *launcher == OPEN_MPI {
            let runtime = needed().into_iter().find(|it| name_of(it).starts_with("libopen-rte"));
            let prte = [path.with_file_name("prterun")].into_iter().chain(on_path("prterun"));
            match runtime {
                Some(runtime) => roots = plugins(&runtime, &Variables::new()),
                None => roots.extend(prte.into_iter().find(|it| it.exists())),
            }
            roots.retain(|root| {
                !name_of(root).starts_with("mca_") || name_of(root).starts_with("mca_pmix_")
            });
            roots.push(path.to_owned());
        } else if let Some(pmi) = pmi.filter(|pmi| *launcher == SRUN && pmi.starts_with("pmix")) {
            let core = needed().into_iter().find(|it| name_of(it).starts_with("libslurmfull"));
            let plugin = core.map(|core| core.with_file_name(format!("mpi_{pmi}.so")));
            roots.extend(plugin.and_then(|plugin| {
                let work = || Some((pmix_of_plugin(&plugin)?, vec![plugin.clone()]));
                self.cache.answer(&("slurm pmix", &plugin), work)
            }));
        }
        let mut found = self.loaded_by(&roots);
        found.retain(|library| matches!(library.component.as_str(), "pmix" | "prrte"));
        for library in found.iter_mut().filter(|library| library.component == "pmix") {
            library.component = "launcher_pmix".into();
        }
        found
    }

    /// `srun` must be the real one: a script of that name might start the job a second time.
    pub fn slurm(&self, srun: &Path) -> Option<Library> {
        self.cache.answer(&("slurm", srun), || {
            let mut command = Command::new(srun);
            let conf = self.cache.folder.as_ref()?.join("slurm.conf");
            write_whole(&conf, OFFLINE_SLURM_CONF.as_bytes()).ok()?;
            command.env_clear().env("LD_LIBRARY_PATH", &self.library_path);
            tool_version("slurm", srun, command.env("SLURM_CONF", conf))
        })
    }

    pub fn pbs(&self) -> Option<Library> {
        let prefix = variable("PBS_EXEC").unwrap_or_else(|| "/opt/pbs".into());
        let qstat = on_path("qstat").next().unwrap_or_else(|| Path::new(&prefix).join("bin/qstat"));
        self.cache
            .answer(&("pbs", &qstat), || tool_version("pbs", &qstat, &mut Command::new(&qstat)))
    }
}

fn tool_version(
    component: &str,
    path: &Path,
    command: &mut Command,
) -> Option<(Library, Vec<PathBuf>)> {
    let words = output(command.arg("--version"))?;
    let build = format!("{:016x}", digest([fs::read(path).ok()?.as_slice()]));
    Some((Library::new(component, first_number(&words)?, &build, path.into())?, vec![path.into()]))
}
