//! Gives each node one name, however launchers, host files and messages spell it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use launchwatch_model::hostlist::short_name;

use super::node::Node;
use crate::system::{host_name, variable};

/// After this long, no further name server is asked for one report.
const LOOKUP_TIME: Duration = Duration::from_secs(1);

pub struct Names<'a> {
    /// By host name.
    heard: &'a BTreeMap<String, Node>,
    /// From short host names to Slurm's names.
    in_slurm: BTreeMap<String, String>,
    lookups_until: Instant,
}

impl<'a> Names<'a> {
    pub fn new(heard: &'a BTreeMap<String, Node>) -> Self {
        let here = variable("SLURMD_NODENAME").filter(|_| variable("SLURM_TASK_PID").is_some());
        let others =
            heard.iter().filter_map(|(host, node)| Some((host.clone(), node.slurm_name.clone()?)));
        let known = here.map(|name| (host_name(), name)).into_iter().chain(others);
        let in_slurm = known.map(|(host, name)| (short_name(&host).to_owned(), name)).collect();
        Self { heard, in_slurm, lookups_until: Instant::now() + LOOKUP_TIME }
    }

    pub fn of_host(&self, host: &str) -> String {
        short_name(self.in_slurm.get(short_name(host)).map_or(host, String::as_str)).to_owned()
    }

    /// An address that several nodes have, as a container bridge's is, names none of them.
    fn of_address(&self, address: IpAddr) -> Option<String> {
        let mut owners = self.heard.iter().filter(|(_, node)| node.addresses.contains(&address));
        let heard =
            owners.next().filter(|_| owners.next().is_none()).map(|(host, _)| self.of_host(host));
        heard.or_else(|| address.is_loopback().then(|| self.of_host(&host_name())))
    }

    fn may_look_up(&self) -> bool {
        Instant::now() < self.lookups_until
    }

    /// A name or an address as a person wrote it.
    fn of(&self, host: &str) -> String {
        let Ok(address) = host.parse() else {
            return if short_name(host) == "localhost" {
                self.of_host(&host_name())
            } else {
                self.of_host(host)
            };
        };
        let looked_up = || self.may_look_up().then(|| dns_lookup::lookup_addr(&address).ok())?;
        let named = || looked_up().filter(|name| name.parse::<IpAddr>().is_err());
        let name = self.of_address(address).or_else(|| Some(self.of_host(&named()?)));
        name.unwrap_or_else(|| host.to_owned())
    }

    /// As [`Self::of`], and a second name of a node that was heard from, such as `cn01-ib`, too.
    pub fn of_listed(&self, host: &str, heard: &BTreeSet<String>) -> String {
        let name = self.of(host);
        if heard.is_empty() || heard.contains(&name) || !self.may_look_up() {
            return name;
        }
        let mut addresses = (host, 0).to_socket_addrs().into_iter().flatten();
        addresses.find_map(|socket| self.of_address(socket.ip())).unwrap_or(name)
    }
}
