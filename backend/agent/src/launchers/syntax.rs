//! Finds where a launcher's options end and its program begins.
//!
//! An option that is not listed is taken to have no value. A mistake then ends the options too
//! early, and never lets one of the program's arguments pass for an option.

use crate::shared::launchers::Options;
use crate::shared::text::lists;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LauncherOption {
    /// Without its dashes.
    pub name: String,
    pub values: Vec<String>,
    /// Where its words stand in the command.
    pub words: std::ops::Range<usize>,
}

/// An option's name, the value joined to it, and how many of the following words it takes.
fn shape<'a>(
    known: &Options,
    word: &'a str,
    next: Option<&String>,
) -> (&'a str, Option<&'a str>, usize) {
    let bare = word.trim_start_matches('-');
    if let Some(letters) = known.letters.filter(|_| !word.starts_with("--")) {
        return match bare.find(|letter| letters.contains(letter)) {
            Some(at) if at + 1 == bare.len() => (&bare[at..], None, 1),
            Some(at) => (&bare[at..=at], Some(&bare[at + 1..]), 0),
            None => (bare, None, 0),
        };
    }
    let (name, joined) =
        bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    let name = known.in_full(name.as_bytes()).unwrap_or(name);
    let values = if lists(known.with_name_and_value, name) {
        let assigns = joined.or(next.map(String::as_str)).is_some_and(|text| text.contains('='));
        2 - usize::from(assigns && lists(known.exports, name))
    } else {
        usize::from(lists(known.with_value, name))
    };
    // As in `-xNAME=value`.
    if let Some((letter, item)) =
        word[1..].split_at_checked(1).filter(|_| values == 0 && joined.is_some())
        && lists(known.exports, letter)
    {
        return (letter, Some(item), 0);
    }
    (name, joined, values.saturating_sub(joined.is_some().into()))
}

/// The options of every part of `a : b`, and where the first program stands.
pub fn parse(known: &Options, words: &[String]) -> (Vec<LauncherOption>, Option<usize>) {
    let (mut options, mut program, mut at) = (Vec::new(), None, 1);
    while let Some(word) = words.get(at) {
        if word.starts_with('-') && !word.trim_start_matches('-').is_empty() {
            let (name, joined, following) = shape(known, word, words.get(at + 1));
            let end = words.len().min(at + 1 + following);
            let values = joined.map(String::from).into_iter().chain(words[at + 1..end].to_vec());
            options.push(LauncherOption {
                name: name.into(),
                values: values.collect(),
                words: at..end,
            });
            at = end;
        } else if word == ":" {
            at += 1;
        } else {
            at += usize::from(word == "--");
            program = program.or((at < words.len()).then_some(at));
            at += words[at..].iter().take_while(|word| *word != ":").count();
        }
    }
    (options, program)
}
