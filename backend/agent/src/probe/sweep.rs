//! Tries each MPI with each launcher, and compares the result with an earlier one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use launchwatch_model::known_issues::{Facts, KnownIssues};
use launchwatch_model::{HostList, Outcome, Report};
use serde::{Deserialize, Serialize};

use super::command::{self, OWN_LAUNCHER};
use super::launch::Account;
use super::output::{Check, Findings, Standing, table};
use super::runner::{Runner, Setup, seconds};
use super::search::{Seen, Trial};
use super::stack::{Choice, Stack};
use super::{Args, Status, note};
use crate::system::Variables;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Works,
    /// It works, and the launch stack printed errors.
    Degraded,
    /// It failed, and then worked.
    Flaky,
    /// Every rank ran as a world of one.
    Alone,
    Fails,
    Hangs,
    Untested,
}

impl Verdict {
    fn works(self) -> bool {
        matches!(self, Self::Works | Self::Degraded | Self::Flaky)
    }

    fn word(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

/// Sites keep these as baselines, so fields may be added but never changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    mpi: Choice,
    launcher: String,
    result: Verdict,
    #[serde(default)]
    trouble: Option<String>,
    #[serde(default)]
    versions: BTreeMap<String, String>,
    /// The library that the launcher made the ranks load instead.
    #[serde(default)]
    loaded_instead: Option<String>,
    /// The first of the known workarounds under which it works.
    #[serde(default)]
    workaround: Option<Variables>,
    #[serde(default)]
    workarounds_tried: Vec<Variables>,
    /// It worked in the baseline and no longer does.
    #[serde(default)]
    regressed: bool,
    #[serde(skip)]
    worked_before: bool,
}

#[derive(Serialize)]
pub struct Sweep {
    nodes: HostList,
    cells: Vec<Cell>,
    /// Whether there was a baseline.
    compared: bool,
    stopped: Option<&'static str>,
    seconds: f64,
}

impl Cell {
    fn new(mpi: &Choice, launcher: &str) -> Self {
        Self {
            mpi: mpi.clone(),
            launcher: launcher.into(),
            result: Verdict::Untested,
            trouble: None,
            versions: BTreeMap::new(),
            loaded_instead: None,
            workaround: None,
            workarounds_tried: Vec::new(),
            regressed: false,
            worked_before: false,
        }
    }

    fn name(&self) -> String {
        format!("{} with {}", self.mpi, self.launcher)
    }

    fn in_matrix(&self) -> String {
        let word = self.result.word() + if self.loaded_instead.is_some() { "*" } else { "" };
        if self.regressed { word.to_uppercase() } else { word }
    }

    fn reason(&self) -> String {
        let advice = match &self.workaround {
            Some(settings) => format!("; works with {}", assignments(settings)),
            None if self.workarounds_tried.is_empty() => String::new(),
            None => {
                let tried: Vec<_> = self.workarounds_tried.iter().map(assignments).collect();
                format!("; no better with {}", tried.join(" or "))
            }
        };
        format!("{}{advice}", self.trouble.as_deref().unwrap_or_default())
    }
}

fn assignments(settings: &Variables) -> String {
    settings.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn read_baseline(path: &Path) -> Result<Vec<Cell>> {
    #[derive(Deserialize)]
    struct Baseline {
        cells: Vec<Cell>,
    }
    let text = crate::system::files::read_text(path)?;
    let Baseline { mut cells } =
        serde_json::from_str(&text).context("it is not the output of a sweep with --json")?;
    cells.retain(|cell| cell.result.works());
    ensure!(!cells.is_empty(), "nothing worked in it, so nothing could be compared");
    Ok(cells)
}

/// The cells asked for, and all that worked in the baseline: a PMI mode or a module that has gone
/// is what an upgrade gate is there to catch.
pub fn plan(args: &Args, pmi_modes: &[String]) -> Result<Vec<Cell>> {
    let mut launchers = args.launcher.clone();
    if launchers.is_empty() {
        launchers.extend(pmi_modes.iter().map(|mode| format!("srun --mpi={mode}")));
        launchers.push(OWN_LAUNCHER.into());
    }
    let is_rerun = args.baseline.is_some()
        && args.mpi.is_empty()
        && args.module.is_empty()
        && args.launcher.is_empty();
    let choices = if is_rerun { Vec::new() } else { args.choices() };
    let asked =
        choices.iter().flat_map(|mpi| launchers.iter().map(move |it| (Cell::new(mpi, it), false)));
    let earlier = args
        .baseline
        .as_ref()
        .map(|path| read_baseline(path).with_context(|| format!("--baseline {}", path.display())));
    let earlier = earlier.transpose()?.unwrap_or_default();
    let mut cells: Vec<Cell> = Vec::new();
    for (cell, worked_before) in
        asked.chain(earlier.iter().map(|it| (Cell::new(&it.mpi, &it.launcher), true)))
    {
        match cells.iter_mut().find(|it| it.mpi == cell.mpi && it.launcher == cell.launcher) {
            Some(same) => same.worked_before |= worked_before,
            None => cells.push(Cell { worked_before, ..cell }),
        }
    }
    Ok(cells)
}

pub fn sweep(args: &Args, runner: &mut Runner, mut cells: Vec<Cell>) -> Result<Sweep> {
    let nodes = Vec::from_iter(0..runner.site.names.len().min(args.group_size.into()));
    let lacking = runner.site.untested.iter().map(|(node, reason)| format!("; {node}: {reason}"));
    ensure!(
        nodes.len() >= 2,
        "a sweep needs two nodes that are free{}",
        lacking.take(3).collect::<String>()
    );
    let issues = args.workarounds.then(|| runner.config.known_issues()).transpose()?;
    let (mut stopped, mut stacks) = (None, BTreeMap::new());
    for cell in &mut cells {
        stopped = runner.obstacle();
        if stopped.is_some() {
            break;
        }
        note(cell.name());
        let stack = stacks.entry(cell.mpi.to_string()).or_insert_with(|| Stack::find(&cell.mpi));
        let setup = stack.as_ref().map_err(|error| format!("{error:#}")).and_then(|stack| {
            let launcher =
                command::parse(&cell.launcher, stack).map_err(|error| format!("{error:#}"))?;
            Ok(Setup { stack: stack.clone(), launcher, settings: Variables::new() })
        });
        match setup {
            Ok(setup) => Attempts { runner, setup, nodes: &nodes }.fill(cell, issues.as_ref())?,
            Err(error) => (cell.result, cell.trouble) = (Verdict::Fails, Some(error)),
        }
        cell.regressed =
            cell.worked_before && !cell.result.works() && cell.result != Verdict::Untested;
    }
    if cells.iter().any(|cell| cell.result == Verdict::Untested) {
        stopped = stopped.or(runner.obstacle()).or(Some("a launch was interrupted"));
    }
    let (nodes, seconds) = (runner.site.list(&nodes), seconds(runner.elapsed()));
    Ok(Sweep { nodes, cells, compared: args.baseline.is_some(), stopped, seconds })
}

struct Attempts<'a, 'b> {
    runner: &'a mut Runner<'b>,
    setup: Setup,
    nodes: &'a [usize],
}

impl Attempts<'_, '_> {
    fn launch(&mut self, deciding: bool) -> Result<Option<Account>> {
        let trial = Trial { nodes: self.nodes.to_vec(), deciding };
        Ok(self.runner.round(&self.setup, &[trial])?.and_then(|mut accounts| accounts.pop()))
    }

    /// Leaves the cell untested if a launch is cut short.
    fn fill(&mut self, cell: &mut Cell, issues: Option<&KnownIssues>) -> Result<()> {
        let Some(first) = self.launch(false)? else { return Ok(()) };
        cell.result = match (&first.seen, first.report.outcome) {
            (Seen::Passed, Some(Outcome::Degraded)) => Verdict::Degraded,
            (Seen::Passed, _) => Verdict::Works,
            (Seen::Mismatched, _) => Verdict::Alone,
            (Seen::Failed(_), outcome) => match self.launch(true)? {
                None => return Ok(()),
                Some(second) if second.seen == Seen::Passed => Verdict::Flaky,
                Some(_) if outcome == Some(Outcome::Hung) => Verdict::Hangs,
                Some(_) => Verdict::Fails,
            },
        };
        (cell.trouble, cell.versions) = (first.trouble, first.report.versions.clone());
        cell.loaded_instead = first.loaded_instead;
        let is_amiss = !matches!(cell.result, Verdict::Works | Verdict::Flaky);
        let Some(issues) = issues.filter(|_| is_amiss) else { return Ok(()) };
        for settings in workarounds(issues, &first.report) {
            note(format!("{} and {}", cell.name(), assignments(&settings)));
            self.setup.settings = settings.clone();
            let Some(account) = self.launch(false)? else { break };
            cell.workarounds_tried.push(settings.clone());
            if account.report.outcome == Some(Outcome::Ok) {
                cell.workaround = Some(settings);
                break;
            }
        }
        Ok(())
    }
}

/// The settings that the catalogue offers for this stack, the likeliest first.
fn workarounds(issues: &KnownIssues, report: &Report) -> Vec<Variables> {
    let mut all = Vec::new();
    for settings in issues.matching(&Facts::of(report)).into_iter().flat_map(|it| it.avoid_with) {
        let is_set = settings.iter().all(|(name, value)| report.settings.get(name) == Some(value));
        if !is_set && !all.contains(&settings) {
            all.push(settings);
        }
    }
    all
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    items.for_each(|item| kept.extend((!kept.contains(&item)).then_some(item)));
    kept
}

impl Sweep {
    /// Many cells never work, so that alone is no fault.
    fn is_fault(&self, cell: &Cell) -> bool {
        let mut of_same_mpi = self.cells.iter().filter(|it| it.mpi == cell.mpi);
        let is_unusable =
            of_same_mpi.all(|it| !it.result.works() && it.result != Verdict::Untested);
        if self.compared { cell.regressed } else { is_unusable }
    }
}

impl Findings for Sweep {
    fn status(&self) -> Status {
        match self.stopped {
            _ if self.cells.iter().any(|cell| self.is_fault(cell)) => Status::Faults,
            Some(_) => Status::Incomplete,
            None => Status::Clear,
        }
    }

    fn text(&self) -> String {
        let mpis = distinct(self.cells.iter().map(|cell| &cell.mpi));
        let mut rows =
            vec![[String::new()].into_iter().chain(mpis.iter().map(|it| it.to_string())).collect()];
        for launcher in distinct(self.cells.iter().map(|cell| &cell.launcher)) {
            let word = |mpi: &&Choice| {
                let cell = self.cells.iter().find(|it| it.mpi == **mpi && it.launcher == *launcher);
                cell.map_or("-".into(), Cell::in_matrix)
            };
            rows.push([launcher.clone()].into_iter().chain(mpis.iter().map(word)).collect());
        }
        // The matrix says all there is to say of a cell whose ranks ran alone.
        let is_told = |cell: &&Cell| {
            cell.regressed
                || cell.workaround.is_some()
                || cell.trouble.is_some() && cell.result != Verdict::Alone
        };
        let details: Vec<_> =
            self.cells.iter().filter(is_told).map(|it| vec![it.name(), it.reason()]).collect();
        let mut parts = vec![table(&rows), table(&details)];
        let mut summary = format!("Swept {} in {} s.", self.nodes, self.seconds);
        if self.cells.iter().any(|cell| cell.result == Verdict::Alone) {
            summary += "\nalone: every rank ran as a world of one.";
        }
        if self.cells.iter().any(|cell| cell.loaded_instead.is_some()) {
            summary += "\n*: the launcher made the ranks load its own MPI library instead.";
        }
        let lost: Vec<_> =
            self.cells.iter().filter(|cell| cell.regressed).map(Cell::name).collect();
        if !lost.is_empty() {
            summary += &format!("\nWorked before and no longer: {}.", lost.join("; "));
        }
        match self.stopped {
            Some(reason) => summary += &format!("\nThe sweep ended early: {reason}."),
            None if self.compared && lost.is_empty() => {
                summary += "\nAll that worked before still works."
            }
            None => {}
        }
        parts.retain(|part| !part.is_empty());
        format!("{}\n{summary}\n", parts.join("\n"))
    }

    fn checks(&self) -> Vec<Check> {
        let check = |cell: &Cell| {
            let standing = match cell.result.works() {
                true => Standing::Passed,
                false if self.is_fault(cell) => Standing::Failed,
                false => Standing::Skipped,
            };
            Check { name: cell.name(), standing, reason: cell.reason() }
        };
        self.cells.iter().map(check).chain(self.stopped.map(Check::stopped)).collect()
    }
}
