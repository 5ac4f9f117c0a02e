//! Runs sacct, in windows that slurmdbd can answer without strain.

use std::io::BufReader;
use std::ops::Range;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

use super::sacct::Steps;
use super::table::{Header, Table};
use super::{Clock, Entry, Options};
use crate::system::files::random_id;

const COLUMNS: &str =
    "JobID,JobIDRaw,User,Partition,Submit,Start,State,ExitCode,NTasks,NodeList,JobName";
const WINDOW: TimeDelta = TimeDelta::days(1);
const USUAL_SPAN: TimeDelta = TimeDelta::days(30);

type Window = Range<DateTime<Utc>>;

/// The newest first, since those are what the dashboard shows.
pub fn windows(
    since: Option<DateTime<Utc>>,
    until: Option<DateTime<Utc>>,
) -> Result<impl Iterator<Item = Window>> {
    let now = Utc::now() + TimeDelta::seconds(1);
    let until = until.map_or(now, |until| until.min(now)).trunc_subsecs(0);
    let since = since.unwrap_or(until - USUAL_SPAN).trunc_subsecs(0);
    ensure!(since < until, "--since must be in the past, and before --until");
    let ends = std::iter::successors(Some(until), |end| Some(*end - WINDOW));
    Ok(ends.take_while(move |end| *end > since).map(move |end| since.max(end - WINDOW)..end))
}

/// Hands over the steps that began in the window.
pub fn ask(window: Window, options: Options, each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    // No job's name can hold what nobody could know, and so none can forge a row.
    let separator = format!("|{}|", random_id());
    let limit = |time: DateTime<Utc>| time.format("%Y-%m-%dT%H:%M:%S").to_string();
    let mut sacct = Command::new("sacct")
        .args(["--allusers", "--duplicates", "--local", "--parsable", "--noheader", "--noconvert"])
        .args(["--starttime", &limit(window.start), "--endtime", &limit(window.end)])
        .args(["--format", COLUMNS, &format!("--delimiter={separator}")])
        .envs([("TZ", "UTC"), ("SLURM_TIME_FORMAT", "%s")])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run sacct")?;
    let output = BufReader::new(sacct.stdout.take().context("sacct has no output")?);
    // A separator ends each row, which keeps a name with line breaks in one piece.
    let header = Header::separated(COLUMNS.split(',').chain([""]), &separator);
    let table = Table::new(output, Some(header));
    let options = Options { clock: Clock::default(), ..options };
    // A job is listed in every window that it lasts into.
    let is_inside =
        |(_, it): &Entry| it.as_ref().map_or(true, |it| window.contains(&it.started_at));
    let taken = Steps::new(table, &options).filter(is_inside).try_for_each(each);
    if taken.is_err() {
        sacct.kill()?;
    }
    let status = sacct.wait()?;
    taken?;
    ensure!(status.success(), "sacct failed ({status}); go on with --until {}", limit(window.end));
    Ok(())
}
