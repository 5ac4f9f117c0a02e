//! The options of `run`.

use std::ffi::OsString;
use std::time::Duration;

use crate::config::parse_duration;
use crate::site::handover::Slot;

#[derive(Default, clap::Args)]
pub struct Args {
    /// Call the launch hung after this long without progress in start-up [default: 60s, and 15s
    /// more for each doubling of the tasks]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub(super) hang_after: Option<Duration>,
    /// End a launch that is hung, with SIGTERM and then SIGKILL
    #[arg(long)]
    pub(super) kill_hung: bool,
    /// Keep the preload library out of the ranks, and judge by exit status and messages alone
    #[arg(long)]
    pub(super) no_preload: bool,
    /// The launcher and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
    /// Where the node's daemon is to find the launch, if that is who reports it.
    #[arg(skip)]
    pub(super) slot: Option<Slot>,
}
