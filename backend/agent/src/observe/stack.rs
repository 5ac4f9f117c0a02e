//! What the launching node's files say that a launch loads, for components that no rank names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::versions::survey::Surveyor;
use super::versions::{Cache, Library, python, script};
use crate::launchers::{CommandLine, variables};
use crate::shared::launchers::OPEN_MPI;
use crate::shared::schedulers::{PBS, SLURM, Scheduler};
use crate::system::Variables;
use crate::system::programs::{is_binary, on_path};

/// How many of the words after the launcher's options may be the real program, as `./app` is in
/// `env A=1 numactl -l ./app`.
const CANDIDATE_WORDS: usize = 12;

#[derive(Clone, Default)]
pub struct Stack {
    pub libraries: Vec<Library>,
    /// Secrets included.
    pub variables: Variables,
    /// The program, if it is linked to MPI.
    pub program: Option<String>,
}

pub struct Survey<'a> {
    pub command: &'a CommandLine,
    /// The program and whatever follows it, or the best guess at them.
    pub words: &'a [String],
    pub environment: &'a Variables,
    pub cache: &'a Cache,
    pub site_libraries: &'a str,
}

/// Open MPI also looks for a program in the working directory.
pub fn program_file(word: &str) -> Option<PathBuf> {
    std::path::absolute(on_path(word).chain(on_path(&format!("./{word}"))).next()?).ok()
}

fn mpi_among(libraries: &[Library]) -> Option<&Library> {
    libraries.iter().find(|library| library.is_mpi())
}

impl Survey<'_> {
    fn surveyor(&self) -> Surveyor<'_> {
        // Started by its full path, Open MPI puts its own libraries first, before a program's RUNPATH.
        let is_open_mpi = *self.command.launcher == OPEN_MPI && !self.command.has("noprefix");
        let started_as =
            self.command.words.first().map(Path::new).filter(|path| path.is_absolute());
        let prefix =
            self.command.value("prefix").map(Path::new).or_else(|| started_as?.parent()?.parent());
        let own = prefix.filter(|prefix| is_open_mpi && *prefix != Path::new("/usr"));
        let own = own.map(|prefix| prefix.join("lib").display().to_string());
        let folders: Vec<_> =
            own.into_iter().chain(self.environment.get("LD_LIBRARY_PATH").cloned()).collect();
        Surveyor {
            cache: self.cache,
            library_path: folders.join(":"),
            site_libraries: self.site_libraries,
        }
    }

    fn candidates(&self) -> &[String] {
        &self.words[..self.words.len().min(CANDIDATE_WORDS)]
    }

    fn linked_program(&self) -> Option<(String, Vec<Library>)> {
        self.candidates().iter().find_map(|word| {
            let libraries = self.surveyor().loaded_by(&[program_file(word)?]);
            mpi_among(&libraries).is_some().then(|| (word.clone(), libraries))
        })
    }

    /// Which MPI an interpreter or script loads is best known from its ranks, and is remembered.
    fn mpi_of_script(&self, loaded: Option<&Library>) -> Option<PathBuf> {
        let paths =
            ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH"].map(|name| self.environment.get(name));
        let question = (
            "mpi of",
            Vec::from_iter(self.words.iter().take(2)),
            paths,
            std::env::current_dir().ok(),
        );
        let remembered: Option<PathBuf> = self.cache.get(&question);
        if let Some(mpi) = loaded.filter(|mpi| Some(&mpi.path) != remembered.as_ref()) {
            self.cache.put(&question, &mpi.path, &[]);
        }
        loaded.map(|mpi| mpi.path.clone()).or(remembered).or_else(|| self.mpi_named_in_script())
    }

    /// None unless exactly one MPI can be loaded.
    fn mpi_named_in_script(&self) -> Option<PathBuf> {
        let in_shell = || {
            let scripts =
                self.candidates().iter().map(|word| program_file(word).unwrap_or(word.into()));
            scripts
                .filter_map(|path| script::programs_in(&path, self.environment))
                .flatten()
                .collect()
        };
        let files = python::extensions(self.candidates(), self.environment, self.cache)
            .unwrap_or_else(in_shell);
        let libraries = files.into_iter().flat_map(|file| self.surveyor().loaded_by(&[file]));
        let mut mpis: BTreeSet<_> = libraries.filter(Library::is_mpi).map(|mpi| mpi.path).collect();
        mpis.pop_first().filter(|_| mpis.is_empty())
    }

    /// Read as the ranks read it. Where they cannot, a program is asked.
    fn version_of(&self, scheduler: &Scheduler) -> Option<Library> {
        Library::scheduler(scheduler).or_else(|| match scheduler.name {
            name if name == SLURM.name => {
                let own = self.command.path.clone().filter(|_| self.command.is_srun());
                self.surveyor()
                    .slurm(&own.into_iter().chain(on_path("srun")).find(|path| is_binary(path))?)
            }
            name => (name == PBS.name).then(|| self.surveyor().pbs())?,
        })
    }

    /// `loaded` is the MPI that a rank was seen to load, and `opened` one that the program is known
    /// to open. Slow the first time that it meets a file, and then answered from the cache.
    pub fn stack(
        &self,
        loaded: Option<&Library>,
        opened: Option<&PathBuf>,
        scheduler: Option<&Scheduler>,
    ) -> Stack {
        let (surveyor, pmi) = (self.surveyor(), self.command.pmi());
        let (program, libraries) =
            opened.is_none().then(|| self.linked_program()).flatten().unzip();
        // A script around the program may have given the ranks another MPI than this node would.
        let agrees = |linked: &Library| loaded.is_none_or(|loaded| loaded.path == linked.path);
        let mut libraries = libraries
            .filter(|libraries| mpi_among(libraries).is_some_and(agrees))
            .unwrap_or_else(|| {
                let mpi = opened
                    .filter(|_| loaded.is_none())
                    .cloned()
                    .or_else(|| self.mpi_of_script(loaded));
                surveyor.loaded_by(mpi.as_slice())
            });
        let mpi = loaded.or(mpi_among(&libraries)).cloned();

        let (launcher, path) = (self.command.launcher, self.command.path.as_deref());
        let of_ranks = mpi.iter().filter(|mpi| mpi.component == "openmpi").map(|mpi| &*mpi.path);
        let open_mpi: Vec<&Path> =
            path.filter(|_| *launcher == OPEN_MPI).into_iter().chain(of_ranks).collect();
        let variables = variables::gather(self.command, self.environment, &open_mpi);
        let slurm_pmix =
            self.command.is_srun() && pmi.as_ref().is_some_and(|pmi| pmi.starts_with("pmix"));
        libraries
            .extend(mpi.iter().flat_map(|mpi| surveyor.opened_by(mpi, &variables, slurm_pmix)));
        libraries
            .extend(path.iter().flat_map(|path| surveyor.launcher(launcher, path, pmi.as_deref())));
        libraries.extend(scheduler.and_then(|scheduler| self.version_of(scheduler)));
        let system = rustix::system::uname();
        libraries.extend(Library::kernel(
            &system.release().to_string_lossy(),
            &system.version().to_string_lossy(),
        ));
        Stack { libraries, variables, program }
    }
}
