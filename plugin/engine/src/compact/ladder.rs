//! The provider's own compaction, and failing that a summary by the model.

use super::fold::{self, Folded, Limits};
use super::operation::Operation;
use super::order::{Basis, Order, Rung, Terms};
use super::plan::{Plan, Wanted};
use super::ports::{Observer, Progress, Provider};
use super::source::Source;
use crate::reasons::{Code, Failure};
use crate::route::Route;
use crate::transcript::screen::Screened;
use serde_json::Value;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// What the rungs came to. With no route, the digest stands alone.
#[derive(Default)]
pub struct Gains {
    pub route: Option<Route>,
    /// The provider's own result, as a wire item.
    pub item: Option<Screened<Value>>,
    pub summary: Option<Screened>,
    /// The summary was asked to dwell on one subject.
    pub focused: bool,
    pub shortened: bool,
    /// Why the best rung failed.
    pub failure: Option<Failure>,
}

/// Whether this rung is to be tried, given the gains so far and the latest failure.
fn is_due(route: Route, wanted: Wanted, gains: &Gains, latest: Option<Failure>) -> bool {
    let satisfied = gains.summary.is_some() || (gains.item.is_some() && wanted == Wanted::AnyResult);
    let asked_to_stay_away = latest.is_some_and(|failure| failure.retry_after.is_some());
    // A second way to the provider's own compaction is for endpoints that lack the first, not for outages.
    let needless = route.is_native() && (gains.item.is_some() || latest.is_some_and(|failure| !failure.is_final()));
    !(satisfied || asked_to_stay_away || needless)
}

pub async fn climb(
    plan: &Plan,
    source: &Source,
    order: &Order,
    terms: &Terms,
    provider: &dyn Provider,
    observer: &dyn Observer,
) -> Gains {
    let hidden_by_item = source.replayed().is_some_and(|opaque| opaque.complete && opaque.is_encrypted());
    let unseen = source.narrative().filter(|narrative| !narrative.absorbed && hidden_by_item);
    let operation = Operation {
        witness: &source.witness,
        model: &terms.model,
        silence: Duration::from_millis(terms.settings.stage_timeout_ms),
        focus: order.focus.as_ref(),
        unseen_summary: unseen.as_ref().map(|narrative| &narrative.text),
        provider,
        observer,
    };
    let deadline = Instant::now() + Duration::from_millis(terms.settings.request_timeout_ms);
    let mut gains = Gains { focused: order.focus.is_some(), ..Gains::default() };
    let (mut limits, mut latest) = (plan.limits, None);
    for Rung { route, retries, piece } in plan.rungs.iter().copied() {
        if !is_due(route, plan.wanted, &gains, latest) || Instant::now() >= deadline {
            continue;
        }
        observer.note(Progress::Trying(route));
        let planned = Limits { size: limits.size.into_iter().chain(piece).min(), ..limits };
        let result = timeout_at(deadline, fold::fold(&operation, route, planned, retries)).await.unwrap_or_else(|_| {
            observer.note(Progress::OutOfTime);
            Err(Code::RemoteTimeout.into())
        });
        match result {
            Ok(Folded { piece, size, shortened }) => {
                observer.note(Progress::Succeeded(route));
                // A witness that was itself too large says nothing about the route.
                if let Some(size) = size.filter(|_| size != planned.size && order.basis == Basis::Accepted) {
                    observer.note(Progress::Fitted(route, size));
                }
                limits.size = size;
                gains.route.get_or_insert(route);
                (gains.item, gains.summary) = (gains.item.or(piece.item), piece.text);
                gains.shortened |= shortened;
            }
            Err(failure) => {
                observer.note(Progress::Failed(route, failure));
                gains.failure = gains.failure.filter(|first| !first.is_final()).or(Some(failure));
                latest = Some(failure);
            }
        }
    }
    Gains { failure: gains.failure.or(terms.passed_over), ..gains }
}
