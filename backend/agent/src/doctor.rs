//! `doctor`: what the agent sees on this node, and what would keep reports from arriving.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use launchwatch_model::explain::Catalogue;

use crate::config::{Config, switch};
use crate::launchers::CommandLine;
use crate::observe::inject::Place;
use crate::observe::launch::Launch;
use crate::observe::sightings::Sightings;
use crate::send::server::Server;
use crate::send::spool::Spool;
use crate::shared::task::State;
use crate::site::node_dir::NodeDir;
use crate::state::{Chore, StateDir};
use crate::system::programs::SHIMS;

const SERVER_PATIENCE: Duration = Duration::from_secs(10);
/// Usually private to each node.
const LOCAL_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];

#[derive(Default)]
struct Findings {
    problems: usize,
}

impl Findings {
    fn check(&mut self, subject: &str, result: Result<String>) {
        self.problems += usize::from(result.is_err());
        match result {
            Ok(fact) => println!("ok       {subject:<11} {fact}"),
            Err(problem) => println!("PROBLEM  {subject:<11} {problem:#}"),
        }
    }

    fn note(&self, subject: &str, remark: &str) {
        println!("note     {subject:<11} {remark}");
    }
}

pub fn run(config: Result<Config>) -> Result<()> {
    let mut findings = Findings::default();
    let (config, loaded) = match config {
        Ok(config) => (config.clone(), Ok(describe_files(&config))),
        Err(error) => (Config::without_files(), Err(error)),
    };
    findings.check("config", loaded);
    findings.check("cluster", Ok(config.cluster()));
    let node_dir = NodeDir::locate();
    if node_dir.is_prepared() {
        let state = if node_dir.is_open() { "on" } else { "off, or the agent was removed" };
        findings
            .check("site hooks", node_dir.node_name().map(|node| format!("{state} for {node}")));
    }
    // Where a daemon holds the token, users are not meant to have one.
    if !node_dir.is_prepared() || config.token().is_ok() {
        findings.check("server", check_server(&config));
    }
    if config.url.as_deref().is_some_and(is_plain_to_elsewhere) {
        findings.note("server", "the token crosses the network unencrypted; prefer https://");
    }
    findings.check("signatures", config.catalogue().map(|_| "readable".into()));
    if switch("LAUNCHWATCH_DISABLE") == Some(true) {
        findings.note("run", "LAUNCHWATCH_DISABLE is set, so nothing is reported");
    }

    let usual = StateDir::usual(&config);
    findings.check("state", usual.map(|state| state.path.display().to_string()));
    let states = StateDir::all(&config).unwrap_or_default();
    for state in &states {
        findings.check("spool", check_spool(&config, state));
        for trouble in
            [Chore::Observing, Chore::Sending].into_iter().filter_map(|chore| state.trouble(chore))
        {
            findings.note("last error", &trouble);
        }
    }
    match states.first().filter(|_| config.preload) {
        Some(state) => {
            findings.check("preload", check_preload(&config, state));
            if LOCAL_FOLDERS.iter().any(|folder| state.path.starts_with(folder)) {
                findings
                    .note("preload", "ranks are seen only on nodes that share the state directory");
            }
        }
        None => findings.note("preload", "off: launches are judged by exit status and text alone"),
    }
    for name in SHIMS {
        let launcher = CommandLine::find(vec![name.into()]);
        if let Some(path) = launcher.path.clone() {
            findings.check(name, Ok(describe_launcher(launcher, &path, &config, states.first())));
        }
    }
    ensure!(findings.problems == 0, "problems found: {}", findings.problems);
    Ok(())
}

fn describe_files(config: &Config) -> String {
    let names: Vec<_> = config.files.iter().map(|file| file.display().to_string()).collect();
    if names.is_empty() { "no file; environment variables only".into() } else { names.join(", ") }
}

fn is_plain_to_elsewhere(url: &str) -> bool {
    let is_here = |rest: &str| ["127.", "localhost", "[::1]"].iter().any(|it| rest.starts_with(it));
    url.strip_prefix("http://").is_some_and(|rest| !is_here(rest))
}

fn check_server(config: &Config) -> Result<String> {
    Server::new(config)?.try_token(&config.cluster(), Instant::now() + SERVER_PATIENCE)?;
    Ok(format!("{} accepts the token", config.url.as_deref().unwrap_or_default()))
}

fn check_spool(config: &Config, state: &StateDir) -> Result<String> {
    let spool = Spool::open(state, config)?;
    let entries = spool.entries()?;
    let refused = entries.iter().filter(|entry| entry.refused).count();
    let dropped: u64 = entries.iter().filter_map(|entry| entry.report()?.dropped_reports).sum();
    let waiting = entries.len() - refused;
    let summary = format!("{waiting} waiting, {refused} refused, {dropped} dropped");
    if refused > 0 || dropped > 0 {
        bail!("{summary}, in {}", spool.folder.display());
    }
    Ok(summary)
}

/// Starts the agent as if it were a task, and listens for it.
fn check_preload(config: &Config, state: &StateDir) -> Result<String> {
    let place = Place::in_state(state)?;
    let mut task = Command::new("/proc/self/exe");
    task.arg("--version")
        .envs(place.variables(config, State::here()))
        .envs([("PMI_RANK", "0"), ("PMI_JOBID", "doctor")]);
    let errors = task.output().context("cannot start a test process")?.stderr;
    let mut sightings = Sightings::of(Some(place.markers.clone()));
    sightings.read();
    std::fs::remove_dir_all(place.markers)?;
    let errors = String::from_utf8_lossy(&errors);
    ensure!(sightings.main_world.is_some(), "a test process left no marker. {}", errors.trim());
    Ok(format!("{} loads and is heard", place.library.display()))
}

fn describe_launcher(
    command: CommandLine,
    path: &Path,
    config: &Config,
    state: Option<&StateDir>,
) -> String {
    let title = command.launcher.title;
    let stack =
        Launch::here(command, config, &Catalogue::builtin(), state).stack(&Sightings::default());
    let versions: Vec<_> = stack
        .libraries
        .iter()
        .map(|library| format!("{} {}", library.component, library.version))
        .collect();
    format!("{} ({title}): {}", path.display(), versions.join(", "))
}
