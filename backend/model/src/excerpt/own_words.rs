//! Leaves only the launch stack's own words in a message, since any program can print a line that
//! begins like the stack's. Beside the vocabulary, a message keeps its hosts and its subject.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::Range;

use super::redact::redact;
use crate::explain::hosts::Hosts;
use crate::explain::pattern::flatten;
use crate::explain::{Catalogue, Signature};
use crate::output::source::{self, LAUNCH_PROGRAMS, Source};
use crate::output::{banner, clean, label};
use crate::vocabulary::{self, is_library, letter_runs, spans};

/// Unlike `[hidden]`, it does not change how a line's prefix reads.
const MASK: &str = "…";
const LONG_NUMBER: usize = 6;
const QUOTES: [char; 7] = ['"', '\'', '`', '‘', '’', '“', '”'];

/// After these comes a message's subject: a program, path, option, symbol or the like.
const BEFORE_A_SUBJECT: [&str; 23] = [
    "execve():",
    "execvp error on file",
    "execute",
    "executable",
    "executable:",
    "app:",
    "application name:",
    "shared libraries:",
    "lookup error:",
    "relocation error:",
    "symbol",
    "symbol:",
    "required by",
    "ld.so: object",
    "dir to",
    "directory:",
    "stdout file",
    "stderr file",
    "option",
    "option:",
    "argument",
    "variable:",
    "specified:",
];
/// A name with a number in it is a host's after these, even where `Hosts` blames no node.
const BEFORE_A_HOST: [&str; 10] =
    ["on", "from", "to", "at", "host", "node", "nodes", "server", "resolve", "added"];

#[derive(Clone, Debug, Default)]
pub(super) struct OwnWords {
    catalogue: Catalogue,
    /// In lower case.
    of_site: BTreeSet<String>,
}

impl OwnWords {
    pub fn new(catalogue: &Catalogue) -> Self {
        let words = catalogue.site_wording().flat_map(letter_runs);
        Self { catalogue: catalogue.clone(), of_site: words.map(str::to_lowercase).collect() }
    }

    /// Whether a line has nothing of the stack's but `[host:pid]`.
    pub fn is_imitation(&self, source: Source, line: &str) -> bool {
        let rest = || source::after_bare_prefix(label::split(line).body.trim_ascii_start());
        let Some(rest) = (source == Source::Openmpi).then(rest).flatten() else { return false };
        let is_all_own = || self.foreign(source, &redact(line)).is_empty();
        match self.signature(source, line) {
            Some(signature) => signature.family && !is_all_own(),
            None => !(source::has_open_mpi_words(rest) && is_all_own()),
        }
    }

    pub fn line(&self, source: Source, line: &str) -> String {
        let line = redact(line);
        if source == Source::Site { line } else { self.masked(source, &line) }
    }

    /// The lines between a banner's rules, without those that other ranks printed meanwhile.
    pub fn banner(&self, source: Source, lines: &str, framed: bool) -> String {
        // The rules carry no rank label, so the lines between them may not either.
        let bodies = banner::own_lines(lines, framed).map(|line| label::split(line).body);
        let text: String = bodies.map(|body| redact(body) + "\n").collect();
        let masked = self.masked(source, &text);
        let is_own = |&(number, line): &(usize, &str)| {
            // A field's value is no prose.
            let wording = line.split_inclusive(": ").next().unwrap_or_default();
            let is_field = banner::field_name(line).is_some();
            number == 0
                || !line.contains(MASK)
                    && vocabulary::reads_as_help(if is_field { wording } else { line })
        };
        let own = masked.split_inclusive('\n').enumerate().filter(is_own);
        let own: String = own.map(|(_, line)| line).collect();
        // A release that we have not seen may have reworded the line that the signature needs.
        let id = |text| self.signature(source, text).map(|signature| &signature.id);
        if own.len() == masked.len() || id(&own) == id(&masked) { own } else { masked }
    }

    fn signature(&self, source: Source, text: &str) -> Option<&Signature> {
        self.catalogue.find(Some(source), &flat(text).to_ascii_lowercase())
    }

    fn masked(&self, source: Source, text: &str) -> String {
        mask(text, self.foreign(source, text))
    }

    /// The words of a message that may not leave the node.
    fn foreign(&self, source: Source, text: &str) -> Vec<Range<usize>> {
        let is_known =
            |run: &str| vocabulary::knows(run) || self.of_site.contains(&run.to_ascii_lowercase());
        let hosts = LazyCell::new(|| NamedHosts::new(text));
        let is_specific =
            LazyCell::new(|| self.signature(source, text).is_some_and(|found| !found.family));
        let mut foreign = Vec::new();
        for line in spans(text, |c| c != '\n') {
            let words = spans(&text[line.clone()], is_in_word).into_iter();
            let words: Vec<_> =
                words.map(|word| line.start + word.start..line.start + word.end).collect();
            let mut unknown = words.clone();
            unknown.retain(|at| {
                let word = &text[at.clone()];
                let is_own = vocabulary::is_made_of(word, is_known) || is_library(word);
                !(is_own || is_in_address(text, at) || hosts.has(text, at))
            });
            // These could be any word, so they stay only if the rest of their line is the stack's.
            let is_expected = |at: &Range<usize>| {
                hosts.blames(&text[at.clone()]) || is_subject(source, text, at) && *is_specific
            };
            if !unknown.iter().all(is_expected) {
                // What follows may be the application's too, and its long numbers may be a person's.
                let is_doubtful = |at: &Range<usize>| {
                    let word = &text[at.clone()];
                    let is_long = word.bytes().filter(u8::is_ascii_digit).count() >= LONG_NUMBER;
                    at.start > unknown[0].start
                        && is_long
                        && word.parse::<Ipv4Addr>().is_err()
                        && !hosts.has(text, at)
                };
                let mut unknown_left = unknown.iter().peekable();
                let is_foreign = |at: &Range<usize>| {
                    unknown_left.next_if(|next| **next == *at).is_some() || is_doubtful(at)
                };
                foreign.extend(words.into_iter().filter(is_foreign));
            }
        }
        foreign
    }
}

/// One error line of `slurmd.log`, without anything that a user could have supplied. The daemon
/// that sends it does not know the user's secrets, which may be made of ordinary words.
pub fn daemon_line(text: &str) -> String {
    let line = redact(&clean(text).replace('\n', " "));
    let hosts = NamedHosts::new(&line);
    let tokens = spans(&line, |c| !c.is_whitespace() && !QUOTES.contains(&c));
    let mut supplied = quotations(&line);
    supplied.extend(tokens.into_iter().filter_map(|token| program_or_path(&line, token)));
    supplied.retain(|at| !hosts.has(&line, at));
    // Whether a missing program is the user's or the stack's decides the signature.
    for at in &mut supplied {
        let name = line[at.clone()].rsplit('/').next().unwrap_or_default();
        at.end -= if LAUNCH_PROGRAMS.contains(&name) { name.len() } else { 0 };
    }
    supplied.retain(|at| !at.is_empty());
    supplied.sort_by_key(|at| at.start);
    let line = mask(&line, supplied);
    let mut unknown = spans(&line, is_in_word);
    unknown.retain(|at| {
        let word = &line[at.clone()];
        let is_host = hosts.has(&line, at) || hosts.blames(word);
        !(vocabulary::knows_all(word) || is_in_address(&line, at) || is_host)
    });
    mask(&line, unknown)
}

/// The hosts that a verdict would take from a message.
struct NamedHosts {
    writer: Option<String>,
    blamed: BTreeSet<String>,
}

impl NamedHosts {
    fn new(message: &str) -> Self {
        let (flat, mut hosts) = (flat(message), Hosts::default());
        hosts.read(&flat);
        Self { writer: source::host_of(&flat).map(str::to_owned), blamed: hosts.nodes }
    }

    fn blames(&self, word: &str) -> bool {
        self.blamed.contains(word.trim_end_matches('.'))
    }

    /// Whether a word is the writer's name, or a numbered name in a host's place.
    fn has(&self, text: &str, at: &Range<usize>) -> bool {
        let (before, word, after) = (&text[..at.start], &text[at.clone()], &text[at.end..]);
        let is_writer = self.writer.as_deref() == Some(word.trim_start_matches("slurmstepd-"));
        // The prefix `[mpiexec@host]`, or a label such as `[prterun-host-71@1,0]`.
        let is_in_tag = before.ends_with('[') && has_number_after(after, "@");
        let is_numbered = word.starts_with(|c: char| c.is_ascii_lowercase())
            && source::is_host(word)
            && (word.contains(|c: char| c.is_ascii_digit()) || has_number_after(after, "["));
        let is_in_place = || {
            let opening = before.trim_end_matches(QUOTES);
            before.ends_with(['[', '@'])
                || label::split(before).body.trim_ascii().is_empty()
                || BEFORE_A_HOST.iter().any(|cue| follows(text, opening.len(), cue))
                // Slurm's PMIx plug-in writes `cn02 [1]:`, and srun `cn[01-02]: tasks`.
                || has_number_after(after, " [")
                || has_number_after(after, "[")
                || after.starts_with(": task")
                || self.blamed.iter().any(|host| letter_runs(host).eq(letter_runs(word)))
        };
        is_writer || is_in_tag || is_numbered && is_in_place()
    }
}

fn is_subject(source: Source, text: &str, word: &Range<usize>) -> bool {
    let before = text[..word.start].trim_end_matches(|c: char| !c.is_ascii_whitespace());
    let line_start = before.rfind('\n').map_or(0, |end| end + 1);
    let is_first = label::split(&before[line_start..]).body.trim_ascii().is_empty();
    let is_last = !text[word.end..].lines().next().unwrap_or_default().trim_end().contains(' ');
    BEFORE_A_SUBJECT.iter().any(|cue| follows(text, before.len(), cue))
        // The loader begins with the program. A banner gives a value a line or a field of its own.
        || source == Source::Loader && is_first
        || source.is_banner() && is_first && is_last && before.trim_end().ends_with(':')
}

/// A group of an IPv6 or hardware address, which may have no digit.
fn is_in_address(text: &str, at: &Range<usize>) -> bool {
    let has_group_after = text[at.end..].starts_with(':') && !text[at.end..].starts_with(": ");
    at.len() <= 4
        && text[at.clone()].bytes().all(|byte| byte.is_ascii_hexdigit())
        && (text[..at.start].ends_with(':') || has_group_after)
}

/// A word is masked whole, or what was left of a secret would escape a search for it.
fn is_in_word(c: char) -> bool {
    let is_foreign = !c.is_ascii() && !QUOTES.contains(&c) && !MASK.contains(c);
    c.is_ascii_alphanumeric() || "_-.+".contains(c) || is_foreign
}

/// Whether the words before a position are these, in any letter case.
fn follows(text: &str, at: usize, cue: &str) -> bool {
    let before = text[..at].trim_ascii_end().as_bytes();
    let Some(start) = before.len().checked_sub(cue.len()) else { return false };
    let is_whole =
        cue.contains(' ') || !before[..start].last().is_some_and(u8::is_ascii_alphabetic);
    is_whole && before[start..].eq_ignore_ascii_case(cue.as_bytes())
}

fn has_number_after(text: &str, mark: &str) -> bool {
    text.strip_prefix(mark).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn program_or_path(line: &str, token: Range<usize>) -> Option<Range<usize>> {
    let word = line[token.clone()].trim_end_matches([':', ',', ')']);
    let end = token.start + word.len();
    if follows(line, token.start, "execve():") && !line[token.start..].starts_with("bad interp") {
        return Some(token.start..end);
    }
    let start = word[..word.find('/')?].rfind(['=', '(', ':']).map_or(0, |at| at + 1);
    let value = &word[start..];
    // Slurm calls its plug-ins `mpi/pmix`, so one inner slash makes no path. It falls back on /tmp.
    let is_path = value.starts_with(['/', '.', '~']) || value.matches('/').count() > 1;
    (is_path && value != "/tmp").then_some(token.start + start..end)
}

/// What stands between quotes. The apostrophe in `couldn't` neither opens nor closes them.
fn quotations(line: &str) -> Vec<Range<usize>> {
    let (mut found, mut open) = (Vec::new(), None);
    for (at, quote) in line.match_indices(QUOTES) {
        let end = at + quote.len();
        match open {
            None if !line[..at].ends_with(char::is_alphanumeric) => open = Some(end),
            Some(start) if !line[end..].starts_with(char::is_alphanumeric) => {
                found.push(start..at);
                open = None;
            }
            _ => {}
        }
    }
    found.extend(open.map(|start| start..line.len()));
    found
}

/// Masks spans, which are in the order of their starts. A number that follows one goes with it,
/// and neighbours share a mask.
fn mask(text: &str, spans: Vec<Range<usize>>) -> String {
    let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
    for span in spans {
        let between = text.get(copied..span.start).unwrap_or_default();
        if copied == 0 || !between.trim_matches(' ').is_empty() {
            masked.extend([between, MASK]);
        }
        let rest = &text[span.end..];
        let number = rest.strip_prefix(' ').and_then(|rest| rest.split([' ', '\n', ',']).next());
        let number = number.filter(|word| word.parse::<f64>().is_ok());
        copied = copied.max(span.end + number.map_or(0, |number| 1 + number.len()));
    }
    masked + &text[copied..]
}

fn flat(message: &str) -> String {
    let mut flat = String::new();
    flatten(message, &mut flat);
    flat
}
