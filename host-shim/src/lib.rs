//! What every Rust host shares: finding and loading plugins, running their chain, and reading and writing sessions.
//! It holds no compaction policy.

mod ancestors;
mod chain;
mod discovery;
pub mod library;
mod outlines;
pub mod publish;
pub mod session_file;

pub use ancestors::Ancestors;
pub use chain::{Run, Step};
pub use discovery::{Plugins, Rejected};
pub use outlines::Outlines;

/// Text from a file or a plugin, as one line that is safe on a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
