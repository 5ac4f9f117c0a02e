//! The programs whose children may be out of the library's sight, though `exec` never sees them start.

use crate::shared::environment::{environment, variable};
use crate::shared::file::{File, assignments, joined, parent, resolved};
use crate::shared::libraries::find_object;
use crate::shared::text::lists;
use crate::{library, sys};

/// They hand their environment to a job of its own.
pub const SUBMITTERS: &str = "sbatch qsub bsub";
const NT_GO_BUILD_ID: u32 = 4;
/// Apptainer shows a container the home directory, unless given one of these options.
const ISOLATING_OPTIONS: &str = "--contain* --no-home* --no-mount* --home* --compat* --oci*";
const ISOLATING_LETTERS: &[u8] = b"cCH";
/// The same as variables, after `APPTAINER_` or `SINGULARITY_`.
const ISOLATING_VARIABLES: &str = "CONTAIN CONTAINALL NO_HOME NO_MOUNT HOME COMPAT OCI";

/// Most container runtimes are written in Go, which starts programs without the C library.
pub fn may_start_container<'a>(program: &[u8], words: impl Iterator<Item = &'a [u8]>) -> bool {
    if lists("apptainer singularity", program) {
        return apptainer_shows_library(program, words) != Some(true);
    }
    // The first object is the program.
    find_object(|object| Some(object.note(b"Go\0\0", NT_GO_BUILD_ID).is_some())) == Some(true)
}

#[inline(never)]
fn apptainer_shows_library<'a>(
    program: &[u8],
    mut words: impl Iterator<Item = &'a [u8]>,
) -> Option<bool> {
    let isolates = |word: &[u8]| match word {
        [b'-', b'-', ..] => lists(ISOLATING_OPTIONS, word),
        [b'-', letters @ ..] => {
            let mut letters = letters.iter().take_while(|letter| letter.is_ascii_alphabetic());
            letters.any(|letter| ISOLATING_LETTERS.contains(letter))
        }
        _ => false,
    };
    let asks_for_isolation = |(name, _): (&[u8], _)| {
        let rest = name.strip_prefix(b"APPTAINER_").or(name.strip_prefix(b"SINGULARITY_"));
        rest.is_some_and(|rest| lists(ISOLATING_VARIABLES, rest))
    };
    let home = joined(&[variable("HOME")?]);
    let is_within = |path: &[u8], home: &[u8]| {
        path.strip_prefix(home).is_some_and(|rest| rest.starts_with(b"/"))
    };
    let is_in_home = is_within(library::path()?.bytes(), home.bytes())
        && is_within(resolved(library::path()?)?.bytes(), resolved(&home)?.bytes());

    let (installed, mut buffer) = (sys::link_target(c"/proc/self/exe"), [0; 32 << 10]);
    let conf = [parent(parent(installed.bytes())?)?, b""].into_iter().find_map(|prefix| {
        File::open(&joined(&[prefix, b"/etc/", program, b"/", program, b".conf"]))
    });
    let conf = conf.map(|file| file.read(0, &mut buffer)).unwrap_or_default();
    let mounts_home = !assignments(conf).any(|line| line == (b"mount home", b"no"));
    Some(
        is_in_home && mounts_home && !words.any(isolates) && !environment().any(asks_for_isolation),
    )
}
