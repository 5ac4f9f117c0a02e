//! What the reading endpoints say beyond their counts.

use serde_json::{Value, json};

use crate::support::{Server, launch};

#[test]
fn the_matrix_is_in_version_order_and_gives_verdicts() {
    let server = Server::start();
    let mut reports = Vec::new();
    let mut add = |version: &str, count: usize, fields: Value| {
        for _ in 0..count {
            let mut report = launch(reports.len(), fields.clone());
            report["versions"] = json!({"openmpi": version});
            reports.push(report);
        }
    };
    add("5.0.0rc9", 20, json!({}));
    add("5.0.0rc10", 20, json!({"outcome": "hung"}));
    add("5.0.0", 10, json!({}));
    add("5.0.0", 10, json!({"outcome": "failed"}));
    add("5.0.2", 1, json!({"outcome": "failed"}));
    add("5.0.3", 20, json!({"observed": "nothing"}));
    add("5.0.3", 20, json!({"observed": "not_mpi"}));
    add("5.0.10", 30, json!({"observed": "init"}));
    add("5.0.10", 500, json!({"outcome": "failed", "submission": "one array"}));
    server.push(&reports);

    let matrix = server.get("matrix?rows=version.openmpi&columns=size");
    assert_eq!(
        matrix["rows"],
        json!(["5.0.0rc9", "5.0.0rc10", "5.0.0", "5.0.2", "5.0.3", "5.0.10"])
    );
    assert_eq!(matrix["columns"], json!(["2"]));
    let cells = matrix["cells"].as_array().unwrap();
    let verdicts = matrix["rows"].as_array().unwrap().iter();
    let verdicts: Vec<_> =
        verdicts.map(|row| &cells.iter().find(|c| c["row"] == *row).unwrap()["verdict"]).collect();
    assert_eq!(verdicts, ["works", "broken", "flaky", "too_few", "too_few", "works"]);
}

#[test]
fn a_step_that_differs_from_its_job_s_earlier_ones_is_a_witness_and_a_loop_is_one() {
    let server = Server::start();
    let first = json!({"nodes": "cn01", "tasks": 1, "program": "a", "partition": "p"});
    for (cluster, change, filter) in [
        ("size", json!({"nodes": "cn[01-02]"}), "min_nodes=2"),
        ("tasks", json!({"tasks": 8}), "min_tasks_per_node=8"),
        ("program", json!({"program": "b"}), "program=b"),
        ("partition", json!({"partition": "q"}), "partition=q"),
    ] {
        for (job, verdict) in [(1, "too_few"), (2, "too_few"), (3, "works")] {
            let step = |number: usize| {
                let mut report = launch(format!("{job}.{number}"), first.clone());
                report["cluster"] = json!(cluster);
                report["job"] = json!(job.to_string());
                report["submission"] = json!(job.to_string());
                for (key, value) in change.as_object().unwrap().iter().filter(|_| number > 0) {
                    report[key] = value.clone();
                }
                report
            };
            server.push(&(0..=10).map(step).collect::<Vec<_>>());
            let query = format!("matrix?rows=cluster&columns=size&cluster={cluster}&{filter}");
            let cell = &server.get(&query)["cells"][0];
            assert_eq!(
                json!([cell["launches"], cell["verdict"]]),
                json!([job * 10, verdict]),
                "{filter}"
            );
        }
    }
}

#[test]
fn a_bad_link_outranks_the_partners_of_a_bad_node() {
    let server = Server::start();
    let mut reports = Vec::new();
    for (a, b) in (1..=12).flat_map(|a| (a + 1..=12).map(move |b| (a, b))) {
        let (bad_node, bad_link) = (a == 5 || b == 5, (a, b) == (2, 9));
        for _ in 0..if bad_node { 20 } else { 4 } {
            let outcome = if bad_node || bad_link { "failed" } else { "ok" };
            reports.push(launch(
                reports.len(),
                json!({"nodes": format!("n{a},n{b}"), "outcome": outcome}),
            ));
        }
    }
    server.push(&reports);
    let worst = &server.get("pairs?cluster=alpha")["pairs"][0];
    assert_eq!(
        json!([worst["a"], worst["b"], worst["failures"], worst["verdict"]]),
        json!(["n2", "n9", 4, "broken"])
    );
}

#[test]
fn a_mistaken_question_is_refused_by_name() {
    let server = Server::start();
    server.push(&[
        launch("old", json!({"started_at": "2020-01-01T00:00:00Z", "nodes": "n[1-2000]"})),
        launch("new", json!({})),
    ]);
    for (question, start) in [
        ("summary?verison.ucx=1", "verison.ucx: unknown key"),
        ("summary?rows=launcher", "rows: unknown key"),
        ("summary?from=yesterday", "from: "),
        ("summary?from=1d&to=2d", "from: is later"),
        ("summary?outcome=bad", "outcome: "),
        ("summary?cluster=", "cluster: needs a value"),
        ("summary?min_nodes=-1", "min_nodes: "),
        ("summary?nodes=n[1-9999999]", "nodes: "),
        ("matrix?rows=launcher", "columns: missing"),
        ("matrix?rows=colour&columns=pmi", "rows: "),
        ("trend?step=0s", "step: "),
        ("trend?step=1s", "step: the trend would have more than"),
        ("pairs?among=n[1-2000]", "among: more than 1024"),
        ("alerts?from=200000y", "from: must be in the years 1 to 9999"),
        ("findings?at=-262143-01-01", "at: must be in the years 1 to 9999"),
        ("launches?cursor=x", "cursor: "),
        ("launches?limit=0", "limit: "),
    ] {
        let detail = server.fetch(&format!("/api/v1/{question}")).refusal(400);
        assert!(detail.starts_with(start), "{question}: {detail}");
    }
    server.fetch("/api/v1/nothing").refusal(404);
    server.send_as(crate::support::ADMIN_TOKEN, "DELETE", "/api/v1/summary", b"").refusal(405);
    for (times, count) in
        [("from=7d", 1), ("to=2020-01-01T01:00:01+01:00", 1), ("to=2020-01-01", 0)]
    {
        assert_eq!(server.get(&format!("summary?{times}"))["launches"], count, "{times}");
    }
}

#[test]
fn the_openapi_document_agrees_with_the_answers_and_refusals() {
    let server = Server::start();
    let document = server.get("openapi.json");
    let operation = |path: &str| &document["paths"][path]["get"];
    let answer = |path| {
        let schema = &operation(path)["responses"]["200"]["content"]["application/json"]["schema"];
        document.pointer(&schema["$ref"].as_str().unwrap()[1..]).unwrap()
    };
    for field in server.get("startup").as_object().unwrap().keys() {
        assert!(answer("/startup")["properties"][field].is_object(), "{field}");
    }
    // An empty list of pairs fits both shapes.
    assert_eq!(answer("/pairs")["anyOf"].as_array().unwrap().len(), 2);

    let parameter = |name| {
        let all = operation("/pairs")["parameters"].as_array().unwrap();
        &all.iter().find(|parameter| parameter["name"] == name).unwrap()["schema"]
    };
    for outcome in parameter("outcome")["enum"].as_array().unwrap() {
        server.get(&format!("pairs?outcome={}", outcome.as_str().unwrap()));
    }
    assert_eq!(parameter("min_nodes")["type"], "integer");
    assert_eq!(parameter("from")["minLength"], 1);
    // A larger limit is lowered, not refused.
    server.get("pairs?limit=100000");
    assert!(parameter("limit")["maximum"].is_null());
}

#[test]
fn the_openapi_document_describes_endpoints_that_answer() {
    let server = Server::start();
    server.push(&[launch("a", json!({}))]);
    let document = server.get("openapi.json");
    let paths = document["paths"].as_object().unwrap();
    for expected in ["/launches", "/summary", "/matrix", "/trend", "/nodes", "/pairs"] {
        let parameters = paths[expected]["get"]["parameters"].as_array().unwrap();
        assert!(parameters.iter().any(|parameter| parameter["name"] == "any_node"), "{expected}");
        let required = parameters.iter().filter(|parameter| parameter["required"] == true);
        let query: Vec<_> = required.map(|p| format!("{}={}", p["name"], p["example"])).collect();
        server.get(&format!("{}?{}", &expected[1..], query.join("&").replace('"', "")));
    }
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}
