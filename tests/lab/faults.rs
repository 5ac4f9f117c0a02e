//! Broken nodes, links and programs.

use serde_json::json;

use crate::cluster::{Cluster, assert_has, progress, stacks};

const SYSTEM_LIBRARIES: &str = "/usr/lib/$(uname -m)-linux-gnu";

#[test]
fn a_silent_hang_across_a_cut_link_is_reported_while_it_hangs() {
    let lab = Cluster::start(2);
    lab.lab(&["cut", "cn01", "cn02"]);
    let launch = lab.begin("head", "exec $impatient srun -Q --mpi=pmix -N2 ./hello");
    let stuck = json!([{"nodes": "cn[01-02]", "reached": "in_init", "ranks": "0-1"}]);
    let hung = lab.wait_for(json!({"outcome": "hung", "progress": stuck, "exit_code": null}));
    assert_eq!(launch.output(), "");
    launch.terminate();
    let ended = lab.latest();
    assert_has(&ended, json!({"outcome": "hung", "nodes": "cn[01-02]", "id": hung["id"]}));
    assert!(ended["exit_code"].is_number());

    lab.lab(&["heal"]);
    let (good, _) = lab.launch("$run srun --mpi=pmix -N2 ./hello");
    assert_has(
        &good,
        json!({"outcome": "ok", "versions": hung["versions"], "builds": hung["builds"]}),
    );
}

#[test]
fn a_hang_at_the_first_connection_names_the_pair() {
    let lab = Cluster::start(3);
    lab.write("hosts", "10.77.0.1 slots=1\n10.77.0.2 slots=1\ncn03 slots=1\n");
    lab.lab(&["cut", "cn02", "cn03"]);
    let launch = lab.begin("head", "exec $impatient mpirun.openmpi --hostfile hosts ./hello");
    let hung = lab.wait_for(json!({"outcome": "hung", "blocked_pairs": ["cn[02-03]"]}));
    assert_has(&hung, json!({"stage": "transport", "nodes": "cn[01-03]", "observed": "init"}));
    launch.terminate();
    assert_eq!(lab.latest()["outcome"], "hung");
}

#[test]
fn a_launcher_that_cannot_reach_a_node_is_hung_even_inside_a_sites_script() {
    let lab = Cluster::start(2);
    lab.write(
        "launch",
        "echo 'starting up'\nsrun hostname\nUCX_TLS=tcp mpirun.openmpi -H 10.77.0.1,10.77.0.2 \"$@\"\n",
    );
    lab.lab(&["cut", "head", "cn02"]);
    let launch = lab.begin("head", "exec $impatient bash launch ./hello");
    let hung = lab.wait_for(json!({"outcome": "hung"}));
    assert_has(&hung, json!({"stage": "spawn", "launcher": "mpirun", "nodes": "cn[01-02]"}));
    assert_eq!(hung["settings"]["UCX_TLS"], "tcp");
    launch.terminate();
    lab.lab(&["heal"]);
    let (good, _) = lab.launch("$run bash launch ./hello");
    assert_has(&good, json!({"outcome": "ok", "nodes": "cn[01-02]", "versions": hung["versions"]}));
}

#[test]
fn mpirun_stuck_inside_an_srun_step_is_hung() {
    let lab = Cluster::start(2);
    lab.write(
        "inner",
        "[ $SLURM_PROCID = 0 ] && exec $impatient mpiexec.mpich -n 4 true\nsleep 100\n",
    );
    let _step = lab.begin("head", "exec timeout 110 srun -N2 -n4 bash inner");
    let hung = lab.wait_for(json!({"outcome": "hung"}));
    assert_has(
        &hung,
        json!({"nested": true, "stage": "allocation", "nodes": "cn[01-02]", "job": "1"}),
    );
}

#[test]
fn a_dead_slurmd_is_a_failure_to_spawn_with_the_versions_of_a_good_launch() {
    let lab = Cluster::start(3);
    lab.as_root("cn02", "kill -KILL $(cat /run/slurmd.pid)");
    let (failed, _) = lab.launch("$run srun --mpi=pmix -w cn01,cn02 ./hello");
    assert_has(&failed, json!({"outcome": "failed", "stage": "spawn", "nodes": "cn[01-02]"}));
    let (good, _) = lab.launch("$run srun --mpi=pmix -w cn03 ./hello");
    assert_has(
        &good,
        json!({"outcome": "ok", "versions": failed["versions"], "builds": failed["builds"]}),
    );
}

#[test]
fn a_wrong_munge_key_is_a_failure_to_spawn() {
    let lab = Cluster::start(2);
    let restart =
        "kill $(cat /run/munge/munged.pid); while [ -e /run/munge/munged.pid ]; do sleep 0.1; done
        head -c 128 /dev/urandom >/etc/munge/munge.key
        setpriv --reuid munge --regid munge --clear-groups munged --seed-file /run/munge/seed";
    lab.as_root("cn02", restart);
    let (failed, _) = lab.launch("$run srun --mpi=pmix -N2 ./hello");
    assert_has(&failed, json!({"outcome": "failed", "stage": "spawn", "nodes": "cn[01-02]"}));
}

#[test]
fn a_library_missing_on_one_node_shows_which_node() {
    let lab = Cluster::start(2);
    lab.as_root("cn02", &format!("mount --bind /dev/null {SYSTEM_LIBRARIES}/libmpi.so.40"));
    let launch = lab.begin("head", "exec $run srun --mpi=pmix -N2 ./hello");
    let failed =
        lab.wait_for(json!({"outcome": "failed", "stage": "environment", "observed": "init"}));
    launch.terminate();
    assert_has(&lab.latest(), json!({"outcome": "failed", "nodes": "cn[01-02]"}));
    assert_eq!(progress(&failed), ["cn02 silent", "cn01 in_init"]);
    assert!(failed["output"].as_str().unwrap().contains("libmpi.so.40"));
    assert_eq!(failed["versions"]["openmpi"], "4.1.4");
}

#[test]
fn different_versions_on_two_nodes_are_both_reported() {
    let lab = Cluster::start(3);
    let newer = format!("{}/ompi503/lib", stacks());
    lab.as_root(
        "cn02",
        &format!("mkdir /tmp/lib && ln -s {newer}/lib{{hwloc,xml2,icu,iconv,stdc++}}* /tmp/lib"),
    );
    let (mixed, _) = lab.launch("LD_LIBRARY_PATH=/tmp/lib $run srun --mpi=pmix -N3 ./hello");
    assert_has(&mixed, json!({"outcome": "ok", "nodes": "cn[01-03]"}));
    let (usual, odd) = (&mixed["versions"]["hwloc"], &mixed["node_versions"][0]);
    assert_eq!((usual, &odd["nodes"]), (&json!("2.9.0"), &json!("cn02")), "{mixed:#}");
    assert!(
        odd["versions"]["hwloc"].as_str().is_some_and(|it| it.starts_with("2.") && it != usual)
    );
    assert_ne!(odd["builds"]["hwloc"], mixed["builds"]["hwloc"]);
    assert_eq!(lab.server.get("summary?mixed=hwloc")["launches"], 1);
}

#[test]
fn a_crash_after_start_up_is_the_applications() {
    let lab = Cluster::start(2);
    let lines = [
        "srun --mpi=pmix -K -N2 ./hello segv",
        "srun --mpi=pmix -N2 ./hello exit3",
        "mpirun.openmpi -H cn01,cn02 ./hello segv",
        "mpirun.openmpi -H cn01,cn02 ./hello abort",
    ];
    for line in lines {
        let (report, _) = lab.launch(&format!("ulimit -c 0; $run {line}"));
        assert_has(&report, json!({"outcome": "app_error", "stage": null}));
    }
}

#[test]
fn a_launch_that_starts_nothing_is_explained_from_its_messages() {
    let lab = Cluster::start(2);
    let (missing, printed) = lab.launch("$run srun -N2 -o out.%j.%t ./absent");
    assert!(!printed.contains("No such file"), "{printed}");
    assert_has(
        &missing,
        json!({"outcome": "failed", "stage": "environment", "nodes": "cn[01-02]"}),
    );
    let (refused, _) = lab.launch("$run srun -p absent -w cn01 ./hello");
    assert_has(&refused, json!({"outcome": "failed", "stage": "allocation", "nodes": ""}));
}

#[test]
fn a_node_that_fails_under_a_launch_is_no_cancel() {
    let lab = Cluster::start(2);
    let launch = lab.begin("head", "exec $run srun --mpi=pmix -N2 ./hello sleep 100");
    lab.wait_for(json!({"outcome": "ok"}));
    lab.as_root("head", "scontrol update NodeName=cn02 State=DOWN Reason=test");
    launch.finish();
    assert_has(&lab.latest(), json!({"outcome": "app_error", "signature": "slurm-node-failure"}));
}
