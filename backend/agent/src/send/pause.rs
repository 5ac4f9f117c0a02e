//! How long to wait before calling the server again. Every wait has a random part, so that agents
//! which were turned away together do not come back together.

use std::time::Duration;

use crate::system::files::random_id;

pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// From 0 up to 1.
fn lot() -> f64 {
    (u64::from_str_radix(&random_id(), 16).unwrap_or_default() % 1000) as f64 / 1000.0
}

/// Up to a fifth either way.
pub fn about(time: Duration) -> Duration {
    time.mul_f64(0.8 + 0.4 * lot())
}

/// From what the server asked for to twice that.
pub fn at_least(retry_after: Duration) -> Duration {
    retry_after.clamp(Duration::from_millis(200), LONGEST_RETRY_AFTER).mul_f64(1.0 + lot())
}
