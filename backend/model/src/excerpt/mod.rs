//! What is kept of a launcher's output: the launch stack's messages, without secrets, and not too long.

mod filter;
mod own_words;
mod redact;
mod shorten;

pub use filter::StackMessages;
pub use own_words::daemon_line;
pub use shorten::shorten;
