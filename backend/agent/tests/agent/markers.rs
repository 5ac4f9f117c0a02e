//! From simulated markers to a report, at sizes and on stacks that no test can run.

use launchwatch_agent::observe::clock::Patience;
use launchwatch_agent::observe::markers::Marker;
use launchwatch_agent::observe::node::Observer;
use launchwatch_agent::observe::sightings::Sightings;
use launchwatch_agent::observe::versions::Library;
use launchwatch_model::Report;
use launchwatch_model::explain::Catalogue;
use launchwatch_model::observation::{Observation, Presence, assemble};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::outcomes::assert_has;

fn mark(sightings: &mut Sightings, host: &str, rank: u32, marker: &str) {
    let (kind, fields) = marker.split_once(' ').unwrap_or((marker, ""));
    let fields = fields.split(' ').collect();
    sightings.add(host, &Marker { kind, world: 0xa1, rank, time: 1000, fields });
}

/// Of a launch that stood still past its threshold, and then ended with an error.
fn observation(sightings: &mut Sightings) -> Observation {
    let lead = json!({
        "cluster": "alpha", "id": "a", "started_at": "2026-04-18T16:57:03Z", "nodes": "",
        "exit_code": 1, "part": {"node": "head", "launcher": {"ended": true, "overdue": true}},
    });
    let patience = &Patience::new(Some(std::time::Duration::ZERO));
    sightings.choose_main_world();
    let observer = Observer { patience, variables: &[], began: 0, has_ended: true };
    sightings.observation(serde_json::from_value(lead).unwrap(), observer)
}

fn report_of(observation: &Observation) -> Value {
    json!(assemble(observation, &Presence::default(), &Catalogue::builtin()).report)
}

fn report(sightings: &mut Sightings) -> Value {
    report_of(&observation(sightings))
}

#[test]
fn a_large_launch_names_its_one_stuck_node_and_its_one_odd_library() {
    let (mut sightings, per_node) = (Sightings::default(), 128);
    for node in 0..1500 {
        let host = format!("n{node:04}.site.org");
        let ucx = if node == 77 { "1.17.0 bb" } else { "1.16.0 aa" };
        mark(&mut sightings, &host, node * per_node, &format!("library ucx {ucx} /lib/libucp.so"));
        for rank in node * per_node..(node + 1) * per_node {
            mark(&mut sightings, &host, rank, "entered srun 192000 1 app");
            if node != 1000 {
                mark(&mut sightings, &host, rank, "left 0 192000");
            }
        }
    }
    let expected = json!({
        "outcome": "hung", "nodes": "n[0000-1499]", "tasks": 192_000,
        "node_versions": [{"nodes": "n0077", "versions": {"ucx": "1.17.0"}, "builds": {"ucx": "bb"}}],
        "progress": [
            {"nodes": "n1000", "reached": "in_init", "ranks": "128000-128127"},
            {"nodes": "n[0000-0999,1001-1499]", "reached": "initialised", "ranks": "0-127999,128128-191999", "world_size": 192_000},
        ],
    });
    assert_has(&report(&mut sightings), expected);
}

#[test]
fn only_an_unanswered_connection_between_the_launchs_own_nodes_is_a_hang() {
    let mut sightings = Sightings::default();
    for (rank, host) in (0..).zip(["host-a", "host-b"]) {
        for marker in ["entered srun 2 1 app", "left 0 2", "address 172.17.0.1"] {
            mark(&mut sightings, host, rank, marker);
        }
        mark(&mut sightings, host, rank, &format!("address 10.0.0.{rank}"));
        mark(&mut sightings, host, rank, &format!("fact SLURMD_NODENAME cn{rank}"));
    }
    mark(&mut sightings, "host-a", 0, "blocked 192.0.2.9");
    mark(&mut sightings, "host-a", 0, "blocked 172.17.0.1");
    assert_has(&report(&mut sightings), json!({"outcome": "app_error", "observed": "init"}));
    mark(&mut sightings, "host-a", 0, "blocked 10.0.0.1");
    assert_has(
        &report(&mut sightings),
        json!({"outcome": "hung", "stage": "transport", "blocked_pairs": ["cn[0-1]"]}),
    );
    mark(&mut sightings, "host-b", 1, "reached 10.0.0.0");
    assert_has(
        &report(&mut sightings),
        json!({"outcome": "app_error", "observed": "communication"}),
    );
}

#[test]
fn each_librarys_words_give_its_version() {
    let cases = [
        (
            "mpi",
            "Open MPI v5.0.0rc10, package: Open MPI a@b, repo rev: v5.0.0rc9",
            "openmpi 5.0.0rc10",
        ),
        ("mpi", "Intel(R) MPI Library 2017 Update 3 for Linux* OS", "intelmpi 2017.3"),
        ("mpi", "Intel(R) MPI Library 2021.17 for Linux* OS", "intelmpi 2021.17"),
        ("mpi", "MVAPICH2 Version      : 2.3.7 MVAPICH2 Release date : Wed", "mvapich 2.3.7"),
        ("mpi", "MVAPICH Version: 3.0 MPICH Version: 3.4.3", "mvapich 3.0"),
        ("pmix", "OpenPMIx 5.0.8 (PMIx Standard: 4.2, Stable ABI: 0.0)", "pmix 5.0.8"),
        ("oneccl", "", "oneccl 2021.11"),
    ];
    for (component, words, expected) in cases {
        let fields = [component, words, "aa", "/opt/ccl/2021.11/lib/libccl.so.1.0"];
        let library = Library::from_fields(fields).unwrap();
        assert_eq!(format!("{} {}", library.component, library.version), expected);
    }
}

fn any_markers() -> impl Strategy<Value = Vec<(String, u32, String)>> {
    let marker = "(spawned|entered|left|library|kernel|fact|blocked|aborted|finalized)\
        ( (srun|mpi|ucx|0|1|4|127\\.0\\.0\\.1|SLURM_STEP_NODELIST|)){0,5}";
    let rank = prop_oneof![0..4u32, Just(u32::MAX - 1)];
    prop::collection::vec(("cn0[123]|a\\[|é", rank, marker), 0..24)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_file_read_as_it_grows_gives_what_it_would_when_whole(cut in 0..120usize, noise in "[^\n]{0,40}") {
        let text = format!("{noise}\nspawned\ta1\t0\t1\tsrun\t1\t1\tapp\nentered\ta1\t0\t2\tsrun\t1\t1\tapp\nleft\ta1\t0\t3\t0\t1\n");
        let folder = tempfile::tempdir().unwrap();
        let mut sightings = Sightings::of(Some(folder.path().into()));
        for length in [cut.min(text.len()), text.len()] {
            std::fs::write(folder.path().join("cn01"), &text.as_bytes()[..length]).unwrap();
            sightings.read();
        }
        prop_assert_eq!(sightings.changes, 3);
        prop_assert_eq!(&report(&mut sightings)["progress"][0]["reached"], "initialised");
    }

    #[test]
    fn any_markers_give_a_report_that_the_server_accepts(markers in any_markers()) {
        let mut sightings = Sightings::default();
        markers.iter().for_each(|(host, rank, marker)| mark(&mut sightings, host, *rank, marker));
        let checked = Report::from_json(&report(&mut sightings).to_string());
        prop_assert!(checked.is_ok(), "{checked:?}");
    }

    /// Each node's daemon sends a part after every marker, and they arrive in any order, or twice.
    #[test]
    fn daemons_parts_in_any_order_give_the_wrappers_report(
        markers in any_markers(),
        order in prop::collection::vec(any::<prop::sample::Index>(), 0..200),
    ) {
        let (mut sightings, mut sent) = (Sightings::default(), Vec::<Report>::new());
        for (revision, (host, rank, marker)) in (0..).zip(&markers) {
            mark(&mut sightings, host, *rank, marker);
            let over_the_wire = |part: &Report| serde_json::from_value(json!(Report { revision, ..part.clone() })).unwrap();
            sent.extend(observation(&mut sightings).parts().map(over_the_wire));
        }
        prop_assume!(!sent.is_empty());
        let repeats: Vec<Report> = order.iter().map(|index| index.get(&sent).clone()).collect();
        let arrivals = repeats.iter().chain(sent.iter().rev()).chain(&repeats);
        prop_assert_eq!(report_of(&Observation::from_iter(arrivals.cloned())), report(&mut sightings));
    }
}
