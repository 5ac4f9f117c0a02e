//! The help banners of Open MPI, PRRTE and PMIx: prose and fields between two dashed rules.
//! Applications draw rules too, so a banner is known by its words.

use super::label;

pub(crate) const USUAL_WIDTH: usize = 74;
const DAEMON_WIDTH: usize = 60;

const SUBJECTS: [&str; 12] = [
    "Open MPI", "Open RTE", "OMPI", "ORTE", "PRTE", "PRRTE", "PMIx", "mpirun", "mpiexec",
    "prterun", "orterun", "prun",
];
const VERBS: [&str; 18] = [
    "was",
    "has",
    "had",
    "tried",
    "failed",
    "detected",
    "could",
    "cannot",
    "does",
    "did",
    "noticed",
    "encountered",
    "received",
    "requires",
    "found",
    "attempted",
    "daemon",
    "is",
];
/// Phrases of the help files that applications have no reason to print.
const SIGNS: [&str; 12] = [
    "  Local host: ",
    "MCA param",
    "our MPI job",
    "Open MPI developer",
    "Please check for a typo",
    "  Directive: ",
    "  Qualifier: ",
    "  Modifier: ",
    "  Policy: ",
    "Mapping policy: ",
    "ompi-server",
    "MPI point-to-point",
];
const SMALL_WORDS: [&str; 40] = [
    "a", "an", "and", "are", "as", "be", "been", "but", "by", "can", "check", "for", "from", "has",
    "have", "if", "in", "is", "it", "may", "must", "no", "not", "on", "or", "please", "that",
    "the", "there", "this", "to", "use", "was", "we", "were", "which", "will", "with", "you",
    "your",
];
/// Fields of one word that mean something even when the banner around them is cut short.
const NAME_FIELDS: [&str; 9] = [
    "Host",
    "Local host",
    "Remote host",
    "Peer host",
    "Node",
    "Framework",
    "Component",
    "my node",
    "target node",
];
/// The other fields that help files print at the margin.
const MARGIN_FIELDS: [&str; 5] = ["Module", "Executable", "Error", "Error name", "Error code"];

/// The width of the rule that a line is, in the range that the stack draws. The usual one also
/// counts at the end of a line that the application had not finished.
pub(crate) fn rule_width(text: &str) -> Option<usize> {
    let text = text.trim_ascii_end();
    let width = text.bytes().rev().take_while(|&byte| byte == b'-').count();
    (width == USUAL_WIDTH || width == text.len() && (50..=80).contains(&width)).then_some(width)
}

/// Whether lines between two rules of this width are a banner, though its opening is new to us.
pub(crate) fn is_unlisted(lines: &str, width: usize) -> bool {
    let mut bodies = lines.lines().map(|line| label::split(line).body);
    let Some(first) = bodies.next() else { return false };
    let mut opening = first;
    for lead in ["WARNING: ", "ERROR: ", "An ", "A ", "The "] {
        opening = opening.strip_prefix(lead).unwrap_or(opening);
    }
    let verb = SUBJECTS.iter().find_map(|subject| opening.strip_prefix(subject)?.split(' ').nth(1));
    let is_signed = |body: &str| SIGNS.iter().any(|sign| body.contains(sign));
    [USUAL_WIDTH, DAEMON_WIDTH].contains(&width)
        && (verb.is_some_and(|verb| VERBS.contains(&verb))
            || is_prose(first) && (is_signed(first) || bodies.any(is_signed)))
}

/// The lines of a banner that are the stack's, since other ranks' output can fall among them.
/// Without both rules nothing shows where it ends, so only its first sentence and known fields
/// count.
pub(crate) fn own_lines(lines: &str, framed: bool) -> impl Iterator<Item = &str> {
    let mut previous: Option<&str> = None;
    let mut in_first_sentence = true;
    lines.lines().filter(move |line| {
        let body = label::split(line).body;
        let text = body.trim();
        if text.is_empty() {
            return framed;
        }
        let is_own = previous.is_none_or(|previous| {
            let field = field_name(text);
            let indented = body.starts_with("  ") || body.starts_with('\t');
            let is_value = previous.ends_with(':') && !text.contains(' ');
            if indented && previous.ends_with("application:") {
                // The program's name; more words would be its arguments.
                return is_value;
            }
            let is_one_word = text.split_once(':').is_some_and(|(_, it)| !it.trim().contains(' '));
            field.is_some_and(|name| {
                is_one_word && NAME_FIELDS.contains(&name)
                    || framed && MARGIN_FIELDS.contains(&name)
            }) || (framed || in_first_sentence) && (is_prose(text) || ends(previous, text))
                || indented && (is_value || framed && (field.is_some() || is_result(text)))
        });
        if is_own {
            previous = Some(text);
            in_first_sentence &= !text.ends_with(['.', ':']) && !text.contains(". ");
        }
        is_own
    })
}

/// `Local host` in `Local host: cn04`.
pub(crate) fn field_name(text: &str) -> Option<&str> {
    let name = text.split_once(':')?.0.trim();
    let is_label = name.starts_with(|c: char| c.is_ascii_uppercase() || c == '#')
        || ["node", "host", "hostfile", "my node", "target node"].contains(&name);
    (is_label && name.len() <= 44 && !name.contains('=')).then_some(name)
}

fn is_result(text: &str) -> bool {
    text.starts_with("--> Returned") || text.ends_with(" failed") && text.split(' ').count() <= 3
}

/// Whether text is the few last words of a sentence that the line before left open.
fn ends(previous: &str, text: &str) -> bool {
    !previous.ends_with('.') && text.ends_with(['.', ':']) && !text.contains('=')
}

/// Running English, which results and log lines seldom are.
fn is_prose(text: &str) -> bool {
    let (mut words, mut plain, mut small) = (0, 0, 0);
    for word in text.split_ascii_whitespace() {
        let word = word.trim_matches(|c: char| c.is_ascii_punctuation() && c != ':');
        words += 1;
        plain += usize::from(word.bytes().all(|b| b.is_ascii_alphabetic() || b"'-/".contains(&b)));
        small += usize::from(SMALL_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word)));
    }
    words >= 4 && small >= 1 && plain * 10 >= words * 7
}
