//! Takes out of a stack message what it echoes of the user's: arguments, variables and secrets.

use crate::secrets::is_secret_name;

const HIDDEN: &str = "[hidden]";

/// After these comes a command line, an environment or PMI's data, to the end of the line.
const ECHOES: [&str; 20] = [
    "argv:",
    "argv[",
    "arguments:",
    "arguments being passed",
    "args:",
    "args[",
    "command line:",
    "cmd line:",
    "cmdline",
    "command:",
    "command :",
    "cmd:",
    "executing:",
    "launching:",
    "env[",
    "environment:",
    "exec list",
    "pmi command",
    "pmi response",
    "--exec ",
];
/// After these comes a program, and its arguments if the user quoted them with it; then the text
/// that ends the echo.
const PROGRAMS: [(&str, &str); 6] = [
    ("execve(): ", ": "),
    ("execvp error on file ", " ("),
    ("executable: ", "\n"),
    ("application name: ", "\n"),
    ("application: ", "\n"),
    ("app: ", "\n"),
];
/// Variables whose values a message may show, unless the name marks a secret.
const STACK_VARIABLES: [&str; 19] = [
    "OMPI_", "OPAL_", "PMIX_", "PMI_", "PRTE_", "UCX_", "UCC_", "I_MPI_", "FI_", "PSM", "MPICH_",
    "MPIR_", "MV2_", "MVP_", "HYDRA_", "HWLOC_", "SLURM_", "PBS_", "MPIEXEC_",
];

pub(crate) fn redact(line: &str) -> String {
    let line = without_arguments(line);
    let mut redacted = String::with_capacity(line.len());
    let mut previous = "";
    for piece in line.split_inclusive([' ', '\t']) {
        let word = piece.trim_ascii_end();
        if word.is_empty() {
            redacted.push_str(piece);
            continue;
        }
        match if is_secret_value(previous, word) { Some(0) } else { private_from(word) } {
            // A quoted value can hold spaces, so nothing after it is safe.
            Some(at) if word[at..].starts_with(['"', '\'']) => {
                return redacted + &word[..at] + HIDDEN;
            }
            Some(at) => redacted.extend([&word[..at], HIDDEN, &piece[word.len()..]]),
            None => redacted.push_str(piece),
        }
        previous = word;
    }
    redacted
}

fn without_arguments(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    let after = |cue: &str| lower.find(cue).map(|at| at + cue.len());
    if let Some(at) = ECHOES.into_iter().filter_map(after).min().or_else(|| srun_option(line))
        && !line[at..].trim().is_empty()
    {
        return format!("{} {HIDDEN}", line[..at].trim_end());
    }
    for (cue, closing) in PROGRAMS {
        let Some(at) = after(cue) else { continue };
        let end = line[at..].rfind(closing).map_or(line.len(), |end| at + end);
        let start = end - line[at..end].trim_start().len();
        if let Some(program) = line[start..end].trim_end().find(' ')
            && !line[start..].starts_with("bad interpreter")
        {
            return format!("{} {HIDDEN}{}", &line[..start + program], &line[end..]);
        }
        // The rest is the system's reason, though the program's name may look like a later cue.
        if closing == ": " && end < line.len() {
            break;
        }
    }
    line.to_owned()
}

/// `srun -v` lists its options, among them `--export` and `--comment`: `srun: name      : value`.
fn srun_option(line: &str) -> Option<usize> {
    let option = line.split_once("srun: ")?.1;
    let (name, value) = option.split_once(" : ")?;
    (name.len() <= 20 && !name.contains(':')).then_some(line.len() - value.len())
}

/// Where the private part of a word begins: a variable's value, or a password in a URL.
fn private_from(word: &str) -> Option<usize> {
    if let Some(at) = word.find("://")
        && word[at..].contains(['@', '?'])
    {
        return Some(at + 3);
    }
    word.match_indices('=').map(|(at, _)| at + 1).find(|&at| {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let name = word[..at - 1].rsplit(|c| !is_in_name(c)).next().unwrap_or_default();
        let is_variable = name.len() > 3 && !name.contains(|c: char| c.is_ascii_lowercase());
        let is_foreign = is_variable && !STACK_VARIABLES.iter().any(|it| name.starts_with(it));
        at < word.len() && (is_secret_name(name.as_bytes()) || is_foreign)
    })
}

/// Whether a word is the value after `--api-key`, `token:` or `Bearer`. Prose such as "Host key
/// verification" is not, and nor is what follows a function's name, as in `auth_g_create failed`.
fn is_secret_value(previous: &str, word: &str) -> bool {
    let is_option = previous.starts_with('-') && !previous.contains('=');
    let is_parameter = previous.contains('_') && word.contains(|c: char| c.is_ascii_digit());
    let name = match previous.strip_suffix(':') {
        Some(field) => field.rsplit(|c: char| !c.is_ascii_alphabetic()).next(),
        None => (is_option || is_parameter && !previous.contains('=')).then_some(previous),
    };
    name.is_some_and(|name| is_secret_name(name.as_bytes()))
        || previous.eq_ignore_ascii_case("bearer")
}
