//! While the user is away the provider's cache lapses, and their next prompt pays for the whole context again.
//! A job in the cache's last moments is still cheap, and its result makes that prompt a small one.

use super::job::Job;
use super::situation::Compactor;
use super::{Decision, Effect, Schedule};
use crate::compact::order::Rung;
use crate::reasons::Trigger;
use crate::route::Route;
use forefold_abi::events::Mode;
use forefold_abi::pricing::SUMMARY_TOKENS;

/// A cache whose lifetime is not known is not counted on after this long.
const DOUBTFUL_AFTER_MS: u64 = 10 * 60_000;
/// The user may come back in time, or never.
const LEAST_RETURN: f64 = 2.0;
/// For a prompt and tools that no job has measured yet.
const USUAL_FLOOR: u64 = 10_000;

/// Half of the margin that Pi's own warming leaves, so that by then it has either renewed the cache or given up.
fn margin_ms(lifetime_ms: u64) -> u64 {
    (lifetime_ms / 20).max(5000)
}

impl Schedule {
    fn cache_used_at(&self) -> Option<u64> {
        Some(self.situation.cache.as_ref()?.at.max(self.last_job_at))
    }

    /// `None` where the cache's lifetime is not known.
    fn cache_lapses_at(&self) -> Option<u64> {
        Some(self.cache_used_at()?.saturating_add(self.situation.model.cache_ms?))
    }

    fn cache_has_lapsed(&self) -> bool {
        self.cache_lapses_at().is_some_and(|at| self.situation.now >= at)
    }

    /// On a model with prices: a request that repeats the context would probably pay for all of it.
    pub(super) fn cache_is_doubtful(&self) -> bool {
        let (model, now) = (&self.situation.model, self.situation.now);
        let is_recent = |at| now.saturating_sub(at) < model.cache_ms.unwrap_or(DOUBTFUL_AFTER_MS);
        model.cost.are_known() && !self.cache_used_at().is_some_and(is_recent)
    }

    /// A job for a user who is away pays only as a cache read. With no cache to read, the shortest request is cheapest.
    pub(super) fn by_cost(&self, mut rungs: Vec<Rung>, trigger: Trigger) -> Vec<Rung> {
        if trigger == Trigger::Ahead && self.is_away {
            rungs.retain(|rung| rung.route.repeats_request() && rung.piece.is_none());
        } else if trigger == Trigger::Manual && self.situation.chosen_route().is_none() && self.cache_is_doubtful() {
            rungs.sort_by_key(|rung| rung.route != Route::Transcript);
        }
        rungs
    }

    /// A result that has waited may free so little by now that a new one is cheaper than committing it.
    pub(super) fn has_room_for_job(&self) -> bool {
        match &self.job {
            Job::Idle => true,
            Job::Running(_) => false,
            Job::Ready(ticket, _) => (self.is_away || ticket.is_kept) && self.job_pays(),
        }
    }

    /// Whether a job now would spare the next request that misses the cache enough to be worth its cost.
    fn job_pays(&self) -> bool {
        let (tokens, prices) = (self.tokens(), &self.situation.model.cost);
        // The agent may well read as much as the usual tail again.
        let remaining = self.meter.floor.max(USUAL_FLOOR + SUMMARY_TOKENS) + self.situation.threshold.keep_recent;
        let otherwise = match &self.job {
            Job::Idle => tokens,
            Job::Running(_) => return false,
            Job::Ready(_, finished) => tokens.saturating_sub(finished.prepared.freed()),
        };
        let saving = prices.request(otherwise, 0, 0) - prices.request(remaining, 0, 0);
        prices.are_known() && saving >= LEAST_RETURN * prices.request(tokens, tokens, SUMMARY_TOKENS)
    }

    fn commits_unasked(&self) -> bool {
        let threshold = &self.situation.threshold;
        threshold.ahead && !self.is_held() && !threshold.native && self.compactor() == Compactor::Forefold
    }

    /// When to prepare, if the user stays away.
    fn last_moment(&self) -> Option<u64> {
        let situation = &self.situation;
        let has_user = !matches!(situation.mode, Mode::Print | Mode::Json);
        let is_wanted = has_user && situation.threshold.when_idle && self.commits_unasked();
        let moment = self.cache_lapses_at()?.saturating_sub(margin_ms(situation.model.cache_ms?));
        (is_wanted && situation.cache.as_ref()?.cached && self.job_pays()).then_some(moment)
    }

    /// A run has ended, or the time that was asked for has come with no run under way.
    pub(super) fn watch_cache(&mut self) {
        let moment = self.last_moment().filter(|_| !self.cache_has_lapsed());
        self.effects.extend(moment.map(|at| Effect::Wake { after_ms: at.saturating_sub(self.situation.now) }));
    }

    pub(super) fn woken(&mut self) -> Decision {
        self.is_away = self.last_moment().is_some_and(|at| self.situation.now >= at) && !self.cache_has_lapsed();
        if self.is_away {
            return Decision::Prepare;
        }
        self.watch_cache();
        Decision::Nothing
    }

    /// Under the threshold a warm cache is worth more than a result, and a cold one is worth nothing.
    pub(super) fn prompting(&mut self) -> Decision {
        self.is_away = false;
        let is_cold = self.situation.threshold.when_idle && self.cache_has_lapsed();
        let is_due = is_cold || (self.tokens() >= self.marks().commit && self.may_ask_host());
        if is_due && matches!(self.job, Job::Ready(..)) && self.commits_unasked() {
            return Decision::AskChain { commit: true };
        }
        Decision::Nothing
    }
}
