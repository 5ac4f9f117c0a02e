//! What a scheduler says about the surrounding job, read without calling it. The table of
//! schedulers is in `preload/shared/schedulers`.

use launchwatch_model::HostList;

use crate::shared::schedulers::{PBS, SCHEDULERS, SLURM, Scheduler};
use crate::system::files::read_text;
use crate::system::{Variables, environment, variable};

/// Slurm numbers its batch, extern and interactive steps from here up.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
/// The last is where a configless node keeps its copy.
const SLURM_CONFS: [&str; 5] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

/// Empty outside any job.
#[derive(Clone, Default)]
pub struct Job {
    pub scheduler: Option<&'static Scheduler>,
    pub id: Option<String>,
    pub submission: Option<String>,
    pub partition: Option<String>,
    node_list: Option<String>,
    node_file: Option<String>,
}

impl Job {
    pub fn current() -> Self {
        Self::of(&environment())
    }

    pub fn of(variables: &Variables) -> Self {
        let first = |names: &str| {
            names
                .split(' ')
                .find_map(|name| variables.get(name).filter(|value| !value.is_empty()))
                .cloned()
        };
        let found = SCHEDULERS.into_iter().find_map(|scheduler| {
            Some(Self {
                id: Some(first(scheduler.job)?),
                scheduler: Some(scheduler),
                submission: first(scheduler.submission),
                partition: first(scheduler.partition),
                node_list: first(scheduler.node_list),
                node_file: first(scheduler.node_file),
            })
        });
        found.unwrap_or_default()
    }

    pub fn is_slurms(&self) -> bool {
        self.scheduler.is_some_and(|scheduler| scheduler.name == SLURM.name)
    }

    /// As the scheduler spells them.
    pub fn hosts(&self) -> Vec<String> {
        let in_file = || Some(hosts_in_file(&read_text(self.node_file.as_ref()?).ok()?));
        self.node_list.as_deref().map(expand).or_else(in_file).unwrap_or_default()
    }
}

/// Whether these are the variables of a process inside a Slurm step.
pub fn is_in_step(variables: &Variables) -> bool {
    let step = variables.get("SLURM_STEP_ID").or(variables.get("SLURM_STEPID"));
    step.and_then(|step| step.parse::<u32>().ok()).is_some_and(|step| step < FIRST_SPECIAL_STEP)
        && variables.get("SLURM_TASK_PID").and_then(|task| is_batch_script(task)) != Some(true)
}

/// A job that is submitted from inside a step inherits that step's number, so its slurmstepd is
/// asked, which calls itself `slurmstepd: [JOB.batch]`.
fn is_batch_script(task: &str) -> Option<bool> {
    let status = read_text(format!("/proc/{task}/status")).ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
    Some(read_text(format!("/proc/{parent}/cmdline")).ok()?.contains(".batch"))
}

pub fn expand(host_list: &str) -> Vec<String> {
    host_list.parse::<HostList>().map(|list| list.names().collect()).unwrap_or_default()
}

/// Reads a PBS node file, or the host file of Open MPI, Hydra or Slurm.
pub fn hosts_in_file(text: &str) -> Vec<String> {
    let lines = text.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next());
    let mut hosts: Vec<_> = lines.flat_map(hosts_in_option).collect();
    hosts.sort_unstable();
    hosts.dedup();
    hosts
}

/// Reads `cn01:4,user@cn02` and the like.
pub fn hosts_in_option(text: &str) -> Vec<String> {
    let host = |item: &str| {
        let item = item.rsplit('@').next().unwrap_or(item);
        let is_address = item.parse::<std::net::IpAddr>().is_ok();
        if is_address { item } else { item.split([':', '*']).next().unwrap_or(item) }.to_owned()
    };
    if text.contains('[') {
        return expand(text);
    }
    // `+n0` and `^cn01` choose among the allocation's hosts, and name none.
    let names =
        text.split(',').filter(|item| !item.is_empty() && !item.starts_with(['+', '^', '!']));
    names.map(host).collect()
}

pub fn slurm_setting(name: &str) -> Option<String> {
    let mut paths = variable("SLURM_CONF").into_iter().chain(SLURM_CONFS.map(String::from));
    let text = paths.find_map(|path| read_text(path).ok())?;
    text.lines().rev().find_map(|line| {
        let (key, value) = line.split('#').next()?.split_once('=')?;
        key.trim()
            .eq_ignore_ascii_case(name)
            .then(|| value.split_whitespace().next())?
            .map(Into::into)
    })
}

pub fn cluster_name() -> Option<String> {
    let pbs_server = || Some(variable(PBS.job)?.split('.').nth(1)?.to_owned());
    let in_conf = || slurm_setting("ClusterName").map(|name| name.to_lowercase());
    variable("SLURM_CLUSTER_NAME").or_else(pbs_server).or_else(in_conf)
}
