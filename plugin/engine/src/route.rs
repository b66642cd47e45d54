//! The names of the ways to compact, as settings, checkpoints and the log spell them.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Route {
    CompactionTrigger,
    ResponsesCompact,
    ContextManagement,
    Anthropic,
    Summary,
    Transcript,
    TwoRequest,
    // Leaves compaction to later hooks or the host.
    Host,
}

impl Route {
    /// Its result is the provider's own item, to be stored and replayed.
    pub fn is_native(self) -> bool {
        matches!(self, Self::CompactionTrigger | Self::ResponsesCompact | Self::ContextManagement | Self::Anthropic)
    }

    /// It begins as the last request did, and so reads the provider's cache.
    pub fn repeats_request(self) -> bool {
        !matches!(self, Self::ResponsesCompact | Self::TwoRequest | Self::Transcript)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
