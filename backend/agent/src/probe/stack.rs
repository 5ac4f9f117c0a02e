//! The MPI under test: its library, its own `mpirun`, and the environment that selects it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::launchers::CommandLine;
use crate::shared::launchers::{HYDRA, Launcher};
use crate::system::programs::{is_program, is_shim};
use crate::system::{self, Variables, variables_in};

/// The last two are Debian's, which installs both MPIs into one prefix.
const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "mpirun.openmpi", "mpirun.mpich"];
const OPEN_MPI_LIBRARIES: [&str; 3] = ["libmpi.so.40", "libmpi.so.20", "libmpi.so"];
const MPICH_LIBRARIES: [&str; 4] = ["libmpi.so.12", "libmpich.so.12", "libmpich.so", "libmpi.so"];
/// Where Intel MPI keeps the providers of its own libfabric.
const INTEL_PROVIDERS: [&str; 3] = ["opt/mpi/libfabric/lib/prov", "libfabric/lib/prov", "lib"];
/// `module` is a shell function, which cron and systemd do not pass on.
const LOAD_MODULES: &str = r#"
    type module &>/dev/null || { path=$PATH; . /etc/profile &>/dev/null; PATH=$path:$PATH; }
    module load "$@" >&2 && exec env -0"#;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    /// That of the `mpirun` on PATH.
    Default,
    /// An installation prefix, an `mpirun` or a library.
    Path(PathBuf),
    /// Modules to load, with spaces between.
    Module(String),
}

impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Default => f.write_str("MPI on PATH"),
            Self::Path(path) => path.display().fmt(f),
            Self::Module(names) => f.write_str(names),
        }
    }
}

#[derive(Clone)]
pub struct Stack {
    /// With its links left alone, since they may lead elsewhere on another node.
    pub library: PathBuf,
    pub mpirun: Option<PathBuf>,
    pub environment: Variables,
    pub is_intel: bool,
}

pub fn kind_of(launcher: &Path) -> &'static Launcher {
    CommandLine::at(launcher.canonicalize().ok(), vec![launcher.display().to_string()]).launcher
}

fn prefix_of(launcher: &Path) -> Option<PathBuf> {
    Some(launcher.canonicalize().ok()?.parent()?.parent()?.to_owned())
}

fn library_in(prefix: &Path, names: &[&str]) -> Option<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = ["lib/release", "lib", "lib64", &multiarch].map(|folder| prefix.join(folder));
    let mut paths = names.iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
    paths.find(|path| path.exists())
}

fn library_of(launcher: &Path) -> Option<PathBuf> {
    let is_hydra = *kind_of(launcher) == HYDRA;
    library_in(&prefix_of(launcher)?, if is_hydra { &MPICH_LIBRARIES } else { &OPEN_MPI_LIBRARIES })
}

/// The programs of these names on the environment's PATH, the first folder's first.
pub fn programs(environment: &Variables, names: &[&str]) -> Vec<PathBuf> {
    let folders = std::env::split_paths(environment.get("PATH").map_or("", String::as_str));
    let paths = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    paths.filter(|path| is_program(path) && !is_shim(path)).flat_map(std::path::absolute).collect()
}

/// The other file that the loader would give a program linked to this library. Open MPI's
/// `mpirun` brings this about by putting its own folder first on `LD_LIBRARY_PATH`.
pub fn substitute(library: &Path, search_path: Option<&String>) -> Option<PathBuf> {
    let name = library.file_name()?;
    let folders = std::env::split_paths(search_path?).filter(|it| it.is_absolute());
    let first = folders.map(|folder| folder.join(name)).find(|path| path.exists())?;
    (first.canonicalize().ok() != library.canonicalize().ok()).then_some(first)
}

fn prepend(environment: &mut Variables, name: &str, folder: &Path) {
    let rest = environment.get(name).map(|rest| format!(":{rest}")).unwrap_or_default();
    environment.insert(name.into(), format!("{}{rest}", folder.display()));
}

fn load_modules(names: &str) -> Result<Variables> {
    let mut bash = Command::new("bash");
    bash.args(["-c", LOAD_MODULES, "bash"]).args(names.split_whitespace()).stdin(Stdio::null());
    let output = bash.output().context("cannot run bash")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint: Vec<_> = complaint.trim().lines().take_while(|it| !it.is_empty()).collect();
    ensure!(output.status.success(), "cannot load module {names}: {}", complaint.join(" "));
    Ok(variables_in(&output.stdout))
}

impl Stack {
    pub fn find(choice: &Choice) -> Result<Self> {
        let mut stack = match choice {
            Choice::Default => Self::on_path(system::environment()).context(
                "no mpirun with an MPI library is on PATH; name one with --mpi or --module",
            ),
            Choice::Module(names) => Self::on_path(load_modules(names)?)
                .with_context(|| format!("module {names} puts no mpirun with a library on PATH")),
            Choice::Path(path) => {
                Self::at(path).with_context(|| format!("--mpi {}", path.display()))
            }
        }?;
        let is_hidden =
            substitute(&stack.library, stack.environment.get("LD_LIBRARY_PATH")).is_some();
        if let Some(folder) = stack.library.parent().filter(|_| is_hidden) {
            prepend(&mut stack.environment, "LD_LIBRARY_PATH", folder);
        }
        let prefix = stack.mpirun.as_deref().and_then(prefix_of);
        if let Some(prefix) = prefix.filter(|it| it.join("bin/hydra_bstrap_proxy").exists()) {
            stack.set_up_intel(&prefix);
        }
        Ok(stack)
    }

    fn on_path(environment: Variables) -> Option<Self> {
        let mut launchers = programs(&environment, &LAUNCHERS).into_iter();
        let (library, mpirun) = launchers.find_map(|it| Some((library_of(&it)?, Some(it))))?;
        Some(Self { library, mpirun, environment, is_intel: false })
    }

    fn at(path: &Path) -> Result<Self> {
        let (path, mut environment) = (std::path::absolute(path)?, system::environment());
        let is_prefix = path.metadata()?.is_dir();
        let is_library =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"lib"));
        let mut bins = path.ancestors().map(|folder| folder.join("bin"));
        let bin = bins.find(|bin| LAUNCHERS.iter().any(|name| bin.join(name).exists()));
        let library = if is_prefix {
            let by_launcher =
                LAUNCHERS.iter().find_map(|it| library_of(&path.join("bin").join(it)));
            by_launcher.or_else(|| {
                library_in(&path, &[&OPEN_MPI_LIBRARIES[..], &MPICH_LIBRARIES].concat())
            })
        } else if is_library {
            Some(path.clone())
        } else {
            library_of(&path)
        };
        let library =
            library.context("found no MPI library; give a prefix that has lib/libmpi.so")?;
        // A system folder stays where it is on PATH, behind the site's own Slurm.
        if let Some(bin) =
            bin.as_ref().filter(|bin| !["/usr/bin", "/bin"].map(Path::new).contains(&bin.as_path()))
        {
            prepend(&mut environment, "PATH", bin);
        }
        let is_own = |launcher: &PathBuf| {
            library_of(launcher)
                .is_some_and(|it| it.canonicalize().ok() == library.canonicalize().ok())
        };
        let nearby = bin.iter().flat_map(|bin| LAUNCHERS.map(|name| bin.join(name)));
        let mpirun =
            (!is_prefix && !is_library).then_some(path).into_iter().chain(nearby).find(is_own);
        Ok(Self { library, mpirun, environment, is_intel: false })
    }

    /// What Intel's `vars.sh` sets, unless it has been run for this installation.
    fn set_up_intel(&mut self, prefix: &Path) {
        self.is_intel = true;
        let root =
            self.environment.get("I_MPI_ROOT").and_then(|it| Path::new(it).canonicalize().ok());
        if root.is_some_and(|root| prefix.starts_with(root)) {
            return;
        }
        self.environment.insert("I_MPI_ROOT".into(), prefix.display().to_string());
        if let Some(providers) =
            INTEL_PROVIDERS.iter().map(|it| prefix.join(it)).find(|it| it.exists())
        {
            self.environment.insert("FI_PROVIDER_PATH".into(), providers.display().to_string());
            if let Some(fabric) = providers.parent().filter(|_| providers.ends_with("prov")) {
                prepend(&mut self.environment, "LD_LIBRARY_PATH", fabric);
            }
        }
    }
}
