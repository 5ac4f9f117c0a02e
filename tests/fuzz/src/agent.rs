use chrono::DateTime;
use launchwatch_agent::import::{self, Clock, Label, Options};
use launchwatch_agent::observe::clock::Patience;
use launchwatch_agent::observe::markers::Marker;
use launchwatch_agent::observe::node::Observer;
use launchwatch_agent::observe::sightings::Sightings;
use launchwatch_model::Report;
use launchwatch_model::explain::Catalogue;
use launchwatch_model::observation::{Presence, assemble};

/// Two nodes take turns by line. This stops short of the leading part, which would look up the
/// names and inspect the files that the markers mention.
pub fn markers(text: &str) {
    let mut sightings = Sightings::default();
    let mut read = || {
        for (line, host) in text.lines().zip(["n1", "n2"].iter().cycle()) {
            Marker::parse(line).map(|marker| sightings.add(host, &marker));
        }
        sightings.choose_main_world();
        let observer =
            Observer { patience: &Patience::default(), variables: &[], began: 0, has_ended: true };
        let observation = sightings.observation(Report::default(), observer);
        assemble(&observation, &Presence::default(), &Catalogue::builtin())
            .report
            .map(|report| report.progress)
    };
    assert_eq!(read(), read(), "reading the same markers again moved a rank");
}

/// Every launch that is read is one that the server accepts, with a byte-order mark or without.
pub fn import(input: &[u8]) {
    let clock = Clock::new(Some("UTC"), None).expect("UTC is a zone");
    let options = Options { cluster: "alpha".into(), clock, ..Options::default() };
    let written_at = DateTime::from_timestamp(1_780_000_000, 0);
    let label = Label { file_name: "job-81422.log".into(), written_at, ..Label::default() };
    let launches = |input: &[u8]| -> Vec<Report> {
        let entries = import::read(input, &label, &options, &Catalogue::builtin());
        entries.filter_map(|(_, launch)| launch.ok()).collect()
    };
    let found = launches(input);
    for launch in &found {
        let json = serde_json::to_string(launch).expect("a report can be written");
        assert_eq!(Report::from_json(&json).err(), None);
    }
    if input.is_ascii() {
        assert_eq!(launches(&["\u{feff}".as_bytes(), input].concat()), found);
    }
}
