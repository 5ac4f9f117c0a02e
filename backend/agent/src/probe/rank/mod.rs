//! The MPI program that a probe launches, one rank to a node.

mod mpi;
mod reach;

use std::io::Write;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use launchwatch_model::HostList;
use launchwatch_model::hostlist::short_name;
use mpi::Mpi;
use rustix::process::{Resource, Rlimit, getppid, getrlimit, setrlimit};

use super::marks::{Mark, PEERS_PER_MARK, Phase};
use super::search::Node;
use super::stack::substitute;
use crate::config::parse_duration;
use crate::system::{host_name, variable};

/// More than a jumbo frame, so that a link with the wrong MTU fails.
const MESSAGE_BYTES: usize = 16 * 1024;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
const WATCHDOG_TICK: Duration = Duration::from_secs(1);

/// The ranks that the exchange is waiting for. The watchdog reports them, as MPI may block.
static AWAITING: Mutex<Vec<usize>> = Mutex::new(Vec::new());

#[derive(clap::Args)]
pub struct Args {
    library: PathBuf,
    nodes: HostList,
    /// One for each node, or `none`.
    addresses: String,
    port: u16,
    /// Leave after this long in one phase.
    #[arg(value_parser = parse_duration)]
    patience: Duration,
}

fn say(node: Node, mark: &Mark) {
    let _ = std::io::stdout().write_all(mark.line(node).as_bytes());
}

/// Without running exit handlers, in which a stuck MPI would block again.
fn leave(status: i32) -> ! {
    // SAFETY: this is sound at any time.
    unsafe { libc::_exit(status) }
}

pub fn run(args: &Args) -> Result<()> {
    let addresses: Vec<Option<IpAddr>> =
        args.addresses.split(',').map(|it| it.parse().ok()).collect();
    let node = own_position(&args.nodes, &addresses)
        .with_context(|| format!("{} is not one of {}", host_name(), args.nodes))?;
    let (phases, patience) = (mpsc::channel(), args.patience);
    thread::spawn(move || watch(node, &phases.1, patience));
    if let Err(error) = take_part(args, node, &addresses, &phases.0) {
        say(node, &Mark::Failed(error.to_string()));
        let _ = std::io::stderr().write_all(format!("launchwatch-agent: {error}\n").as_bytes());
        leave(1);
    }
    Ok(())
}

/// Launchers number ranks in an order of their own, so only the host says which node this is.
fn own_position(nodes: &HostList, addresses: &[Option<IpAddr>]) -> Option<Node> {
    let short = |name: &str| short_name(name).to_lowercase();
    let named = |name: String| {
        let exact = nodes.names().position(|it| it == name);
        exact.or_else(|| nodes.names().position(|it| short(&it) == short(&name)))
    };
    let is_own =
        |address: &Option<IpAddr>| address.is_some_and(|it| UdpSocket::bind((it, 0)).is_ok());
    named(host_name())
        .or_else(|| addresses.iter().position(is_own))
        .or_else(|| named(variable("SLURMD_NODENAME")?))
}

fn take_part(
    args: &Args,
    node: Node,
    addresses: &[Option<IpAddr>],
    phases: &Sender<()>,
) -> Result<()> {
    let enter = |phase| {
        say(node, &Mark::Entering(phase));
        let _ = phases.send(());
    };
    // A socket to each peer can be more than the usual soft limit.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    enter(Phase::Load);
    let other = substitute(&args.library, variable("LD_LIBRARY_PATH").as_ref());
    other.iter().for_each(|path| say(node, &Mark::Substituted(path.display().to_string())));
    let mpi = Mpi::load(other.as_ref().unwrap_or(&args.library))?;

    enter(Phase::Reach);
    if let Some(&Some(address)) = addresses.get(node) {
        reach::listen(address, args.port);
    }
    let peers = addresses.iter().enumerate().filter(|&(peer, _)| peer != node);
    let peers = peers.filter_map(|(peer, &it)| Some((peer, SocketAddr::new(it?, args.port))));
    for nodes in reach::unreached(peers).chunks(PEERS_PER_MARK) {
        say(node, &Mark::Unreached(nodes.to_vec()));
    }

    enter(Phase::Init);
    let (rank, size) = mpi.init()?;
    say(node, &Mark::World { rank, size });

    enter(Phase::Exchange);
    exchange(&mpi, rank, size)?;

    enter(Phase::Finalize);
    mpi.finalize()?;
    enter(Phase::Done);
    Ok(())
}

fn message_of(rank: usize) -> Vec<u8> {
    (0..MESSAGE_BYTES as u32 / 4)
        .flat_map(|word| (word << 16 ^ rank as u32).to_le_bytes())
        .collect()
}

fn set_awaiting(ranks: Vec<usize>) {
    if let Ok(mut awaiting) = AWAITING.lock() {
        *awaiting = ranks;
    }
}

/// Sends a message to every other rank and checks the one from each.
fn exchange(mpi: &Mpi, rank: usize, size: usize) -> Result<()> {
    // Never freed: after an error, MPI may still be using them.
    let outgoing: *mut [u8] = message_of(rank).leak();
    let mut pending = Vec::new();
    for peer in (1..size).map(|step| (rank + step) % size) {
        let incoming: *mut [u8] = vec![0; MESSAGE_BYTES].leak();
        set_awaiting(vec![peer]);
        // SAFETY: neither buffer is touched until its request is complete.
        let requests = unsafe {
            [mpi.start("MPI_Irecv", incoming, peer)?, mpi.start("MPI_Isend", outgoing, peer)?]
        };
        pending.push((peer, incoming, requests));
    }
    let began = Instant::now();
    while !pending.is_empty() {
        set_awaiting(pending.iter().map(|(peer, ..)| *peer).collect());
        // MPI_Wait would spin.
        thread::sleep(LONGEST_PAUSE.min(began.elapsed() / 100));
        for (peer, incoming, mut requests) in std::mem::take(&mut pending) {
            if mpi.is_complete(&mut requests[0])? && mpi.is_complete(&mut requests[1])? {
                // SAFETY: the receive is complete.
                let is_intact = unsafe { *incoming == message_of(peer) };
                ensure!(is_intact, "the message from rank {peer} arrived damaged");
            } else {
                pending.push((peer, incoming, requests));
            }
        }
    }
    set_awaiting(Vec::new());
    Ok(())
}

/// Speaks for a rank that is stuck, and ends one that its launcher can no longer end.
fn watch(node: Node, phases: &mpsc::Receiver<()>, patience: Duration) {
    let (parent, mut since, mut reported) = (getppid(), Instant::now(), Vec::new());
    loop {
        match phases.recv_timeout(WATCHDOG_TICK) {
            Ok(()) => since = Instant::now(),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let awaiting = AWAITING.lock().map(|it| it.clone()).unwrap_or_default();
                if awaiting != reported {
                    for (part, ranks) in awaiting.chunks(PEERS_PER_MARK).enumerate() {
                        say(node, &Mark::Awaiting { part, ranks: ranks.to_vec() });
                    }
                    (since, reported) = (Instant::now(), awaiting);
                }
                if since.elapsed() > patience || getppid() != parent {
                    leave(1);
                }
            }
        }
    }
}
