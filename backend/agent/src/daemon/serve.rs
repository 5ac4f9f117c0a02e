//! The daemon's start, its main loop and its end.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context as _, Result, ensure};

use super::context::{Context, TICK};
use super::inbox;
use super::sender::{self, Sender};
use super::slurmd_log::SlurmdLog;
use super::status::Status;
use super::user::User;
use crate::config::Config;
use crate::observe::markers::has_room;
use crate::send::server::Server;
use crate::send::spool::Spool;
use crate::site::node_dir::{INBOX_OPEN, INBOX_SHUT, NodeDir};
use crate::site::rollout;
use crate::state::StateDir;
use crate::system::files::read_text;

const SWITCH_POLL: Duration = Duration::from_secs(2);

pub fn run(mut config: Config) -> Result<()> {
    let node_dir = NodeDir::locate();
    ensure!(
        !rustix::process::geteuid().is_root(),
        "run the daemon under its own account, not as root"
    );
    let node = node_dir.node_name()?;
    config.state_dir = Some(node_dir.daemon_state());
    let state = StateDir::usual(&config)?;
    let lock = state.lock("daemon")?;
    ensure!(lock.take(Instant::now() + Duration::from_secs(5)), "another daemon is running");
    check_token_is_private(&config)?;
    let server = Arc::new(Server::new(&config)?);
    let spool = Spool::open(&state, &config)?;
    let boot = read_text("/proc/sys/kernel/random/boot_id")?.trim().to_owned();
    let context = Arc::new(Context {
        cluster: config.cluster(),
        config,
        node,
        spool,
        boot,
        state,
        status: Status::default(),
        roster: Mutex::default(),
    });

    let stop = Arc::new(AtomicBool::new(false));
    for signal in [libc::SIGTERM, libc::SIGINT] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let mut log = SlurmdLog::new(&context);
    let (wake, woken) = mpsc::sync_channel(1);
    let sender = Sender::new(context.clone(), server.clone());
    thread::spawn(move || sender.run(&woken));
    let (inbox, off_file) = (node_dir.inbox(), context.config.rollout.off_file.clone());
    thread::spawn(move || mirror_switch(&inbox, off_file));
    eprintln!("reporting for {} of cluster {}", context.node, context.cluster);

    let mut users = BTreeMap::<u32, User>::new();
    while !stop.load(Ordering::Relaxed) {
        thread::sleep(TICK);
        let mut has_news = log.read(&context);
        let is_open = node_dir.inbox().metadata().is_ok_and(|it| it.mode() & 0o7777 == INBOX_OPEN);
        context
            .status
            .set_trouble("switch", (!is_open).then(|| "launchwatch is switched off".into()));
        if !has_room(&node_dir.inbox()) {
            context.status.note_full_inbox();
        }
        let mut listed = inbox::list(&node_dir.inbox(), &context);
        if !is_open {
            // Ranks can no longer write, and their silence must not be taken for a hang.
            users.values_mut().for_each(User::forget_launches);
            mem::take(&mut listed).into_values().flatten().for_each(|file| file.remove());
        }
        for &uid in listed.keys() {
            users.entry(uid).or_insert_with(|| User::new(uid, &context));
        }
        users.retain(|uid, user| {
            has_news |= user.tick(listed.remove(uid).unwrap_or_default(), &context);
            !user.is_idle()
        });
        if has_news {
            let _ = wake.try_send(());
        }
    }
    sender::say_goodbye(&context, &server);
    Ok(())
}

fn check_token_is_private(config: &Config) -> Result<()> {
    let holds_token = |file: &&PathBuf| {
        let token = config.token().unwrap_or_default();
        !token.is_empty() && read_text(file).is_ok_and(|text| text.contains(&token))
    };
    for file in config.files.iter().chain(&config.token_file).filter(holds_token) {
        let mode = file.metadata().with_context(|| file.display().to_string())?.mode();
        ensure!(
            mode & 0o004 == 0,
            "every user can read the token in {}; keep it in a token_file of mode 0600",
            file.display()
        );
    }
    Ok(())
}

/// Shuts the inbox while a switch is off, which the hooks see without leaving the node.
fn mirror_switch(inbox: &std::path::Path, off_file: Option<PathBuf>) {
    loop {
        let is_off = rollout::is_switched_off() || off_file.as_ref().is_some_and(|it| it.exists());
        let mode = if is_off { INBOX_SHUT } else { INBOX_OPEN };
        if inbox.metadata().is_ok_and(|found| found.mode() & 0o7777 != mode) {
            let _ = fs::set_permissions(inbox, Permissions::from_mode(mode));
        }
        thread::sleep(SWITCH_POLL);
    }
}
