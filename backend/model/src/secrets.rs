//! The one list of what is secret. The preload library compiles this file too, so it uses only
//! `core`.

const PARTS: [&str; 10] = [
    "TOKEN",
    "SECRET",
    "PASSW",
    "PASSPHRASE",
    "CREDENTIAL",
    "APIKEY",
    "AUTHKEY",
    "COOKIE",
    "UUID",
    "PRECONDITION_TRANSPORTS",
];
/// Only as whole words, since `UCX_IB_PKEY` is tuning.
const WORDS: [&str; 9] =
    ["KEY", "KEYS", "PASS", "AUTH", "AUTHORIZATION", "CRED", "CREDS", "JWT", "PAT"];
/// A name with one of these endings says how large a secret is, as `FI_MR_KEY_SIZE` does.
const SIZES: [&str; 2] = ["SIZE", "LEN"];
/// A name with one of these endings says where a secret is, as `SSH_AUTH_SOCK` does.
const PLACES: [&str; 5] = ["FILE", "PATH", "DIR", "HOME", "SOCK"];
/// Shorter values would match innocent text.
pub const SHORTEST_VALUE: usize = 6;

fn words(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    name.split(|byte| !byte.is_ascii_alphanumeric())
}

fn is_among(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

fn ends_in(name: &[u8], endings: &[&str]) -> bool {
    words(name).next_back().is_some_and(|last| is_among(last, endings))
}

/// Whether a variable, option or field of this name holds a secret.
pub fn is_secret_name(name: &[u8]) -> bool {
    let holds = |part: &&str| name.windows(part.len()).any(|window| is_among(window, &[part]));
    PARTS.iter().any(holds) || !ends_in(name, &SIZES) && words(name).any(|w| is_among(w, &WORDS))
}

/// The password in `scheme://user:password@host`, or the token that stands there alone.
fn in_url(value: &[u8]) -> Option<&[u8]> {
    let start = value.windows(3).position(|window| window == b"://")? + 3;
    let authority = value[start..].split(|&byte| byte == b'/').next()?;
    let account = &authority[..authority.iter().rposition(|&byte| byte == b'@')?];
    account.splitn(2, |&byte| byte == b':').last()
}

/// The parts of a variable's value that must appear nowhere. A launcher may echo one line of a
/// value that has several.
pub fn secrets_in<'a>(name: &[u8], value: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let is_secret = is_secret_name(name) && !ends_in(name, &PLACES);
    let secret = if is_secret { Some(value) } else { in_url(value) };
    let lines = secret.into_iter().flat_map(|secret| secret.split(|&byte| byte == b'\n'));
    lines.map(<[u8]>::trim_ascii).filter(|line| line.len() >= SHORTEST_VALUE)
}

/// Whether text has `token=...` or `https://user:password@host` in it.
pub fn holds_secret(text: &[u8]) -> bool {
    let is_assigned = |item: &[u8]| {
        item.iter().position(|&byte| byte == b'=').is_some_and(|at| is_secret_name(&item[..at]))
    };
    text.split(|byte| b",; &?".contains(byte)).any(is_assigned) || in_url(text).is_some()
}
