//! A launcher's command line: which launcher it is, its own options, and the program it starts.

use std::path::{Path, PathBuf};

use super::syntax::{self, LauncherOption};
use crate::schedulers::{hosts_in_file, hosts_in_option, slurm_setting};
use crate::shared::launchers::{LAUNCHERS, Launcher, OPEN_MPI, OTHER, SRUN, by_command};
use crate::shared::text::lists;
use crate::system::files::{name_of, read_text};
use crate::system::programs::{base_name, on_path};
use crate::system::variable;

/// With nothing but these, any launcher only prints something.
const ENQUIRIES: &str = "help h version V usage info";

#[derive(Clone)]
pub struct CommandLine {
    /// [`OTHER`] for a site's script too.
    pub launcher: &'static Launcher,
    pub words: Vec<String>,
    /// With links resolved.
    pub path: Option<PathBuf>,
    pub options: Vec<LauncherOption>,
    /// Where the first program stands in the command.
    program_at: Option<usize>,
}

/// `mpirun` and `mpiexec` can be anyone's, so the file that they lead to decides.
fn identify(name: &str, path: Option<&Path>) -> &'static Launcher {
    let mut named = [path.map_or(name, name_of), name]
        .into_iter()
        .filter_map(|name| by_command(name.as_bytes()));
    let by_neighbour = || {
        let path = path.filter(|_| lists("mpirun mpiexec mpirun.* mpiexec.*", name))?;
        LAUNCHERS.into_iter().find(|launcher| path.with_file_name(launcher.beside).is_file())
    };
    named.find(|launcher| launcher.is_known()).or_else(by_neighbour).unwrap_or(&OTHER)
}

/// Only of a regular file: reading a pipe, as `<(...)` gives, would take it from the launcher.
fn read_named(path: &str) -> Option<String> {
    Path::new(path).is_file().then(|| read_text(path))?.ok()
}

impl CommandLine {
    pub fn find(words: Vec<String>) -> Self {
        let path = words.first().and_then(|name| on_path(name).next()?.canonicalize().ok());
        let typed = Self::at(path, words);
        typed.with_file_read().map_or(typed.clone(), |words| Self::at(typed.path, words))
    }

    pub fn at(path: Option<PathBuf>, words: Vec<String>) -> Self {
        let launcher = identify(words.first().map_or("", |word| base_name(word)), path.as_deref());
        let parsed = launcher.is_known().then(|| syntax::parse(&launcher.options, &words));
        let (options, program_at) = parsed.unwrap_or_default();
        Self { launcher, words, path, options, program_at }
    }

    /// The command as it would be if the programs were typed instead of listed in a file.
    fn with_file_read(&self) -> Option<Vec<String>> {
        let lists_tasks = self.has("multi-prog");
        let name = match lists_tasks {
            true => self.program_words().first()?,
            false => self.value(self.launcher.options.command_files)?,
        };
        let text = read_named(name)?;
        let lines = text.lines().filter_map(shlex::split).filter(|words| !words.is_empty());
        let own = self.words[..self.program_at.unwrap_or(self.words.len())].iter().cloned();
        Some(match lists_tasks {
            // Each line begins with task numbers, and has no options.
            true => own
                .chain(["--".into()])
                .chain(lines.take(1).flatten().skip(1).take_while(|word| word != ":"))
                .collect(),
            false => own.chain(lines.collect::<Vec<_>>().join(&":".to_owned())).collect(),
        })
    }

    pub fn is_srun(&self) -> bool {
        *self.launcher == SRUN
    }

    /// The report's word for this launcher, in which `mpirun` means Open MPI's.
    pub fn name(&self) -> &str {
        match self.words.first().map_or("", |word| base_name(word)) {
            _ if self.launcher.is_known() => self.launcher.name,
            name if name == OPEN_MPI.name => "other-mpirun",
            name => name,
        }
    }

    /// The program and whatever follows it.
    pub fn program_words(&self) -> &[String] {
        self.program_at.map_or(&[], |at| &self.words[at..])
    }

    /// `names` has spaces between them.
    pub fn named<'a>(&'a self, names: &str) -> impl Iterator<Item = &'a LauncherOption> {
        self.options.iter().filter(move |option| lists(names, &option.name))
    }

    pub fn has(&self, names: &str) -> bool {
        self.named(names).next().is_some()
    }

    pub fn value(&self, names: &str) -> Option<&str> {
        self.named(names).last()?.values.first().map(String::as_str)
    }

    /// Whether it only prints something, and launches nothing.
    pub fn is_enquiry(&self) -> bool {
        // The launcher may stand behind a wrapper such as `env`.
        let is_launcher = |word: &String| by_command(base_name(word).as_bytes()).is_some();
        let at = if self.launcher.is_known() {
            Some(0)
        } else {
            self.words.iter().position(is_launcher)
        };
        let rest = at.and_then(|at| self.words.get(at + 1..)).unwrap_or_default();
        let asks =
            |word: &String| word.starts_with('-') && lists(ENQUIRIES, word.trim_start_matches('-'));
        !rest.is_empty() && (rest.iter().all(asks) || lists("--help -help", &*rest[0]))
            || self.program_at.is_none() && self.has(ENQUIRIES)
            || self.is_srun() && (self.value("mpi") == Some("list") || self.has("test-only"))
    }

    /// Slurm, or a plugin of it, puts the task in a container before any code of the task runs.
    pub fn starts_container(&self) -> bool {
        self.has("container container-image container-name image environment")
    }

    pub fn tasks(&self) -> Option<u32> {
        let counts = self
            .named(self.launcher.options.tasks)
            .filter_map(|option| option.values.first()?.parse::<u32>().ok());
        let has_parts = self.words.iter().any(|word| word == ":");
        if has_parts { counts.reduce(u32::saturating_add) } else { counts.last() }
    }

    /// The hosts that the options name.
    pub fn hosts(&self) -> Vec<String> {
        let known = &self.launcher.options;
        let values = |names| self.named(names).flat_map(|option| option.values.clone());
        let (mut paths, lists): (Vec<_>, Vec<_>) =
            values(known.hosts).partition(|value| value.contains('/'));
        paths.extend(values(known.host_files));
        if paths.is_empty() && lists.is_empty() {
            paths.extend(known.host_file_variables.split(' ').find_map(variable));
        }
        let in_files =
            paths.iter().filter_map(|path| read_named(path)).flat_map(|text| hosts_in_file(&text));
        lists.iter().flat_map(|list| hosts_in_option(list)).chain(in_files).collect()
    }

    /// Whether the launch covers all of an allocation of this many nodes.
    pub fn spans(&self, nodes: usize) -> bool {
        let asked = self.value(self.launcher.options.node_count);
        let most = asked.and_then(|range| range.rsplit('-').next()?.parse::<u32>().ok());
        [most, self.tasks()].into_iter().flatten().all(|count| count as usize >= nodes)
    }

    pub fn pmi(&self) -> Option<String> {
        pmi_of(self.launcher, self.value("mpi").map(String::from).or(variable("SLURM_MPI_TYPE")))
    }

    /// The variables that an option sets for the ranks. Those without a value pass one on.
    pub fn exports(&self, option: &LauncherOption) -> Vec<(String, Option<String>)> {
        let split = |item: &str| match item.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (item.to_owned(), None),
        };
        let known = &self.launcher.options;
        let prefix = known.parameters.iter().find(|(names, _)| lists(names, &option.name));
        match option.values.as_slice() {
            [list] if lists(known.export_lists, &option.name) => {
                list.split(',').map(split).collect()
            }
            [item] if lists(known.exports, &option.name) => vec![split(item)],
            [name, value] => vec![(
                format!("{}{name}", prefix.map_or("", |(_, prefix)| prefix)),
                Some(value.clone()),
            )],
            _ => Vec::new(),
        }
    }

    /// Every variable to which an option gives a value.
    pub fn assignments(&self) -> Vec<(String, String)> {
        let exports = self.options.iter().flat_map(|option| self.exports(option));
        exports.filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// The PMI that a launcher speaks. `chosen` is what `srun` was asked for.
pub fn pmi_of(launcher: &Launcher, chosen: Option<String>) -> Option<String> {
    match *launcher == SRUN {
        true => chosen.or_else(|| slurm_setting("MpiDefault")).or(Some("none".into())),
        false => launcher.pmi.map(String::from),
    }
}

/// Slurm's `pmix_v4` is the same interface as `pmix`, and `launcher_pmix` holds its version.
pub fn reported_pmi(pmi: String) -> String {
    if pmi.starts_with("pmix") { "pmix".into() } else { pmi }
}
