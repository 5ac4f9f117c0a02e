//! Follows slurmd.log for the steps that start, and for the errors that only it explains.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use jiff::tz::TimeZone;
use launchwatch_model::excerpt::daemon_line;
use launchwatch_model::heartbeat::{LogLine, MAX_LOG_LINE_BYTES};

use super::context::Context;
use crate::schedulers::slurm_setting;
use crate::system::files::read_lines;
use crate::system::host_name;

#[derive(Debug, PartialEq)]
enum Entry<'a> {
    Version(&'a str),
    StepStarted(String),
    Error { step: Option<&'a str>, text: &'a str },
}

pub struct SlurmdLog {
    path: Option<PathBuf>,
    /// The inode and how far it has been read. None until it is first seen.
    position: Option<(u64, u64)>,
}

impl SlurmdLog {
    pub fn new(context: &Context) -> Self {
        let host = host_name();
        let in_conf = || {
            let pattern = slurm_setting("SlurmdLogFile")?;
            Some(pattern.replace("%n", &context.node).replace("%h", host.split('.').next()?).into())
        };
        let path = context.config.slurmd_log.clone().or_else(in_conf);
        let mut log = Self { path, position: None };
        log.read(context);
        log
    }

    /// Tells whether there were errors.
    pub fn read(&mut self, context: &Context) -> bool {
        let Some(path) = &self.path else { return false };
        // A login node has none, and one that appears later is read from its start.
        let found = path.metadata().map_or((0, 0), |it| (it.ino(), it.len()));
        let (inode, offset) = self.position.get_or_insert(found);
        if *inode != found.0 || *offset > found.1 {
            (*inode, *offset) = (found.0, 0);
        }
        if *offset == found.1 {
            return false;
        }
        let opened = File::open(path);
        let trouble =
            opened.as_ref().err().map(|error| format!("cannot read slurmd's log: {error}"));
        context.status.set_trouble("slurmd.log", trouble);
        let (Ok(file), mut has_errors) = (opened, false) else { return false };
        read_lines(file, offset, |line| {
            match parse(line) {
                Some((_, Entry::Version(version))) => {
                    context.status.set_running_slurmd(version.into())
                }
                Some((_, Entry::StepStarted(step))) => context.status.step_started(step),
                Some((stamp, Entry::Error { step, text })) => {
                    let text = daemon_line(text);
                    let text =
                        text[..text.floor_char_boundary(MAX_LOG_LINE_BYTES)].replace('\0', "");
                    let at = local_time(stamp).unwrap_or_else(Utc::now);
                    context.status.log_error(LogLine { at, step: step.map(String::from), text });
                    has_errors = true;
                }
                None => {}
            }
            true
        });
        has_errors
    }
}

/// The line's time stamp, and what it says.
fn parse(line: &str) -> Option<(&str, Entry<'_>)> {
    let (stamp, rest) = line.strip_prefix('[')?.split_once("] ")?;
    let (step, text) = rest.strip_prefix('[').and_then(|it| it.split_once("] ")).unzip();
    let text = text.unwrap_or(rest);
    let word_after = |prefix| text.strip_prefix(prefix)?.split(' ').next();
    let entry = if let Some(name) = word_after("launch task ") {
        // The components of a heterogeneous step, `12+1.0`, are one step.
        let (job, step) = name.trim_start_matches("StepId=").split_once('.')?;
        step.parse::<u32>().ok()?;
        Entry::StepStarted(format!("{}.{step}", job.split('+').next()?))
    } else if let Some(version) = word_after("slurmd version ") {
        Entry::Version(version)
    } else if text.starts_with("error: ") || text.starts_with("fatal: ") {
        Entry::Error { step: step.filter(|step| step.len() <= 64), text }
    } else {
        return None;
    };
    Some((stamp, entry))
}

fn local_time(stamp: &str) -> Option<DateTime<Utc>> {
    let (time, _) = jiff::fmt::strtime::BrokenDownTime::parse_prefix("%FT%T%.f", stamp).ok()?;
    let time = TimeZone::system().to_timestamp(time.to_datetime().ok()?).ok()?;
    DateTime::from_timestamp_millis(time.as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::{Entry, local_time, parse};

    #[test]
    fn a_stamp_is_in_the_nodes_own_zone() {
        let stamp = "2026-04-18T16:57:03.120";
        let read = jiff::Timestamp::from_millisecond(local_time(stamp).unwrap().timestamp_millis());
        assert_eq!(super::TimeZone::system().to_datetime(read.unwrap()), stamp.parse().unwrap());
    }

    #[test]
    fn reads_what_slurmd_writes() {
        let started = |name: &str| Some(Entry::StepStarted(name.into()));
        for (text, expected) in [
            ("slurmd version 22.05.8 started", Some(Entry::Version("22.05.8"))),
            ("launch task StepId=7.2 request from UID:4242", started("7.2")),
            ("launch task 12+1.0 (StepId=13.0) request from UID:4242", started("12.0")),
            ("launch task StepId=7.interactive request from UID:4242", None),
            ("[7.0] error: no", Some(Entry::Error { step: Some("7.0"), text: "error: no" })),
            ("error: [cn01] no", Some(Entry::Error { step: None, text: "error: [cn01] no" })),
            ("[7.0] done with job", None),
        ] {
            let line = format!("[2026-04-18T16:57:03.120] {text}");
            assert_eq!(parse(&line).map(|(_, entry)| entry), expected, "{text}");
        }
    }
}
