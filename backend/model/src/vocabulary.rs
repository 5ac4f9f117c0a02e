//! The words that the launch stack prints, as `scripts/vocabulary` gathers them.

use std::cmp::Ordering;
use std::ops::Range;

/// Sorted lines in lower case: words, and the pairs of words in Open MPI's help files. It is
/// searched where it lies, so that a launch pays nothing to load it.
const ENTRIES: &str = include_str!("../signatures/vocabulary.txt");
/// An address has no more hexadecimal digits. A key has.
const LONGEST_HEX: usize = 16;
/// As in `p2p`. Letters and digits that alternate more often are an identifier or a password.
const MOST_LETTER_RUNS: usize = 2;

pub(crate) fn knows(entry: &str) -> bool {
    let mut rest = ENTRIES.as_bytes();
    while !rest.is_empty() {
        let is_end = |&byte: &u8| byte == b'\n';
        let start = rest[..rest.len() / 2].iter().rposition(is_end).map_or(0, |end| end + 1);
        let line = rest[start..].split(is_end).next().unwrap_or_default();
        match entry.bytes().map(|byte| byte.to_ascii_lowercase()).cmp(line.iter().copied()) {
            Ordering::Equal => return true,
            Ordering::Less => rest = &rest[..start],
            Ordering::Greater => rest = rest.get(start + line.len() + 1..).unwrap_or_default(),
        }
    }
    false
}

/// Whether text has only the stack's words, numbers and punctuation.
pub(crate) fn knows_all(text: &str) -> bool {
    is_made_of(text, knows)
}

pub(crate) fn is_made_of(text: &str, is_known: impl Fn(&str) -> bool) -> bool {
    let is_plain = |word: &str| {
        is_hex(word)
            || letter_runs(word).count() <= MOST_LETTER_RUNS && letter_runs(word).all(&is_known)
    };
    text.is_ascii() && text.split(|c: char| !c.is_ascii_alphanumeric()).all(is_plain)
}

/// Whether most of a line's words follow each other as they do in the help files. The others may
/// be values, or another release's wording.
pub(crate) fn reads_as_help(line: &str) -> bool {
    let runs = spans(line, |c| c.is_ascii_alphabetic());
    let (mut known, mut all) = (0, 0);
    for (number, run) in runs.iter().enumerate() {
        let (word, rest) = (&line[run.clone()], &line[run.end..]);
        let entry = match runs.get(number + 1) {
            _ if rest == ":" || rest.starts_with(": ") => format!("{word}:"),
            Some(next) if line[run.end..next.start].trim_ascii().is_empty() => {
                format!("{word} {}", &line[next.clone()])
            }
            _ => continue,
        };
        all += 1;
        known += usize::from(knows(&entry));
    }
    known * 3 >= all * 2
}

/// `libnetcdf.so.19`.
pub(crate) fn is_library(name: &str) -> bool {
    name.starts_with("lib")
        && name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with(".so")
}

pub(crate) fn letter_runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphabetic()).filter(|run| !run.is_empty())
}

/// Where the runs of some characters are.
pub(crate) fn spans(text: &str, is_inside: impl Fn(char) -> bool) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (at, c) in text.char_indices().filter(|&(_, c)| is_inside(c)) {
        match spans.last_mut() {
            Some(last) if last.end == at => last.end += c.len_utf8(),
            _ => spans.push(at..at + c.len_utf8()),
        }
    }
    spans
}

fn is_hex(word: &str) -> bool {
    let is_short = word.len() <= LONGEST_HEX && word.contains(|c: char| c.is_ascii_digit());
    let digits = word.strip_prefix("0x").or(is_short.then_some(word));
    digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_found_and_nothing_between_them() {
        assert!(ENTRIES.lines().all(|entry| knows(entry) && !knows(&format!("{entry}!"))));
        assert!(knows("PMIx") && !knows(""));
    }
}
