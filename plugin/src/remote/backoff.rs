//! Rests a failing route, so that it costs neither a wait nor a request on each turn.

use super::failure::{Advice, Failure};
use super::routes::Route;
use std::collections::HashMap;

const FIRST_REST_MS: u64 = 30_000;
const LONGEST_REST_MS: u64 = 30 * 60_000;

#[derive(Default)]
pub struct Backoff {
    rests: HashMap<Route, Rest>,
    /// The provider itself asked for this pause, so it holds for every route.
    requested: Option<(u64, Failure)>,
}

/// Ends with its time or its compactions, whichever comes first: a fast run need not wait for the clock.
struct Rest {
    failures: u32,
    until: u64,
    compactions: u64,
    cause: Failure,
}

impl Backoff {
    pub fn resting(&self, route: Route, now: u64) -> Option<Failure> {
        let rest = self.rests.get(&route).filter(|rest| now < rest.until && rest.compactions > 0);
        self.requested.filter(|(until, _)| now < *until).map(|(_, cause)| cause).or(rest.map(|rest| rest.cause))
    }

    /// A route that failed last time gets one attempt, without retries.
    pub fn is_suspect(&self, route: Route) -> bool {
        self.rests.contains_key(&route)
    }

    pub fn failed(&mut self, route: Route, cause: Failure, now: u64) {
        let failures = self.rests.get(&route).map_or(0, |rest| rest.failures) + 1;
        let factor = 1 << (failures - 1).min(16);
        let (until, compactions) = match cause.advice {
            Advice::Unsupported => (u64::MAX, u64::MAX),
            Advice::Ignored if failures > 1 => (u64::MAX, u64::MAX),
            _ => (now + (FIRST_REST_MS * factor).min(LONGEST_REST_MS), factor),
        };
        self.rests.insert(route, Rest { failures, until, compactions, cause });
        if let Some(wait) = cause.retry_after {
            self.requested = Some((now + wait.as_millis() as u64, cause));
        }
    }

    pub fn succeeded(&mut self, route: Route) {
        self.rests.remove(&route);
    }

    pub fn compacted(&mut self) {
        self.rests.values_mut().for_each(|rest| rest.compactions = rest.compactions.saturating_sub(1));
    }
}
