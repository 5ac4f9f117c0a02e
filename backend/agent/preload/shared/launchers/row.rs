//! What is known of a launcher. A list is names with spaces between, and a name may end in `*`.

use super::super::text::lists;

pub struct Launcher {
    /// The report's word for it.
    pub name: &'static str,
    pub title: &'static str,
    /// The names that only its own commands have.
    pub commands: &'static str,
    /// A file that stands beside its `mpirun` and `mpiexec`, which anyone may call theirs.
    pub beside: &'static str,
    /// What it starts on each node to start the ranks there.
    pub daemons: &'static str,
    /// The PMI that it speaks, if there is no choice.
    pub pmi: Option<&'static str>,
    /// Its variables replace those that a node's own shell would give the ranks.
    pub replaces_remote_variables: bool,
    pub ranks: RankVariables,
    pub options: Options,
}

/// The variables with which it describes a task to itself.
pub struct RankVariables {
    /// Set by no launcher further down the list.
    pub sign: &'static str,
    pub rank: &'static str,
    pub size: &'static str,
    pub local_rank: &'static str,
    /// The same for all tasks of one launch.
    pub world: &'static [&'static str],
    /// Tells a task from an enclosing one that has the same rank and size.
    pub instance: &'static [&'static str],
}

/// Options are named without their dashes. One that is not listed is taken to have no value.
pub struct Options {
    /// The letters that take a value, if it reads options as `getopt_long` does.
    pub letters: Option<&'static str>,
    pub with_value: &'static str,
    pub with_name_and_value: &'static str,
    /// Needed only to tell which option an abbreviation stands for.
    pub without_value: &'static str,
    pub tasks: &'static str,
    pub node_count: &'static str,
    pub hosts: &'static str,
    pub host_files: &'static str,
    pub host_file_variables: &'static str,
    /// Name a file that holds the rest of the command line.
    pub command_files: &'static str,
    /// Each names a file for the ranks' output. So does any of the variables, in its absence.
    pub output_files: &'static [(&'static str, &'static str)],
    /// Pass variables on, as `NAME`, `NAME=value` or `NAME value`.
    pub exports: &'static str,
    /// The same, with commas between several.
    pub export_lists: &'static str,
    /// Set a variable whose name has this prefix.
    pub parameters: &'static [(&'static str, &'static str)],
    /// Start one rank on each of `COUNT` nodes, given as `NAMES` or as a `HOSTLIST`.
    pub one_rank_a_node: &'static [&'static str],
}

impl Options {
    pub const NONE: Self = Self {
        letters: None,
        with_value: "",
        with_name_and_value: "",
        without_value: "",
        tasks: "",
        node_count: "",
        hosts: "",
        host_files: "",
        host_file_variables: "",
        command_files: "",
        output_files: &[],
        exports: "",
        export_lists: "",
        parameters: &[],
        one_rank_a_node: &[],
    };

    /// `getopt_long` takes any start of a name that fits only one.
    pub fn in_full(&self, start: &[u8]) -> Option<&'static str> {
        let known = self.with_value.split(' ').chain(self.without_value.split(' '));
        let mut fitting = known.filter(|name| name.as_bytes().starts_with(start));
        fitting.next().filter(|_| self.letters.is_some() && fitting.next().is_none())
    }

    pub fn takes_value(&self, name: &[u8]) -> bool {
        lists(self.with_value, self.in_full(name).map_or(name, str::as_bytes))
    }
}

impl Launcher {
    /// Whether its options are known, so that its name can be trusted too.
    pub fn is_known(&self) -> bool {
        !self.options.with_value.is_empty()
    }
}

impl PartialEq for Launcher {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}
