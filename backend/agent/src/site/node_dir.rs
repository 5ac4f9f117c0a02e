//! The directory that `prepare-node` fills.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use launchwatch_model::HostList;
use launchwatch_model::hostlist::short_name;

use super::{rollout, shims};
use crate::config::{Config, SITE_FILE};
use crate::observe::inject::{self, Place};
use crate::shared::environment::INBOX_JOINT;
use crate::shared::loader::LIBRARY_PREFIX;
use crate::system::files::{read_text, write_with_mode};
use crate::system::{host_name, programs};

const NODE_DIR: &str = "/var/spool/launchwatch";
/// Anyone can add a file, which gets the daemon's group. Nobody else can list or remove one.
pub const INBOX_OPEN: u32 = 0o3733;
pub const INBOX_SHUT: u32 = 0o3700;

#[derive(Clone)]
pub struct NodeDir(PathBuf);

#[derive(clap::Args)]
pub struct PrepareArgs {
    /// The account that the daemon runs as
    #[arg(long, default_value = "launchwatch")]
    user: String,
    /// Slurm's name for this node [default: asks scontrol, or else the short host name]
    #[arg(long)]
    node: Option<String>,
}

/// The site's settings alone: a user's own file is in a home directory, which may hang.
pub fn site_config() -> Result<Config> {
    Config::load(Some(Path::new(SITE_FILE)))
}

impl NodeDir {
    pub fn locate() -> Self {
        Self(NODE_DIR.into())
    }

    pub fn inbox(&self) -> PathBuf {
        self.0.join("inbox")
    }

    pub fn place(&self, key: &str) -> Place {
        Place { library: self.library(), markers: self.inbox().join(format!("{key}{INBOX_JOINT}")) }
    }

    /// One name in every release, since a launch names it for nodes that are upgraded in turn.
    fn library(&self) -> PathBuf {
        self.0.join(format!("{LIBRARY_PREFIX}site.so"))
    }

    pub fn daemon_state(&self) -> PathBuf {
        self.0.join("daemon")
    }

    /// A link to the installed agent, which dangles once the package is removed.
    fn installed_agent(&self) -> PathBuf {
        self.0.join("agent")
    }

    pub fn node_name(&self) -> Result<String> {
        let path = self.0.join("node");
        let hint = || {
            format!("cannot read {}; run `launchwatch-agent prepare-node` as root", path.display())
        };
        Ok(read_text(&path).with_context(hint)?.trim().to_owned())
    }

    pub fn is_prepared(&self) -> bool {
        self.inbox().is_dir()
    }

    /// Whether the hooks are to do anything.
    pub fn is_open(&self) -> bool {
        self.inbox().metadata().is_ok_and(|inbox| inbox.mode() & 0o7777 == INBOX_OPEN)
            && self.installed_agent().exists()
            && self.library().exists()
            && !rollout::is_switched_off()
    }

    /// Everything is a copy, replaced in one step and never removed, so that neither an upgrade
    /// nor a removal of the package takes a file from under a running job.
    pub fn prepare(&self, args: &PrepareArgs) -> Result<()> {
        let (uid, gid) =
            account(&args.user).with_context(|| format!("there is no account {:?}", args.user))?;
        let node = args.node.clone().unwrap_or_else(slurm_name);
        ensure!(node.parse::<HostList>().is_ok_and(|it| it.len() == 1), "{node:?} is no node name");
        let write = || -> Result<()> {
            make_folder(&self.0, 0o755)?;
            inject::write_library(&self.library(), 0o755)?;
            write_with_mode(&self.0.join("node"), node.as_bytes(), 0o644)?;
            make_folder(&self.0.join("bin"), 0o755)?;
            shims::write(&self.0.join("bin"))?;
            for (folder, mode) in [(self.daemon_state(), 0o700), (self.inbox(), INBOX_OPEN)] {
                make_folder(&folder, mode)?;
                chown(&folder, Some(uid), Some(gid))?;
            }
            // The daemon cannot empty a directory that a user has made. This follows no link.
            for entry in fs::read_dir(self.inbox())?.flatten() {
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
            let _ = fs::remove_file(self.installed_agent());
            Ok(symlink(std::env::current_exe()?, self.installed_agent())?)
        };
        write().with_context(|| format!("cannot prepare {}", self.0.display()))?;
        println!("prepared {} for {node}", self.0.display());
        Ok(())
    }
}

fn make_folder(path: &Path, mode: u32) -> std::io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn slurm_name() -> String {
    let short = |name: &str| short_name(name).to_owned();
    let host = short(&host_name());
    let names = programs::output(Command::new("scontrol").args(["show", "aliases", &host]));
    names.as_deref().and_then(|names| names.split_whitespace().next()).map_or(host, short)
}

/// Its user and group numbers.
fn account(name: &str) -> Option<(u32, u32)> {
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: the entry is read at once, and no other thread looks up users.
    unsafe { libc::getpwnam(name.as_ptr()).as_ref().map(|entry| (entry.pw_uid, entry.pw_gid)) }
}
