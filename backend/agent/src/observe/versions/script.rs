//! Finds the programs that a shell script names, without running it.

use std::path::{Path, PathBuf};

use crate::shared::text::lists;
use crate::system::Variables;
use crate::system::files::source;
use crate::system::programs::{base_name, is_program, on_path};

const MAX_WORDS: usize = 400;
/// After any of these, the script's programs may load other libraries than they would here.
const CHANGES_LIBRARIES: &str = "module ml spack conda source . LD_LIBRARY_PATH=* PATH=*";

/// None if the file is no shell script, or does not say what it would load.
pub fn programs_in(script: &Path, environment: &Variables) -> Option<Vec<PathBuf>> {
    let text = source(script)?;
    let interpreter = text.lines().next().filter(|line| line.starts_with("#!"));
    let is_shell = |line: &str| line.split(' ').any(|word| base_name(word).ends_with("sh"));
    interpreter.map_or(!text.starts_with("\x7fELF"), is_shell).then_some(())?;
    let (mut variables, mut programs) = (environment.clone(), Vec::new());
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| line.split([' ', '\t', ';', '&', '|']));
    for word in words.filter(|word| !word.is_empty()).take(MAX_WORDS) {
        (!lists(CHANGES_LIBRARIES, word)).then_some(())?;
        let word = expand(&word.replace(['"', '\'', '{', '}'], ""), &variables);
        if let Some((name, value)) = word.split_once('=') {
            variables.insert(name.into(), value.into());
            continue;
        }
        // As in `$(dirname $0)/app`.
        let beside = || {
            Some(script.with_file_name(word.split_once(")/")?.1)).filter(|path| is_program(path))
        };
        programs.extend(
            on_path(&word).next().or_else(beside).and_then(|path| std::path::absolute(path).ok()),
        );
    }
    // The usual tools load no MPI, and asking about each would take long.
    programs.retain(|path| !path.starts_with("/usr/bin") && !path.starts_with("/bin"));
    programs.dedup();
    Some(programs)
}

fn expand(word: &str, variables: &Variables) -> String {
    let word = word.strip_prefix("~/").map_or(word.to_owned(), |rest| format!("$HOME/{rest}"));
    let mut pieces = word.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |expanded, piece| {
        let (name, rest) = piece.split_at(
            piece.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(piece.len()),
        );
        expanded + variables.get(name).map_or("", String::as_str) + rest
    })
}
