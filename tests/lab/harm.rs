//! Real launchers behave as they do without the agent.

use serde_json::json;

use crate::cluster::{Cluster, assert_has};
use crate::support::eventually;

/// A container of the node's own programs.
const BOX: &str =
    "mkdir -p box/{usr,etc,home,tmp,proc,dev,sys,var/tmp} && ln -s usr/{bin,lib,lib64} box";
const APPTAINER: &str = "$stacks/apptainer/bin/apptainer --silent exec -B /usr,/etc,/var/spool";

#[test]
fn a_program_in_a_container_is_observed_if_it_can_be_and_undisturbed_if_not() {
    let lab = Cluster::start(2);
    lab.succeed(BOX);
    let srun = "PMIX_MCA_psec=native $run srun --mpi=pmix -N2";
    let (seen, printed) = lab.launch(&format!("{srun} {APPTAINER} box ./hello"));
    assert!(printed.contains("ring of 2 complete"), "{printed}");
    assert_has(&seen, json!({"outcome": "ok", "observed": "communication", "program": "hello"}));

    let bubblewrap = "bwrap --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64";
    for runtime in [&format!("{APPTAINER} --contain box"), bubblewrap] {
        let work = "/usr/bin/sh -c '/usr/bin/sleep 5; echo inside'";
        let (unseen, printed) =
            lab.launch(&format!("$impatient srun -Q -N2 -o out {runtime} {work}"));
        assert_eq!(printed + &lab.read("out"), "inside\ninside\n");
        assert_has(&unseen, json!({"outcome": "ok", "observed": "nothing", "nodes": "cn[01-02]"}));
    }
}

#[test]
fn a_node_that_cannot_see_or_write_the_state_directory_runs_its_ranks_all_the_same() {
    let lab = Cluster::start(2);
    lab.succeed("mkdir -p .local/state/launchwatch");
    let folder = "/home/user/.local/state/launchwatch";
    for mount in [format!("--bind -o ro {folder} {folder}"), format!("-t tmpfs none {folder}")] {
        lab.as_root("cn02", &format!("mount {mount}"));
        let (report, printed) = lab.launch("$run srun -Q --mpi=pmix -l -N2 ./hello");
        assert_eq!(printed.lines().count(), 3, "{printed}");
        assert_has(&report, json!({"outcome": "ok", "observed": "init", "nodes": "cn[01-02]"}));
    }
}

#[test]
fn quiet_ranks_that_cannot_write_markers_are_not_hung_and_their_nodes_are_known() {
    let lab = Cluster::start(3);
    for node in ["cn02", "cn03"] {
        lab.as_root(node, "mount --bind -o ro /home /home");
    }
    lab.write(
        "job",
        "$impatient srun --relative 1 -N2 -n2 sh -c 'until [ -e go ]; do sleep 0.1; done'\n",
    );
    let job = lab.begin("head", "salloc -Q -N3 bash job");
    lab.wait_for(json!({"outcome": "unknown", "nodes": "cn[02-03]"}));
    lab.write("go", "");
    job.finish();
    assert_has(
        &lab.latest(),
        json!({"outcome": "ok", "observed": "nothing", "nodes": "cn[02-03]", "step": "0"}),
    );
}

#[test]
fn a_full_disk_costs_the_launch_nothing_and_the_report_only_its_detail() {
    let lab = Cluster::start(2);
    lab.as_root("head", "mkdir /tmp/full && mount -t tmpfs -o size=4k,uid=4242 none /tmp/full && ! cat /dev/zero >/tmp/full/all");
    let line = "export LAUNCHWATCH_STATE_DIR=/tmp/full; $run srun -Q --mpi=pmix -N2 ./hello; launchwatch-agent flush >/dev/null";
    let (report, printed) = lab.launch(line);
    assert_eq!(printed.lines().count(), 3, "{printed}");
    assert_has(&report, json!({"outcome": "ok", "observed": "nothing"}));
}

#[test]
fn a_clean_environment_stays_clean_and_is_still_observed() {
    let lab = Cluster::start(2);
    for way in
        ["$run srun --export=NONE", "$run srun --export HOME", "SLURM_EXPORT_ENV=NONE $run srun"]
    {
        let work = "/bin/sh -c 'echo \"[$MINE]\"; exec ./hello'";
        let (report, printed) = lab.launch(&format!("MINE=leaked {way} --mpi=pmix -N2 {work}"));
        assert_eq!(printed.matches("[]").count(), 2, "{printed}");
        assert_has(&report, json!({"outcome": "ok", "observed": "communication"}));
    }
}

#[test]
fn what_the_user_passes_to_ranks_over_ssh_still_arrives() {
    let lab = Cluster::start(1);
    lab.write("tuning", "-x TUNED=yes\n");
    let show = "-H cn01 sh -c 'echo $TUNED,$LD_PRELOAD'";
    for mpirun in ["mpirun.openmpi", "$stacks/ompi503/bin/mpirun", "$stacks/ompi5/bin/mpirun"] {
        let printed =
            lab.succeed(&format!("$run {mpirun} -x TUNED=yes -x LD_PRELOAD=libm.so.6 {show}"));
        assert!(printed.lines().any(|line| line == "yes,libm.so.6"), "{mpirun}: {printed}");
    }
    let printed = lab.succeed(&format!("$run mpirun.openmpi --tune tuning {show}"));
    assert!(printed.lines().any(|line| line.starts_with("yes,")), "{printed}");
}

#[test]
fn what_the_user_exports_through_srun_arrives_and_the_launch_is_still_observed() {
    let lab = Cluster::start(2);
    let list = "LD_PRELOAD=libm.so.6,ASAN_OPTIONS=detect_leaks=0,LD_LIBRARY_PATH=/own";
    lab.write("show", "echo ${LD_PRELOAD%:*} ${ASAN_OPTIONS%:*} $LD_LIBRARY_PATH; exec ./hello\n");
    lab.write("script", "srun \"$@\"\n");
    for way in [
        format!("$run srun --export=ALL,{list}"),
        format!("$run srun --export {list}"),
        format!("SLURM_EXPORT_ENV=ALL,{list} $run srun"),
        format!("$run sh script --export=ALL,{list}"),
    ] {
        let (report, printed) = lab.launch(&format!("{way} --mpi=pmix -N2 /bin/sh show"));
        assert_eq!(
            printed.matches("libm.so.6 detect_leaks=0 /own\n").count(),
            2,
            "{way}: {printed}"
        );
        assert_has(&report, json!({"outcome": "ok", "observed": "communication"}));
    }
}

#[test]
fn over_ssh_a_nodes_own_search_path_stays_whatever_the_shell() {
    let lab = Cluster::start(1);
    crate::stacks::build(&lab, "mpich5");
    lab.as_root("cn01", "sed -i '1i SetEnv LD_LIBRARY_PATH=/of-the-node' /etc/ssh/sshd_config; kill -HUP $(cat /run/sshd.pid)");
    for shell in ["/bin/bash", "/bin/tcsh"] {
        for node in ["head", "cn01"] {
            lab.as_root(node, &format!("sed -i '/^user:/s|[^:]*$|{shell}|' /etc/passwd"));
        }
        for (launcher, program) in
            [("mpirun.openmpi -H", "hello"), ("$stacks/mpich5/bin/mpiexec -hosts", "mpich5")]
        {
            let (report, printed) = lab.launch(&format!(
                "$run {launcher} cn01 sh -c 'echo $LD_LIBRARY_PATH; exec ./{program}'"
            ));
            assert!(
                printed.starts_with("/of-the-node\nrank 0 of 1"),
                "{shell} {launcher}: {printed}"
            );
            assert_has(&report, json!({"outcome": "ok", "observed": "communication"}));
        }
    }
}

#[test]
fn a_node_without_the_library_is_quiet_and_not_hung_under_every_launcher() {
    is_quiet_and_not_hung_after("mount -t tmpfs none .");
}

#[test]
fn so_is_a_node_that_may_not_execute_the_library() {
    is_quiet_and_not_hung_after("mount --bind -o noexec . .");
}

fn is_quiet_and_not_hung_after(mount: &str) {
    let lab = Cluster::start(1);
    lab.succeed("mkdir -p .local/state/launchwatch");
    lab.as_root("cn01", &format!("cd /home/user/.local/state/launchwatch; {mount}"));
    let work = "sh -c '/bin/echo quiet >log 2>&1'";
    for launcher in [
        "$impatient srun -Q",
        "$impatient mpirun.openmpi -H cn01",
        "$impatient $stacks/ompi5/bin/mpirun -H cn01",
        "$impatient mpiexec.mpich -hosts cn01",
        "LD_LIBRARY_PATH=/own $impatient mpiexec.mpich -hosts cn01",
        "salloc -Q $impatient mpirun.openmpi",
    ] {
        let (report, printed) = lab.launch(&format!("{launcher} {work}"));
        assert_eq!(printed + &lab.read("log"), "quiet\n", "{launcher}");
        assert_has(&report, json!({"outcome": "ok", "observed": "nothing"}));
    }
    let launch = lab.begin("head", "exec $impatient mpirun.openmpi -H cn01 sleep 100");
    let running = lab.wait_for(json!({"program": "sleep"}));
    launch.terminate();
    assert_eq!(running["outcome"], "unknown");
}

#[test]
fn input_reaches_the_ranks_and_a_terminal_stays_a_terminal() {
    let lab = Cluster::start(1);
    let sum = lab.succeed("seq 200000 | cksum");
    assert_eq!(lab.succeed("seq 200000 | $run srun -Q cat | cksum"), sum);
    lab.write("shell", "test -t 0 && test -t 1 && stty size; echo \"[$LD_PRELOAD]\"; exit 5\n");
    let line = "script -qec 'stty rows 31 cols 97; launchwatch-agent run srun -Q --pty bash shell' /dev/null";
    let printed = lab.succeed(&format!("timeout 100 {line} < <(sleep 100); echo $?"));
    assert!(printed.contains("31 97\r\n[]\r\n") && printed.ends_with("\n5\n"), "{printed}");
}

#[test]
fn one_ctrl_c_only_makes_srun_print_its_status() {
    let lab = Cluster::start(1);
    let work = "sh -c \"touch ready; until [ -e go ]; do sleep 0.1; done\"";
    let keys = "until [ -e ready ]; do sleep 0.1; done; printf '\\3'; sleep 100";
    let line = format!(
        "timeout 100 script -qfec 'exec launchwatch-agent run srun {work}' /dev/null < <({keys})"
    );
    let launch = lab.begin("head", &line);
    eventually("srun answers", || launch.output().contains("interrupt (one more"));
    lab.write("go", "");
    assert_eq!(launch.finish().code, Some(0));
    assert_eq!(lab.latest()["outcome"], "ok");
}

#[test]
fn a_launch_outlives_its_agent() {
    let lab = Cluster::start(2);
    let work = "sh -c './hello; until [ -e go ]; do sleep 0.1; done; seq 50000'";
    lab.succeed(&format!(
        "launchwatch-agent run srun -Q -t2 --mpi=pmix -N2 {work} >out 2>&1 & echo $! >pid"
    ));
    lab.wait_for(json!({"outcome": "ok"}));
    lab.succeed("kill -KILL $(cat pid); sleep 1; touch go");
    eventually("all output", || lab.read("out").lines().count() == 100_003);
    assert_eq!(lab.latest()["outcome"], "ok");
}

#[test]
fn the_agent_adds_no_call_to_slurmctld() {
    let lab = Cluster::start(1);
    let calls = |line: &str| {
        lab.as_root("head", "sdiag --reset");
        lab.succeed(line);
        lab.succeed("sdiag | grep -oE '^\\s+REQUEST_\\w+ .*count:[0-9]+' | grep -v 'STATS\\|READY\\|COMPLETE' | sort")
    };
    let plain = calls("timeout 100 srun --mpi=pmix ./hello");
    assert!(plain.contains("REQUEST_RESOURCE_ALLOCATION"), "{plain}");
    assert_eq!(calls("$run srun --mpi=pmix ./hello; launchwatch-agent flush"), plain);
}
