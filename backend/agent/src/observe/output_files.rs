//! Finds the launch stack's messages in the files that `srun -o` and the like write to.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use launchwatch_model::excerpt::StackMessages;
use launchwatch_model::explain::Catalogue;

use super::output::count_lines;
use crate::launchers::CommandLine;
use crate::system::variable;

const MAX_FILES: usize = 64;
/// Of each file, this much of the start and of the end is read.
const PART_BYTES: u64 = 64 * 1024;

pub struct OutputFiles {
    patterns: Vec<String>,
    appends: bool,
    /// Size and time of change before the launch, so that old output is not taken for new.
    before: BTreeMap<PathBuf, (u64, Option<SystemTime>)>,
}

/// The files of a name in which `%j` and `%s` may be known. Any other field matches anything.
fn matching(pattern: &str, job: Option<&str>, step: Option<&str>) -> Vec<PathBuf> {
    let pattern = glob::Pattern::escape(pattern);
    let (mut filled, mut rest) = (String::new(), pattern.as_str());
    while let Some((before, after)) = rest.split_once('%') {
        let field = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let width = after[..after.len() - field.len()].parse().unwrap_or(0usize).min(10);
        let mut letters = field.chars();
        let value = match letters.next() {
            Some('%') | None => Some("%".into()),
            Some('j') => job.map(|job| format!("{job:0>width$}")),
            Some('s') => step.map(|step| format!("{step:0>width$}")),
            Some('J') => job.zip(step).map(|(job, step)| format!("{job:0>width$}.{step}")),
            _ => None,
        };
        filled += before;
        // Two stars would mean any depth of folders.
        filled += value.as_deref().unwrap_or(if filled.ends_with('*') { "" } else { "*" });
        rest = letters.as_str();
    }
    glob::glob(&(filled + rest)).into_iter().flatten().flatten().collect()
}

/// Only of a regular file: reading a pipe would take its bytes from their reader.
fn stamp(path: &Path) -> Option<(u64, Option<SystemTime>)> {
    let found = path.metadata().ok().filter(|it| it.is_file())?;
    Some((found.len(), found.modified().ok()))
}

impl OutputFiles {
    /// For a launcher that has already opened its files.
    pub fn of(command: &CommandLine) -> Self {
        let given = |(options, variables): (&str, &str)| {
            command
                .value(options)
                .map(String::from)
                .or_else(|| variables.split(' ').find_map(variable))
        };
        let folder = Path::new(command.value("D chdir").unwrap_or_default());
        let names = command.launcher.options.output_files.iter().copied().filter_map(given);
        let mut patterns: Vec<_> =
            names.map(|name| folder.join(name).display().to_string()).collect();
        patterns.dedup();
        let appends =
            given(("open-mode", "SLURM_OPEN_MODE")).is_some_and(|mode| mode.starts_with('a'));
        Self { patterns, appends, before: BTreeMap::new() }
    }

    /// For a launcher that is about to start.
    pub fn before(command: &CommandLine) -> Self {
        let files = Self::of(command);
        // Names that hold the job or step are new, and listing a large directory would take time.
        let is_reused = |pattern: &&String| !["%j", "%J"].iter().any(|it| pattern.contains(it));
        let paths = files.patterns.iter().filter(is_reused).flat_map(|it| matching(it, None, None));
        Self {
            before: paths.filter_map(|path| Some((path.clone(), stamp(&path)?))).collect(),
            ..files
        }
    }

    /// The messages, and how many lines were read.
    pub fn read(
        &self,
        catalogue: &Catalogue,
        job: Option<&str>,
        step: Option<&str>,
    ) -> (String, usize) {
        // Without these numbers, the pattern would match the files of other launches.
        let is_ours = |pattern: &&String| {
            let needs = |fields: [&str; 2]| fields.iter().any(|it| pattern.contains(it));
            (job.is_some() || !needs(["%j", "%J"])) && (step.is_some() || !needs(["%s", "%J"]))
        };
        let paths = self.patterns.iter().filter(is_ours).flat_map(|it| matching(it, job, step));
        let written = paths.filter_map(|path| {
            let (now, before) = (stamp(&path)?, self.before.get(&path));
            let start = before.filter(|_| self.appends).map_or(0, |(size, _)| *size);
            (before != Some(&now) && now.0 > start).then_some((path, start, now.0))
        });
        let (mut messages, mut lines) = (StackMessages::for_site(catalogue), 0);
        for (path, start, end) in written.take(MAX_FILES) {
            let Ok(file) = File::open(path) else { continue };
            let head_end = if end - start > 2 * PART_BYTES { start + PART_BYTES } else { end };
            for part in [start..head_end, head_end.max(end.saturating_sub(PART_BYTES))..end] {
                let mut bytes = vec![0; (part.end - part.start) as usize];
                let count = file.read_at(&mut bytes, part.start).unwrap_or(0);
                // The end of a line that was cut in two must not pass for a message.
                let cut = bytes.iter().position(|&it| it == b'\n').filter(|_| part.start > start);
                messages.push(bytes.get(cut.unwrap_or(0)..count).unwrap_or_default());
                messages.push(b"\n");
                lines += count_lines(&bytes);
            }
        }
        (messages.finish(), lines)
    }
}
