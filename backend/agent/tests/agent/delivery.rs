//! Reports arrive once, whatever happens to the server or the disk, and the launch never waits.

use std::sync::Arc;

use crate::mock::{Mock, Mood};
use crate::site::{Site, eventually, until};

const DOWN: Mood = Mood::Answering("502 Bad Gateway", "");
/// `flush` without a server only waits until every report is spooled.
const SETTLE: &str = "LAUNCHWATCH_URL= launchwatch-agent flush; true";

fn spool_launches(site: &Site, count: usize) {
    for code in 0..count {
        site.succeed(&format!("LAUNCHWATCH_URL= $run sh -c 'exit {code}'; {SETTLE}"));
    }
}

#[test]
fn reports_wait_out_an_outage_and_arrive_once() {
    let site = Site::new();
    site.server.set(DOWN);
    site.succeed("for i in 1 2 3 4 5 6 7 8; do $run true & done; wait");
    assert!(site.fail("launchwatch-agent flush").contains("0 delivered, 8 waiting"));
    site.server.set(Mood::Storing);
    site.succeed("launchwatch-agent flush & launchwatch-agent flush; wait");
    assert_eq!((site.server.stored().len(), site.launches().len()), (8, 8));
    assert!(site.spooled().is_empty());
}

#[test]
fn the_next_launch_delivers_what_was_left() {
    let site = Site::new();
    spool_launches(&site, 2);
    site.succeed("$run true");
    eventually("all three", || site.launches().len() == 3);
}

#[test]
fn a_long_launch_tries_again_by_itself() {
    let site = Site::with_mpi();
    site.server.set(Mood::BusyOnce);
    let mut launch = site.line(&format!("$run mpirun ./app '{}'", until("go"))).spawn().unwrap();
    site.wait_for("ok");
    site.write("go", "");
    launch.wait().unwrap();
}

#[test]
fn a_server_that_never_answers_holds_up_neither_the_launch_nor_its_reader() {
    let site = Site::new();
    site.server.set(Mood::Silent);
    // The request would last 20 seconds.
    for job in ["", "SLURM_JOB_ID=5"] {
        assert_eq!(
            site.succeed(&format!("{job} timeout 15 sh -c '$run echo done | cat'")),
            "done\n"
        );
    }
    assert!(site.fail("launchwatch-agent flush --timeout 4s").contains("2 waiting"));
}

#[test]
fn inside_a_job_a_failure_is_spooled_before_the_script_can_end() {
    let site = Site::with_mpi();
    let line = "SLURM_JOB_ID=5 LAUNCHWATCH_URL= DIE_IN_INIT=9 $run mpirun ./app";
    // The first launch fills the cache, which on a busy machine can outlast the wait.
    site.succeed(&format!("{line}; {SETTLE}; rm .local/state/launchwatch/spool/*"));
    assert!(
        site.succeed(&format!("{line}; cat .local/state/launchwatch/spool/*; true"))
            .contains("\"exit_code\":9")
    );
}

#[test]
fn inside_a_job_the_last_report_is_delivered_before_the_script_can_end() {
    let site = Site::with_mpi();
    let line = "SLURM_JOB_ID=5 $run mpirun ./app; cd .local/state/launchwatch; ls spool; cat trouble*; true";
    // A machine so busy that the wait runs out says so, and the next launch finds the server again.
    eventually("a launch that the server answers in time", || {
        site.succeed("launchwatch-agent flush");
        let left = site.succeed(line);
        assert!(left.is_empty() || left.contains("did not answer within"), "{left}");
        left.is_empty()
    });
    assert_eq!(site.launches().pop().unwrap()["exit_code"], 0);
}

#[test]
fn a_full_spool_drops_the_oldest_and_counts_them() {
    let site = Site::new();
    site.configure("spool_max_reports = 3");
    spool_launches(&site, 10);
    assert!(site.fail("launchwatch-agent doctor").contains("3 waiting, 0 refused, 7 dropped"));
    site.succeed("launchwatch-agent flush");
    let numbers =
        |field| site.launches().iter().map(|it| it[field].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(numbers("exit_code"), [7, 8, 9]);
    assert_eq!(numbers("dropped_reports").iter().sum::<u64>(), 7);
}

#[test]
fn nothing_is_lost_to_an_answer_that_is_no_receipt() {
    let site = Site::new();
    spool_launches(&site, 1);
    let answers = [
        (Mood::Answering("401 No", r#"{"detail": "revoked"}"#), "refused the token (401): revoked"),
        (Mood::Answering("200 OK", "<h1>Please sign in</h1>"), "answered 200 and stored nothing"),
        (Mood::Answering("307 Moved\r\nlocation: /elsewhere", ""), "answered 307"),
    ];
    for (mood, complaint) in answers {
        site.server.set(mood);
        assert!(site.fail("launchwatch-agent flush").contains(complaint));
    }
    site.server.set(Mood::BusyOnce);
    assert_eq!(site.succeed("launchwatch-agent flush"), "1 delivered, 0 waiting\n");
}

#[test]
fn a_damaged_or_refused_report_is_set_aside_and_holds_up_no_other() {
    let site = Site::new();
    spool_launches(&site, 3);
    let files = site.spooled();
    std::fs::write(&files[0], "{\"cluster\": \"al").unwrap();
    std::fs::write(&files[1], "{\"cluster\": \"alpha\"}").unwrap();
    let said = site.fail("launchwatch-agent flush");
    assert!(said.contains("damaged") && said.contains("missing field"), "{said}");
    assert_eq!((site.launches().len(), site.spooled().len()), (1, 2));
    site.succeed("launchwatch-agent flush");
}

#[test]
fn a_report_that_the_server_chokes_on_holds_up_no_other() {
    let site = Site::new();
    spool_launches(&site, 4);
    site.server.set(Mood::Answering("500 Oops", ""));
    assert!(site.fail("launchwatch-agent flush").contains("0 delivered, 4 waiting"));
    site.server.set(Mood::ChokingOn(0));
    let said = site.fail("launchwatch-agent flush");
    assert!(said.contains("3 delivered, 0 waiting") && said.contains("answered 500"), "{said}");
    assert_eq!((site.launches().len(), site.spooled().len()), (3, 1));
}

#[test]
fn a_pause_that_the_server_asks_for_holds_for_later_launches() {
    let site = Site::new();
    site.server.set(Mood::Answering("503 Busy\r\nretry-after: 3000", "{}"));
    site.succeed("$run true");
    let files = || std::fs::read_dir(site.path(".local/state/launchwatch")).unwrap().flatten();
    eventually("the pause", || {
        files().any(|it| it.file_name().to_string_lossy().contains("retry"))
    });
    site.server.set(Mood::Storing);
    site.succeed(&format!("$run true; {SETTLE}"));
    assert_eq!(site.spooled().len(), 2);
}

#[test]
fn clusters_that_share_a_home_keep_each_others_reports() {
    let site = Site::new();
    site.server.set(Mood::OnlyFor("alpha"));
    site.succeed(&format!(
        "LAUNCHWATCH_URL= LAUNCHWATCH_CLUSTER=beta $run true; $run true; {SETTLE}"
    ));
    let said = site.succeed("launchwatch-agent flush");
    assert!(said.contains("0 waiting\n1 left for the cluster \"beta\""), "{said}");
    assert!(site.fail("LAUNCHWATCH_CLUSTER=beta launchwatch-agent flush").contains("1 waiting"));
    site.server.set(Mood::OnlyFor("beta"));
    site.succeed("launchwatch-agent flush");
    assert_eq!(site.launches().len(), 2);
}

#[test]
fn doctor_shows_an_error_until_it_is_over() {
    let site = Site::new();
    let shows = |error| site.succeed("launchwatch-agent doctor").contains(error);
    site.configure("broken");
    site.succeed("$run true");
    site.wait_for("ok");
    site.configure("");
    assert!(shows("agent.toml: line 1"));
    site.report_of("$run true");
    assert!(!shows("agent.toml: line 1"));

    site.server.set(Mood::OnlyFor("beta"));
    site.fail("$run true; launchwatch-agent flush");
    eventually("the refusal is noted", || {
        let is_note = |line: &str| line.contains("last error") && line.contains("not for that");
        site.fail("launchwatch-agent doctor").lines().any(is_note)
    });
    site.server.set(Mood::Storing);
    // The launch's own sender may yet be noting its failure.
    eventually("no error", || {
        site.succeed("launchwatch-agent flush");
        !shows("last error")
    });
}

#[test]
fn proxy_variables_are_not_obeyed() {
    let (site, proxy) = (Site::new(), Mock::start(None));
    let variables =
        ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].map(|it| format!("{it}={}", proxy.url));
    site.succeed(&format!("export {}; $run true; launchwatch-agent flush", variables.join(" ")));
    assert_eq!(site.launches().len(), 1);
}

#[test]
fn https_needs_the_sites_ca_file() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    let site = Site::reporting_to(Mock::start(Some(Arc::new(tls))));
    spool_launches(&site, 1);
    assert!(site.fail("launchwatch-agent flush").contains("certificate"));
    site.configure("ca_file = 'ca.pem'");
    site.write(".config/launchwatch/ca.pem", "not a certificate");
    assert!(site.fail("launchwatch-agent flush").contains("holds no certificate"));
    site.write(".config/launchwatch/ca.pem", &made.cert.pem());
    site.succeed("launchwatch-agent flush");
    assert_eq!(site.launches().len(), 1);
}

#[test]
fn with_no_room_on_any_disk_the_launch_is_untouched_and_still_reported() {
    let site = Site::with_mpi();
    let output = site.shell("ulimit -f 0; $run mpirun -n 2 ./app 'echo out; exit 4'");
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(4), &b"out\nout\n"[..], &b""[..])
    );
    eventually("the report", || site.launches().iter().any(|it| it["exit_code"] == 4));
}

#[test]
fn with_a_home_that_cannot_be_written_reports_wait_in_the_temporary_directory() {
    let site = Site::with_mpi();
    site.server.set(DOWN);
    let output = site
        .shell("export HOME=/proc; $run mpirun ./app 'echo out'; launchwatch-agent flush >&- 2>&-");
    assert_eq!((&*output.stdout, &*output.stderr), (&b"out\n"[..], &b""[..]));
    site.server.set(Mood::Storing);
    site.succeed("launchwatch-agent flush");
    assert_eq!(site.launches()[0]["outcome"], "ok");
}

#[test]
fn a_home_that_never_answers_delays_the_launch_only_briefly() {
    let site = Site::new();
    let line = "mkfifo stuck; LAUNCHWATCH_CONFIG=stuck timeout 30 $run echo started";
    assert_eq!(site.succeed(line), "started\n");
}
