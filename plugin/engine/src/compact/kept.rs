//! A result that was paid for and not yet committed, as the session stores it.
//!
//! Its text was screened for the reader that it is bound to. It can only ever become a compaction entry, whose text
//! passes the filters of the day on every request.

use crate::checkpoint::binding::Binding;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Kept {
    /// The entry that its witness ended on.
    pub leaf: String,
    pub started_at: u64,
    pub took_ms: u64,
    pub requests: u32,
    pub result: KeptResult,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptResult {
    pub(super) checkpoint: Value,
    pub(super) binding: Binding,
    pub(super) first_kept: Option<String>,
    pub(super) floor: u32,
    pub(super) kept: u32,
}
