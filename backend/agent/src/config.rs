//! The agent's settings: the site's file, then the user's, then environment variables.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use launchwatch_model::explain::Catalogue;
use launchwatch_model::known_issues::KnownIssues;
use launchwatch_model::report::MAX_LABEL_BYTES;
use serde::{Deserialize, Deserializer};

use crate::schedulers;
use crate::system::files::read_text;
use crate::system::{user, variable};

pub const SITE_FILE: &str = "/etc/launchwatch/agent.toml";

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub url: Option<String>,
    token: Option<String>,
    pub token_file: Option<PathBuf>,
    cluster: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    pub state_dir: Option<PathBuf>,
    #[serde(deserialize_with = "duration")]
    pub hang_after: Option<Duration>,
    pub preload: bool,
    pub spool_max_reports: usize,
    pub spool_max_megabytes: u64,
    /// Further variables to report: names, or prefixes that end in `*`.
    pub variables: Vec<String>,
    /// Files of error signatures, or directories of them.
    signatures: Vec<PathBuf>,
    /// Files of known issues, or directories of them. A probe tries their workarounds.
    known_issues: Vec<PathBuf>,
    #[serde(rename = "library")]
    pub libraries: Vec<SiteLibrary>,
    pub rollout: Rollout,
    /// For the daemon, if slurm.conf does not name it.
    pub slurmd_log: Option<PathBuf>,
    /// The files that were read.
    #[serde(skip)]
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiteLibrary {
    pub name: String,
    /// The start of its file name.
    pub file: String,
    /// A C function without arguments that returns the version as a string.
    #[serde(default)]
    pub version_function: String,
}

/// Which launches the site's hooks observe. An empty list means all.
/// A launch must pass every condition.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rollout {
    pub partitions: Vec<String>,
    pub users: Vec<String>,
    pub except_users: Vec<String>,
    pub percent: f64,
    /// A second switch, which may be on a shared file system since only the daemon looks at it.
    pub off_file: Option<PathBuf>,
}

impl Default for Rollout {
    fn default() -> Self {
        let (partitions, users, except_users) = Default::default();
        Self { partitions, users, except_users, percent: 100.0, off_file: None }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            url: None,
            token: None,
            token_file: None,
            cluster: None,
            ca_file: None,
            proxy: None,
            state_dir: None,
            hang_after: None,
            preload: true,
            spool_max_reports: 5000,
            spool_max_megabytes: 50,
            variables: Vec::new(),
            signatures: Vec::new(),
            known_issues: Vec::new(),
            libraries: Vec::new(),
            rollout: Default::default(),
            slurmd_log: None,
            files: Vec::new(),
        }
    }
}

/// A duration such as `90s` or `2m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().map(Duration::from_secs);
    seconds.or_else(|_| humantime::parse_duration(text)).map_err(|error| error.to_string())
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    parse_duration(&text).map(Some).map_err(serde::de::Error::custom)
}

/// Whether a variable is set to yes or to no.
pub fn switch(name: &str) -> Option<bool> {
    let value = variable(name)?.to_ascii_lowercase();
    Some(!matches!(value.as_str(), "0" | "no" | "off" | "false"))
}

/// An XDG directory, or its default under the home directory.
pub fn user_directory(name: &str, under_home: &str) -> Option<PathBuf> {
    let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(absolute(name).or_else(|| Some(absolute("HOME")?.join(under_home)))?.join("launchwatch"))
}

/// Of `invalid type: integer 1234, expected a string`, the end. The value may be a secret.
fn without_value(message: &str) -> &str {
    let expected = message.rfind("expected ").filter(|_| message.starts_with("invalid "));
    &message[expected.unwrap_or(0)..]
}

/// Reads one file, with its paths made relative to its own directory.
fn read_table(path: &Path) -> Result<toml::Table> {
    let text = read_text(path)?;
    // The parser's own message quotes the line, which may hold the token.
    let locate = |error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, without_value(error.message()))
    };
    toml::from_str::<Config>(&text).map_err(locate)?;
    let mut table: toml::Table = toml::from_str(&text).map_err(locate)?;
    let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let anchor = |value: &mut toml::Value| {
        let given = value.as_str().unwrap_or_default();
        let home = variable("HOME").unwrap_or_default();
        let given = given.replace("$USER", &user().unwrap_or_default());
        let path = given.strip_prefix("~/").map(|rest| Path::new(&home).join(rest));
        *value = path.unwrap_or_else(|| directory.join(given)).to_string_lossy().as_ref().into();
    };
    for (key, value) in &mut table {
        match (key.as_str(), value) {
            ("signatures" | "known_issues", toml::Value::Array(paths)) => {
                paths.iter_mut().for_each(anchor)
            }
            ("token_file" | "ca_file" | "state_dir" | "slurmd_log", value) => anchor(value),
            ("rollout", toml::Value::Table(keys)) => {
                keys.get_mut("off_file").into_iter().for_each(anchor)
            }
            _ => {}
        }
    }
    Ok(table)
}

impl Config {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let named = file.map(Path::to_owned).or(variable("LAUNCHWATCH_CONFIG").map(PathBuf::from));
        let users = user_directory("XDG_CONFIG_HOME", ".config").map(|it| it.join("agent.toml"));
        let usual = [Some(SITE_FILE.into()), users].into_iter().flatten();
        let files =
            named.map_or_else(|| usual.filter(|it| it.exists()).collect(), |file| vec![file]);
        let mut merged = toml::Table::new();
        for file in &files {
            let table = read_table(file).with_context(|| file.display().to_string())?;
            if table.contains_key("token_file") {
                merged.remove("token");
            }
            merged.extend(table);
        }
        let config = Self { files, ..merged.try_into()? }.with_environment();
        config.check()?;
        Ok(config)
    }

    /// What is left to go by when a file is broken. It may have turned the preload off.
    pub fn without_files() -> Self {
        Self { preload: false, ..Self::default().with_environment() }
    }

    fn with_environment(self) -> Self {
        let token_file = variable("LAUNCHWATCH_TOKEN_FILE").map(PathBuf::from);
        Self {
            url: variable("LAUNCHWATCH_URL").or(self.url),
            token: variable("LAUNCHWATCH_TOKEN").or(self.token.filter(|_| token_file.is_none())),
            token_file: token_file.or(self.token_file),
            cluster: variable("LAUNCHWATCH_CLUSTER").or(self.cluster),
            ca_file: variable("LAUNCHWATCH_CA_FILE").map(PathBuf::from).or(self.ca_file),
            state_dir: variable("LAUNCHWATCH_STATE_DIR").map(PathBuf::from).or(self.state_dir),
            preload: switch("LAUNCHWATCH_PRELOAD").unwrap_or(self.preload),
            ..self
        }
    }

    fn check(&self) -> Result<()> {
        let is_word = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-.+".contains(c));
        for SiteLibrary { name, file, version_function } in &self.libraries {
            ensure!(
                !name.is_empty()
                    && !file.is_empty()
                    && [name, file, version_function].iter().all(|text| is_word(text)),
                "library {name:?}: name, file and version_function take only letters, digits and \
                 _-.+, and file is the start of a file name, such as \"libnccl.so\""
            );
        }
        let cluster = self.cluster.as_deref().map_or("unset", str::trim);
        ensure!(
            !matches!(cluster, "" | "." | "..") && cluster.len() <= MAX_LABEL_BYTES,
            "cluster: must be a name of 1 to {MAX_LABEL_BYTES} bytes"
        );
        ensure!(
            self.spool_max_reports > 0 && self.spool_max_megabytes > 0,
            "spool_max_reports and spool_max_megabytes must be at least 1"
        );
        ensure!(
            (0.0..=100.0).contains(&self.rollout.percent),
            "rollout.percent: must be from 0 to 100"
        );
        Ok(())
    }

    pub fn cluster(&self) -> String {
        let name = self.cluster.clone().or_else(schedulers::cluster_name);
        name.map_or_else(|| "default".into(), |name| name.trim().to_owned())
    }

    pub fn token(&self) -> Result<String> {
        let token = match (&self.token, &self.token_file) {
            (Some(token), _) => token.clone(),
            (None, Some(file)) => {
                read_text(file).with_context(|| format!("token_file {}", file.display()))?
            }
            (None, None) => bail!(
                "no token: set LAUNCHWATCH_TOKEN or LAUNCHWATCH_TOKEN_FILE, or token_file in the config"
            ),
        };
        let token = token.trim();
        let printable = token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(printable && !token.is_empty(), "the token is empty, or is not one word");
        Ok(token.to_owned())
    }

    /// The value of `LAUNCHWATCH_LIBRARIES`.
    pub fn site_libraries(&self) -> String {
        let entry = |SiteLibrary { name, file, version_function }: &_| {
            format!("{name}:{file}:{version_function}")
        };
        self.libraries.iter().map(entry).collect::<Vec<_>>().join(",")
    }

    /// The built-in error signatures and the site's.
    pub fn catalogue(&self) -> Result<Catalogue> {
        Ok(Catalogue::with_site_files(&Self::site_files("signatures", &self.signatures)?)?)
    }

    pub fn known_issues(&self) -> Result<KnownIssues> {
        Ok(KnownIssues::with_site_files(&Self::site_files("known_issues", &self.known_issues)?)?)
    }

    fn site_files(key: &str, given: &[PathBuf]) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        for path in given {
            let mut paths = vec![path.clone()];
            if path.is_dir() {
                paths = fs::read_dir(path)?.map(|it| Ok(it?.path())).collect::<io::Result<_>>()?;
                paths.retain(|path| path.extension().is_some_and(|it| it == "toml"));
                paths.sort();
            }
            for path in paths {
                let name = path.display().to_string();
                let text = read_text(&path).with_context(|| format!("{key} {name}"))?;
                files.push((name, text));
            }
        }
        Ok(files)
    }
}
