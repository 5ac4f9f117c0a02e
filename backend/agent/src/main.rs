use std::ffi::OsString;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use launchwatch_agent::config::{Config, parse_duration};
use launchwatch_agent::observe::versions;
use launchwatch_agent::send::delivery;
use launchwatch_agent::site::node_dir::{NodeDir, PrepareArgs};
use launchwatch_agent::site::{prolog, shims};
use launchwatch_agent::{daemon, doctor, explain, import, probe, run};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// Read this file instead of /etc/launchwatch/agent.toml and ~/.config/launchwatch/agent.toml
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a launcher as it would run anyway, and report how the launch went
    Run(run::Args),
    /// Deliver the reports that are waiting; exit 0 once none is left
    Flush {
        /// Give up after this long
        #[arg(long, default_value = "60s", value_parser = parse_duration)]
        timeout: Duration,
    },
    /// Say what went wrong in a launch, from its output alone
    Explain(explain::Args),
    /// Send past launches, from sacct, job output files or an export
    Import(import::Args),
    /// Show what the agent sees here, and what is misconfigured
    Doctor,
    /// Write srun, mpirun and mpiexec shims into a directory, to go first on PATH
    Shims { dir: PathBuf },
    /// As root: put the shims, the preload library and the daemon's inbox on this node
    PrepareNode(PrepareArgs),
    /// Report the launches of all users of this node, and send heartbeats
    Daemon,
    /// Print the lines of Slurm's TaskProlog
    #[command(hide = true)]
    TaskProlog,
    /// Find bad nodes and node pairs, or try each MPI with each launcher, by real launches
    Probe(Box<probe::Args>),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    ManPages { dir: PathBuf },
    /// Make one launch for a probe
    #[command(hide = true)]
    ProbeLaunch,
    /// Be one rank of a probe's launch
    #[command(hide = true)]
    ProbeRank(probe::rank::Args),
    /// Load libraries and print their versions. The agent runs this to keep them out of itself.
    #[command(hide = true)]
    Inspect { libraries: Vec<OsString> },
}

fn main() -> ExitCode {
    run::shim::take_over();
    let cli = Cli::parse();
    let config = || Config::load(cli.config.as_deref());
    let done = match cli.command {
        Command::Run(args) => run::run(&args, cli.config.as_deref()),
        Command::Flush { timeout } => config().and_then(|it| delivery::flush(&it, timeout)),
        Command::Explain(args) => {
            match config().and_then(|it| explain::run(args, &it.catalogue()?)) {
                Ok(code) => return code,
                Err(error) => Err(error),
            }
        }
        Command::Import(args) => match config().and_then(|it| import::run(args, &it)) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Doctor => doctor::run(config()),
        Command::Shims { dir } => shims::write(&dir),
        Command::PrepareNode(args) => NodeDir::locate().prepare(&args),
        Command::Daemon => config().and_then(daemon::run),
        Command::TaskProlog => prolog::run(),
        Command::Probe(args) => return probe::run(&args, cli.config.as_deref()),
        Command::Completions { shell } => print_completions(shell),
        Command::ManPages { dir } => clap_mangen::generate_to(Cli::command(), &dir)
            .with_context(|| format!("cannot write to {}", dir.display())),
        Command::ProbeLaunch => probe::launch::run(),
        Command::ProbeRank(args) => probe::rank::run(&args),
        Command::Inspect { libraries } => versions::inspect(&libraries),
    };
    done.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("launchwatch-agent: {error:#}");
        ExitCode::FAILURE
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // clap_complete would offer the hidden commands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set());
    let mut shown = clap::Command::new(env!("CARGO_BIN_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, all.get_name(), &mut script);
    Ok(stdout().write_all(&script)?)
}
