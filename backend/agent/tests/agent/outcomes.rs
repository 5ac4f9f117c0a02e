//! Each outcome, from the ranks' markers and without them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::site::{Site, until};

#[track_caller]
pub fn assert_has(report: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report[field], value, "{field} of {report:#}");
    }
}

fn phases(report: &Value) -> Vec<String> {
    let groups = report["progress"].as_array().unwrap().iter();
    groups.map(|it| format!("{} {}", it["ranks"], it["reached"]).replace('"', "")).collect()
}

#[test]
fn a_good_launch_of_many_ranks() {
    let report = Site::with_mpi().report_of("$run mpirun -n 48 ./app");
    let expected = json!({
        "outcome": "ok", "exit_code": 0, "observed": "communication", "tasks": 48,
        "launcher": "mpirun", "launcher_args": "-n 48", "program": "app", "cluster": "alpha",
    });
    assert_has(&report, expected);
    assert_eq!(report["versions"]["mpich"], "9.1rc2");
    assert_eq!(phases(&report), ["0-47 finalized"]);
    assert!(report["startup_ms"].is_u64() && report["builds"]["mpich"].is_string());
}

#[test]
fn worlds_of_one_fail_although_they_exit_well() {
    let report = Site::with_mpi().report_of("ALONE=1 $run mpirun -n 2 ./app");
    let expected = json!({"outcome": "failed", "exit_code": 0, "signature": "worlds-of-one"});
    assert_has(&report, expected);
}

#[test]
fn a_death_in_start_up_is_told_from_a_later_one() {
    let site = Site::with_mpi();
    let early = site.report_of("FAULTY_RANK=1 DIE_IN_INIT=3 $run mpirun -n 3 ./app");
    assert_has(&early, json!({"outcome": "failed", "exit_code": 3, "startup_ms": null}));
    assert_eq!(phases(&early), ["1 in_init", "0,2 finalized"]);
    let late = site.report_of("$run mpirun -n 3 ./app 'exit 3'");
    assert_has(&late, json!({"outcome": "app_error", "exit_code": 3, "stage": null}));
    assert_eq!(site.report_of("REFUSE_INIT=1 $run mpirun -n 2 ./app")["outcome"], "failed");
}

#[test]
fn a_hang_is_reported_while_it_lasts_and_revised_if_it_was_only_slow() {
    let site = Site::with_mpi();
    let mut launch =
        site.line("FAULTY_RANK=2 STALL_UNTIL=go $impatient mpirun -n 4 ./app").spawn().unwrap();
    crate::site::eventually("the hang", || {
        let is_stuck =
            |it: &Value| it["outcome"] == "hung" && it["progress"].as_array().unwrap().len() == 2;
        site.launches()
            .iter()
            .any(|it| is_stuck(it) && phases(it) == ["2 in_init", "0-1,3 finalized"])
    });
    site.write("go", "");
    assert!(launch.wait().unwrap().success());
    assert!(site.wait_for("ok")["startup_ms"].as_u64().unwrap() >= 1000);
    assert_eq!(site.launches().len(), 1);
}

#[test]
fn a_hang_is_ended_only_on_request_and_stays_a_hang() {
    let site = Site::new();
    site.script("mpirun", "exec sleep 60");
    let report = site
        .report_of("launchwatch-agent run --hang-after 1 --kill-hung mpirun -H a:2,b.site.org x");
    let expected = json!({"outcome": "hung", "stage": "spawn", "exit_code": 143, "nodes": "a,b"});
    assert_has(&report, expected);
}

#[test]
fn quiet_programs_are_not_hung() {
    let site = Site::with_mpi();
    site.script("site-launch", "sleep 3");
    let lines = ["mpirun -n 2 ./app 'sleep 3'", "mpirun -n 2 sleep 3", "site-launch"];
    let run = "launchwatch-agent run --hang-after 2s";
    site.succeed(&lines.map(|line| format!("{run} {line} & sleep 0.1;")).concat());
    site.succeed(&format!(
        "{run} --no-preload mpirun -n 2 ./app 'sleep 3'; launchwatch-agent flush"
    ));
    assert!(site.server.stored().iter().all(|report| report["outcome"] != "hung"));
    let mut seen: Vec<_> =
        site.launches().iter().map(|it| format!("{} {}", it["outcome"], it["observed"])).collect();
    seen.sort();
    assert_eq!(
        seen.join(",").replace('"', ""),
        "ok communication,ok not_mpi,ok nothing,ok nothing"
    );
}

#[test]
fn a_running_launch_is_reported_as_ok() {
    let site = Site::with_mpi();
    let line = format!("$run mpirun -n 2 ./app '{}'", until("go"));
    let mut launch = site.line(&line).spawn().unwrap();
    assert_has(&site.wait_for("ok"), json!({"exit_code": null, "observed": "init"}));
    site.write("go", "");
    launch.wait().unwrap();
}

#[test]
fn a_wait_in_the_queue_is_no_hang_and_has_no_nodes() {
    let site = Site::new();
    site.script("srun", "echo 'srun: job 7 queued and waiting for resources' >&2; exec sleep 60");
    let report = site.report_of("timeout 4 $impatient srun -w cn01 ./app");
    assert_has(&report, json!({"outcome": "cancelled", "nodes": "", "revision": 0}));
}

#[test]
fn a_program_that_is_not_mpi_has_started_once_its_tasks_run() {
    let site = Site::new();
    assert_has(
        &site.report_of("$run mpirun -n 2 true"),
        json!({"outcome": "ok", "observed": "not_mpi"}),
    );
    assert_eq!(site.report_of("$run mpirun -n 2 false")["outcome"], "app_error");
}

#[test]
fn without_markers_the_text_and_the_status_decide() {
    let site = Site::new();
    let cases = [
        ("exit 0", "ok", Value::Null),
        ("exit 3", "unknown", Value::Null),
        (
            "echo 'srun: error: Unable to create step for job 5: More processors requested than permitted'; exit 1",
            "failed",
            "allocation".into(),
        ),
        (
            "echo 'slurmstepd: error: *** STEP 5.0 ON cn01 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***' >&2; exit 143",
            "cancelled",
            Value::Null,
        ),
    ];
    for (body, outcome, stage) in cases {
        site.script("srun", body);
        let expected = json!({"outcome": outcome, "stage": stage, "observed": "nothing"});
        assert_has(&site.report_of("$run srun ./app"), expected);
    }
}

#[test]
fn a_site_script_is_one_launch_and_cannot_hide_a_failure() {
    let site = Site::with_mpi();
    site.script("site-launch", "echo starting; mpirun -n 2 true; mpirun -n 2 \"$@\"; exit 0");
    let good = site.report_of("$run site-launch ./app");
    assert_has(&good, json!({"outcome": "ok", "launcher": "mpirun", "program": "app"}));
    assert_eq!(site.report_of("DIE_IN_INIT=1 $run site-launch ./app")["outcome"], "failed");
}

#[test]
fn a_first_launch_that_starts_no_rank_has_the_versions_of_a_good_one() {
    let site = Site::with_mpi();
    site.script(
        "mpirun",
        "echo 'ssh: connect to host cn02 port 22: Connection refused' >&2; exit 255",
    );
    let failed = site.report_of("$run mpirun -n 2 env A=1 ./app; rm bin/mpirun");
    let good = site.report_of("$run mpirun -n 2 env A=1 ./app");
    assert_has(&failed, json!({"outcome": "failed", "stage": "spawn", "program": "app"}));
    assert_has(
        &good,
        json!({"outcome": "ok", "versions": failed["versions"], "builds": failed["builds"]}),
    );
}

#[test]
fn messages_in_output_files_are_read_but_not_those_of_earlier_launches() {
    let site = Site::new();
    let error = "slurmstepd: error: execve(): wave: No such file or directory";
    site.script("srun", &format!("echo 'private result' >>log.0; echo '{error}' >>log.1; exit 2"));
    let report = site.report_of("$run srun -o log.%t app");
    assert_has(&report, json!({"outcome": "failed", "output": format!("{error}\n")}));
    std::thread::sleep(Duration::from_millis(20));
    site.script("srun", "echo fine >>log.1");
    let report = site.report_of("$run srun --open-mode=append -e log.1 app");
    assert_has(&report, json!({"outcome": "ok", "output": null}));
}

#[test]
fn inside_pbs_the_node_file_job_and_version_are_read() {
    let site = Site::new();
    site.write("nodes", "\u{feff}r1n01.site.org\r\nr1n01.site.org\r\nr1n02\r\n\r\n");
    site.script("qstat", "echo 'pbs_version = 2022.1.3'");
    site.script(
        "mpiexec.hydra",
        "echo 'pbs_tmrsh: host \"r1n02\" is not a node in job <81[3].head>' >&2; exit 1",
    );
    let job = "PBS_JOBID='81[3].head' PBS_ARRAY_ID='81[].head' PBS_QUEUE=workq PBS_NODEFILE=nodes";
    let report = site.report_of(&format!("{job} $run mpiexec.hydra -n 3 ./app"));
    let expected = json!({
        "outcome": "failed", "stage": "spawn", "nodes": "r1n[01-02]", "launcher": "hydra",
        "job": "81[3].head", "submission": "81[].head", "partition": "workq", "tasks": 3,
    });
    assert_has(&report, expected);
    assert_eq!(report["versions"]["pbs"], "2022.1.3");
}

#[test]
fn pbs_is_read_on_the_ranks_node_and_spelled_as_when_no_rank_starts() {
    let site = Site::with_mpi();
    for (node, version) in [("first", "2022.1.3.20230614134139"), ("second", "23.06.06")] {
        site.write(&format!("{node}/pbs.conf"), &format!("PBS_EXEC={node}\nPBS_HOME={node}\n"));
        site.write(&format!("{node}/pbs_version"), &format!("{version}\n"));
        site.write(&format!("{node}/bin/qstat"), node);
    }
    let pbs_of = |program: &str| {
        let job = "PBS_JOBID=81.head PBS_CONF_FILE=first/pbs.conf";
        let report = site.report_of(&format!("{job} $run {program}"));
        [&report["versions"]["pbs"], &report["builds"]["pbs"]]
            .map(|it| it.as_str().unwrap().to_owned())
    };
    let (good, unstarted) = (pbs_of("mpirun ./app"), pbs_of("mpirun -n 0 ./app"));
    assert_eq!((&*good[0], &good), ("2022.1.3.20230614134139", &unstarted));
    site.script("mpiexec", "PBS_CONF_FILE=second/pbs.conf exec mpirun ./app");
    let elsewhere = pbs_of("mpiexec");
    assert!(elsewhere[0] == "23.06.06" && elsewhere[1] != good[1], "{elsewhere:?}");
}

#[test]
fn a_program_behind_a_wrapper_that_drops_the_library_is_not_said_to_lack_mpi() {
    let report = Site::with_mpi().report_of("$run mpirun env -i ./app");
    assert_has(&report, json!({"outcome": "ok", "observed": "nothing"}));
}

#[test]
fn a_launcher_that_fails_at_once_under_a_wrapper_keeps_its_options() {
    let site = Site::with_mpi();
    site.succeed("mkdir bin; cp /bin/false bin/srun");
    let report = site.report_of("$run env UCX_TLS=tcp nice srun --mpi=pmi2 ./app");
    let expected = json!({
        "launcher_args": "--mpi=pmi2", "pmi": "pmi2", "program": "app", "settings": {"UCX_TLS": "tcp"},
    });
    assert_has(&report, expected);
    assert_eq!(report["versions"]["mpich"], "9.1rc2");
    site.script("launch", "srun \"$@\"");
    let report = site.report_of("$run launch ./app");
    assert_eq!(
        (&report["program"], &report["versions"]["mpich"]),
        (&json!("app"), &json!("9.1rc2"))
    );
}

#[test]
fn asking_a_launcher_for_its_version_is_no_launch() {
    let site = Site::new();
    site.script("srun", "echo \"$1 [$LD_PRELOAD]\"");
    assert_eq!(
        site.succeed("$run srun --version; launchwatch-agent flush"),
        "--version []\n0 delivered, 0 waiting\n"
    );
}

#[test]
fn another_vendors_mpirun_is_not_open_mpis() {
    let site = Site::new();
    site.script("mpirun", "true");
    site.succeed("rm bin/ompi_info; cp bin/mpirun bin/mpiexec");
    assert_has(
        &site.report_of("$run mpirun -np 1 app"),
        json!({"launcher": "other-mpirun", "pmi": null}),
    );
    site.succeed(
        "$run mpiexec --version; $run mpirun -V; $run mpiexec -help; \
         $run mpirun --help all; $run env A=1 mpiexec --version; launchwatch-agent flush",
    );
    assert_eq!(site.launches().len(), 1);
}

const STEP_CANCELLED: &str =
    "slurmstepd: error: *** STEP 5.0 ON cn01 CANCELLED AT 2026-01-01T00:00:00";

#[test]
fn the_clean_up_after_an_abort_or_a_nodes_failure_is_no_cancel() {
    let site = Site::with_mpi();
    for (variable, work, cause, outcome, signature) in [
        ("DIE_IN_INIT=1", "", "", "cancelled", json!("step-killed")),
        ("ABORT_IN_INIT=1", "", "", "failed", json!(null)),
        ("ABORT_IN_INIT=1", "", " DUE TO TIME LIMIT", "cancelled", json!("time-limit")),
        ("DIE_IN_INIT=1", "", " DUE TO NODE FAILURE", "failed", json!("slurm-node-failure")),
        ("", "false", " DUE TO NODE FAILURE", "app_error", json!("slurm-node-failure")),
    ] {
        site.script(
            "srun",
            &format!("mpirun \"$@\"; echo '{STEP_CANCELLED}{cause} ***'; exit 143"),
        );
        let report = site.report_of(&format!("{variable} $run srun ./app {work}"));
        assert_has(&report, json!({"outcome": outcome, "signature": signature}));
    }
}

#[test]
fn a_launch_that_is_ended_long_after_its_like_were_through_was_hung() {
    let site = Site::with_mpi();
    site.report_of("cp app other; $run mpirun -n 2 ./app");
    let stall = |seconds, program| {
        format!("STALL_UNTIL=never timeout {seconds} $run mpirun -n 2 ./{program} & sleep 0.2;")
    };
    site.succeed(&format!("{}{}{} wait", stall(4, "app"), stall(14, "app"), stall(14, "other")));
    site.succeed("launchwatch-agent flush");
    let outcomes: Vec<_> =
        site.launches().into_iter().map(|launch| launch["outcome"].clone()).collect();
    assert_eq!(outcomes, ["ok", "cancelled", "hung", "cancelled"]);
}

#[test]
fn a_first_failure_behind_a_shell_script_has_the_versions_of_its_mpi() {
    let site = Site::with_mpi();
    site.script("mpirun", "exit 1");
    for (number, (body, version)) in [
        ("cd $HOME\nexec ./app \"$@\"", json!("9.1rc2")),
        ("PROGRAM=${HOME}/app; numactl -l \"$PROGRAM\"", json!("9.1rc2")),
        ("exec \"$(dirname \"$0\")/../app\"", json!("9.1rc2")),
        ("module load mpi\n./app", json!(null)),
        ("# ./app\nhostname", json!(null)),
    ]
    .into_iter()
    .enumerate()
    {
        site.script(&format!("task{number}"), body);
        assert_eq!(
            site.report_of(&format!("$run mpirun task{number}"))["versions"]["mpich"],
            version,
            "{body}"
        );
    }
}

#[test]
fn what_slurm_sets_in_every_job_is_nobodys_setting() {
    let given = "SLURM_JOB_ID=5 HYDRA_BOOTSTRAP=slurm I_MPI_HYDRA_BOOTSTRAP=slurm \
        HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher PRTE_MCA_plm_slurm_args=--external-launcher \
        I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher \
        OMPI_MCA_plm_slurm_args='--external-launcher --exact'";
    let report = Site::new().report_of(&format!("{given} $run true"));
    assert_eq!(report["settings"], json!({"OMPI_MCA_plm_slurm_args": "--exact"}));
}
