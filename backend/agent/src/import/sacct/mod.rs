//! From sacct's rows to launches: one for each numbered step, and none with a known outcome.
//!
//! A step that exits 0 may have been ranks that each ran alone, and one that fails may have been
//! the application. Counting even the cancelled ones would lower a failure rate.

mod fields;

use std::collections::{BTreeMap, VecDeque};
use std::io::BufRead;

use launchwatch_model::record::{Origin, RecordId};
use launchwatch_model::{HostList, Observed, Outcome, Report, Source};

use super::table::Table;
use super::{Entry, Options, Skip, time};
use crate::system::programs::base_name;
use fields::{Fields, is_number, is_unset};

/// How long before its step a launcher may have started, where sacct gives no Submit.
const USUAL_LEAD: u32 = 3600;
/// Slurm's default MaxStepCount. Beyond it, the parts of a heterogeneous step may stay apart.
const MAX_HELD_STEPS: usize = 40_000;
/// The steps by which other launchers start their daemons.
const DAEMONS: [(&str, &str); 5] = [
    ("orted", "mpirun"),
    ("prted", "mpirun"),
    ("hydra_pmi_proxy", "hydra"),
    ("hydra_bstrap_proxy", "hydra"),
    ("pmi_proxy", "hydra"),
];
const CRASH_SIGNALS: [u8; 5] = [4, 6, 7, 8, 11];
const OUT_OF_MEMORY: (u8, u8) = (0, 125);

/// What the rows above a step say about it.
#[derive(Default)]
struct Job {
    fields: Fields,
    line: u64,
    batch_host: HostList,
    last_step: Option<u64>,
    /// A spreadsheet has taken the ids for numbers: `.0` is gone, and `.10` reads `.1`.
    has_lost_zeros: bool,
}

pub struct Steps<'a, R> {
    table: Table<R>,
    options: &'a Options,
    job: Job,
    /// With `--cluster`, the one that is being renamed.
    first_cluster: Option<String>,
    /// By number and start, the steps of a heterogeneous job. Each component lists its own share.
    held: BTreeMap<(String, i64), (u64, Report)>,
    ready: VecDeque<Entry>,
}

fn submission(job: &str) -> &str {
    job.split(['_', '+']).next().unwrap_or(job)
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

impl<'a, R: BufRead> Steps<'a, R> {
    pub fn new(table: Table<R>, options: &'a Options) -> Self {
        let (job, held, ready) = Default::default();
        Self { table, options, job, first_cluster: None, held, ready }
    }

    fn take(&mut self, line: u64, mut fields: Fields) {
        let above = &self.job.fields;
        let is_same_job = fields.job == above.job;
        let looks_like_step =
            fields.tasks.is_some() || fields.user.is_empty() && !above.user.is_empty();
        if fields.step.is_empty() && is_same_job && looks_like_step {
            (fields.step, self.job.has_lost_zeros) = ("0".into(), true);
        }
        if fields.step.is_empty() {
            return self.begin(Job { fields, line, ..Job::default() });
        } else if !is_same_job {
            self.begin(Job {
                fields: Fields { job: fields.job.clone(), ..Fields::default() },
                ..Job::default()
            });
        }
        let is_part = fields.job.contains('+') || fields.step.contains('+');
        let Ok(mut step) = submission(&fields.step).parse::<u64>() else {
            if fields.step.starts_with('b') {
                self.job.batch_host = fields.nodes;
            }
            return;
        };
        while self.job.has_lost_zeros && !is_part && step > 0 && Some(step) <= self.job.last_step {
            step = step.saturating_mul(10);
        }
        self.job.last_step = Some(step).filter(|&it| it <= u32::MAX.into());
        match self.launch(&fields, step.to_string()) {
            Ok(report) if is_part => self.hold(line, report),
            other => self.ready.push_back((line, other)),
        }
    }

    fn begin(&mut self, job: Job) {
        let ended = std::mem::replace(&mut self.job, job);
        if ended.line > 0 && ended.last_step.is_none() {
            let reason = "jobs with no numbered step, and so no launch (sacct -X hides steps)";
            self.ready.push_back((ended.line, Err(Skip::no_launch(reason))));
        }
        if submission(&ended.fields.job) != submission(&self.job.fields.job) {
            self.release();
        }
    }

    fn hold(&mut self, line: u64, part: Report) {
        let (step, start) = (part.step.clone().unwrap_or_default(), part.started_at.timestamp());
        // The components' steps are made one after the other.
        match self.held.range_mut((step.clone(), start - 30)..=(step.clone(), start + 30)).next() {
            Some((_, (_, whole))) if whole.id == part.id && whole.nodes == part.nodes => {}
            Some((_, (_, whole))) => {
                whole.nodes = HostList::union([&whole.nodes, &part.nodes]);
                whole.tasks = whole.tasks.zip(part.tasks).and_then(|(a, b)| a.checked_add(b));
                whole.revision = whole.revision.min(part.revision);
                if whole.exit_code == Some(0) {
                    (whole.exit_code, whole.signature) = (part.exit_code, part.signature);
                    whole.output = part.output;
                }
            }
            None => drop(self.held.insert((step, start), (line, part))),
        }
        if self.held.len() > MAX_HELD_STEPS {
            self.release();
        }
    }

    fn release(&mut self) {
        let held = std::mem::take(&mut self.held).into_values();
        self.ready.extend(held.map(|(line, report)| (line, checked(report))));
    }

    fn cluster(&mut self, named: &str) -> Result<String, Skip> {
        let Options { cluster, slurm_cluster, renames, .. } = self.options;
        if *renames && *self.first_cluster.get_or_insert_with(|| named.into()) != named {
            return Err(Skip::fault("of a second cluster; --cluster can name only one", named));
        }
        let is_ours = *renames || named.is_empty() || slurm_cluster.as_deref() == Some(named);
        Ok(if is_ours { cluster } else { named }.to_owned())
    }

    fn launch(&mut self, fields: &Fields, step: String) -> Result<Report, Skip> {
        if is_unset(&fields.start) {
            return Err(Skip::no_launch("steps that have not started"));
        }
        let cluster = self.cluster(&fields.cluster)?;
        let (job, clock) = (&self.job.fields, &self.options.clock);
        let started_at = time::check_past(clock.read(&fields.start)?)?;
        let submitted = (!is_unset(&job.submit)).then(|| clock.read(&job.submit).ok()).flatten();
        let lead = submitted.and_then(|it| u32::try_from((started_at - it).num_seconds()).ok());
        let id = RecordId {
            origin: Origin::Sacct,
            job: &fields.job,
            detail: &step,
            time: started_at.timestamp(),
            lead: lead.unwrap_or(USUAL_LEAD),
        };
        // A name may be a whole command line, and arguments stay on the cluster.
        let name = base_name(fields.name.split_whitespace().next().unwrap_or_default());
        let other_launcher = DAEMONS.iter().find(|(daemon, _)| *daemon == name).map(|it| it.1);
        // A daemon's step says nothing of the ranks, and leaves out the launcher's own node.
        let own = other_launcher.is_none();
        let has_ended = !matches!(&*fields.state, "RUNNING" | "SUSPENDED" | "PENDING");
        let exit = fields.exit.filter(|_| has_ended && own);
        let number = [&fields.raw_job, &job.raw_job].into_iter().find(|it| is_number(it));
        let mut report = Report {
            cluster,
            id: id.to_string(),
            started_at,
            nodes: match other_launcher {
                Some("mpirun") => HostList::union([&fields.nodes, &self.job.batch_host]),
                _ => fields.nodes.clone(),
            },
            outcome: Some(Outcome::Unknown),
            observed: Some(Observed::Nothing),
            source: Source::Import,
            exit_code: exit.filter(|&it| it != OUT_OF_MEMORY).map(
                |(status, signal)| match signal {
                    0 => status.into(),
                    _ => 128 + i32::from(signal),
                },
            ),
            signature: ending(&fields.state, exit, &job.state).map(String::from),
            launcher: other_launcher.or((!name.is_empty()).then_some("srun")).map(String::from),
            tasks: fields.tasks.filter(|_| own),
            job: Some(number.unwrap_or(&fields.job).clone()),
            submission: Some(submission(&fields.job).into()),
            step: Some(step),
            user: given(&fields.user).or(given(&job.user)),
            partition: given(&fields.partition).or(given(&job.partition)),
            program: given(name).filter(|_| own),
            output: in_words(fields, &job.state),
            ..Report::default()
        };
        // A later import replaces this one if the step has ended by then, or more of it is known.
        let known = [&report.user, &report.partition, &report.launcher, &report.output];
        let known = known.into_iter().flatten().count() + usize::from(number.is_some());
        let job_has_ended = has_ended && job.state != "RUNNING";
        report.revision = 100 * u64::from(has_ended) + 10 * known as u64 + u64::from(job_has_ended);
        checked(report)
    }
}

fn checked(report: Report) -> Result<Report, Skip> {
    report.validate().map_err(|error| Skip::fault("not a valid launch", error))?;
    Ok(report)
}

/// The signature for how a step ended. Slurm calls any step that a signal ended CANCELLED.
fn ending(state: &str, exit: Option<(u8, u8)>, job_state: &str) -> Option<&'static str> {
    let is_crash = exit.is_some_and(|(_, signal)| CRASH_SIGNALS.contains(&signal));
    Some(match (state, job_state) {
        _ if state.starts_with("OUT_OF_ME") || exit == Some(OUT_OF_MEMORY) => "out-of-memory",
        ("NODE_FAIL", _) | ("CANCELLED", "NODE_FAIL") => "slurm-node-failure",
        _ if is_crash => "application-signal",
        ("TIMEOUT", _) | ("CANCELLED", "TIMEOUT" | "DEADLINE") => "time-limit",
        ("PREEMPTED", _) | ("CANCELLED", "CANCELLED" | "PREEMPTED" | "REQUEUED") => "job-cancelled",
        ("CANCELLED", _) => "step-killed",
        ("FAILED", _) => "rank-exited",
        _ => return None,
    })
}

fn in_words(step: &Fields, job_state: &str) -> Option<String> {
    let exit = step.exit.map(|(status, signal)| format!("ExitCode {status}:{signal}"));
    let facts = [given(&step.state).map(|it| format!("step {it}")), exit];
    let facts = facts.into_iter().chain([given(job_state).map(|it| format!("job {it}"))]);
    Some(format!("From sacct: {}\n", facts.flatten().reduce(|all, fact| all + ", " + &fact)?))
}

impl<R: BufRead> Iterator for Steps<'_, R> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        while self.ready.is_empty() {
            match self.table.next() {
                None => {
                    self.begin(Job::default());
                    break;
                }
                Some(Err((line, skip))) => return Some((line, Err(skip))),
                Some(Ok(row)) => match Fields::of(&row) {
                    Ok(fields) => self.take(row.line, fields),
                    Err(skip) => return Some((row.line, Err(skip))),
                },
            }
        }
        self.ready.pop_front()
    }
}
