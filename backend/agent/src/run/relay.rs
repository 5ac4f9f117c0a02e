//! Carries the launcher's output to where it was going, and shows it to an observer on the way.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::fs::{OFlags, fcntl_setfl, fstat};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, OptionalActions, OutputModes};

use super::channel::FromWatcher;
use crate::launchers::CommandLine;

/// A pipe's capacity, so that one read takes all that has been written.
const CHUNK_BYTES: usize = 64 * 1024;

pub struct Stream {
    source: OwnedFd,
    destination: OwnedFd,
}

/// The streams to carry, standard error first, and the launcher's ends for its standard output
/// and error. Two descriptors of one file share a stream, which keeps their order.
pub fn connect(command: &CommandLine) -> io::Result<(Vec<Stream>, [Option<OwnedFd>; 2])> {
    // Other commands may want to control the terminal through these descriptors.
    let only_writes = command.launcher.is_known() && !command.has("pty");
    let mut streams = Vec::new();
    let mut tap = |destination: BorrowedFd| -> io::Result<_> {
        let (source, end) = match destination.is_terminal() {
            false => pipe_with(PipeFlags::CLOEXEC)?,
            true if only_writes => terminal_like(destination)?,
            true => return Ok(None),
        };
        fcntl_setfl(&source, OFlags::NONBLOCK)?;
        streams.push(Stream { source, destination: destination.try_clone_to_owned()? });
        Ok(Some(end))
    };
    let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
    let identity = |file| fstat(file).map(|status| (status.st_dev, status.st_ino));
    let errors = tap(stderr)?;
    let output = match &errors {
        Some(shared) if identity(stdout)? == identity(stderr)? => Some(shared.try_clone()?),
        _ => tap(stdout)?,
    };
    Ok((streams, [output, errors]))
}

/// A new terminal of the same size, which leaves the translating of line ends to the real one.
fn terminal_like(real: BorrowedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outer = openpt(flags)?;
    unlockpt(&outer)?;
    let inner = ioctl_tiocgptpeer(&outer, flags)?;
    let mut modes = termios::tcgetattr(real)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&inner, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&inner, termios::tcgetwinsize(real)?)?;
    Ok((outer, inner))
}

impl Stream {
    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.source.as_raw_fd(), self.destination.as_raw_fd()]
    }

    /// Fails only where the writer would get a signal. On a full disk the bytes are lost, as they
    /// would be.
    fn write(&self, mut bytes: &[u8]) -> Result<(), Errno> {
        while !bytes.is_empty() {
            match rustix::io::write(&self.destination, bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN | Errno::INTR) => {
                    let _ = poll(&mut [PollFd::new(&self.destination, PollFlags::OUT)], None);
                }
                Err(error @ (Errno::PIPE | Errno::FBIG)) => return Err(error),
                Err(_) => break,
            }
        }
        Ok(())
    }

    /// Copies until every writer or the reader has gone. Once `drain` is set, `drained` is dropped
    /// as soon as what had been written by then is out, however long other writers go on.
    fn carry(
        &self,
        drain: &OwnedFd,
        drained: mpsc::Sender<()>,
        observe: impl Fn(&[u8]),
        too_large: impl Fn(),
    ) {
        let mut buffer = vec![0; CHUNK_BYTES];
        let (mut drained, mut owed) = (Some(drained), None::<usize>);
        let mut watch_reader = true;
        loop {
            if owed == Some(0) {
                drained = None;
            }
            let mut events = vec![PollFd::new(&self.source, PollFlags::IN)];
            events.extend(owed.is_none().then(|| PollFd::new(drain, PollFlags::IN)));
            events.extend(watch_reader.then(|| PollFd::new(&self.destination, PollFlags::empty())));
            if owed.is_none() || drained.is_none() {
                let _ = poll(&mut events, None);
            }
            if owed.is_none() && !events[1].revents().is_empty() {
                // A terminal holds more than it admits to.
                let hidden = if self.source.is_terminal() { CHUNK_BYTES } else { 0 };
                owed =
                    Some(rustix::io::ioctl_fionread(&self.source).unwrap_or(0) as usize + hidden);
            }
            match events.last().filter(|_| watch_reader).map(PollFd::revents) {
                Some(PollFlags::ERR) => return,
                // A terminal that has hung up refuses output, but ends no writer.
                Some(other) => watch_reader = other.is_empty(),
                None => {}
            }
            match rustix::io::read(&self.source, &mut buffer[..]) {
                Ok(count @ 1..) => {
                    let written = self.write(&buffer[..count]);
                    observe(&buffer[..count]);
                    match written {
                        Err(Errno::FBIG) => too_large(),
                        Err(_) => return,
                        Ok(()) => {}
                    }
                    owed = owed.map(|owed| owed.saturating_sub(count));
                }
                Err(Errno::AGAIN) => owed = owed.map(|_| 0),
                Err(Errno::INTR) => {}
                _ => return,
            }
        }
    }
}

/// A thread for each stream, so that a slow reader of one does not hold up the other.
pub struct Relays {
    threads: Vec<JoinHandle<()>>,
    drain: Arc<OwnedFd>,
    drained: mpsc::Receiver<()>,
}

impl Relays {
    /// `observe` is told the stream's index.
    pub fn start(
        streams: Vec<Stream>,
        observe: impl Fn(usize, &[u8]) + Clone + Send + 'static,
        tell: impl Fn(FromWatcher) + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let drain = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        let (sender, drained) = mpsc::channel();
        let spawn = |(index, stream): (usize, Stream)| {
            let (drain, sender) = (drain.clone(), sender.clone());
            let (observe, tell) = (observe.clone(), tell.clone());
            std::thread::Builder::new().spawn(move || {
                stream.carry(
                    &drain,
                    sender,
                    |bytes| observe(index, bytes),
                    || tell(FromWatcher::TooLarge),
                );
                drop(stream);
                tell(FromWatcher::Closed(index));
            })
        };
        let threads = streams.into_iter().enumerate().map(spawn).collect::<io::Result<_>>()?;
        Ok(Self { threads, drain, drained })
    }

    /// Waits until all that has been written so far is passed on.
    pub fn drain(&self) {
        let _ = rustix::io::write(self.drain.as_fd(), &1u64.to_ne_bytes());
        let _ = self.drained.recv();
    }

    /// Waits for the launcher's background children too, which may go on writing.
    pub fn finish(self) {
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
