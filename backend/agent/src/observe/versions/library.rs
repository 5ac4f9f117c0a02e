//! A component's version and build, read from its own words for them.

use std::path::PathBuf;

use launchwatch_model::report::MAX_LABEL_BYTES;
use launchwatch_model::tuple::Tuple;
use serde::{Deserialize, Serialize};

use crate::shared::schedulers::{Installed, Scheduler};

/// MVAPICH's banner also names MPICH, so it comes first.
const MPI_BANNERS: [(&str, &str); 6] = [
    ("Open MPI", "openmpi"),
    ("Intel(R) MPI", "intelmpi"),
    ("MVAPICH2", "mvapich"),
    ("MVAPICH", "mvapich"),
    ("CRAY MPICH", "craympich"),
    ("MPICH", "mpich"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Library {
    /// Its key in a report's `versions`.
    pub component: String,
    pub version: String,
    pub build: String,
    pub path: PathBuf,
}

/// The first word that starts with a digit, or with `v` and a digit.
pub fn first_number(text: &str) -> Option<&str> {
    let words = text.split(|c: char| c.is_whitespace() || ",:()=".contains(c));
    let mut numbers = words.map(|word| word.strip_prefix('v').unwrap_or(word));
    numbers.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}

fn mpi_version(banner: &str) -> Option<(&'static str, String)> {
    let named = |(name, key): &(&str, _)| Some((*key, banner.split_once(name)?.1));
    let (component, rest) = MPI_BANNERS.iter().find_map(named)?;
    let number = first_number(rest)?;
    // Intel's "2017 Update 3" is 2017.3.
    let update = rest.split_once(&format!("{number} Update ")).and_then(|(_, it)| first_number(it));
    Some((component, update.map_or(number.into(), |update| format!("{number}.{update}"))))
}

/// `libnccl.so.2.18.3`, or else the `2021.11` of `/opt/ccl/2021.11/lib/libccl.so.1.0`.
fn version_in_path(path: &str) -> Option<&str> {
    let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
    let in_name = file.split_once(".so.").map(|(_, numbers)| numbers);
    let is_release =
        |part: &&str| part.starts_with(|c: char| c.is_ascii_digit()) && part.contains('.');
    let in_folder = folder.rsplit('/').take(3).find_map(|it| it.split(['-', '_']).find(is_release));
    in_name.filter(|numbers| numbers.split('.').count() > 2).or(in_folder).or(in_name)
}

/// Of two copies of a component, the first counts.
pub fn tuple(libraries: &[Library]) -> Tuple {
    let entry = |Library { component, version, build, .. }: &Library| {
        (component.clone(), (version.clone(), Some(build.clone())))
    };
    libraries.iter().rev().map(entry).collect()
}

impl Library {
    /// From a component, its own words for its version, its build and its path.
    pub fn from_fields([component, words, build, path]: [&str; 4]) -> Option<Self> {
        let (component, version) = match component {
            "mpi" => mpi_version(words)?,
            // The number in these libraries' file names is that of their interface.
            known @ ("pmix" | "prrte" | "ucx" | "libfabric" | "hwloc") => {
                (known, first_number(words)?.into())
            }
            site => (site, first_number(words).or(version_in_path(path)).unwrap_or(build).into()),
        };
        Self::new(component, &version, build, path.into())
    }

    pub fn new(component: &str, version: &str, build: &str, path: PathBuf) -> Option<Self> {
        let storable =
            |text: &str| (1..=MAX_LABEL_BYTES).contains(&text.len()) && !text.contains('\0');
        [component, version, build].into_iter().all(storable).then(|| Self {
            component: component.into(),
            version: version.into(),
            build: build.into(),
            path,
        })
    }

    pub fn kernel(release: &str, build: &str) -> Option<Self> {
        Self::new("kernel", release, build, PathBuf::new())
    }

    pub fn scheduler(scheduler: &Scheduler) -> Option<Self> {
        let Installed { version, build } = (scheduler.installed)()?;
        let [version, build] = [version.bytes(), build.bytes()].map(String::from_utf8_lossy);
        Self::new(scheduler.name, &version, &build, PathBuf::new())
    }

    pub fn is_mpi(&self) -> bool {
        MPI_BANNERS.iter().any(|(_, component)| *component == self.component)
    }
}
