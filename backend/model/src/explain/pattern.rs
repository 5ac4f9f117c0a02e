//! The patterns of a signature: fixed text, `*` for anything, `^` and `$` for the two ends.
//! They ignore letter case and the amount of white space, and take no time to compile.

use serde::Deserialize;

use crate::output::label;

/// The most of a pattern's fixed text that goes into the catalogue's index.
const KEY_BYTES: usize = 14;
/// This much fixed text does not turn up in an application's output by chance.
const DISTINCTIVE: usize = 22;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern {
    /// In lower case, with single spaces, without `^` and `$`.
    text: String,
    at_start: bool,
    at_end: bool,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let inner = written.strip_prefix('^').unwrap_or(&written);
        let mut text = inner.strip_suffix('$').unwrap_or(inner).to_ascii_lowercase();
        text = text.replace(['\t', '\n'], " ");
        while text.contains("  ") {
            text = text.replace("  ", " ");
        }
        let pattern =
            Self { text, at_start: written.starts_with('^'), at_end: written.ends_with('$') };
        if pattern.key().trim_ascii().len() < 3 {
            return Err(format!("the pattern {written:?} needs three fixed characters in a row"));
        }
        Ok(pattern)
    }
}

impl Pattern {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Text that every matching message holds.
    pub fn key(&self) -> &[u8] {
        let longest = self.text.split('*').max_by_key(|piece| piece.len()).unwrap_or_default();
        // Messages begin alike more often than they end alike.
        &longest.as_bytes()[longest.len().saturating_sub(KEY_BYTES)..]
    }

    /// Whether it counts even in a line whose writer is not known.
    pub fn is_distinctive(&self) -> bool {
        self.at_start || self.text.split('*').map(str::len).sum::<usize>() >= DISTINCTIVE
    }

    /// `text` is a message as `flatten` gives it, in lower case.
    pub fn matches(&self, text: &str) -> bool {
        let mut pieces = self.text.split('*');
        let mut rest = Some(text);
        if self.at_start {
            rest = pieces.next().and_then(|first| text.strip_prefix(first));
        }
        if self.at_end {
            rest = match pieces.next_back() {
                Some(last) => rest.and_then(|rest| rest.strip_suffix(last)),
                None => rest.filter(|rest| rest.is_empty()),
            };
        }
        rest.and_then(|rest| pieces.try_fold(rest, |rest, it| Some(rest.split_once(it)?.1)))
            .is_some()
    }
}

/// Puts a message on one line, without labels, so that it reads the same however it was wrapped.
pub(crate) fn flatten(lines: &str, flat: &mut String) {
    flat.clear();
    for line in lines.lines() {
        let mut body = label::split(line).body.trim_ascii();
        // Most lines have single spaces already, and are copied whole.
        while !body.is_empty() {
            let gap = body.as_bytes().windows(2).position(|it| it[0] == b'\t' || it == b"  ");
            let (words, rest) = body.split_at(gap.unwrap_or(body.len()));
            flat.extend([if flat.is_empty() { "" } else { " " }, words.trim_ascii_end()]);
            body = rest.trim_ascii_start();
        }
    }
}
