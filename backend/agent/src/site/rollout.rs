//! Which launches the site's hooks observe.

use std::path::Path;

use sha2::{Digest, Sha256};

use crate::config::Rollout;
use crate::schedulers::Job;
use crate::system::files::random_id;

/// While this exists, the node's hooks do nothing.
const OFF_FILE: &str = "/etc/launchwatch/off";

pub fn is_switched_off() -> bool {
    Path::new(OFF_FILE).exists()
}

impl Rollout {
    /// None if that depends on a partition which is not yet known.
    pub fn covers(&self, user: impl FnOnce() -> Option<String>, job: &Job) -> Option<bool> {
        let lists = |list: &[String], name: &str| list.iter().any(|it| it == name);
        // Looking a user up can mean a call to a directory server, once for every task.
        if !(self.users.is_empty() && self.except_users.is_empty()) {
            let user = user().unwrap_or_default();
            if lists(&self.except_users, &user)
                || !self.users.is_empty() && !lists(&self.users, &user)
            {
                return Some(false);
            }
        }
        if !self.partitions.is_empty() && !lists(&self.partitions, job.partition.as_deref()?) {
            return Some(false);
        }
        // Every node draws the same lot for a job, and a larger share keeps the jobs of a smaller.
        let ticket = job.submission.clone().or(job.id.clone()).unwrap_or_else(random_id);
        let digest = Sha256::digest(ticket);
        let lot = f64::from(u16::from_be_bytes([digest[0], digest[1]])) / 65_536.0;
        Some(lot * 100.0 < self.percent)
    }
}
