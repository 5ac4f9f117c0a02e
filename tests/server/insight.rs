//! Errors, stacks, changes, search, the most similar launch and the bug report.

use chrono::{TimeDelta, Utc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::{Server, launch};

const NO_PROGRAM: &str = "slurmstepd: error: execve(): ./run: No such file or directory";

fn days_ago(days: i64) -> Value {
    json!(Utc::now() - TimeDelta::days(days) - TimeDelta::minutes(1))
}

/// Some fields of each item.
fn fields(items: &Value, pointers: &[&str]) -> Value {
    let pick = |item: &Value| pointers.iter().map(|at| json!(item.pointer(at))).collect::<Value>();
    items.as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn errors_are_new_returned_or_ongoing_and_say_where() {
    let server = Server::start();
    let sightings = [
        ("back", 30, "cn01"),
        ("back", 2, "cn[01-03]"),
        ("back", 1, "cn[03-04]"),
        ("back", 0, "cn03"),
        ("usual", 12, "cn01"),
        ("usual", 6, "cn01"),
        ("usual", 1, "cn[01-99]"),
        ("program-not-found", 0, "cn09"),
        ("gone", 20, "cn01"),
    ];
    let reports = sightings.iter().enumerate().map(|(id, (signature, days, nodes))| {
        let at = days_ago(*days);
        launch(
            id,
            json!({"outcome": "failed", "signature": signature, "started_at": at, "nodes": nodes}),
        )
    });
    server.push(&reports.chain([launch("good", json!({}))]).collect::<Vec<_>>());
    let errors = &server.get("errors?from=7d")["errors"];
    assert_eq!(
        fields(errors, &["/title", "/failures", "/state", "/places/0/nodes", "/places/0/always"]),
        json!([
            ["back", 3, "returned", "cn[01-04]", "cn03"],
            ["usual", 2, "ongoing", null, "cn01"],
            ["The program was not found", 1, "new", "cn09", "cn09"],
        ])
    );
    assert_eq!(errors[0]["first_seen"], server.get("launches/alpha/0")["started_at"]);
    assert_eq!(errors[0]["last_seen"], server.get("launches/alpha/3")["started_at"]);
    assert!(errors[2]["advice"].is_string());
}

#[test]
fn stacks_errors_and_start_up_times_agree_with_a_plain_count() {
    let server = Server::start();
    let mut random = StdRng::seed_from_u64(6);
    let mut times = Vec::new();
    let reports = (0..600).map(|id| {
        let mut versions = json!({});
        for name in ["slurm", "ucx", "pmix"] {
            if random.random_bool(0.7) {
                versions[name] = random.random_range(1..3).to_string().into();
            }
        }
        times.push(random.random_range(0..1000) << random.random_range(0..12));
        let error = random.random_bool(0.3).then(|| format!("e{}", random.random_range(0..4)));
        let cluster = ["alpha", "beta"][id % 2];
        launch(id, json!({
            "cluster": cluster, "versions": versions, "startup_ms": times[id], "signature": error,
            "outcome": if error.is_some() { "failed" } else { "ok" },
            "launcher": random.random_bool(0.5).then_some("srun"),
        }))
    });
    server.push(&reports.collect::<Vec<_>>());

    let counts = |of: &Value| [&of["launches"], &of["failures"]].map(|n| n.as_u64().unwrap());
    let mut total = 0;
    for stack in server.get("stacks")["stacks"].as_array().unwrap() {
        let selected = server.get(&format!("summary?{}", stack["filter"].as_str().unwrap()));
        assert_eq!(counts(stack), counts(&selected), "{stack}");
        total += counts(stack)[0];
    }
    assert_eq!(total, 600);
    for at in 0..4 {
        let group = &server.get("errors")["errors"][at];
        let signature = group["signature"].as_str().unwrap();
        assert_eq!(counts(group), counts(&server.get(&format!("summary?signature={signature}"))));
    }
    times.sort_unstable();
    let startup = server.get("startup");
    for (key, exact) in [("median_ms", times[299]), ("p95_ms", times[569])] {
        let given: u64 = startup[key].as_u64().unwrap();
        assert!(given <= exact && exact - given <= exact / 1000, "{key}: {given}, not {exact}");
    }
    assert_eq!(server.get("startup?user=nobody")["median_ms"], Value::Null);
}

#[test]
fn a_change_has_its_first_nodes_and_the_counts_before_and_after() {
    let server = Server::start();
    let on = |id, days, nodes, outcome, ucx| {
        let versions = json!({"slurm": "23.02.7", "ucx": ucx});
        launch(
            id,
            json!({"started_at": days_ago(days), "nodes": nodes, "outcome": outcome, "versions": versions}),
        )
    };
    let mut mixed = on("mixed", 3, "cn[05-06]", "failed", "1.9.0");
    mixed["node_versions"] = json!([{"nodes": "cn06", "versions": {"ucx": "1.10.0"}}]);
    server.push(&[
        on("a", 30, "cn01", "ok", "1.9.0"),
        on("lately", 4, "cn01", "ok", "1.9.0"),
        on("b", 30, "cn01", "ok", "1.8.0"),
        on("c", 3, "cn[07-08]", "failed", "1.10.0"),
        on("d", 1, "cn09", "ok", "1.10.0"),
        mixed,
    ]);
    let pointers = ["/version", "/previous", "/nodes", "/before/launches", "/after/failures"];
    assert_eq!(
        fields(&server.get("changes?from=7d")["changes"], &pointers),
        json!([["1.10.0", "1.9.0", "cn[07-08]", 1, 2]])
    );
    assert_eq!(
        fields(&server.get("changes")["changes"], &["/from_the_start"]),
        json!([[false], [true], [true], [true]])
    );
    assert_eq!(
        fields(&server.get("skews")["skews"], &["/component", "/version", "/nodes", "/others"]),
        json!([["ucx", "1.10.0", "cn06", "1.9.0"]])
    );
}

#[test]
fn a_search_finds_jobs_users_nodes_and_errors() {
    let server = Server::start();
    server.push(&[
        launch(
            "a",
            json!({"job": "5120", "user": "ada", "outcome": "failed", "output": NO_PROGRAM}),
        ),
        launch("b", json!({"job": "5121", "user": "ada", "nodes": "cn07"})),
    ]);
    let error = json!([["signature", "program-not-found", 1]]);
    for (text, expected) in [
        ("5120.0", json!([["job", "5120", 1]])),
        (" ada ", json!([["user", "ada", 2]])),
        ("cn[02-07]", json!([["any_node", "cn[02-07]", 2]])),
        ("Program was NOT found", error.clone()),
        ("slurmstepd: error: execve(): /x/y: No such file or directory", error),
        ("nobody", json!([])),
    ] {
        let text: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
        let matches = &server.get(&format!("search?q={text}"))["matches"];
        assert_eq!(fields(matches, &["/key", "/value", "/launches"]), expected, "{text}");
    }
    assert!(server.fetch("/api/v1/search").refusal(400).starts_with("q: "));
}

#[test]
fn the_most_similar_launch_spans_nodes_and_was_seen_to_work() {
    let server = Server::start();
    let versions = json!({"pmix": "5.0.2", "slurm": "23.11.6"});
    server.push(&[
        launch("bad", json!({"outcome": "failed", "versions": versions})),
        launch("alone", json!({"nodes": "cn01", "versions": versions})),
        launch("unseen", json!({"observed": "nothing", "versions": versions})),
        launch("far", json!({"versions": {"pmix": "4.2.9", "slurm": "23.02.7"}})),
        launch("near", json!({"versions": versions, "settings": {"PMIX_MCA_gds": "hash"}})),
    ]);
    let similar = server.get("launches/alpha/bad/similar");
    assert_eq!(similar["launch"]["id"], "near");
    assert_eq!(
        similar["differences"],
        json!([{"key": "setting.PMIX_MCA_gds", "here": null, "there": "hash"}])
    );
    assert_eq!(server.get("launches/alpha/near/similar"), Value::Null);
}

#[test]
fn a_bug_report_keeps_the_facts_and_names_nobody() {
    let server = Server::start();
    let output = "\
        [oak04.hpc.example.org:2041] [[71,0],1] selected pml ob1, but peer on OAK05 selected pml \n\
        srun: error: oak[04-05,77]: tasks 0-3: Exited; see /tmp/ompi.oak04.1000/ada_run\n\
        [mpiexec@gateway] connect(dest_addr=198.51.100.7:41007) via oak77-ib0 and 2001:db8::17\n\
        ssh: Could not resolve hostname bastion: from fe80::1%ib0 to db.corp.example.com\n\
        Local host: walnut at 16:57:03, port 0c:42:a1:00:11:22, /home/grace/lib/libmpi.so.40.30.1\n\
        no /global/homes/l/lwei/a for linus, nor /work2/09999/okafor/a, /dev/shm/b, /u/dev\n\
        ``` fatal: UCX 1.16.0 in bfrop_base_unpack.c, std::bad_alloc";
    server.push(&[
        launch("other", json!({"nodes": "oak[76-77]", "user": "linus", "program": "/u/linus/x"})),
        launch("third", json!({"nodes": "oak76", "user": "dev"})),
        launch("bad", json!({
            "nodes": "oak[04-05]", "outcome": "hung", "user": "ada", "output": output,
            "launcher": "mpirun", "launcher_args": "-H left:4,right:4 --hostfile /data/ada/hosts",
            "versions": {"openmpi": "5.0.3", "psm": "11.2.1.0"},
            "settings": {"UCX_LOG_FILE": "/alpha/ada/ucx.log"},
            "progress": [{"nodes": "oak05", "reached": "in_init", "ranks": "1"}],
        })),
    ]);
    let report = server.fetch("/api/v1/launches/alpha/bad/bug-report").text;
    let private = "oak OAK ada linus grace alpha example gateway bastion walnut left right \
                   198.51 db8 fe80 a1:00 lwei okafor /u/dev";
    for word in private.split(' ') {
        assert!(!report.contains(word), "{word} is in:\n{report}");
    }
    for kept in [
        "openmpi 5.0.3",
        "psm 11.2.1.0",
        "--hostfile /data/user1/hosts",
        "node2, ranks 1: Inside MPI_Init",
        "[node1:2041] [[71,0],1] selected pml ob1, but peer on node2",
        "srun: error: node[1-3]: tasks 0-3",
        "at 16:57:03",
        "/tmp/ompi.node1.1000/",
        "/dev/shm/b",
        "libmpi.so.40.30.1",
        "fatal: UCX 1.16.0 in bfrop_base_unpack.c, std::bad_alloc\n````\n",
    ] {
        assert!(report.contains(kept), "{kept} is not in:\n{report}");
    }
}
