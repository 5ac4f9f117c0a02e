//! What leaves the node has only the launch stack's words, its hosts and its subjects.

use launchwatch_model::excerpt::{StackMessages, daemon_line};
use launchwatch_model::explain::{Catalogue, Ending};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const RULE: &str = "--------------------------------------------------------------------------";
const OPENING: &str = "ORTE has lost communication with a remote daemon.";
const FAILED: Ending = Ending { exit_code: Some(1), timed_out: false };

/// Lines that begin like the stack's, with `{}` for what the application says.
const IMITATIONS: [&str; 28] = [
    "[cn01:12345] {}",
    "3: [cn01:12345] error: {}",
    "[walnut:12345] MPI_Send of {}",
    "[cn01:12345] PMIX ERROR: {}",
    "[cn01:12345] *** An error occurred in MPI_Send {}",
    "[cn01:12345] [ 1] {}",
    "[cn01:12345] [ 1] ./wave({}+0x1f)[0x4027b4]",
    "[cn01][[71,1],0][{}] failed",
    "[1790000000.1] [cn01:12345:0] a.c:1 UCX ERROR {}",
    "[cn01:mpi_rank_3][{}]",
    "[mpiexec@cn01] {}",
    "[{}]<stdout>:srun: error: done",
    "srun: {}",
    "srun: error: Node failure on cn01 {}",
    "half a line slurmstepd: error: {}",
    "[2026-04-18T16:57:03.120] error: slurm {}",
    "mpirun: {}",
    "ssh: {}",
    "Abort({})",
    "Abort(1) on node 0: application called MPI_Abort(MPI_COMM_WORLD, 1) {}",
    "Fatal error in MPI_Init: Other MPI error\nsolve(12).....: {}",
    "MPI_Solve(12).....: {}",
    " 3 0x00000000004027b4 main()  {}",
    "=   PID {}",
    "libfabric:{}",
    "bash: {}: mpirun: command not found",
    "mpirun noticed that {}",
    "./wave: error while loading shared libraries: libz.so.1: cannot open {}",
];
/// What other ranks print while a banner is being written.
const IN_BANNERS: [&str; 7] = [
    "{}",
    "This is the result for {} and it is not good.",
    "and so has {}.",
    "  Result: {}",
    "Error: {}",
    "  --> Returned {}",
    "  {} failed",
];

fn filtered(mut filter: StackMessages, text: &str) -> String {
    filter.push(text.as_bytes());
    filter.finish()
}

fn kept(text: &str) -> String {
    filtered(StackMessages::default(), text)
}

fn banner(lines: &str) -> String {
    format!("{RULE}\n{lines}\n{RULE}\n")
}

#[test]
fn a_line_with_only_a_host_and_a_process_id_is_wholly_the_stack_s_or_dropped() {
    for said in ["patient 4711 has a glioma", "error: Okafor failed", "compiled epoch 3", "4711"] {
        assert_eq!(kept(&format!("[cn01:12345] {said}\n")), "");
    }
    let own = "[cn01:12345] Local abort before MPI_INIT completed\n";
    assert_eq!(kept(own), own);
}

#[test]
fn after_a_firm_prefix_other_words_are_masked() {
    for (line, left) in [
        ("srun: error: patient 4711 has a glioma", "srun: error: … has a …"),
        ("srun: error: Okafor: 078-05-1120 at 10.0.0.12", "srun: error: …: … at 10.0.0.12"),
        ("mpirun: Пациент 患者 failed", "mpirun: … failed"),
        ("srun: error: bad open-sesame-99, or aB3dE7fG9", "srun: error: bad …, or …"),
        ("srun: error: bad 0123456789abcdef0123456789abcdef", "srun: error: bad …"),
        ("okafor@n12: Permission denied (publickey).", "…@n12: Permission denied (publickey)."),
    ] {
        assert_eq!(kept(line).trim_end(), left);
    }
}

#[test]
fn prose_in_a_banner_is_dropped_even_if_the_stack_has_all_its_words() {
    for line in ["The private results for epoch 3 are in balance.", "  Energy: 1234.5"] {
        assert_eq!(kept(&banner(&format!("{OPENING}\n{line}"))), banner(OPENING));
    }
}

#[test]
fn hosts_addresses_libraries_and_subjects_stay() {
    for text in [
        "slurmstepd-walnut: error: *** STEP 5120.0 ON oak7 CANCELLED AT 2026-04-18T17:57:03 ***\n",
        "srun: error: Task launch for StepId=51.0 failed on node walnut: Unspecified error\n",
        "srun: error: oak[04-05]: tasks 0-3: Killed\n",
        "slurmstepd: error:  mpi/pmix_v5: pmixp_p2p_send: x1001c0s1b0n0 [0]: send failed\n",
        "[proxy:0@oak1] HYDU_sock_connect: unable to connect from \"oak1\" to \"walnut\"\n",
        "[prterun-walnut-71@1,0]<stderr>: UCX  ERROR no route to fe80::ba:cafe, 0c:42:ab:00\n",
        "[oak1:12345] [ 2] /usr/lib64/libnetcdf.so.19(+0x1f)[0x7f10c0a21e05]\n",
        "slurmstepd: error: execve(): /u/okafor/gromacs: No such file or directory\n",
        "slurmstepd: error: couldn't chdir to `/vast/thesis': No: going to /tmp instead\n",
        "./gromacs: symbol lookup error: /vast/libxdr.so: undefined symbol: zgemmt_\n",
        "srun: unrecognized option '--frobnicate'\n",
        &banner("PRTE was unable to open the hostfile:\n    /vast/myhosts"),
        &banner(&format!("{OPENING}\n  Remote daemon: [prterun-walnut-71@0,1] on node walnut")),
    ] {
        assert_eq!(kept(text), text);
    }
}

#[test]
fn a_site_s_words_and_its_prefixed_lines_stay() {
    let file = r#"
        prefixes = ["MLSL:"]
        [[signature]]
        id = "quokka"
        title = "The quokka is down"
        match = ["quokka is down"]
        explanation = ""
        advice = ""
        example = "srun: error: quokka is down"
    "#;
    let site = Catalogue::with_site_files(&[("site.toml".into(), file.into())]).unwrap();
    let text = "srun: error: quokka is down\nMLSL: wombat\n";
    assert_eq!(filtered(StackMessages::for_site(&site), text), text);
    assert_eq!(kept(text), "srun: error: … is down\n");
}

#[test]
fn no_example_of_the_catalogue_loses_a_word() {
    for signature in Catalogue::builtin().signatures() {
        let text = kept(&signature.example);
        assert!(!text.contains('…'), "run scripts/vocabulary for {text}");
    }
}

#[test]
fn a_daemon_s_line_has_nothing_that_a_user_supplied() {
    for (line, left) in [
        ("error: couldn't chdir to `/runs/open the file': No", "error: couldn't chdir to `…': No"),
        ("error: execve(): private: Permission denied", "error: execve(): …: Permission denied"),
        ("error: execve(): /opt/7/orted: No such file", "error: execve(): …orted: No such file"),
        (
            "error: Could not open stdout file /a/4711: No",
            "error: Could not open stdout file …: No",
        ),
        ("error: bad dir=../private, name hunter2", "error: bad dir=…, name …"),
        ("error: bad value \"open 4711", "error: bad value \"…"),
    ] {
        assert_eq!(daemon_line(line), left);
    }
    for line in [
        "error: Munge decode failed: Invalid credential",
        "[5120.0] error: *** STEP 5120.0 ON oak7 CANCELLED AT 2026-04-18T17:57:03 ***",
        "error: slurm_set_addr: Unable to resolve \"oak7\"",
        "error:  mpi/pmix_v5: pmixp_coll_ring_log: oak7 [0]: pmixp_coll_ring.c:826: wait contrib: elm",
    ] {
        assert_eq!(daemon_line(line), line);
    }
}

#[test]
fn a_daemon_s_line_keeps_its_signature_and_nodes() {
    let catalogue = Catalogue::builtin();
    let read = |line: &str| {
        let verdict = catalogue.explain(&format!("slurmd: n7: {line}"), FAILED);
        (verdict.signature, verdict.nodes)
    };
    for example in catalogue.signatures().flat_map(|signature| signature.example.lines()) {
        if let Some(("slurmstepd" | "slurmd" | "srun", line)) = example.split_once(": ") {
            assert_eq!(read(&daemon_line(line)), read(line), "{}", daemon_line(line));
        }
    }
}

/// No word of the stack's has `zq` in it.
fn private_text() -> impl Strategy<Value = String> {
    let word = "[A-Za-z]{1,4}zq[a-zé]{1,5}[0-9]{0,3}";
    let joint = "( |, |: |=|/|_|\\.| is | has the | '|\\()";
    prop::string::string_regex(&format!("(the |/){word}({joint}{word}){{0,3}}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(12), cases: 64, ..Default::default() })]

    #[test]
    fn no_imitation_carries_a_private_word_out(said in private_text()) {
        for form in IMITATIONS {
            let text = kept(&form.replace("{}", &said));
            prop_assert!(!text.contains("zq"), "{text}");
        }
        let line = daemon_line(&format!("error: execve(): {said}: No such file or directory"));
        prop_assert!(!line.contains("zq"), "{line}");
    }

    #[test]
    fn no_banner_carries_a_private_word_out(
        said in private_text(),
        form in prop::sample::select(IN_BANNERS.to_vec()),
        place: prop::sample::Index,
    ) {
        for signature in Catalogue::builtin().signatures().filter(|found| found.example.starts_with(RULE)) {
            let (mut lines, line) = (Vec::from_iter(signature.example.lines()), form.replace("{}", &said));
            lines.insert(place.index(lines.len()), &line);
            let text = kept(&lines.join("\n"));
            prop_assert!(!text.contains("zq"), "{text}");
        }
    }
}
