//! Takes user names out of an alert that leaves the site.

use launchwatch_model::names::{Hidden, Users};
use serde_json::Value;

use super::Cause;
use crate::Result;
use crate::index::Snapshot;
use crate::query::Params;

const USER: &str = "USER";

/// Goes through every text, so that a field added later is covered too.
pub fn without_users(cause: &Cause, snapshot: &Snapshot) -> Result<Cause> {
    let cluster = snapshot.clusters.get(&cause.subject.cluster);
    let users = Users::new(cluster.into_iter().flat_map(|cluster| cluster.users()));
    let masked = serde_json::to_value(cause).and_then(|mut value| {
        mask(&users, "", &mut value);
        serde_json::from_value(value)
    });
    Ok(masked.map_err(anyhow::Error::from)?)
}

fn mask(users: &Users, key: &str, value: &mut Value) {
    match (key, value) {
        ("users", Value::Array(names)) => names.clear(),
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| mask(users, key, item)),
        (_, Value::Object(fields)) => fields.iter_mut().for_each(|(k, v)| mask(users, k, v)),
        ("error_line", Value::String(text)) => *text = hide(users, text),
        // A finding's name is its filter.
        ("filter" | "name" | "workarounds", Value::String(text)) if text.contains('=') => {
            *text = in_query(users, text);
        }
        // Elsewhere a bare word is ours, and a user named `stack` must not blot it out.
        (_, Value::String(text)) => *text = in_paths(users, text),
        _ => {}
    }
}

fn in_query(users: &Users, query: &str) -> String {
    let params = Params::parse(query);
    let masked = params.pairs().fold(Params::default(), |masked, (key, value)| match key {
        "user" => masked.and(key, USER),
        _ => masked.and(key, in_paths(users, value)),
    });
    if masked == params { query.to_owned() } else { masked.to_string() }
}

fn in_paths(users: &Users, text: &str) -> String {
    let mask = |word: &str| match word.contains(['/', '~', '@']) && !word.contains("https://") {
        true => hide(users, word),
        false => word.to_owned(),
    };
    text.split_inclusive(char::is_whitespace).map(mask).collect()
}

fn hide(users: &Users, text: &str) -> String {
    users.hide(text, |_, kind| if kind == Hidden::User { USER } else { "NAME" }.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_go_and_the_rest_stays() {
        let users = Users::new(["ann", "slurm", "stack"]);
        for (key, text, masked) in [
            ("error_line", "denied for ann", "denied for USER"),
            ("kind", "stack", "stack"),
            ("title", "slurm 1.0~rc1 in /tmp/ompi.ann_3", "slurm 1.0~rc1 in /tmp/ompi.USER_3"),
            ("filter", "version.slurm=1&nodes=cn[1-2]", "version.slurm=1&nodes=cn[1-2]"),
            ("filter", "user=bob&setting.A=%2Fp%2Fann", "user=USER&setting.A=%2Fp%2FUSER"),
            ("name", "setting.A=%2Fu%2Fbob", "setting.A=%2Fu%2FUSER"),
            ("link", "https://a.example/slurm/1", "https://a.example/slurm/1"),
        ] {
            let mut value = json!({"users": ["ann"], "inner": [{key: text}]});
            mask(&users, "", &mut value);
            assert_eq!(value, json!({"users": [], "inner": [{key: masked}]}));
        }
    }
}
