use std::io::Write;

use launchwatch_model::excerpt::{StackMessages, shorten};
use launchwatch_model::explain::{Catalogue, Ending};
use launchwatch_model::output::clean;
use proptest::prelude::*;

const RULE: &str = "--------------------------------------------------------------------------";
const SLURM: &str = "srun: error: Application launch failed: Unspecified error\n";
const FAILED: Ending = Ending { exit_code: Some(1), timed_out: false };

/// What applications print that looks like the stack's. None of it may be kept.
const LOOKALIKES: [&str; 16] = [
    "error: PRIVATE",
    "ERROR: cannot open PRIVATE",
    "WARNING: PRIVATE failed",
    "[2026-04-18T16:57:03.120] error: PRIVATE",
    "[rank3:12345] PRIVATE",
    "[step:100000] loss PRIVATE",
    "[train2.py:12345] PRIVATE",
    "[3] PRIVATE",
    "solver.c:12: error: PRIVATE",
    "solve(12).....: PRIVATE",
    "bash: line 3: PRIVATE: command not found",
    "+ srun ./wave --key PRIVATE",
    "Open MPI version 4.1, input PRIVATE",
    "MPIR_CVAR_NAME=PRIVATE",
    "launch failed on device PRIVATE",
    "./wave(PRIVATE+0x1f) [0x4027b4]",
];

fn kept(text: &str) -> String {
    let mut filter = StackMessages::default();
    filter.push(text.as_bytes());
    filter.finish()
}

#[test]
fn cleaning_leaves_plain_lines() {
    let text =
        "\u{feff}\x1b[1;31ma\x1b[0m\0\x1b]0;title\x07\tb\r\n10%\r20%\r\r\n\x1b(Bé\u{9b}\x1b[";
    assert_eq!(clean(text), "a\tb\n10%\n20%\né");
}

#[test]
fn the_application_s_lines_are_dropped_even_between_its_own_rules() {
    for line in LOOKALIKES {
        assert_eq!(
            kept(&format!("{line}\n{RULE}\n{line}\n{RULE}\n{SLURM}{line}")),
            SLURM,
            "{line}"
        );
    }
}

#[test]
fn unknown_messages_are_kept_by_their_prefix_or_banner() {
    for text in [
        "3: [n11:20417] pmix_client.c:7: something new\n".to_owned(),
        "0.2s: job.exception type=exec MPI_Abort: Fatal error in PMPI_Init: new\n".to_owned(),
        "slurmstepd-n11: something new\n".to_owned(),
        "[1790000000.1] [n11:204 :0]  new.c:1  UCX  WARN  something new\n".to_owned(),
        "Fatal error in PMPI_Init: Other MPI error\nnew_step(12)....: something new\n".to_owned(),
        format!("{RULE}\nOpen MPI has found something new.\n\n  Local host: n11\n{RULE}\n"),
    ] {
        assert_eq!(kept(&format!("PRIVATE\n{text}PRIVATE\n")), text);
    }
}

#[test]
fn output_that_falls_inside_or_after_a_banner_is_dropped() {
    let opening = "ORTE has lost communication with a remote daemon.\n";
    let field = "  Remote daemon: [[7,0],1] on node n12\n";
    let whole = format!("{RULE}\n{opening}{field}{RULE}\n");
    for text in [
        format!("{RULE}\n{opening}step 7 energy PRIVATE\n{field}{RULE}\nThis is the PRIVATE one\n"),
        format!("PRIVATE{RULE}\n{opening}4: This is the PRIVATE one\n{field}{RULE}\n"),
        format!("{RULE}\nPRIVATE\n{RULE}\n{opening}{field}{RULE}\nPRIVATE\n{RULE}\n"),
    ] {
        assert_eq!(kept(&text), whole);
    }
    let cut_short =
        format!("{RULE}\n{opening}This is the PRIVATE one\nError: PRIVATE\n  Key: PRIVATE");
    assert_eq!(kept(&cut_short), format!("{RULE}\n{opening}{RULE}\n"));
}

#[test]
fn only_the_stack_s_part_of_a_shared_line_is_kept() {
    assert_eq!(kept(&format!("PRIVATE...{SLURM}")), SLURM);
}

#[test]
fn echoed_arguments_variables_and_secrets_are_hidden() {
    for (line, left) in [
        ("[mpiexec@n11] Launch arguments: ssh n12 ./wave PRIVATE", "Launch arguments:"),
        ("[n11:20417] plm:rsh: final template argv: PRIVATE", "plm:rsh"),
        ("srun: remote command    : `./wave PRIVATE'", "remote command"),
        ("srun: export              : ALL,a=PRIVATE", "export"),
        ("slurmstepd: error: execve(): app: No such file", "app: No such file"),
        (
            "slurmstepd: error: execve(): ./wave -i PRIVATE: No such file",
            "./wave [hidden]: No such",
        ),
        ("[proxy:0@n11] x (y.c:1): execvp error on file ./wave PRIVATE (No such file)", "(No such"),
        ("srun: error: bad DB_URL=PRIVATE and UCX_TLS=rc", "UCX_TLS=rc"),
        ("srun: error: bad HOME_DIR=\"a PRIVATE\"", "HOME_DIR"),
        ("srun: error: bad SLURM_JWT=PRIVATE here", "here"),
        ("[n11:20417] OMPI_MCA_orte_precondition_transports=PRIVATE", "OMPI_MCA"),
        ("srun: unrecognized option '--api-key=PRIVATE'", "--api-key"),
        ("srun: error: near --password PRIVATE here", "here"),
        ("slurmstepd: error: pyxis: docker://me:PRIVATE@registry/image failed", "failed"),
    ] {
        let text = kept(line);
        assert!(!text.contains("PRIVATE") && text.contains(left), "{line} became {text}");
    }
    let banner = format!(
        "{RULE}\nThere are not enough slots available in the system to satisfy the 8\n\
         slots that were requested by the application:\n\n  ./wave --the input is PRIVATE\n\n  \
         Command line: mpirun ./wave PRIVATE\nExecutable: ./wave PRIVATE\n{RULE}\n"
    );
    assert!(!kept(&banner).contains("PRIVATE"), "{}", kept(&banner));
}

#[test]
fn a_flood_of_messages_is_bounded_and_loses_neither_a_late_error_nor_the_end() {
    let mut filter = StackMessages::default();
    let flood = |filter: &mut StackMessages| {
        for number in 0..5000 {
            let word: String = format!("{number}").bytes().map(|it| (it + 49) as char).collect();
            filter.push(format!("[n11:20417] mca: base: opened {word}\n").as_bytes());
        }
    };
    flood(&mut filter);
    filter.push(SLURM.as_bytes());
    flood(&mut filter);
    filter.push(&vec![b'x'; 1 << 20]);
    filter.push(b"\nsrun: the end");
    let text = filter.text();
    assert!(text.len() < 66_000 && text.contains(SLURM) && text.contains("srun: the end\n"));
    assert!(text.ends_with(" more messages left out]\n"));
    assert_eq!(text, filter.finish());
}

#[test]
fn a_message_after_a_hole_in_the_file_is_read() {
    assert_eq!(kept(&("\0".repeat(100_000) + SLURM)), SLURM);
}

#[test]
fn shortening_keeps_start_errors_and_end() {
    let filler = "step done\n".repeat(5000);
    let text = format!("first\n{filler}{SLURM}{filler}last\n");
    let short = shorten(&text, 1000);
    assert!(short.starts_with("first\n") && short.contains(SLURM) && short.ends_with("last\n"));
    assert!((900..=1000).contains(&short.len()), "{}", short.len());
    assert_eq!(shorten(&text, text.len()), text);
}

#[test]
fn nul_bytes_inside_a_colour_code_or_a_line_end_change_nothing() {
    let wide: String = "\x1b[31mred\r\n".chars().flat_map(|c| [c, '\0']).collect();
    assert_eq!(clean(&wide), "red\n");
}

/// Examples from the catalogue, each after some lines of the application's.
fn launch_output() -> impl Strategy<Value = String> {
    let catalogue = Catalogue::builtin();
    // A language runtime's report is the application's own output.
    let of_stack = catalogue.signatures().filter(|it| it.id != "runtime-crash");
    let examples: Vec<String> = of_stack.map(|it| it.example.clone()).collect();
    let filler = (0..60_usize).prop_map(|lines| "step 12 residual 1e-7 PRIVATE\n".repeat(lines));
    let part = (filler, prop::sample::select(examples));
    let parts = prop::collection::vec(part, 1..5);
    parts.prop_map(|parts| parts.iter().map(|(a, b)| format!("{a}{}\n", b.trim_end())).collect())
}

fn odd_text() -> impl Strategy<Value = String> {
    let pieces = [
        "\n",
        "\r",
        "\0",
        "\x1b",
        "[",
        "]",
        "[[",
        ":",
        ": ",
        " ",
        "é",
        "\u{fffd}",
        "(",
        ")",
        "=",
        "12",
        "20417",
        "n11",
        "@",
        "/",
        ".c",
        "Sat ",
        "Apr ",
        "<stderr>:",
        "srun: ",
        "error: ",
        "execve(): ",
        "App: ",
        "Host: ",
        "\"",
        "--key ",
        "://",
        RULE,
        "ORTE has lost communication with a remote",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..60).prop_map(|it| it.concat())
}

proptest! {
    #[test]
    fn the_filter_keeps_the_verdict_and_nothing_private(text in launch_output()) {
        let catalogue = Catalogue::builtin();
        let (whole, filtered) = (catalogue.explain(&text, FAILED), catalogue.explain(&kept(&text), FAILED));
        prop_assert!(!kept(&text).contains("PRIVATE"));
        prop_assert_eq!((whole.outcome, whole.stage), (filtered.outcome, filtered.stage));
    }

    #[test]
    fn shortening_keeps_the_verdict(text in launch_output(), limit in 1800..3000_usize) {
        let (catalogue, short) = (Catalogue::builtin(), shorten(&text, limit));
        let (whole, cut) = (catalogue.explain(&text, FAILED), catalogue.explain(&short, FAILED));
        prop_assert!(short.len() <= limit);
        prop_assert_eq!((whole.outcome, whole.signature), (cut.outcome, cut.signature));
    }

    #[test]
    fn how_the_bytes_arrive_changes_nothing(text in launch_output(), size in 1..200_usize) {
        let text = text.replace('\n', "\r\n");
        let catalogue = Catalogue::builtin();
        let (mut filter, mut reader) = (StackMessages::default(), catalogue.reader());
        for piece in text.as_bytes().chunks(size) {
            filter.push(piece);
            reader.write_all(piece).unwrap();
        }
        prop_assert_eq!(filter.finish(), kept(&text));
        prop_assert_eq!(reader.finish(FAILED), catalogue.explain(&text, FAILED));
    }

    #[test]
    fn any_text_comes_out_clean_and_within_its_limit(text in odd_text(), limit in 0..200_usize) {
        let cleaned = clean(&text);
        prop_assert!(!cleaned.contains(|c: char| c.is_control() && c != '\n'));
        prop_assert_eq!(clean(&cleaned), cleaned.clone());
        prop_assert!(shorten(&text, limit).len() <= limit);
        prop_assert!(!kept(&text).contains(['\x1b', '\0', '\r']));
        if let Some(line) = Catalogue::builtin().explain(&text, FAILED).line {
            prop_assert!(cleaned.lines().any(|it| it == line));
        }
    }
}
