//! What a compaction is asked to do, and on which terms.

use crate::memory::Budget;
use crate::reasons::{Advice, Failure, Trigger};
use crate::route::Route;
use crate::settings::Settings;
use crate::transcript::screen::Screened;
use forefold_abi::events::{Model, Note};
use std::sync::Arc;

/// A compaction must free this share of the context, or it is not worth the broken cache.
pub const MIN_GAIN: f64 = 0.1;

#[derive(Clone, Default)]
pub struct Order {
    pub trigger: Trigger,
    pub need: Need,
    pub basis: Basis,
    /// The entry that the witness ended on.
    pub leaf: String,
    /// Cover only what comes before this entry.
    pub end: Option<String>,
    /// Estimated tokens of the entries that have followed the witness.
    pub followed_by: u64,
    pub focus: Option<Screened>,
    /// What retries have recorded since the last compaction.
    pub notes: Vec<Note>,
}

impl Order {
    pub fn is_offline(&self) -> bool {
        self.basis == Basis::Offline
    }
}

/// What happens if there is no result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The session goes on as it is.
    #[default]
    Optional,
    /// The next request would not fit, so the digest may be used.
    MustFit,
    /// Even a request with no more than the usual tail is refused.
    MustShedTail,
}

/// Where the witness comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Basis {
    /// A request that the provider accepted.
    #[default]
    Accepted,
    /// A request that it refused.
    Refused(Failure),
    /// Saved history, which the user has consented to.
    Saved(Loadout),
    /// The same, with no provider in reach.
    Offline,
}

impl Basis {
    /// The refusal, if it was for the request's size.
    pub fn too_large(self) -> Option<Failure> {
        if let Self::Refused(refusal) = self { (refusal.advice == Advice::Shrink).then_some(refusal) } else { None }
    }
}

/// The prompt and tools in force, against those that the session recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loadout {
    Same,
    /// A provider's own item might not suit them.
    Differs,
}

/// A route that may be tried, with what has been learned of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rung {
    pub route: Route,
    pub retries: u32,
    /// The most estimated tokens that it takes in one request, if it takes less than an ordinary turn does.
    pub piece: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub model: Model,
    pub settings: Arc<Settings>,
    /// The size that the user's settings aim at.
    pub target: u64,
    /// Above this a request may not fit.
    pub limit: u64,
    pub keep_recent: u64,
    /// Real tokens for each estimated one.
    pub density: f64,
    /// In order of preference.
    pub rungs: Vec<Rung>,
    /// Why a better route is not among them.
    pub passed_over: Option<Failure>,
}

impl Terms {
    pub fn budget(&self) -> Budget {
        Budget::new(self.target, self.settings.replacement_token_budget)
    }

    pub fn real(&self, estimated: u64) -> u64 {
        (estimated as f64 * self.density) as u64
    }

    pub fn estimated(&self, real: u64) -> u64 {
        (real as f64 / self.density) as u64
    }
}
