//! What a session file says of each request: when it went out, and what it was charged.

use crate::offline;
use anyhow::Result;
use compact_str::CompactString;
use forefold_abi::entries::{self, Outline};
use forefold_abi::events::Usage;
use forefold_abi::json::Loose;
use forefold_host::session_file::SessionFile;
use serde::Deserialize;

pub struct Step<'a> {
    pub outline: &'a Outline,
    /// Milliseconds since 1970, or 0 where it does not matter.
    pub at: u64,
    pub kind: Kind,
}

pub enum Kind {
    Reply(Box<Reply>),
    Prompt,
    CacheWarming,
    Compaction,
    Other,
}

pub struct Reply {
    pub sent_at: u64,
    pub model: CompactString,
    pub stop_reason: CompactString,
    pub usage: Usage,
}

pub fn read<'a>(file: &'a SessionFile) -> Result<Vec<Step<'a>>> {
    let step = |outline: &'a Outline| -> Result<Step> {
        let Outline { id, kind, .. } = outline;
        if !matches!(kind.as_str(), "assistant" | "user" | "usage") {
            return Ok(Step {
                outline,
                at: 0,
                kind: if kind == "compaction" { Kind::Compaction } else { Kind::Other },
            });
        }
        let entry = file.entry(id)?;
        let (message, at) = (&entry["message"], entries::millis(&entry).unwrap_or(0).unsigned_abs());
        let kind = match kind.as_str() {
            "assistant" => Kind::Reply(Box::new(Reply {
                sent_at: message["timestamp"].as_u64().unwrap_or(at).min(at),
                model: message.text("model").into(),
                stop_reason: message.text("stopReason").into(),
                usage: Usage::deserialize(&message["usage"]).unwrap_or_default(),
            })),
            "user" => Kind::Prompt,
            _ if entry["kind"] == "cache_warm" => Kind::CacheWarming,
            _ => Kind::Other,
        };
        Ok(Step { outline, at, kind })
    };
    offline::progress("Reading usage", file.branch.len() as u64).wrap_iter(file.branch.iter()).map(step).collect()
}
