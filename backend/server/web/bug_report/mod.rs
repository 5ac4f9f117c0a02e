//! A launch as a Markdown bug report for an upstream tracker, with nothing that names the site.

mod anonymous;

use std::fmt::Write;

use launchwatch_model::explain::Catalogue;
use launchwatch_model::names::Users;
use launchwatch_model::{HostList, Outcome, Report};

use super::wording;
use crate::Result;
use crate::app::App;
use crate::compute::compute;
use crate::query::similar::Similar;
use anonymous::Anonymous;

pub async fn write(app: &App, launch: Report) -> Result<String> {
    let (snapshot, catalogue) = (app.index.current().await?, app.catalogue.clone());
    let similar = app.similar(snapshot.clone(), &launch).await?;
    compute(move || {
        let cluster = snapshot.clusters.get(&launch.cluster);
        let nodes = cluster.map_or(&launch.nodes, |cluster| cluster.nodes.nodes());
        let others = cluster.into_iter().flat_map(|cluster| cluster.users());
        let users = Users::new(others.chain(launch.user.as_deref()));
        let text = markdown(&launch, similar.as_ref(), nodes, &users, &catalogue);
        Ok(text.map_err(anyhow::Error::from)?)
    })
    .await
}

/// `cluster_nodes` are all the nodes that the launch's output could name.
fn markdown(
    launch: &Report,
    similar: Option<&Similar>,
    cluster_nodes: &HostList,
    users: &Users,
    catalogue: &Catalogue,
) -> Result<String, std::fmt::Error> {
    let mut names = Anonymous::new(launch, similar.map(|it| &it.launch), cluster_nodes, users);
    let outcome = launch.outcome.unwrap_or(Outcome::Unknown);
    let known = launch.signature.as_deref().and_then(|id| catalogue.signature(id));
    let size = wording::node_count(&launch.nodes);
    let mut text = format!("## MPI launch on {size}: {outcome}");
    writeln!(text, "{}\n", known.map(|known| format!(". {}", known.title)).unwrap_or_default())?;

    let facts = [
        ("Launcher", launch.launcher.clone()),
        ("Launcher's options", launch.launcher_args.as_deref().map(|it| names.hide(it))),
        ("PMI mode", launch.pmi.clone()),
        ("Program", launch.program.as_deref().map(|it| names.hide(it))),
        ("Nodes", Some(names.hide_list(&launch.nodes)).filter(|list| !list.is_empty())),
        ("Tasks", launch.tasks.map(|tasks| tasks.to_string())),
        ("Inside another step", launch.nested.map(|nested| nested.to_string())),
        ("Stage", launch.stage.map(|stage| stage.to_string())),
        ("Exit status", launch.exit_code.map(|code| code.to_string())),
    ];
    for (label, value) in facts.iter().filter_map(|(label, it)| Some((label, it.as_ref()?))) {
        writeln!(text, "- {label}: {}", code(value))?;
    }

    let mut versions = Vec::new();
    let usual = [(None, &launch.versions, &launch.builds)];
    let others = launch.node_versions.iter().map(|it| (Some(&it.nodes), &it.versions, &it.builds));
    for (nodes, of_version, of_build) in usual.into_iter().chain(others) {
        let place = nodes.map(|it| format!(" on {}", names.hide_list(it))).unwrap_or_default();
        versions.extend(of_version.iter().map(|(name, it)| format!("{name} {it}{place}")));
        let builds = of_build.iter().map(|(name, it)| format!("{name} build {it}"));
        versions.extend(builds.map(|build| names.hide(&build) + &place));
    }
    block(&mut text, "Versions", versions)?;
    let settings = launch.settings.iter().map(|(name, it)| format!("{name}={}", names.hide(it)));
    block(&mut text, "Settings", settings)?;
    let progress = launch.progress.iter().map(|group| {
        let ranks = group.ranks.as_ref().map(|it| format!(", ranks {it}")).unwrap_or_default();
        let world = group.world_size.map(|it| format!(", in a world of {it}")).unwrap_or_default();
        let reached = wording::phase(group.reached);
        format!("{}{ranks}: {reached}{world}", names.hide_list(&group.nodes))
    });
    block(&mut text, "How far the ranks got", progress)?;
    let output = launch.output.as_deref().map(|output| names.hide(output));
    block(&mut text, "Output", [output.unwrap_or("(none was recorded)".into())])?;

    let differences = similar.iter().flat_map(|it| &it.differences);
    let telling = differences.filter(|it| !["user", "nodes", "partition"].contains(&&*it.key));
    let lines = telling.map(|difference| {
        let is_version = difference.key.starts_with("version.");
        let [here, there] = [&difference.here, &difference.there].map(|value| match value {
            Some(version) if is_version => version.clone(),
            Some(value) => names.hide(value),
            None => "not set".into(),
        });
        format!("{}: {there} (here: {here})", difference.key)
    });
    block(&mut text, "The most similar launch that worked had", lines)?;
    writeln!(
        text,
        "\nUser names, host names, addresses and private parts of paths were replaced."
    )?;
    Ok(text)
}

/// Backticks that nothing inside the text can close.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let (fence, space) = (fence(text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", text.replace(['\n', '\r'], " "))
}

fn block(
    text: &mut String,
    heading: &str,
    lines: impl IntoIterator<Item = String>,
) -> std::fmt::Result {
    let body = lines.into_iter().collect::<Vec<_>>().join("\n");
    if body.is_empty() {
        return Ok(());
    }
    let fence = fence(&body, 3);
    writeln!(text, "\n### {heading}\n\n{fence}text\n{}\n{fence}", body.trim_end_matches('\n'))
}
