//! The one gate on the way out. The spool, the inbox and the server take only what is [`Scrubbed`].

use std::ops::Deref;

use launchwatch_model::Report;
use launchwatch_model::secrets::secrets_in;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::Config;
use crate::system::environment;

/// Stands for what must not leave the node.
pub const WITHHELD: &str = "…";
/// Fields in the agent's own words, which must stay readable whatever a secret happens to spell.
const OWN_FIELDS: [&str; 14] = [
    "cluster",
    "id",
    "user",
    "node",
    "boot",
    "started_at",
    "clock_now",
    "at",
    "outcome",
    "stage",
    "source",
    "observed",
    "reached",
    "startup",
];
const HOST_LISTS: [&str; 3] = ["nodes", "suspects", "blocked_pairs"];

/// The values that must appear nowhere, longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The token, and those in this process's environment.
    pub fn here(config: &Config) -> Self {
        let mut secrets = Self::default();
        secrets.learn(
            environment().into_iter().chain(config.token().map(|token| ("TOKEN".into(), token))),
        );
        secrets
    }

    pub fn learn(&mut self, variables: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in variables {
            let found = secrets_in(name.as_bytes(), value.as_bytes());
            self.0.extend(found.map(|secret| String::from_utf8_lossy(secret).into_owned()));
        }
        self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.0.dedup();
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    pub fn hide(&self, text: &str) -> String {
        self.replace(text, WITHHELD)
    }

    fn replace(&self, text: &str, with: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, with))
    }

    fn hide_within(&self, field: &str, value: &mut Value) {
        match value {
            Value::String(_) if OWN_FIELDS.contains(&field) => {}
            Value::String(list) if HOST_LISTS.contains(&field) => {
                *list = self.replace(list, "hidden")
            }
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_within(field, item)),
            Value::Object(fields) if ["settings", "versions", "builds"].contains(&field) => {
                fields.retain(|name, value| {
                    !self.are_in(name) && !self.are_in(value.as_str().unwrap_or_default())
                });
            }
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, value)| self.hide_within(name, value))
            }
            _ => {}
        }
    }
}

/// A value with no secret in any of its texts, so that a field added later cannot leak either.
#[derive(Clone, PartialEq)]
pub struct Scrubbed<T>(T);

impl<T: Serialize + DeserializeOwned + Default> Scrubbed<T> {
    /// What no longer reads as a `T` becomes an empty one, which the server refuses.
    pub fn new(value: T, secrets: &Secrets) -> Self {
        let json = serde_json::to_string(&value).unwrap_or_default();
        let is_in_json = |secret: &String| {
            json.contains(
                Value::from(&**secret).to_string()[1..].strip_suffix('"').unwrap_or_default(),
            )
        };
        if !secrets.0.iter().any(is_in_json) {
            return Self(value);
        }
        let mut tree = serde_json::from_str(&json).unwrap_or_default();
        secrets.hide_within("", &mut tree);
        Self(serde_json::from_value(tree).unwrap_or_default())
    }
}

impl Scrubbed<Report> {
    /// Makes this the next revision, at least `least`, unless it says the same as the last.
    pub fn after(mut self, last: Option<&Self>, least: u64) -> Option<Self> {
        (self.0.revision, self.0.dropped_reports) =
            last.map_or((0, None), |last| (last.revision, last.dropped_reports));
        (last != Some(&self)).then_some(())?;
        self.0.revision = least.max(self.revision + u64::from(last.is_some()));
        Some(self)
    }

    pub fn count_dropped(&mut self, reports: u64) {
        *self.0.dropped_reports.get_or_insert(0) += reports;
    }
}

impl<T> Deref for Scrubbed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
