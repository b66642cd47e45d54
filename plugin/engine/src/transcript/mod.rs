//! The session's branch, and the screen that its text must pass.

pub mod branch;
pub mod message;
pub mod screen;
pub mod sent;
