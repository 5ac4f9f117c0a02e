//! Tests of the agent that need no cluster: a simulated MPI and launcher, and a mock server.

mod command_lines;
mod delivery;
mod import;
mod markers;
mod mock;
mod outcomes;
mod output;
mod preload;
mod privacy;
mod replay;
mod setup;
mod signals;
mod site;
