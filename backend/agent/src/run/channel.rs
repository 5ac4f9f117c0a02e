//! The line between the agent's two processes.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::observe::inject::Injection;

#[derive(Serialize, Deserialize)]
pub enum ToWatcher {
    Started(i32),
    NotStarted(String),
    /// A signal arrived that usually ends a launch.
    Signalled(i32),
    /// With the launcher's wait status.
    Ended(i32),
}

#[derive(Serialize, Deserialize)]
pub enum FromWatcher {
    Prepared(Injection),
    /// The reader of this stream has gone, which the launcher must find out.
    Closed(usize),
    /// Its output has reached `ulimit -f`, for which it would get a signal.
    TooLarge,
    /// All that the launcher wrote has been passed on.
    Drained,
    /// The report no longer depends on the first process staying.
    Finished,
}

/// Carries JSON, each message after its length.
pub struct Channel(UnixStream);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    /// A peer that has died is noticed on receiving.
    pub fn send(&self, message: &impl Serialize) {
        let json = serde_json::to_vec(message).unwrap_or_default();
        let framed = [&json.len().to_ne_bytes()[..], &json].concat();
        let _ = io::Write::write_all(&mut &self.0, &framed);
    }

    /// None if nothing came in time; an error if the peer has gone.
    pub fn receive<T: DeserializeOwned>(
        &self,
        patience: Option<Duration>,
    ) -> io::Result<Option<T>> {
        let mut length = [0; size_of::<usize>()];
        self.0.set_read_timeout(patience)?;
        match (&self.0).read_exact(&mut length) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            read => read?,
        }
        let mut json = vec![0; usize::from_ne_bytes(length)];
        (&self.0).read_exact(&mut json)?;
        Ok(Some(serde_json::from_slice(&json)?))
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
