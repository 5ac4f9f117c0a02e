//! `launchwatch-agent import`: history from sacct, job output files and exports.
//!
//! [`read`] turns any one input into launches. The server finds those that it already knows.

mod accounting;
mod export;
mod input;
mod job_output;
mod lines;
mod sacct;
mod table;
mod tally;
mod time;
mod upload;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use chrono::{DateTime, Utc};
use launchwatch_model::Report;
use launchwatch_model::explain::Catalogue;

use crate::config::Config;
use crate::privacy::Secrets;
use crate::schedulers;
use crate::system::variable;
pub use input::{Label, read};
use tally::Tally;
pub use time::Clock;
use upload::Upload;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// sacct's output, job output files, exports, or folders of them [default: standard input]
    #[arg(value_name = "FILE_OR_FOLDER")]
    paths: Vec<PathBuf>,
    /// Run sacct, one day at a time
    #[arg(long)]
    sacct: bool,
    /// With --sacct: from a UTC date or time, or a span back from now [default: 30d]
    #[arg(long, value_name = "TIME", requires = "sacct", value_parser = time::parse_limit)]
    since: Option<DateTime<Utc>>,
    /// With --sacct: up to this time [default: now]
    #[arg(long, value_name = "TIME", requires = "sacct", value_parser = time::parse_limit)]
    until: Option<DateTime<Utc>>,
    /// The zone of times that name none: Europe/Berlin, UTC, +01:00 or local [default: $TZ]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// How times are written, as for strftime: '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The columns of sacct's output that has no header, as given to its --format
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The cluster that sacct's rows and output files belong to
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Read everything, and send nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// List all that is skipped and, in a dry run, print each launch as JSON
    #[arg(long, short)]
    verbose: bool,
}

/// What inputs do not say themselves.
#[derive(Clone, Default)]
pub struct Options {
    pub cluster: String,
    /// Slurm's name for `cluster`. sacct's rows that name another keep theirs.
    pub slurm_cluster: Option<String>,
    /// Whether `cluster` holds whatever sacct's rows call it.
    pub renames: bool,
    pub clock: Clock,
    pub columns: Vec<String>,
    pub secrets: Secrets,
}

/// Why something was not imported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skip {
    pub reason: &'static str,
    pub detail: String,
    /// A launch may have been lost. Otherwise there was none.
    pub is_fault: bool,
}

impl Skip {
    fn fault(reason: &'static str, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string(), is_fault: true }
    }

    fn no_launch(reason: &'static str) -> Self {
        Self { reason, detail: String::new(), is_fault: false }
    }

    fn unreadable(error: impl ToString) -> Self {
        Self::fault("cannot be read", error)
    }
}

/// With the line on which it begins, or 0 for a whole file.
pub type Entry = (u64, Result<Report, Skip>);

struct Import {
    options: Options,
    catalogue: Catalogue,
    tally: Tally,
    upload: Option<Upload>,
}

/// Fails if a launch may have been lost, or none was found. The others are imported all the same.
pub fn run(args: Args, config: &Config) -> Result<ExitCode> {
    let reads_input = args.paths.is_empty() && !args.sacct;
    ensure!(
        !reads_input || !io::stdin().is_terminal(),
        "name files or folders, pipe a file in, or give --sacct"
    );
    let zone = args.timezone.clone().or(variable("TZ").map(|_| "local".into()));
    let options = Options {
        cluster: args.cluster.clone().unwrap_or_else(|| config.cluster()),
        slurm_cluster: schedulers::cluster_name(),
        renames: args.cluster.is_some(),
        clock: Clock::new(zone.as_deref(), args.time_format.clone())?,
        columns: args.columns.clone(),
        secrets: Secrets::here(config),
    };
    let mut import = Import {
        options,
        catalogue: config.catalogue()?,
        tally: Tally::new(args.verbose),
        upload: (!args.dry_run).then(|| Upload::new(config)).transpose()?,
    };
    let done = import.all(&args, reads_input);
    let is_whole = import.tally.finish(import.upload.as_ref().map(|it| it.stored));
    done.map(|()| if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Import {
    fn all(&mut self, args: &Args, reads_input: bool) -> Result<()> {
        if args.sacct {
            for window in accounting::windows(args.since, args.until)? {
                let name = format!("sacct for {}", window.start.date_naive());
                let options = self.options.clone();
                accounting::ask(window, options, |entry| {
                    take(&mut self.tally, &mut self.upload, &name, entry)
                })?;
            }
        }
        if reads_input {
            self.path(Path::new("-"))?;
        }
        args.paths.iter().try_for_each(|path| self.path(path))?;
        self.upload.as_mut().map_or(Ok(()), |upload| upload.send(&mut self.tally))
    }

    fn path(&mut self, path: &Path) -> Result<()> {
        if path.as_os_str() == "-" {
            return self.input("standard input", io::stdin().lock(), &Label::default());
        }
        if !path.is_dir() {
            return self.file(path, false);
        }
        // Links are not followed: they may lead out of the folder, or in circles.
        let is_shown = |it: &walkdir::DirEntry| {
            it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".")
        };
        for found in walkdir::WalkDir::new(path).into_iter().filter_entry(is_shown) {
            match found {
                Ok(it) if it.file_type().is_dir() => {}
                Ok(it) if it.file_type().is_file() && input::is_promising(it.path()) => {
                    self.file(it.path(), true)?;
                }
                Ok(it) => {
                    let skip = Skip::no_launch(input::NOT_OUTPUT);
                    self.tally.skip(&it.path().to_string_lossy(), 0, skip);
                }
                Err(error) => {
                    let name = error.path().unwrap_or(path).to_string_lossy();
                    let cause = error.io_error().map(ToString::to_string).unwrap_or_default();
                    self.tally.skip(&name, 0, Skip::unreadable(cause));
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, is_in_folder: bool) -> Result<()> {
        let name = path.to_string_lossy();
        match File::open(path).and_then(|file| Ok((file.metadata()?, file))) {
            Ok((about, file)) => self.input(&name, file, &Label::of(path, &about, is_in_folder)),
            Err(error) => {
                self.tally.skip(&name, 0, Skip::unreadable(error));
                Ok(())
            }
        }
    }

    fn input(&mut self, name: &str, input: impl io::Read, label: &Label) -> Result<()> {
        read(input, label, &self.options, &self.catalogue)
            .try_for_each(|entry| take(&mut self.tally, &mut self.upload, name, entry))
    }
}

fn take(tally: &mut Tally, upload: &mut Option<Upload>, name: &str, entry: Entry) -> Result<()> {
    match (entry, upload) {
        ((line, Err(skip)), _) => tally.skip(name, line, skip),
        ((line, Ok(report)), Some(upload)) => {
            tally.count(name, &report);
            upload.add(name, line, &report, tally)?;
        }
        ((_, Ok(report)), None) => {
            tally.count(name, &report);
            tally.show(&report)?;
        }
    }
    Ok(())
}
