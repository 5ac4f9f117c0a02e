//! Finds people's names in text, for aliases, alerts and bug reports.

use std::cmp::Reverse;
use std::ops::Range;

use crate::vocabulary::{self, is_library, letter_runs, spans};

/// The folders of the system and of the launch stack.
const SOFTWARE: &str = "app apps bin boot build cgroup class conda cray cuda default dev devices \
    etc fabric fs gcc gnu hpcx hwloc impi include infiniband install intel latest lib libexec \
    libfabric libibverbs linux local log mca modules mpi mpich mpiexec mpirun munge mvapich net \
    nvhpc nvidia ofi ohpc ompi oneapi openmpi opt orte pals pbs pe pmi pmix proc prrte prte prterun \
    psm pub python rdma release rocm root run sbin security self share slurm slurmd software spack \
    spool src ssh sw sys ucc ucx usr var x86";
/// The folders in which people have folders of their own.
const STORAGE: &str = "beegfs cluster data global gpfs home homes lustre mnt nfs people proj \
    project projects scratch shm tmp u user users work";
/// Below these are the system's own files, which are too many to list.
const SYSTEM_ROOTS: &str = "bin dev etc lib proc run sbin sys usr var";
const PLAIN_FILES: &str = "hosts hostfile machinefile nodefile";
const SOURCE_ENDINGS: [&str; 7] = [".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".so"];
/// After these comes a person, known or not.
const BEFORE_A_PERSON: [&str; 5] = ["~", "user=", "user:", "username=", "username:"];
/// After these, an ordinary word that is also a user's name is taken for the name.
const BEFORE_A_NAME: &str = "account as by for from of owner to user";

/// What a stand-in replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hidden {
    User,
    /// A part of a path that is not known to be harmless.
    Name,
}

/// The names of a cluster's users.
#[derive(Clone, Debug)]
pub struct Users<'a>(Vec<&'a str>);

impl<'a> Users<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        // Root is nobody in particular.
        let mut names: Vec<_> =
            names.into_iter().filter(|name| !matches!(*name, "" | "root")).collect();
        names.sort_unstable();
        names.dedup();
        Self(names)
    }

    /// For text that leaves the site. Hides these users in any letter case, and whatever else
    /// could be somebody's name in a path or an address.
    pub fn hide(&self, text: &str, stand_in: impl FnMut(&str, Hidden) -> String) -> String {
        let (lower, mut found) = (text.to_ascii_lowercase(), strangers(text));
        for name in &self.0 {
            let places = places_of(&lower, &name.to_ascii_lowercase());
            found.extend(places.into_iter().map(|at| (at, Hidden::User)));
        }
        replace(text, found, stand_in)
    }
}

/// Replaces one user's name wherever it can be the person's. Renaming back gives the same text,
/// if the new name is no ordinary word.
pub fn rename(text: &str, name: &str, new_name: &str) -> String {
    let found = places_of(text, name).into_iter().map(|at| (at, Hidden::User));
    replace(text, found.collect(), |_, _| new_name.to_owned())
}

/// Where spans overlap, the first and longest names the stand-in for them all.
fn replace(
    text: &str,
    mut found: Vec<(Range<usize>, Hidden)>,
    mut stand_in: impl FnMut(&str, Hidden) -> String,
) -> String {
    found.sort_by_key(|(at, kind)| (at.start, Reverse(at.end), *kind));
    let (mut replaced, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, kind) in found {
        if at.start >= copied {
            replaced += &text[copied..at.start];
            replaced += &stand_in(&text[at.clone()], kind);
        }
        copied = copied.max(at.end);
    }
    replaced + &text[copied..]
}

/// `al` is found in `/home/al/run` and in `al_job`, but not in `fatal`.
fn places_of(text: &str, name: &str) -> Vec<Range<usize>> {
    let is_whole = |at: &Range<usize>| {
        !text[..at.start].ends_with(char::is_alphanumeric)
            && !text[at.end..].starts_with(char::is_alphanumeric)
    };
    let places = text.match_indices(name).map(|(at, _)| at..at + name.len());
    let mut places: Vec<_> = places.filter(|at| !at.is_empty() && is_whole(at)).collect();
    if !places.is_empty() && is_ordinary_word(name) {
        places.retain(|at| is_person(text, at));
    }
    places
}

/// The vocabulary has most short runs of letters, as abbreviations, and initials are not those.
fn is_ordinary_word(name: &str) -> bool {
    is_folder(name) || name.len() > 3 && letter_runs(name).eq([name]) && vocabulary::knows(name)
}

/// Whether a word such as `dev`, `slurm` or `error` stands for the user of that name here.
fn is_person(text: &str, at: &Range<usize>) -> bool {
    let (name, after) = (&text[at.clone()], &text[at.end..]);
    let start = text[..at.start].trim_end_matches(is_in_name).len();
    let end = text.len() - after.trim_start_matches(is_in_name).len();
    let (before, word) = (&text[..start], &text[start..end]);
    if is_account(text, &(start..end)) {
        return true;
    }
    if let Some(folders) = before.strip_suffix('/') {
        let parents = &folders[folders.trim_end_matches(is_in_path).len()..];
        let parent = parents.rsplit('/').next().unwrap_or_default();
        let is_installed = is_among(parent, SOFTWARE) || is_version(parent);
        let is_software = is_installed && (is_folder(name) || is_code_file(word));
        let is_system_name = (is_folder(name) || word != name) && vocabulary::knows_all(word);
        let is_prose = !parents.contains('/') && !is_among(parent, STORAGE) && !is_code_file(word);
        // `/dev`, `/usr/lib` and `Input/output`, but not `/home/dev`.
        return match parents {
            "" => !is_folder(name),
            _ if is_prose && vocabulary::knows(parent) => false,
            _ => !(is_software || is_system(parents) && is_system_name),
        };
    }
    let previous = before.split_ascii_whitespace().next_back().unwrap_or_default();
    let is_value = before.is_empty() && !after.contains(' ')
        || previous.starts_with('-')
        || before.ends_with(['=', '"', '\'', '`', '('])
        || after.starts_with('/')
        || is_among(previous, BEFORE_A_NAME);
    !vocabulary::knows_all(word) || previous == "user" || is_value && !is_among(name, SOFTWARE)
}

/// What may be the name of somebody who is not known.
fn strangers(text: &str) -> Vec<(Range<usize>, Hidden)> {
    let accounts = spans(text, is_in_name).into_iter().filter(|at| is_account(text, at));
    let mut found: Vec<_> = accounts.map(|at| (at, Hidden::User)).collect();
    for at in spans(text, is_in_path) {
        let path = text[at.clone()].trim_end_matches('.');
        if path.contains('/') {
            let parts = private_parts(path).into_iter();
            found.extend(
                parts.map(|(part, kind)| (at.start + part.start..at.start + part.end, kind)),
            );
        }
    }
    found
}

/// `~ann`, `user=ann` or `ann@cn01`, but not `1.0~rc1` or `[mpiexec@cn01]`.
fn is_account(text: &str, at: &Range<usize>) -> bool {
    let (before, word, after) = (&text[..at.start], &text[at.clone()], &text[at.end..]);
    let before = before.strip_suffix(": ").map_or(before, |field| &before[..=field.len()]);
    let is_after = |cue: &&str| {
        let start = before.len().saturating_sub(cue.len());
        before.get(start..).is_some_and(|end| end.eq_ignore_ascii_case(cue))
            && !before[..start].ends_with(char::is_alphanumeric)
    };
    let is_login =
        after.strip_prefix('@').is_some_and(|host| host.starts_with(char::is_alphabetic))
            && !(before.ends_with('[') && word.starts_with("mpi"));
    word.contains(char::is_alphabetic) && (is_login || BEFORE_A_PERSON.iter().any(is_after))
}

/// The parts of a path that are not known to be harmless.
fn private_parts(path: &str) -> Vec<(Range<usize>, Hidden)> {
    // `./wave` is a program and no folder.
    if path.strip_prefix("./").is_some_and(|program| !program.contains('/')) {
        return Vec::new();
    }
    let is_absolute = path.starts_with('/');
    // `mpi/pmix` and `Input/output` are words, and `../ompi/mca/pml/pml_ucx.c` is the stack's.
    let is_wording = !is_absolute && (path.matches('/').count() == 1 || is_code_file(path));
    let (mut found, mut parent) = (Vec::new(), "");
    for at in spans(path, |c| c != '/') {
        let part = &path[at.clone()];
        let is_in_storage = is_among(parent, STORAGE);
        let is_stacks = !is_in_storage && (is_wording || is_system(&path[..at.start]));
        let is_harmless = is_folder(part)
            || is_among(part, PLAIN_FILES)
            || part.len() == 1
            || !part.contains(char::is_alphabetic) && (!is_in_storage || part.len() < 6)
            || is_version(part)
            || at.end == path.len() && !is_in_storage && is_code_file(part)
            || is_stacks && vocabulary::knows_all(part);
        parent = part;
        if is_harmless {
            continue;
        }
        let words = spans(part, char::is_alphanumeric).into_iter();
        let mut words = words.map(|word| at.start + word.start..at.start + word.end);
        if words.next().is_some_and(|first| is_stack_file(&path[first])) {
            // As in `ompi.cn01.ann_3` and `openmpi-5.0.3`.
            let unknown = words.filter(|word| !vocabulary::knows_all(&path[word.clone()]));
            found.extend(unknown.map(|word| (word, Hidden::Name)));
        } else {
            found.push((at, if is_in_storage { Hidden::User } else { Hidden::Name }));
        }
    }
    found
}

/// The first word of a name that the stack gives to its folders and its shared memory.
fn is_stack_file(word: &str) -> bool {
    is_among(word, SOFTWARE) || is_among(word, "hydra sm vader")
}

/// Whether these folders lead to the system's own files, and not to people's.
fn is_system(folders: &str) -> bool {
    let mut parts = folders.split('/');
    parts.next() == Some("")
        && parts.next().is_some_and(|root| is_among(root, SYSTEM_ROOTS))
        && !parts.any(|part| is_among(part, STORAGE))
}

fn is_folder(name: &str) -> bool {
    is_among(name, SOFTWARE) || is_among(name, STORAGE)
}

/// A small number may follow, as in `lib64` and `work2`. `u1` and `user1` are people.
fn is_among(word: &str, list: &str) -> bool {
    let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let has_small_number = stem.len() > 2 && stem != "user" && word.len() - stem.len() <= 2;
    list.split(' ').any(|listed| {
        listed.eq_ignore_ascii_case(word) || has_small_number && listed.eq_ignore_ascii_case(stem)
    })
}

/// `5.0.3`, `v4.1` or `5.0.0rc9`.
fn is_version(part: &str) -> bool {
    let version = part.strip_prefix('v').unwrap_or(part);
    version.starts_with(|c: char| c.is_ascii_digit())
        && version.contains('.')
        && vocabulary::knows_all(version)
}

fn is_code_file(name: &str) -> bool {
    is_library(name) || SOURCE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "._-+".contains(c)
}

fn is_in_path(c: char) -> bool {
    is_in_name(c) || c == '/'
}
