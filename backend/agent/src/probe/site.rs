//! The nodes that a probe has to itself, and why it lacks the others.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use launchwatch_model::HostList;
use launchwatch_model::hostlist::short_name;

use super::search::Node;
use super::slurm::{self, Allocation, State};
use super::{Args, interrupted, note};
use crate::launchers::CommandLine;
use crate::schedulers::{self, Job};
use crate::system::programs::on_path;
use crate::system::{Variables, host_name, variable};

/// The search keeps a bit for each pair.
const MAX_NODES: usize = 20_000;
/// After a failed launch, Slurm waits a minute for the step's missing nodes.
const COMPLETING_WAIT: Duration = Duration::from_secs(70);
const COMPLETING_POLL: Duration = Duration::from_secs(1);

enum Access {
    /// The job that the probe was started in.
    Inherited {
        is_slurms: bool,
    },
    Own(Allocation),
    Ssh,
}

pub struct Site {
    pub asked: HostList,
    /// The nodes to test, in host-list order. A [`Node`] is a position here.
    pub names: Vec<String>,
    pub addresses: Vec<Option<IpAddr>>,
    pub not_responding: Vec<String>,
    /// With the reason.
    pub untested: BTreeMap<String, String>,
    access: Access,
}

pub fn has_slurm() -> bool {
    on_path("salloc").next().is_some()
}

fn address_of(host: &str) -> Option<IpAddr> {
    let addresses = (host, 0).to_socket_addrs().ok()?.map(|socket| socket.ip());
    addresses.filter(|address| !address.is_loopback()).min()
}

impl Site {
    /// `job_options` are for salloc.
    pub fn open(args: &Args, job_options: &[String]) -> Result<Self> {
        let job = Job::current();
        let (job_hosts, is_slurms) = (job.hosts(), job.is_slurms());
        let asked = args.nodes.clone().map_or_else(|| HostList::from_names(&job_hosts), Ok)?;
        ensure!(!asked.is_empty(), "name the nodes with --nodes, or run the probe inside a job");
        ensure!(asked.len() <= MAX_NODES, "--nodes: a probe takes at most {MAX_NODES} nodes");
        let mut site = Self {
            names: asked.names().collect(),
            asked,
            addresses: Vec::new(),
            not_responding: Vec::new(),
            untested: BTreeMap::new(),
            access: Access::Ssh,
        };
        let in_job: BTreeSet<_> = job_hosts.iter().map(|host| short_name(host)).collect();
        let held = site.names.iter().filter(|name| in_job.contains(short_name(name))).count();
        let mut cluster = BTreeMap::new();
        match job.scheduler {
            _ if args.ssh => {}
            // A job of one node, as scrontab makes, is only somewhere to start from.
            Some(_) if held >= site.names.len().min(2) || !is_slurms => {
                site.access = Access::Inherited { is_slurms };
                site.keep(|name| in_job.contains(short_name(name)), "not in this job");
                if is_slurms {
                    cluster = slurm::nodes()?;
                    site.use_names_of(&cluster)?;
                }
            }
            _ if has_slurm() => {
                cluster = site.settled_cluster()?;
                site.allocate(&cluster, args, job_options)?;
            }
            _ => {}
        }
        let address =
            |name: &String| address_of(cluster.get(name).map_or(name, |node| &node.address));
        site.addresses = site.names.iter().map(address).collect();
        Ok(site)
    }

    fn keep(&mut self, test: impl Fn(&String) -> bool, reason: &str) {
        let left_out = self.names.extract_if(.., |name| !test(name));
        self.untested.extend(left_out.map(|name| (name, reason.into())));
    }

    /// Spells the nodes as Slurm does.
    fn use_names_of(&mut self, cluster: &BTreeMap<String, slurm::Node>) -> Result<()> {
        let known = |name: &String| {
            if cluster.contains_key(name) { name.clone() } else { short_name(name).into() }
        };
        self.names = HostList::from_names(self.names.iter().map(known))?.names().collect();
        let unknown =
            HostList::from_names(self.names.iter().filter(|it| !cluster.contains_key(*it)))?;
        ensure!(unknown.is_empty(), "Slurm does not know {unknown}; --ssh goes around Slurm");
        Ok(())
    }

    /// The cluster, once the nodes that were completing a job have finished or have had their time.
    fn settled_cluster(&mut self) -> Result<BTreeMap<String, slurm::Node>> {
        let look =
            || slurm::nodes().context("cannot ask Slurm about the nodes; --ssh goes around it");
        let (began, mut cluster) = (Instant::now(), look()?);
        self.use_names_of(&cluster)?;
        let (mut awaited, mut is_announced) = (self.names.clone(), false);
        loop {
            awaited
                .retain(|name| cluster.get(name).is_some_and(|it| it.state == State::Completing));
            if awaited.is_empty() || began.elapsed() > COMPLETING_WAIT || interrupted() {
                return Ok(cluster);
            }
            if !std::mem::replace(&mut is_announced, true) {
                note(format!(
                    "waiting for a job to complete on {}",
                    HostList::from_names(&awaited)?
                ));
            }
            std::thread::sleep(COMPLETING_POLL);
            cluster = look()?;
        }
    }

    fn allocate(
        &mut self,
        cluster: &BTreeMap<String, slurm::Node>,
        args: &Args,
        job_options: &[String],
    ) -> Result<()> {
        for name in std::mem::take(&mut self.names) {
            match cluster.get(&name).map(|node| node.state.clone()) {
                Some(State::Available) => self.names.push(name),
                Some(State::NotResponding) => self.not_responding.push(name),
                Some(State::Untested(reason)) => drop(self.untested.insert(name, reason)),
                Some(State::Completing) | None => drop(self.untested.insert(name, "busy".into())),
            }
        }
        let given = shlex::split(&args.salloc).context("--salloc: a quote is not closed")?;
        let mut options = [job_options, &given].concat();
        // salloc spells its options as srun does.
        let parsed = CommandLine::at(None, [&["srun".into()], &options[..]].concat());
        let named = parsed.value("p partition").map(String::from).or(variable("SALLOC_PARTITION"));
        let Some(partition) =
            named.or_else(|| slurm::best_partition(self.names.iter().map(|it| &cluster[it])))
        else {
            return Ok(());
        };
        let is_chosen =
            |name: &String| partition.split(',').any(|it| it == name.trim_end_matches('*'));
        self.keep(
            |name| cluster[name].partitions.iter().any(is_chosen),
            &format!("not in partition {partition}"),
        );
        if self.names.is_empty() {
            return Ok(());
        }
        options.push(format!("--partition={partition}"));
        let allocation =
            Allocation::take(&self.names.iter().collect(), cluster, &options, args.max_time)?;
        let list = allocation.as_ref().and_then(|it| it.variables.get("SLURM_JOB_NODELIST"));
        let granted = BTreeSet::from_iter(schedulers::expand(list.map_or("", String::as_str)));
        self.keep(|name| granted.contains(name), "busy or reserved");
        self.access = allocation.map_or(Access::Ssh, Access::Own);
        Ok(())
    }

    pub fn list(&self, nodes: &[Node]) -> HostList {
        HostList::from_names(nodes.iter().map(|&node| &self.names[node])).unwrap_or_default()
    }

    /// The node that the probe itself runs on.
    pub fn here(&self) -> Option<Node> {
        let own = [Some(host_name()), variable("SLURMD_NODENAME")];
        self.names
            .iter()
            .position(|name| own.iter().flatten().any(|it| short_name(it) == short_name(name)))
    }

    pub fn is_in_slurm(&self) -> bool {
        matches!(self.access, Access::Own(_) | Access::Inherited { is_slurms: true })
    }

    pub fn has_lost_allocation(&mut self) -> bool {
        if let Access::Own(allocation) = &mut self.access { allocation.has_ended() } else { false }
    }

    /// Puts a launch's environment inside the right job, or outside any.
    pub fn enter(&self, environment: &mut Variables) {
        match &self.access {
            Access::Inherited { .. } => {}
            Access::Own(allocation) => {
                environment.retain(|name, _| !slurm::describes_job(name));
                environment.extend(allocation.variables.clone());
            }
            Access::Ssh => {
                environment.retain(|it, _| !slurm::describes_job(it) && !it.starts_with("PBS_"))
            }
        }
    }

    /// The start of a command that runs a program on one node.
    pub fn remote_shell(&self, node: Node) -> Vec<&str> {
        let name = &self.names[node];
        if self.is_in_slurm() {
            vec!["srun", "--mpi=none", "--unbuffered", "-N1", "-n1", "-w", name]
        } else {
            vec!["ssh", "-oBatchMode=yes", "-oConnectTimeout=10", name]
        }
    }
}
