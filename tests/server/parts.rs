//! Launches that arrive in parts, from simulated daemons.

use std::time::Instant;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::{Value, json};

use crate::agents::{beat, impatient, node_tokens};
use crate::support::{Server, eventually, launch};

const STARTED: &str = "2026-04-18T16:57:03Z";

fn part(id: &str, node: &str, nodes: &str) -> Value {
    json!({
        "cluster": "alpha", "id": id, "started_at": STARTED, "nodes": nodes, "user": "user07",
        "launcher": "srun", "job": "81", "part": {"node": node},
    })
}

fn leading(id: &str, nodes: &str, view: Value) -> Value {
    let mut part = part(id, id.split_once('@').unwrap().1, nodes);
    part["part"]["launcher"] = view;
    part
}

/// The part of node `number` of `count`, which holds `each` ranks.
fn with_ranks(id: &str, [number, count, each]: [u32; 3], view: Value) -> Value {
    let node = format!("cn{number:04}");
    let mut part = part(id, &node, &format!("cn[0001-{count:04}]"));
    let reached = if view["startup"] == "complete" { "initialised" } else { "in_init" };
    let ranks = format!("{}-{}", (number - 1) * each, number * each - 1);
    part["progress"] = json!([{"nodes": node, "reached": reached, "ranks": ranks}]);
    part["versions"] =
        json!({"openmpi": "5.0.3", "ucx": if number == 2 { "1.17.0" } else { "1.16.0" }});
    (part["step"], part["tasks"], part["part"]["ranks"]) =
        ("0".into(), (count * each).into(), view);
    part["part"]["ranks"]["count"] = each.into();
    part
}

#[track_caller]
fn merged(server: &Server, id: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
    let mut launch = Value::Null;
    eventually(&format!("{id} is merged"), || {
        launch = server.fetch(&format!("/api/v1/launches/alpha/{id}")).json();
        is_ready(&launch)
    });
    launch
}

#[test]
fn the_order_of_parts_makes_no_difference() {
    let server = Server::start();
    let mut random = rand::rngs::StdRng::seed_from_u64(7);
    let mut results = Vec::new();
    for round in 0..6 {
        let id = format!("{round}@head");
        let mut parts = vec![leading(&id, "", json!({})), leading(&id, "", json!({"ended": true}))];
        (parts[1]["revision"], parts[1]["exit_code"]) = (1.into(), 1.into());
        for number in 1..=3 {
            let mut last =
                with_ranks(&id, [number, 3, 2], json!({"startup": "in_init", "ended": true}));
            last["revision"] = 1.into();
            parts.extend([last, with_ranks(&id, [number, 3, 2], json!({"startup": "in_init"}))]);
        }
        parts.shuffle(&mut random);
        parts.chunks(1).for_each(|part| drop(server.push(part)));
        let has_all = |it: &Value| {
            it["outcome"] == "failed" && it["progress"][0]["ranks"] == "0-5" && it["exit_code"] == 1
        };
        let mut launch = merged(&server, &id, has_all);
        (launch["id"], launch["revision"]) = (Value::Null, Value::Null);
        results.push(launch);
    }
    results.dedup();
    let [launch] = &results[..] else { panic!("they differ: {results:#?}") };
    assert_eq!([&launch["outcome"], &launch["nodes"]], ["failed", "cn[0001-0003]"]);
    assert_eq!(
        launch["node_versions"],
        json!([{"nodes": "cn0002", "versions": {"ucx": "1.17.0"}}])
    );
    assert_eq!(server.get("summary")["launches"], 6);
}

#[test]
fn only_the_node_named_in_the_id_leads() {
    let server = Server::start();
    let mut usurper = with_ranks("a@head", [1, 1, 2], json!({"startup": "complete"}));
    (usurper["part"]["launcher"], usurper["exit_code"]) = (json!({"ended": true}), 9.into());
    server.push(&[usurper, leading("a@head", "", json!({}))]);
    let launch = merged(&server, "a@head", |it| it["id"].is_string());
    assert_eq!((&launch["outcome"], &launch["exit_code"]), (&json!("ok"), &Value::Null));
}

#[test]
fn a_whole_report_does_not_replace_a_merged_launch() {
    let server = Server::start();
    server.push(&[with_ranks("a", [1, 1, 2], json!({"startup": "complete"}))]);
    merged(&server, "a", |it| it["outcome"] == "ok");
    server.push(&[launch("a", json!({"revision": 99, "outcome": "failed"}))]);
    assert_eq!(server.get("launches/alpha/a")["outcome"], "ok");
}

#[test]
fn a_full_inbox_is_no_hang() {
    let server = Server::start();
    for (id, lost, outcome) in [("a", false, "hung"), ("b", true, "unknown")] {
        let view = json!({"startup": "in_init", "overdue": true, "markers_lost": lost});
        server.push(&[with_ranks(id, [1, 1, 2], view)]);
        assert_eq!(merged(&server, id, |it| it["outcome"].is_string())["outcome"], outcome);
    }
}

#[test]
fn silence_is_a_hang_only_where_a_daemon_is_watching() {
    let server = impatient();
    server.push(&[leading("a@head", "cn[01-02]", json!({"overdue": true}))]);
    merged(&server, "a@head", |it| it["outcome"] == "unknown");
    merged(&server, "a@head", |it| {
        for node in ["head", "cn01", "cn02"] {
            beat(&server, node, json!({}));
        }
        it["outcome"] == "hung" && it["stage"] == "spawn"
    });
}

#[test]
fn a_launch_is_closed_when_its_leader_dies() {
    let server = impatient();
    let stuck = with_ranks("a@cn0001", [2, 2, 2], json!({"startup": "in_init", "ended": true}));
    server.push(&[leading("a@cn0001", "cn[0001-0002]", json!({})), stuck]);
    let launch = merged(&server, "a@cn0001", |it| {
        beat(&server, "cn0002", json!({}));
        it["suspects"].is_string()
    });
    assert_eq!([&launch["outcome"], &launch["suspects"]], ["failed", "cn0001"]);
    assert!(server.fetch("/launches/alpha/a@cn0001").text.contains("Fell silent"));
    assert_eq!(
        launch["progress"][0],
        json!({"nodes": "cn0001", "reached": "silent", "ranks": "0-1"})
    );
}

/// With `--nocapture`, this is also the measurement in docs/rollout.md.
#[test]
fn one_launch_from_1500_daemons() {
    let server = Server::start();
    let tokens = node_tokens(&server, "cn[0001-1500]");
    let view = json!({"startup": "complete"});
    let mut parts: Vec<_> =
        (1..=1500).map(|n| with_ranks("a@head", [n, 1500, 128], view.clone())).collect();
    parts.shuffle(&mut rand::rngs::StdRng::seed_from_u64(7));
    let began = Instant::now();
    server.push(&[leading("a@head", "", json!({}))]);
    std::thread::scope(|scope| {
        let url = &server.url;
        for share in parts.chunks(30) {
            let tokens = &tokens;
            scope.spawn(move || {
                for part in share {
                    let token = &tokens[part["part"]["node"].as_str().unwrap()];
                    let request =
                        ureq::post(format!("{url}/api/v1/launches")).config().proxy(None).build();
                    request
                        .header("authorization", format!("Bearer {token}"))
                        .send(part.to_string())
                        .unwrap();
                }
            });
        }
    });
    let acknowledged = began.elapsed();
    let whole = json!([{"nodes": "cn[0001-1500]", "reached": "initialised", "ranks": "0-191999"}]);
    let launch = merged(&server, "a@head", |it| it["progress"] == whole);
    println!(
        "acknowledged in {acknowledged:.2?}, merged in {:.2?}, as revision {}",
        began.elapsed(),
        launch["revision"]
    );
    assert_eq!((&launch["outcome"], &launch["tasks"]), (&json!("ok"), &json!(192_000)));
    assert_eq!(server.get("summary?nodes=cn0001,cn1500")["launches"], 1);
}

#[test]
fn parts_that_name_too_many_nodes_together_spoil_nothing() {
    let server = Server::start();
    let of_rack = |number| {
        let mut part = with_ranks("vast", [number, 9, 1], json!({"startup": "complete"}));
        part["nodes"] = format!("r{number}n[1-150000]").into();
        part
    };
    server.push(&[of_rack(1), of_rack(2)]);
    eventually("they are passed over", || server.log().contains("name over 200000 nodes"));
    assert_eq!(server.get("summary")["launches"], 0);
}

#[test]
fn a_merged_launch_takes_the_place_of_its_imported_record() {
    let server = Server::start();
    let record = json!({"started_at": STARTED, "job": "81", "submission": "81", "step": "0",
        "source": "import", "outcome": "unknown"});
    server.push(&[launch("sacct-81-0-1776531423-60", record)]);
    server.push(&[with_ranks("step", [1, 1, 2], json!({"startup": "complete", "has_mpi": true}))]);
    merged(&server, "step", |it| it["outcome"].is_string());
    eventually("one is left", || server.get("launches")["launches"].as_array().unwrap().len() == 1);
    assert_eq!(server.get("launches")["launches"][0]["id"], "step");
}

/// Each line holds what the released daemons sent of a real launch, and what the released server made of it.
#[test]
fn the_parts_of_released_daemons_give_the_launch_that_they_gave_then() {
    let server = Server::start();
    for line in include_str!("released_parts.ndjson").lines() {
        let recorded: Value = serde_json::from_str(line).unwrap();
        server.push(recorded["parts"].as_array().unwrap());
        let (launch, id) =
            (recorded["launch"].as_object().unwrap(), recorded["launch"]["id"].as_str().unwrap());
        eventually(&format!("{id} is as it was"), || {
            let now = server.fetch(&format!("/api/v1/launches/lab/{id}")).json();
            launch.iter().all(|(field, value)| now[field] == *value)
        });
    }
}
