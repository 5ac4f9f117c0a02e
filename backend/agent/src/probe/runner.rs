//! Starts launches, shows how each went, and keeps them for the result and the server.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use launchwatch_model::{HostList, Outcome, Report};
use serde::Serialize;

use super::launch::{Account, Order, UNWATCHED};
use super::marks::Phase;
use super::search::{Clues, Node, Seen, Trial, pair};
use super::site::Site;
use super::stack::Stack;
use super::{Args, command, interrupted, note};
use crate::config::Config;
use crate::launchers::CommandLine;
use crate::privacy::{Scrubbed, Secrets};
use crate::send::delivery::send_waiting;
use crate::send::spool::Spool;
use crate::state::StateDir;
use crate::system::boot::Boot;
use crate::system::{self, Variables};

const DEADLINE_PER_NODE: Duration = Duration::from_millis(100);
/// On a slow cluster, a deadline is this many times the longest pause of any launch that passed.
const SLOWNESS_MARGIN: u32 = 3;
/// Ranks end themselves this long after the probe should have ended them.
const RANK_MARGIN: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(20);
/// Lets a step start beside those that could not be ended on a dead node.
const OVERLAP: &str = "SLURM_OVERLAP";

/// A launcher, an MPI and any further variables.
pub struct Setup {
    pub stack: Stack,
    pub launcher: CommandLine,
    pub settings: Variables,
}

/// One launch, as the result lists it.
#[derive(Clone, Serialize)]
pub struct Launched {
    /// That of its report.
    pub id: String,
    pub nodes: HostList,
    pub outcome: Outcome,
    pub phase: Phase,
    pub seconds: f64,
    pub trouble: Option<String>,
    pub loaded_instead: Option<String>,
}

#[derive(Default)]
struct Memory {
    launches: Vec<Launched>,
    slowest: Duration,
    /// Nodes that work, but cannot be reached from the node that the probe runs on.
    out_of_reach: BTreeSet<Node>,
    lost_reports: Option<anyhow::Error>,
}

pub struct Runner<'a> {
    pub site: Site,
    args: &'a Args,
    pub config: Config,
    config_file: Option<PathBuf>,
    agent: String,
    began: Instant,
    memory: Mutex<Memory>,
}

pub fn seconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 10.0).round() / 10.0
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Args, config_file: Option<&Path>, job_options: &[String]) -> Result<Self> {
        let config = Config::load(config_file)?;
        Ok(Self {
            began: Instant::now(),
            config_file: config_file.map(std::path::absolute).transpose()?,
            agent: std::env::current_exe()?.display().to_string(),
            site: Site::open(args, job_options)?,
            args,
            config,
            memory: Mutex::default(),
        })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn launches(&self) -> Vec<Launched> {
        self.memory().launches.clone()
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    /// Why no more can be launched.
    pub fn obstacle(&mut self) -> Option<&'static str> {
        if interrupted() {
            Some("it was interrupted")
        } else if self.elapsed() > self.args.max_time {
            Some("--max-time was reached")
        } else {
            self.site.has_lost_allocation().then_some("its allocation ended")
        }
    }

    /// Makes launches that share no node, all at once. None if they were cut short.
    pub fn round(&mut self, setup: &Setup, trials: &[Trial]) -> Result<Option<Vec<Account>>> {
        let runner = &*self;
        let results = thread::scope(|scope| {
            let start = |trial| scope.spawn(move || runner.launch(setup, trial));
            let threads: Vec<_> = trials.iter().map(start).collect();
            threads
                .into_iter()
                .map(|it| it.join().expect("launches do not panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        // Launches that die with the job say nothing about their nodes.
        if self.site.has_lost_allocation() {
            return Ok(None);
        }
        results.iter().flatten().for_each(|account| self.keep(&account.report));
        Ok(results.into_iter().collect())
    }

    fn launch(&self, setup: &Setup, trial: &Trial) -> Result<Option<Account>> {
        let began = Instant::now();
        let Some(mut account) = self.launch_past_own_links(setup, trial)? else { return Ok(None) };
        if !setup.stack.environment.contains_key(OVERLAP) && !setup.settings.contains_key(OVERLAP) {
            account.report.settings.remove(OVERLAP);
        }
        let launched = Launched {
            id: account.report.id.clone(),
            nodes: self.site.list(&trial.nodes),
            outcome: account.report.outcome.unwrap_or(Outcome::Unknown),
            phase: account.phase,
            seconds: seconds(began.elapsed()),
            trouble: account.trouble.clone(),
            loaded_instead: account.loaded_instead.clone(),
        };
        let words = launched.trouble.as_deref().unwrap_or("ok");
        note(format!("{:>6.1}s  {}  {words}", self.elapsed().as_secs_f64(), launched.nodes));
        let mut memory = self.memory();
        if account.seen == Seen::Passed {
            memory.slowest = memory.slowest.max(account.longest_pause);
        }
        memory.launches.push(launched);
        Ok(Some(account))
    }

    /// A probe that runs on one of the nodes needs that node's links for every launch. Where one
    /// of them may be what is broken, the launcher is run on another node instead.
    fn launch_past_own_links(&self, setup: &Setup, trial: &Trial) -> Result<Option<Account>> {
        let Some(here) = self.site.here() else { return self.launch_from(None, setup, trial) };
        let is_part = trial.nodes.contains(&here);
        let mut unreached = self.memory().out_of_reach.clone();
        let mut direct = None;
        if is_part || !trial.nodes.iter().any(|node| unreached.contains(node)) {
            direct = self.launch_from(None, setup, trial)?;
            let Some(Account { seen: Seen::Failed(clues), phase: Phase::Spawn, .. }) = &mut direct
            else {
                return Ok(direct);
            };
            unreached = clues.unstarted.iter().copied().filter(|&node| node != here).collect();
            if is_part {
                clues.links.extend(unreached.iter().map(|&node| pair(here, node)));
                return Ok(direct);
            }
        }
        // If no rank started at all, the first relay may be the very node that is cut off.
        for &relay in trial.nodes.iter().filter(|node| !unreached.contains(node)).take(2) {
            let Ok(relayed) = self.launch_from(Some(relay), setup, trial) else { continue };
            if relayed.as_ref().is_some_and(|account| account.phase > Phase::Spawn) {
                let only_other =
                    trial.nodes.iter().filter(|&&it| it != relay && trial.nodes.len() == 2);
                self.memory().out_of_reach.extend(unreached.iter().chain(only_other));
            }
            return Ok(relayed);
        }
        if direct.is_some() { Ok(direct) } else { self.launch_from(None, setup, trial) }
    }

    fn order(&self, setup: &Setup, trial: &Trial) -> Order {
        let usual = self.args.timeout.max(self.memory().slowest * SLOWNESS_MARGIN);
        let deadline = usual * if trial.deciding { 2 } else { 1 }
            + DEADLINE_PER_NODE * trial.nodes.len() as u32;
        let mut environment = setup.stack.environment.clone();
        environment.extend(setup.settings.clone());
        // Only over ssh does a launcher not pass on its whole environment.
        let mut forwarded =
            if self.site.is_in_slurm() { Variables::new() } else { environment.clone() };
        let own = system::environment();
        let is_shells = |name: &str| name.starts_with('_') || name.starts_with("BASH_FUNC_");
        forwarded.retain(|name, value| own.get(name) != Some(value) && !is_shells(name));
        self.site.enter(&mut environment);
        if self.site.is_in_slurm() {
            environment.insert(OVERLAP.into(), "1".into());
        }

        let nodes = self.site.list(&trial.nodes);
        let address =
            |&node: &Node| self.site.addresses[node].map_or("none".into(), |it| it.to_string());
        let mut command = command::placed(&setup.launcher, &nodes, &forwarded);
        command.extend([
            self.agent.clone(),
            "probe-rank".into(),
            setup.stack.library.display().to_string(),
            nodes.to_string(),
            trial.nodes.iter().map(address).collect::<Vec<_>>().join(","),
            self.args.port.to_string(),
            (deadline + RANK_MARGIN).as_secs().to_string(),
        ]);
        let (config_file, library) = (self.config_file.clone(), setup.stack.library.clone());
        Order { config_file, environment, command, library, nodes, deadline }
    }

    fn launch_from(
        &self,
        relay: Option<Node>,
        setup: &Setup,
        trial: &Trial,
    ) -> Result<Option<Account>> {
        let mut order = self.order(setup, trial);
        let mut words = relay.map(|node| self.site.remote_shell(node)).unwrap_or_default();
        words.extend([&self.agent, "probe-launch"]);
        let mut command = Command::new(words[0]);
        if relay.is_some() {
            order.environment.remove("SLURMD_NODENAME");
            command.env_clear().envs(&order.environment).envs(UNWATCHED);
        }
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", words[0]))?;
        let (mut input, mut output) =
            child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        writeln!(input, "{}", serde_json::to_string(&order)?)?;
        let reader = thread::spawn(move || {
            let mut answer = String::new();
            output.read_to_string(&mut answer).map(|_| answer)
        });
        while !reader.is_finished() && !interrupted() {
            thread::sleep(POLL);
        }
        drop(input);
        let answer = reader.join().expect("reading does not panic")?;
        ensure!(
            child.wait()?.success() || interrupted(),
            "the launch on {} could not be made",
            order.nodes
        );
        let mut account = serde_json::from_str::<Account>(&answer).ok();
        if let Some(Account { seen: Seen::Failed(Clues { unstarted, named, links }), .. }) =
            &mut account
        {
            let ends = links.iter_mut().flat_map(|(a, b)| [a, b]);
            unstarted
                .iter_mut()
                .chain(named)
                .chain(ends)
                .for_each(|node| *node = trial.nodes[*node]);
        }
        Ok(account)
    }

    fn keep(&self, report: &Report) {
        let spool = || {
            Spool::open(&StateDir::open(&self.config)?, &self.config)?.add(
                &mut Scrubbed::new(report.clone(), &Secrets::here(&self.config)),
                Boot::this(),
                None,
            )
        };
        if let Some(Err(error)) = self.config.url.is_some().then(spool) {
            self.memory().lost_reports = Some(error);
        }
    }

    /// Gives up the nodes, and sends the reports. They go together, so that the server does not
    /// judge the first failure without the launches that explain it.
    pub fn finish(self) {
        let lost = self.memory().lost_reports.take();
        let Self { site, config, .. } = self;
        drop(site);
        lost.inspect(|error| note(format!("reports were lost: {error:#}")));
        let send = || send_waiting(&config, &StateDir::open(&config)?);
        if let Some(Err(error)) = config.url.is_some().then(send) {
            note(format!("the reports are waiting for `launchwatch-agent flush`: {error:#}"));
        }
    }
}
