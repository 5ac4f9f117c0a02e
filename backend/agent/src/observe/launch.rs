//! What the launching node knows of a launch, and the leading part that says so.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use chrono::{DateTime, SubsecRound, Utc};
use launchwatch_model::explain::Catalogue;
use launchwatch_model::report::{LauncherView, Part};
use launchwatch_model::tuple::versions_and_builds;
use launchwatch_model::{HostList, Outcome, Report, Stage};

use super::names::Names;
use super::settings;
use super::sightings::Sightings;
use super::stack::{Stack, Survey, program_file};
use super::versions::{Cache, Library, tuple};
use crate::config::Config;
use crate::launchers::{CommandLine, reported_pmi};
use crate::privacy::Secrets;
use crate::schedulers::{self, Job};
use crate::shared::file::{joined, takes_no_preload};
use crate::shared::loader::{PRELOAD, names_library};
use crate::shared::schedulers::SLURM;
use crate::state::StateDir;
use crate::system::files::random_id;
use crate::system::programs::base_name;
use crate::system::{self, Variables, host_name};

pub struct Launch<'a> {
    pub config: &'a Config,
    pub catalogue: &'a Catalogue,
    pub cache: Cache,
    pub started_at: DateTime<Utc>,
    /// What stays the same in every report.
    identity: Report,
    /// As typed. For a script, [`Self::command`] later becomes the launcher that it starts.
    typed: Vec<String>,
    pub command: CommandLine,
    pub environment: Variables,
    pub secrets: Secrets,
    pub is_in_step: bool,
    /// The MPI library of a program that opens it instead of linking to it.
    pub opens: Option<PathBuf>,
    /// With the MPI that ranks had been seen to load, and the scheduler.
    surveyed: Option<(Option<Library>, Option<&'static str>, Stack)>,
}

/// What the launcher has shown.
#[derive(Default)]
pub struct Shown {
    pub view: LauncherView,
    /// The launch stack's messages.
    pub text: String,
    pub exit_code: Option<i32>,
    /// It waits for an allocation or a step, and so has no nodes.
    pub is_waiting: bool,
    /// The nodes that were connected to it while ranks were yet to be heard.
    pub callers: BTreeSet<IpAddr>,
}

impl<'a> Launch<'a> {
    /// A launch that this process's user starts now, in this process's environment.
    pub fn here(
        command: CommandLine,
        config: &'a Config,
        catalogue: &'a Catalogue,
        state: Option<&StateDir>,
    ) -> Self {
        let started_at = Utc::now().trunc_subsecs(3);
        let mut launch = Self {
            config,
            catalogue,
            cache: Cache::new(state),
            started_at,
            identity: Report {
                id: random_id(),
                cluster: config.cluster(),
                user: system::user(),
                started_at,
                ..Report::default()
            },
            typed: command.words.clone(),
            command: command.clone(),
            environment: Variables::new(),
            secrets: Secrets::here(config),
            is_in_step: false,
            opens: None,
            surveyed: None,
        };
        launch.is_really(command, system::environment());
        launch
    }

    pub fn is_really(&mut self, command: CommandLine, environment: Variables) {
        self.secrets.learn(environment.clone().into_iter().chain(command.assignments()));
        self.is_in_step = schedulers::is_in_step(&environment);
        (self.command, self.environment, self.surveyed) = (command, environment, None);
    }

    /// The program's name, as far as the command line tells.
    pub fn program(&self) -> Option<&str> {
        let linked = self.surveyed.as_ref().and_then(|(.., stack)| stack.program.as_ref());
        let linked = linked.filter(|_| self.command.launcher.is_known());
        linked.or(self.command.program_words().first()).map(|word| base_name(word))
    }

    /// Whether the command line itself keeps the library from the ranks.
    pub fn shuts_library_out(&self) -> bool {
        let program = self.command.program_words().first().and_then(|word| program_file(word));
        let replaces =
            |(name, list): &(String, String)| name == PRELOAD && !names_library(list.as_bytes());
        program.is_some_and(|path| takes_no_preload(&joined(&[path.as_os_str().as_bytes()])))
            || !self.command.is_srun() && self.command.assignments().iter().any(replaces)
    }

    /// Worth calling ahead of time, while the launcher starts.
    pub fn stack(&mut self, sightings: &Sightings) -> Stack {
        let loaded =
            sightings.worlds().flat_map(|world| &world.libraries).find(|library| library.is_mpi());
        let scheduler = self
            .command
            .is_srun()
            .then_some(&SLURM)
            .or(Job::of(&self.environment).scheduler)
            .or(Job::of(&sightings.facts()).scheduler);
        let name = scheduler.map(|scheduler| scheduler.name);
        if let Some((.., stack)) = self
            .surveyed
            .as_ref()
            .filter(|(mpi, known, _)| (mpi.as_ref(), *known) == (loaded, name))
        {
            return stack.clone();
        }
        let words = match self.command.program_words() {
            // Its arguments are unknown or could not be read in time, but those typed may name the program.
            [] => &self.typed,
            words => words,
        };
        let Self { command, environment, cache, .. } = &*self;
        let survey = Survey {
            command,
            words,
            environment,
            cache,
            site_libraries: &self.config.site_libraries(),
        };
        let stack = survey.stack(loaded, self.opens.as_ref(), scheduler);
        self.secrets.learn(stack.variables.clone());
        self.surveyed = Some((loaded.cloned(), name, stack.clone()));
        stack
    }

    pub fn lead(&mut self, sightings: &Sightings, shown: &Shown) -> Report {
        let stack = self.stack(sightings);
        let (versions, builds) = versions_and_builds(tuple(&stack.libraries));
        let view = LauncherView { versions, builds, ..shown.view.clone() };
        let (names, facts) = (Names::new(&sightings.nodes), sightings.facts());
        let (granted, around) = (Job::of(&facts), Job::of(&self.environment));
        let Self { command, config, .. } = &*self;
        let mut nodes = Vec::new();
        if !sightings.are_all_heard() && !shown.is_waiting {
            let heard = sightings.names_heard();
            nodes.extend(
                self.hosts_asked_for(&granted, &around, shown)
                    .iter()
                    .map(|host| names.of_listed(host, &heard)),
            );
        }
        Report {
            nodes: HostList::of_valid(&nodes),
            exit_code: shown.exit_code,
            launcher: Some(command.name().into()),
            launcher_args: settings::public_options(command, &config.variables, &self.secrets),
            // A script's launcher may have ended before its options could be read.
            pmi: command
                .pmi()
                .filter(|_| command.words.len() > 1 || !command.is_srun())
                .or(facts.get("SLURM_MPI_TYPE").cloned())
                .map(reported_pmi),
            nested: (command.is_srun() || around.is_slurms() || granted.is_slurms())
                .then_some(self.is_in_step),
            tasks: command.tasks(),
            job: granted.id.or(around.id),
            step: facts
                .get("SLURM_STEP_ID")
                .filter(|_| command.is_srun() && !shown.is_waiting)
                .cloned(),
            submission: around.submission.or(granted.submission),
            partition: granted.partition.or(around.partition),
            program: self.program().map(String::from),
            settings: settings::among(stack.variables, &config.variables),
            output: Some(shown.text.clone()).filter(|text| !text.is_empty()),
            part: Some(Box::new(Part {
                node: names.of_host(&host_name()),
                launcher: Some(view),
                ..Part::default()
            })),
            ..self.identity.clone()
        }
    }

    /// The best that can be said of the nodes when not every rank has spoken.
    fn hosts_asked_for(&self, granted: &Job, around: &Job, shown: &Shown) -> Vec<String> {
        let allocation = Some(granted.hosts())
            .filter(|hosts| !hosts.is_empty())
            .unwrap_or_else(|| around.hosts());
        let (listed, is_srun) = (self.command.hosts(), self.command.is_srun());
        let said = self.catalogue.explain_known(&shown.text, Outcome::Failed);
        if is_srun && allocation.is_empty() && said.stage == Some(Stage::Allocation) {
            Vec::new()
        } else if is_srun && !allocation.is_empty() && around.id.is_none() {
            // srun has made the allocation, for this launch alone.
            allocation
        } else if !listed.is_empty() {
            listed
        } else if allocation.is_empty() && !is_srun {
            vec![host_name()]
        } else if !allocation.is_empty() && self.command.spans(allocation.len()) {
            allocation
        } else {
            // Naming the whole allocation would blame nodes that had no part in this launch.
            shown.callers.iter().map(IpAddr::to_string).chain(said.nodes).collect()
        }
    }
}
