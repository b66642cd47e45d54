//! All that Forefold decides. It knows no ABI table, HTTP client or host.
//!
//! Each layer uses only those listed after it.

pub mod memory;

pub mod transcript;

pub mod wire;

pub mod text;
