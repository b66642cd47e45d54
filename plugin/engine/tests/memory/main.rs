//! The standing words, the digest and recall, through the engine's public interface.

mod digest;
mod pins;
mod recall;
mod session;
mod shared;
mod words;
