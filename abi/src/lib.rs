//! What plugins and hosts agree on: one frozen C table, and JSON messages that may grow.

pub mod asks;
pub mod entries;
pub mod events;
pub mod json;
pub mod layout;
pub mod pricing;
pub mod table;

#[cfg(test)]
mod generated;
