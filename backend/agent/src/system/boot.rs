//! What the clock said when this machine booted. From that and the time since, a report that has
//! waited can tell what its clock would read now, even if the clock has been set meanwhile.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Utc};

use crate::shared::text::digest;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Boot {
    id: u64,
    /// Unix milliseconds.
    time: i64,
}

impl Boot {
    pub fn this() -> Option<Self> {
        let id = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
        // A container may count its own time since boot.
        let namespace = std::fs::read_link("/proc/self/ns/time").unwrap_or_default();
        let id = digest([&id[..], namespace.as_os_str().as_encoded_bytes()]);
        Some(Self { id, time: Utc::now().timestamp_millis() - uptime_millis() })
    }

    /// None for another machine's, as in a shared home, or an earlier boot's.
    pub fn clock_now(self, this: Self) -> Option<DateTime<Utc>> {
        let time = self.time.checked_add(uptime_millis()).filter(|_| self.id == this.id)?;
        DateTime::from_timestamp_millis(time)
    }
}

fn uptime_millis() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live value.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut time) };
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

impl fmt::Display for Boot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.id, self.time)
    }
}

impl FromStr for Boot {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (id, time) = text.split_once('-').unwrap_or_default();
        Ok(Self { id: u64::from_str_radix(id, 16)?, time: time.parse()? })
    }
}
