//! Asks Slurm which nodes can be tested, and holds an allocation of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use launchwatch_model::HostList;

use crate::system::Variables;
use crate::system::variables_in;

/// salloc's command: it shows the job's variables, and keeps the job until its input is closed.
/// That also happens if the probe is killed.
const HOLD: &str = r"env -0; printf '\0'; exec cat";
/// The user's own choices. All other `SLURM_` variables describe a job.
const LASTING_VARIABLES: [&str; 4] = ["SLURM_CONF", "SLURM_MPI_TYPE", "SLURM_PMI", "SLURM_JWT"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It has a free CPU.
    Available,
    /// Its last job is being cleaned up.
    Completing,
    NotResponding,
    Untested(String),
}

pub struct Node {
    pub state: State,
    pub address: String,
    /// The default one ends in `*`.
    pub partitions: Vec<String>,
}

pub fn describes_job(name: &str) -> bool {
    name.starts_with("SLURM") && !LASTING_VARIABLES.iter().any(|it| name.starts_with(it))
}

fn state(word: &str, cpus: &str, reason: &str) -> State {
    let plain = word.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    let because = |what: &str| match reason {
        "none" | "" => State::Untested(what.into()),
        _ => State::Untested(format!("{what}: {reason}")),
    };
    match plain {
        "drained" | "draining" | "fail" | "failing" => because(plain),
        _ if word.contains(['~', '#', '%', '!']) => because("powered down or booting"),
        _ if word.contains('*') && !plain.starts_with("reboot") => State::NotResponding,
        "completing" => State::Completing,
        "allocated" | "mixed" if cpus.split('/').nth(1) == Some("0") => because("busy"),
        "idle" | "mixed" | "allocated" | "maint" | "reserved" | "planned" => State::Available,
        _ => because(plain),
    }
}

fn parse_nodes(listing: &str) -> BTreeMap<String, Node> {
    let mut nodes = BTreeMap::new();
    for line in listing.lines() {
        if let [name, word, cpus, partition, address, reason] =
            line.splitn(6, '|').collect::<Vec<_>>()[..]
        {
            let (state, address) = (state(word, cpus, reason.trim()), address.into());
            let node =
                nodes.entry(name.into()).or_insert(Node { state, address, partitions: vec![] });
            node.partitions.push(partition.into());
        }
    }
    nodes
}

fn ask(program: &str, args: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    for (name, _) in
        std::env::vars_os().filter(|(it, _)| it.as_encoded_bytes().starts_with(b"SINFO_"))
    {
        command.env_remove(name);
    }
    let output = command.args(args).output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed: {}", text.trim());
    Ok(text)
}

/// Every node of the cluster.
pub fn nodes() -> Result<BTreeMap<String, Node>> {
    Ok(parse_nodes(&ask(
        "sinfo",
        &["--all", "--noheader", "--Node", "--format=%N|%T|%C|%P|%o|%E"],
    )?))
}

/// Those of `srun --mpi=` that work on an ordinary network.
pub fn pmi_modes() -> Vec<String> {
    let listing = ask("srun", &["--mpi=list"]).unwrap_or_default();
    let is_listed = |mode: &&str| listing.split_whitespace().any(|word| word == *mode);
    ["pmix", "pmi2", "none"].into_iter().filter(is_listed).map(String::from).collect()
}

/// The partition that holds most of these nodes, and the default one of several such.
pub fn best_partition<'a>(nodes: impl Iterator<Item = &'a Node>) -> Option<String> {
    let mut sizes = BTreeMap::<&str, usize>::new();
    for partition in nodes.flat_map(|node| &node.partitions) {
        *sizes.entry(partition).or_default() += 1;
    }
    let (name, _) = sizes.into_iter().max_by_key(|&(name, size)| (size, name.ends_with('*')))?;
    Some(name.trim_end_matches('*').into())
}

/// One job for all launches. A job for each would leave nodes completing after every failure.
pub struct Allocation {
    salloc: Child,
    pub variables: Variables,
}

impl Allocation {
    /// Takes a CPU on as many of the `wanted` nodes as can be had now. None if that is none.
    pub fn take(
        wanted: &BTreeSet<&String>,
        cluster: &BTreeMap<String, Node>,
        options: &[String],
        time: Duration,
    ) -> Result<Option<Self>> {
        let others = HostList::from_names(cluster.keys().filter(|name| !wanted.contains(name)))?;
        let mut command = Command::new("salloc");
        // With --nodelist, one busy node would hold up all the others.
        command.arg(format!("--nodes=1-{}", wanted.len()));
        command.args((!others.is_empty()).then(|| format!("--exclude={others}")));
        command.args(["--job-name=launchwatch-probe", "--immediate=15", "--no-kill", "--quiet"]);
        command.args([format!("--time={}", time.as_secs() / 60 + 5), "--time-min=5".into()]);
        command.args(options).args(["sh", "-c", HOLD]);
        for name in crate::system::environment().keys().filter(|name| describes_job(name)) {
            command.env_remove(name);
        }
        // Without a terminal, salloc leaves it and its Ctrl-C to the probe.
        // SAFETY: setsid is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut salloc = command.spawn().context("cannot run salloc")?;

        let mut listing = Vec::new();
        let mut output = BufReader::new(salloc.stdout.as_mut().context("salloc has no output")?);
        while output.read_until(0, &mut listing)? > 1 {}
        let mut variables = variables_in(&listing);
        variables.retain(|name, _| describes_job(name));
        let mut allocation = Self { salloc, variables };
        if allocation.variables.contains_key("SLURM_JOB_ID") {
            return Ok(Some(allocation));
        }
        let mut complaint = String::new();
        allocation
            .salloc
            .stderr
            .as_mut()
            .map(|it| it.read_to_string(&mut complaint))
            .transpose()?;
        if ["nodes are busy", "node not available", "Connection timed out"]
            .iter()
            .any(|it| complaint.contains(it))
        {
            return Ok(None);
        }
        bail!("Slurm gave no allocation: {}", complaint.trim())
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.salloc.try_wait(), Ok(None))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.salloc.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_silence_makes_a_node_bad() {
        let untested = |reason: &str| State::Untested(reason.into());
        for (fields, expected) in [
            ("idle|0/2/0/2|a*|n|none", State::Available),
            ("mixed-|1/1/0/2|a*|n|none", State::Available),
            ("allocated+|2/0/0/2|a*|n|none", untested("busy")),
            ("completing*|0/2/0/2|a*|n|none", State::NotResponding),
            ("down*|0/0/2/2|a*|n|Not responding", State::NotResponding),
            ("down|0/0/2/2|a*|n|new DIMM", untested("down: new DIMM")),
            ("drained*|0/0/2/2|a*|n|fan|psu", untested("drained: fan|psu")),
            ("idle~|0/2/0/2|a*|n|none", untested("powered down or booting")),
        ] {
            assert_eq!(parse_nodes(&format!("n|{fields}\n"))["n"].state, expected, "{fields}");
        }
    }
}
