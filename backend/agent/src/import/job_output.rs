//! From a job's output file to one launch. Only the launch stack's messages are kept.

use std::io::BufRead;

use launchwatch_model::excerpt::StackMessages;
use launchwatch_model::explain::{Catalogue, Ending};
use launchwatch_model::record::{Origin, RecordId};
use launchwatch_model::{HostList, Observed, Outcome, Report, Source};
use sha2::{Digest, Sha256};

use super::{Label, Options, Skip, time};
use crate::system::user_named;

/// How long before a file's last line its job may have launched.
const LONGEST_JOB: u32 = 31 * 24 * 3600;
/// A shorter number in a file's name is more likely a size or a count.
const JOB_DIGITS: usize = 4;
/// What stands before a job's number in Slurm's messages.
const JOB_MARKS: [&str; 5] = ["*** JOB ", "*** STEP ", "StepId=", "JobId=", "step for job "];
const UNRECOGNISED: &str = "neither an export, nor a job's output with a message from the launch \
    stack, nor sacct --parsable2 with a header (without one, give --columns)";

/// The job that a file is named for.
pub struct JobName {
    /// `123`, or `123_4` for a task of an array.
    job: String,
    /// The name is one that Slurm or PBS gives.
    pub is_certain: bool,
}

fn leading_number(text: &str) -> Option<&str> {
    let end = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    (1..=10).contains(&end).then(|| &text[..end])
}

impl JobName {
    pub fn of(file_name: &str) -> Option<Self> {
        let at_start = |text: &str, is_certain| {
            let job = leading_number(text)?;
            let task = text[job.len()..].strip_prefix('_').and_then(leading_number);
            let job = task.map_or(job.into(), |task| format!("{job}_{task}"));
            Some(Self { job, is_certain })
        };
        let of_slurm = file_name.strip_prefix("slurm-").filter(|it| {
            it.split('.')
                .next()
                .is_some_and(|stem| stem.split('_').all(|it| it.parse::<u32>().is_ok()))
        });
        let of_pbs = file_name.split('.').skip(1).filter_map(|it| it.strip_prefix(['o', 'e']));
        let of_pbs = of_pbs.filter(|it| it.parse::<u32>().is_ok());
        of_slurm.into_iter().chain(of_pbs).find_map(|it| at_start(it, true)).or_else(|| {
            // The longest number, and of those the last: `run-64.81422_3.out`.
            let starts =
                file_name.match_indices(['-', '_', '.']).map(|(at, _)| &file_name[at + 1..]);
            let digits = |text: &&str| leading_number(text).map_or(0, str::len);
            let longest = [file_name].into_iter().chain(starts).max_by_key(digits)?;
            at_start(longest, false).filter(|_| digits(&longest) >= JOB_DIGITS)
        })
    }
}

fn messages(mut input: impl BufRead, catalogue: &Catalogue) -> std::io::Result<String> {
    let mut messages = StackMessages::for_site(catalogue);
    while let bytes @ [_, ..] = input.fill_buf()? {
        let length = bytes.len();
        messages.push(bytes);
        input.consume(length);
    }
    Ok(messages.finish())
}

pub fn read(
    input: impl BufRead,
    label: &Label,
    options: &Options,
    catalogue: &Catalogue,
) -> Result<Report, Skip> {
    let text = options.secrets.hide(&messages(input, catalogue).map_err(Skip::unreadable)?);
    let named = JobName::of(&label.file_name);
    if text.is_empty() {
        return Err(match label.is_in_folder || named.as_ref().is_some_and(|it| it.is_certain) {
            true => Skip::no_launch("files with no message from the launch stack"),
            false => Skip::fault(UNRECOGNISED, ""),
        });
    }
    let undated = || Skip::fault("a job's output has no date in a pipe; name the file", "");
    let started_at = time::check_past(label.written_at.ok_or_else(undated)?)?;
    let said = JOB_MARKS.iter().find_map(|mark| leading_number(text.split_once(mark)?.1));
    let name = match named {
        Some(named) if named.is_certain || named.job.contains('_') || said.is_none() => named.job,
        _ => said.unwrap_or_default().into(),
    };
    let job = said.filter(|_| name.contains('_')).unwrap_or(&name);
    let digest: String = Sha256::digest(&text)[..4].iter().map(|it| format!("{it:02x}")).collect();
    let (origin, time) = (Origin::Output, started_at.timestamp());
    let id = RecordId { origin, job: &name, detail: &digest, time, lead: LONGEST_JOB };
    let verdict = catalogue.explain(&text, Ending::default());
    // Any other outcome would count as a launch that started well, on the word of a silence.
    let is_failure = verdict.outcome.is_failure();
    Ok(Report {
        cluster: options.cluster.clone(),
        id: id.to_string(),
        started_at,
        nodes: HostList::of_valid(&verdict.nodes),
        outcome: Some(if is_failure { verdict.outcome } else { Outcome::Unknown }),
        stage: verdict.stage.filter(|_| is_failure),
        signature: verdict.signature,
        observed: Some(Observed::Nothing),
        source: Source::Import,
        job: (!job.is_empty()).then(|| job.into()),
        submission: name.split('_').next().filter(|it| !it.is_empty()).map(String::from),
        // Files that root owns are copies.
        user: label.owner.filter(|&uid| uid != 0).and_then(user_named),
        output: Some(text),
        ..Report::default()
    })
}
