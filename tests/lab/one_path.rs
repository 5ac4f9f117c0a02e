//! The wrapper, a shim with daemons, the TaskProlog and the probe say the same of the same launch.

use serde_json::{Value, json};

use crate::cluster::assert_has;
use crate::site::Site;
use crate::support::eventually;

const SHARED_FIELDS: [&str; 13] = [
    "outcome",
    "observed",
    "nodes",
    "tasks",
    "launcher",
    "pmi",
    "program",
    "user",
    "partition",
    "versions",
    "settings",
    "progress",
    "node_versions",
];

impl Site {
    /// With the wrapper's variables in the file `own`.
    fn with_wrapper(settings: &str) -> Self {
        let site = Self::start("15s", settings);
        let token =
            site.server.run(&["token", "create", "own", "--role", "probe", "--cluster", "lab"]);
        site.write("own", &format!("export LAUNCHWATCH_TOKEN={token} SLURM_LAUNCHWATCH_CLAIMED=1"));
        site
    }

    /// Makes a launch through the wrapper, through a shim and by absolute path, and waits until
    /// each report is as expected.
    #[track_caller]
    fn three_ways(&self, before: &str, arguments: &str, expected: &Value) {
        let ways = [
            (". own;", "~/bin/launchwatch-agent run /usr/bin/srun"),
            ("", "srun"),
            ("", "/usr/bin/srun"),
        ];
        for (first, srun) in ways {
            let known = self.launches().len();
            self.login(&format!("{first} {before} {srun} {arguments}")).finish();
            self.launches_when(|all| all.len() > known);
            self.wait_for(expected.clone());
            eventually("the nodes are free", || self.succeed("squeue -h").is_empty());
        }
    }
}

#[test]
fn a_good_launch_has_one_report_whoever_watches_it() {
    let site = Site::with_wrapper("");
    let finalized =
        json!([{"nodes": "cn[01-02]", "reached": "finalized", "ranks": "0-1", "world_size": 2}]);
    let expected = json!({"outcome": "ok", "observed": "communication", "progress": finalized});
    site.three_ways("UCX_TLS=tcp timeout 100", "--mpi=pmix -N2 ./hello", &expected);
    site.succeed(". own; UCX_TLS=tcp launchwatch-agent probe --nodes 'cn[01-02]'");
    // A shim's part may arrive after those of the ranks.
    let mut reports = site.launches_when(|all| all.len() == 4 && all[1]["exit_code"] == 0);
    assert_eq!(reports[3]["source"], "probe");
    reports[3]["program"] = "hello".into();
    for (report, field) in
        reports.iter().flat_map(|report| SHARED_FIELDS.map(|field| (report, field)))
    {
        assert_eq!(report[field], reports[0][field], "{field} of {report:#}");
    }
}

#[test]
fn a_rank_that_gives_up_in_mpi_init_has_failed_though_slurm_then_cancels_the_step() {
    let site = Site::with_wrapper("");
    crate::stacks::build(&site, "ompi5");
    let expected = json!({"outcome": "failed", "nodes": "cn[01-02]"});
    site.three_ways("OMPI_MCA_pml=cm timeout 100", "--mpi=pmix -N2 ./ompi5", &expected);
}

#[test]
fn an_abort_is_no_cancel_even_if_its_message_is_lost_or_no_rank_is_heard() {
    let lab = crate::cluster::Cluster::start(2);
    crate::stacks::build(&lab, "mpich5");
    crate::stacks::build(&lab, "ompi5");
    for _ in 0..3 {
        let (report, _) = lab.launch("$run srun --mpi=pmi2 -N2 ./mpich5 abort");
        assert_has(&report, json!({"outcome": "app_error"}));
    }
    let (unheard, printed) =
        lab.launch("OMPI_MCA_pml=cm LAUNCHWATCH_PRELOAD=0 $run srun --mpi=pmix -N2 ./ompi5");
    // Slurm may kill the tasks before any has exited, and then nothing tells it from scancel.
    assert!(unheard["outcome"] != "cancelled" || !printed.contains("Exited"), "{printed}");
}

#[test]
fn a_launch_that_is_ended_while_stuck_was_hung_unless_someone_was_impatient() {
    let site = Site::with_wrapper("");
    site.three_ways("timeout 100", "--mpi=pmix -N2 ./hello", &json!({"outcome": "ok"}));
    site.lab(&["cut", "cn01", "cn02"]);
    for (seconds, outcome) in [(5, "cancelled"), (15, "hung")] {
        site.three_ways(
            &format!("timeout -k 5 {seconds}"),
            "--mpi=pmix -N2 ./hello",
            &json!({"outcome": outcome}),
        );
    }
}

#[test]
fn a_hang_behind_a_clean_environment_is_never_ok() {
    let site = Site::with_wrapper("hang_after = '3s'");
    site.write("clean", r#"exec env -i $(env | grep -E "^(PMIX|SLURM$KEPT)_[^ ]*$") "$@""#);
    site.lab(&["cut", "cn01", "cn02"]);
    let ways = [
        ". own; ~/bin/launchwatch-agent run /usr/bin/srun",
        "srun",
        "/usr/bin/srun",
        "KEPT='|LD' /usr/bin/srun",
    ];
    for (count, srun) in (1..).zip(ways) {
        let launch = site.login(&format!("{srun} -t2 --mpi=pmix -N2 sh clean ./hello"));
        site.launches_when(|all| all.len() == count);
        site.wait_for(json!({"outcome": "unknown", "observed": "nothing"}));
        site.succeed("scancel -u user");
        launch.finish();
    }
}

#[test]
fn ranks_in_a_pid_namespace_of_their_own_are_followed_to_their_end() {
    let site = Site::start("15s", "");
    // Ids start high there, so that none is also that of a process outside.
    let aged = "echo $(($(cat /proc/sys/kernel/pid_max) - 500)) >/proc/sys/kernel/ns_last_pid";
    site.write("slow", "[ $PMIX_RANK = 1 ] && until [ -e go ]; do sleep 0.1; done\nexec ./hello\n");
    site.write("inside", &format!("{aged}\nsetpriv --ambient-caps -all mpirun -np 2 sh slow\n"));
    let launch = site.login("timeout 100 unshare -Ucpf --keep-caps bash -e inside");
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(site.launches(), [Value::Null; 0], "{}", launch.output());
    site.write("go", "");
    let done = launch.finish();
    assert_eq!(done.code, Some(0), "{}", done.output);
    site.wait_for(json!({"outcome": "ok", "exit_code": 0}));

    // With no shim to say so, only the processes show that the launch is over.
    site.submit(
        "#SBATCH -N1 -n2\nOMPI_MCA_pml=absent timeout 100 unshare -Ucpf /usr/bin/mpirun ./hello",
    );
    site.wait_for(json!({"outcome": "failed", "launcher": "mpirun", "exit_code": null}));
}

#[test]
fn the_parts_of_a_heterogeneous_job_share_a_submission() {
    let site = Site::start("15s", "");
    let job = site.submit(
        "#SBATCH -wcn01\n#SBATCH hetjob\n#SBATCH -wcn02
         for srun in srun /usr/bin/srun; do for part in 0 1; do $srun --het-group=$part hostname; done; done",
    );
    site.output_of(&job);
    for launch in site.launches_when(|all| all.len() == 4) {
        assert_has(&launch, json!({"submission": job}));
    }
}

#[test]
fn a_daemon_sends_no_secret_though_it_cannot_know_one() {
    let site = Site::start("15s", "");
    site.succeed("cp hello timeout4711");
    let job = site.submit(
        "#SBATCH -N2 -n2
         export API_TOKEN=timeout4711 UCX_NOTE=a-timeout4711
         for srun in srun /usr/bin/srun; do
             $srun --mpi=pmix ./$API_TOKEN
             $srun --mpi=pmi2 --chdir=/runs/$API_TOKEN ~/hello
             timeout 3 $srun --chdir=/runs/$API_TOKEN sleep 30
         done; true",
    );
    assert!(site.output_of(&job).contains("timeout4711"));
    let has_log = |launch: &Value| {
        launch["output"]
            .as_str()
            .is_some_and(|text| text.contains("slurmd: cn01: error: couldn't chdir"))
    };
    site.launches_when(|all| all.len() == 6 && all.iter().any(has_log));
    for table in ["part", "slurmd_error", "launch"] {
        let stored = site
            .server
            .sql()
            .run(&format!("SELECT row_to_json({table})::text FROM {table}"))
            .concat();
        assert!(!stored.is_empty() && !stored.contains("timeout4711"), "{stored}");
    }
}
