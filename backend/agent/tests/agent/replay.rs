//! Real launches, recorded in the lab, replayed without a cluster. Each folder of `recorded` holds a
//! launch's markers, its output and its exit status.

use std::fs;
use std::path::Path;

use launchwatch_agent::observe::clock::Patience;
use launchwatch_agent::observe::markers::Marker;
use launchwatch_agent::observe::node::{Node, Observer, main_world};
use launchwatch_model::Report;
use launchwatch_model::explain::Catalogue;
use launchwatch_model::observation::{Observation, Presence, assemble};
use serde_json::{Value, json};

use crate::outcomes::assert_has;
use crate::site::Site;

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent/recorded");

/// What the daemon of this node sends, as the server reads it.
fn part_of_daemon(markers: &Path) -> Option<Report> {
    let mut node = Node::default();
    for marker in fs::read_to_string(markers).unwrap().lines().filter_map(Marker::parse) {
        node.add(&marker);
    }
    let observer =
        Observer { patience: &Patience::default(), variables: &[], began: 0, has_ended: true };
    let part =
        node.part(markers.file_name()?.to_str()?, main_world([&node].into_iter())?, observer)?;
    Some(serde_json::from_value(json!(Report { id: "a@head".into(), ..part })).unwrap())
}

#[test]
fn the_wrapper_and_the_daemons_make_one_report_of_a_real_launch() {
    for (name, expected) in [
        (
            "good",
            json!({"outcome": "ok", "observed": "communication", "launcher": "srun", "step": "0"}),
        ),
        ("gives_up", json!({"outcome": "failed", "observed": "init", "program": "hello-ompi5"})),
        ("alone", json!({"outcome": "failed", "signature": "worlds-of-one", "pmi": "none"})),
        ("over_ssh", json!({"outcome": "app_error", "launcher": "mpirun", "exit_code": 3})),
    ] {
        let (site, folder) = (Site::new(), Path::new(RECORDED).join(name));
        site.script("replay", "cd $1; for file in markers/*; do cat $file >$LAUNCHWATCH_MARKERS/${file#*/}; done\ncat output; exit $(cat status)");
        let wrapped = site.report_of(&format!("$run replay {}", folder.display()));
        assert_has(&wrapped, expected);
        assert_has(&wrapped, json!({"nodes": "cn[01-02]", "tasks": 2}));

        let lead = json!({
            "cluster": "alpha", "id": "a@head", "started_at": wrapped["started_at"], "nodes": "",
            "exit_code": wrapped["exit_code"], "output": wrapped["output"],
            "part": {"node": "head", "launcher": {"ended": true}},
        });
        let files = fs::read_dir(folder.join("markers")).unwrap();
        let parts = files.filter_map(|file| part_of_daemon(&file.unwrap().path()));
        let observation =
            Observation::from_iter(parts.chain([serde_json::from_value(lead).unwrap()]));
        let presence = Presence { watching: Some(Default::default()), ..Presence::default() };
        let merged = json!(assemble(&observation, &presence, &Catalogue::builtin()).report);
        for field in
            "outcome stage signature observed nodes launcher pmi job step tasks program progress"
                .split(' ')
        {
            assert_eq!(merged[field], wrapped[field], "{field} of {name}");
        }
        assert_has(&wrapped["versions"], merged["versions"].clone());
    }
}

#[test]
fn the_spool_of_the_released_agent_arrives_whole() {
    let site = Site::new();
    site.succeed(&format!("mkdir -p .local/state/launchwatch; cp -r {RECORDED}/released_spool .local/state/launchwatch/spool"));
    let spooled: Value = serde_json::from_slice(&fs::read(&site.spooled()[0]).unwrap()).unwrap();
    assert_eq!(site.succeed("launchwatch-agent flush"), "1 delivered, 0 waiting\n");
    assert_has(&site.launches()[0], spooled);
}
