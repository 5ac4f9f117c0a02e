//! The ranks that one launcher started on one node, and how far they got.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use chrono::{DateTime, Utc};
use launchwatch_model::ranks::write_ranges;
use launchwatch_model::report::{MAX_ADDRESSES, Part, RanksView};
use launchwatch_model::tuple::versions_and_builds;
use launchwatch_model::{HostList, NodeProgress, Phase, Report, Startup};

use super::markers::Marker;
use super::settings;
use super::versions::{Library, tuple};
use crate::launchers::{pmi_of, reported_pmi};
use crate::schedulers::Job;
use crate::shared::launchers::{LAUNCHERS, Launcher, SRUN};
use crate::system::Variables;

/// A scattered list is repeated by a few nodes only, or a launch's parts would grow with its square.
const SHORT_LIST_RANGES: usize = 32;
const NODES_THAT_LIST: usize = 8;

#[derive(Clone, Copy)]
pub struct Rank {
    pub reached: Phase,
    world_size: Option<u32>,
    has_mpi: bool,
}

#[derive(Default)]
pub struct World {
    /// Unix milliseconds, by the node's clock.
    pub first_heard: i64,
    /// When the last rank left `MPI_Init`, by the node's clock and by the observer's.
    initialised: Option<[i64; 2]>,
    launcher: Option<&'static Launcher>,
    /// How many tasks were asked for, or 0.
    size: u32,
    /// None until a task has announced itself. Markers can trail in after a launch was closed.
    pub program: Option<String>,
    pub ranks: BTreeMap<u32, Rank>,
    /// In the order of loading. Of two copies of a component, calls go to the first.
    pub libraries: Vec<Library>,
    pub facts: Variables,
    /// Ranks tell these two only where no agent saw the launcher.
    variables: Variables,
    parameters: Variables,
    pub is_daemons: bool,
    /// Some rank has called `MPI_Init`.
    pub uses_mpi: bool,
    init_refused: bool,
    /// What the ranks' view holds as it was heard.
    pub view: RanksView,
}

impl World {
    pub fn new(first_heard: i64) -> Self {
        Self { first_heard, ..Self::default() }
    }

    /// Tells whether start-up has got further. None for a marker that means nothing.
    pub fn add(&mut self, marker: &Marker) -> Option<bool> {
        let (mut world_size, mut has_mpi) = (None, false);
        let reached = match (marker.kind, &marker.fields[..]) {
            (
                kind @ ("spawned" | "daemon" | "entered"),
                &[launcher, size, is_linked, program, ..],
            ) => {
                // The process that calls MPI_Init is the program, whatever script started it.
                if self.program.is_none() || kind == "entered" && !self.uses_mpi {
                    (self.size, self.program) = (size.parse().ok()?, Some(program.into()));
                    self.launcher = LAUNCHERS
                        .into_iter()
                        .find(|known| known.name == launcher && known.is_known());
                }
                self.is_daemons |= kind == "daemon";
                self.uses_mpi |= kind == "entered";
                has_mpi = is_linked == "1";
                if kind == "entered" { Phase::InInit } else { Phase::Spawned }
            }
            ("left", &["0", size, ..]) => {
                world_size = size.parse().ok().filter(|&size| size > 0);
                Phase::Initialised
            }
            ("left", &[_, _, ..]) => {
                self.init_refused = true;
                Phase::InInit
            }
            ("finalizing", _) => Phase::InFinalize,
            ("finalized", _) => Phase::Finalized,
            _ => return self.add_detail(marker).map(|()| false),
        };
        let rank = self.ranks.entry(marker.rank).or_insert(Rank {
            reached: Phase::Silent,
            world_size,
            has_mpi,
        });
        (rank.world_size, rank.has_mpi) =
            (rank.world_size.max(world_size), rank.has_mpi || has_mpi);
        // A task may run further MPI programs. Start-up is that of the first.
        let has_advanced = rank.reached < reached;
        if has_advanced && reached == Phase::Initialised {
            self.initialised =
                self.initialised.max(Some([marker.time, Utc::now().timestamp_millis()]));
        }
        rank.reached = rank.reached.max(reached);
        Some(has_advanced)
    }

    fn add_detail(&mut self, marker: &Marker) -> Option<()> {
        let note = |peers: &mut BTreeSet<IpAddr>, address: &str| {
            peers.extend(address.parse::<IpAddr>().ok().filter(|_| peers.len() < MAX_ADDRESSES));
        };
        let mut library = None;
        match (marker.kind, &marker.fields[..]) {
            ("library", &[component, words, build, path, ..]) => {
                library = Library::from_fields([component, words, build, path])
            }
            ("kernel", &[release, build, ..]) => library = Library::kernel(release, build),
            ("scheduler", &[name, version, build, ..]) => {
                library = Library::new(name, version, build, "".into())
            }
            ("setting", &[name, value, ..]) => {
                drop(self.variables.insert(name.into(), value.into()))
            }
            ("parameter", &[name, value, ..]) => {
                drop(self.parameters.insert(name.into(), value.into()))
            }
            ("fact", &[name, value, ..]) => {
                _ = self.facts.entry(name.into()).or_insert(value.into())
            }
            ("reached", &[address, ..]) => note(&mut self.view.reached, address),
            ("blocked", &[address, ..]) => note(&mut self.view.blocked, address),
            ("aborted", _) => self.view.aborted = true,
            ("unobserved", _) => self.view.partly_unobserved = true,
            _ => return None,
        }
        let is_new =
            |new: &Library| self.libraries.iter().all(|known| known.component != new.component);
        self.libraries.extend(library.filter(is_new));
        Some(())
    }

    pub fn tasks(&self) -> u32 {
        self.size.max(self.ranks.last_key_value().map_or(0, |(number, _)| number + 1))
    }

    /// Judged as if there were no other nodes. None until a rank calls `MPI_Init`.
    pub fn startup(&self) -> Option<Startup> {
        let is_behind = |rank: &Rank| {
            rank.reached == Phase::InInit || rank.reached == Phase::Spawned && rank.has_mpi
        };
        self.uses_mpi.then(|| match () {
            () if self
                .ranks
                .values()
                .filter_map(|rank| rank.world_size)
                .any(|size| size < self.tasks()) =>
            {
                Startup::Alone
            }
            () if self.init_refused => Startup::Refused,
            () if self.ranks.values().any(is_behind) => Startup::InInit,
            () => Startup::Complete,
        })
    }

    /// From the first marker on.
    pub fn startup_time(&self) -> Option<Duration> {
        let [finished, _] =
            self.initialised.filter(|_| self.startup() == Some(Startup::Complete))?;
        Some(Duration::from_millis((finished - self.first_heard).try_into().ok()?))
    }

    /// `view` holds what only the observer knows, and `began` is the earliest that a rank can have
    /// started, by the observer's clock. `of_site` holds the site's further variables.
    pub fn part(&self, node: &str, view: RanksView, began: i64, of_site: &[String]) -> Report {
        let is_step = self.launcher.is_some_and(|launcher| *launcher == SRUN);
        let of_step = |name| self.facts.get(name).filter(|_| is_step).cloned();
        let nodes: HostList =
            of_step("SLURM_STEP_NODELIST").and_then(|list| list.parse().ok()).unwrap_or_default();
        let lists_nodes = nodes.range_count() <= SHORT_LIST_RANGES
            || nodes.names().take(NODES_THAT_LIST).any(|name| name == node);
        let pmi = self
            .launcher
            .and_then(|launcher| pmi_of(launcher, of_step("SLURM_MPI_TYPE")))
            .map(reported_pmi);
        let mut loaded = tuple(&self.libraries);
        // Hydra passes on the variable of an enclosing srun, whose PMIx it does not use.
        let server =
            self.facts.get("PMIX_VERSION").filter(|_| pmi.as_ref().is_none_or(|pmi| pmi == "pmix"));
        loaded.extend(server.map(|version| ("launcher_pmix".into(), (version.clone(), None))));
        let (versions, builds) = versions_and_builds(loaded);
        // The node's clock is trusted only if it agrees with what the observer saw.
        let trusted =
            |[said, seen]: [i64; 2]| if (began..=seen).contains(&said) { said } else { seen };
        let view = RanksView {
            count: self.ranks.len() as u32,
            startup: self.startup(),
            has_mpi: self.ranks.values().any(|rank| rank.has_mpi),
            initialised: self
                .initialised
                .filter(|_| self.startup() == Some(Startup::Complete))
                .map(trusted),
            ..view
        };
        let job = Job::of(&self.facts);
        Report {
            started_at: DateTime::from_timestamp_millis(self.first_heard).unwrap_or_default(),
            nodes: if lists_nodes { nodes } else { HostList::default() },
            launcher: self.launcher.map(|launcher| launcher.name.into()),
            pmi,
            tasks: Some(self.tasks()),
            job: job.id,
            step: of_step("SLURM_STEP_ID"),
            submission: job.submission,
            partition: job.partition,
            program: self.program.clone().filter(|name| !name.is_empty()),
            versions,
            builds,
            settings: settings::among(
                self.parameters.clone().into_iter().chain(self.variables.clone()).collect(),
                of_site,
            ),
            progress: self.progress(node),
            part: Some(Box::new(Part { node: node.into(), ranks: Some(view), ..Part::default() })),
            ..Report::default()
        }
    }

    fn progress(&self, node: &str) -> Vec<NodeProgress> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (&number, rank) in &self.ranks {
            groups.entry((rank.reached, rank.world_size)).or_default().push(number..number + 1);
        }
        let describe = |((reached, world_size), ranks)| NodeProgress {
            nodes: HostList::of_valid([node]),
            reached,
            ranks: write_ranges(ranks),
            world_size,
        };
        groups.into_iter().map(describe).collect()
    }
}
