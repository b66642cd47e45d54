//! All that Forefold decides. It knows no ABI table, HTTP client or host.
//!
//! Each layer uses only those listed after it.

pub mod ledger;

pub mod schedule;

pub mod compact;

pub mod checkpoint;

pub mod memory;

pub mod transcript;

pub mod wire;

pub mod prices;
pub mod reasons;
pub mod route;
pub mod settings;
pub mod text;
