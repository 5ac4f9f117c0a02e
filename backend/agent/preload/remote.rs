//! Sees the library off to other nodes, from inside the program that is about to reach them.
//!
//! Working here, and not in the agent, covers a launcher behind a script or an absolute path too.

use core::ffi::{CStr, c_char, c_uint};

use crate::library;
use crate::shared::environment::{LIBRARIES, MARKERS, SETTINGS, TASK, variable};
use crate::shared::file::joined;
use crate::shared::launchers::{Launcher, SRUN, is_daemon};
use crate::shared::loader::{
    ALIAS, ALIAS_FOLDER, ASAN_ENTRY, ASAN_OPTIONS, PRELOAD, SEARCH_PATH, with_entry,
};
use crate::shared::text::{file_name, lists};
use crate::sys::{self, LongText};

const OWN_VARIABLES: [&str; 4] = [MARKERS, TASK, LIBRARIES, SETTINGS];
/// `srun` reads these when it has no `--export`.
const EXPORT_VARIABLES: [&str; 2] = ["SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"];
const SSH_LETTERS_WITH_VALUE: &[u8] = b"BbcDEeFIiJLlmOoPpQRSWw";

type Entries<'a> = [(&'static str, &'a [u8]); 3];

/// The process's arguments, which `main` has yet to read.
pub struct Words(pub &'static mut [*const c_char]);

impl Words {
    pub fn iter(&self) -> impl Iterator<Item = &'static [u8]> {
        // SAFETY: each is a C string that lasts as long as the process.
        self.0.iter().map(|&word| unsafe { CStr::from_ptr(word) }.to_bytes())
    }

    fn get(&self, at: usize) -> Option<&'static [u8]> {
        self.iter().nth(at)
    }

    fn replace(&mut self, at: usize, word: &LongText) {
        // SAFETY: the text ends in NUL.
        let copy = unsafe { sys::strdup(word.c_string()) };
        if !copy.is_null() {
            self.0[at] = copy;
        }
    }
}

/// A launcher copies its environment to nodes that may not see the library.
pub fn prepare_launcher(launcher: &Launcher, words: &mut Words) -> Option<()> {
    let folder = joined(&[library::path()?.bytes(), ALIAS_FOLDER.as_bytes()]);
    // A search path of ours alone would replace that of a node's own shell.
    let may_search = !launcher.replaces_remote_variables || library::has_own_entries(SEARCH_PATH);
    let folder = if may_search { folder.bytes() } else { b"" };
    let entries: Entries = [(PRELOAD, &ALIAS), (SEARCH_PATH, folder), (ASAN_OPTIONS, ASAN_ENTRY)];
    for (name, entry) in entries {
        library::set_entry(name, entry);
    }
    if *launcher == SRUN {
        join_exports(words, &entries);
    }
    Some(())
}

/// Adds the agent's entries to each `--export`, and keeps them from overriding what it assigns.
#[inline(never)]
fn join_exports(words: &mut Words, entries: &Entries) {
    let mut at = 1;
    while let Some(word) = words.get(at) {
        let name = word.split(|&byte| byte == b'=').next().unwrap_or_default();
        if name.len() >= b"--exp".len() && b"--export".starts_with(name) {
            let (start, place) =
                if name == word { (&[][..], at + 1) } else { (&word[..=name.len()], at) };
            let list = words.get(place).map(|word| &word[start.len()..]);
            if let Some(joined) = list.and_then(|list| joined_export(start, list, entries)) {
                words.replace(place, &joined);
            }
        }
        at += 1 + match word {
            b":" => 0,
            [b'-', b'-', _, ..] => {
                usize::from(name == word && SRUN.options.takes_value(&name[2..]))
            }
            [b'-', letters @ ..] if word != b"--" => usize::from(ends_in_value(
                letters,
                SRUN.options.letters.unwrap_or_default().as_bytes(),
            )),
            // The program and its arguments.
            _ => words.iter().skip(at).take_while(|word| *word != b":").count(),
        };
    }
    for name in EXPORT_VARIABLES {
        if let Some(joined) = variable(name).and_then(|list| joined_export(b"", list, entries)) {
            sys::set_variable(name, &[joined.bytes()]);
        }
    }
}

/// Whether the first letter that takes a value is the last, so that the next word is that value.
fn ends_in_value(letters: &[u8], with_value: &[u8]) -> bool {
    letters
        .iter()
        .position(|letter| with_value.contains(letter))
        .is_some_and(|at| at + 1 == letters.len())
}

fn joined_export(start: &[u8], list: &[u8], entries: &Entries) -> Option<LongText> {
    let items = || list.split(|&byte| byte == b',');
    let has = |word: &str| items().any(|item| item.eq_ignore_ascii_case(word.as_bytes()));
    let assigned = |item: &'_ [u8], name: &str| {
        item.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
    };
    let assigns = |name| items().any(|item| assigned(item, name));
    for (name, _) in
        entries.iter().filter(|(name, _)| assigns(name) && !library::has_own_entries(name))
    {
        // With ALL, the environment would win over the list.
        library::set_entry(name, b"");
    }
    // Commas inside quotes do not part items.
    let is_plain = !list.iter().any(|byte| b"'\"".contains(byte)) && list.len() < 100_000;
    let has_news = !has("ALL") || entries.iter().any(|(name, _)| assigns(name));
    (is_plain && has_news && !list.is_empty() && !has(TASK)).then_some(())?;

    let (mut joined, mut comma) = (LongText::default(), start);
    let mut add =
        |pieces: &[&[u8]]| _ = joined.push(core::mem::replace(&mut comma, b",")).push_all(pieces);
    for item in items().filter(|_| !has("NONE") && !has("NIL")) {
        match entries.iter().find(|(name, _)| assigned(item, name)) {
            Some((name, entry)) => {
                let [before, after, joint, entry] = with_entry(&item[name.len() + 1..], entry);
                add(&[name.as_bytes(), b"=", before, after, joint, entry]);
            }
            None => add(&[item]),
        }
    }
    if !has("ALL") {
        OWN_VARIABLES
            .iter()
            .filter(|name| variable(name).is_some())
            .for_each(|name| add(&[name.as_bytes()]));
        for (name, entry) in entries.iter().filter(|(name, _)| !has(name) && !assigns(name)) {
            add(&[name.as_bytes(), b"=", entry]);
        }
    }
    Some(joined)
}

/// ssh passes on no variables. So before a launcher's daemon, the other node's shell is told to
/// set them, if it can load the library.
#[inline(never)]
pub fn prepare_ssh(words: &mut Words) -> Option<()> {
    let mut is_value = false;
    let (at, command) = words
        .iter()
        .enumerate()
        .skip(1)
        .filter(|(_, word)| {
            let letters = word.strip_prefix(b"-").filter(|_| !is_value);
            let is_operand = !is_value && letters.is_none();
            is_value =
                letters.is_some_and(|letters| ends_in_value(letters, SSH_LETTERS_WITH_VALUE));
            is_operand
        })
        .nth(1)?;
    let names_daemon = |word: &[u8]| word.split(|byte| b" /\"';".contains(byte)).any(is_daemon);
    (words.iter().skip(at).any(names_daemon) && command.len() < 100_000).then_some(())?;

    let is_csh = lists(
        "csh tcsh",
        login_shell().filter(|shell| lists("sh bash dash ksh zsh csh tcsh", shell))?,
    );
    let library = library::path()?.bytes();
    let own = OWN_VARIABLES.into_iter().filter_map(|name| Some((name, variable(name)?, false)));
    let mut line = LongText::default();
    line.push(b"test -x \"").push(library).push(b"\"");
    for (name, value, is_added) in
        own.chain([(PRELOAD, library, true), (ASAN_OPTIONS, ASAN_ENTRY, true)])
    {
        (!value.iter().any(|byte| b"\"$`\\!\n".contains(byte))).then_some(())?;
        match (is_csh, is_added) {
            (false, false) => line.print(format_args!(" && export {name}=\"")),
            (false, true) => line.print(format_args!(" && export {name}=\"${{{name}:+${name}:}}")),
            (true, false) => line.print(format_args!(" && setenv {name} \"")),
            (true, true) => line.print(format_args!(" && setenv {name} \"`printenv {name}`:")),
        };
        line.push(value).push(b"\"");
    }
    words.replace(at, line.push(b"; ").push(command));
    Some(())
}

/// As Open MPI does, this takes the user's shell to be the same on every node.
fn login_shell() -> Option<&'static [u8]> {
    unsafe extern "C" {
        safe fn getuid() -> c_uint;
        /// The last pointer of `struct passwd` is the shell.
        safe fn getpwuid(user: c_uint) -> Option<&'static [*const c_char; 6]>;
    }
    // SAFETY: the entry's texts last until the next look-up.
    Some(file_name(unsafe { CStr::from_ptr(getpwuid(getuid())?[5].as_ref()?) }.to_bytes()))
}
