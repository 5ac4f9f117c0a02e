//! Real launches on a real Slurm cluster, through the agent into the server. See README.md.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod cluster;
mod faults;
mod harm;
mod import;
mod main_job;
mod nodes;
mod one_path;
mod probes;
mod rollout;
mod site;
mod stacks;
mod sweeps;
mod waits;
