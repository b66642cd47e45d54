//! The provider's own compaction, and failing that a summary by the model.

use super::fold::{self, Folded, Limits};
use super::operation::Operation;
use super::order::{Basis, Need, Order, Rung, Terms};
use super::plan::{Plan, Wanted};
use super::ports::{Observer, Progress, Provider};
use super::source::Source;
use crate::reasons::{Advice, Code, Failure};
use crate::route::Route;
use crate::transcript::screen::Screened;
use crate::wire::items;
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
fn is_due(route: Route, wanted: Wanted, need: Need, gains: &Gains, latest: Option<Failure>) -> bool {
    let satisfied = gains.summary.is_some() || (gains.item.is_some() && wanted == Wanted::AnyResult);
    let hopeless = latest.is_some_and(|failure| match route {
        _ if failure.retry_after.is_some() => true,
        // A second way to the provider's own compaction is for endpoints that lack the first, not for outages.
        route if route.is_native() => !failure.is_final(),
        // At the limit it stands between the session and the digest, and a smaller request may yet get through.
        Route::Transcript => failure.is_outage() && need == Need::Optional,
        _ => false,
    });
    !(satisfied || hopeless || (route.is_native() && gains.item.is_some()))
}

/// A transcript is folded from its own text, in as many pieces as that takes.
async fn run(operation: &Operation<'_>, plan: &Plan, rung: Rung, limits: Limits) -> Result<Folded, Failure> {
    if rung.route != Route::Transcript {
        return fold::fold(operation, rung.route, limits, rung.retries).await;
    }
    let witness = &operation.witness.as_plain_text(0..limits.end);
    let size = rung.piece.unwrap_or(plan.transcript_piece).max(1);
    let pieces = (items::weigh_all(&witness.items) / size) as u32;
    let attempts = if limits.attempts > 1 { limits.attempts + 4 * pieces } else { 1 };
    let limits = Limits { end: witness.items.len(), size: Some(size), safe_size: size, drop_images: false, attempts };
    let folded = fold::fold(&Operation { witness, ..*operation }, rung.route, limits, rung.retries).await?;
    Ok(Folded { size: folded.size.filter(|fitted| *fitted < size), ..folded })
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
    let (mut limits, mut latest, mut unwilling) = (plan.limits, None, false);
    for rung @ Rung { route, piece, .. } in plan.rungs.iter().copied() {
        if !is_due(route, plan.wanted, order.need, &gains, latest) || Instant::now() >= deadline {
            continue;
        }
        observer.note(Progress::Trying(route));
        let is_down = route == Route::Transcript && latest.is_some_and(Failure::is_outage);
        let rung = Rung { retries: if is_down { 0 } else { rung.retries }, ..rung };
        let planned = Limits { size: limits.size.into_iter().chain(piece).min(), ..limits };
        let result = timeout_at(deadline, run(&operation, plan, rung, planned)).await.unwrap_or_else(|_| {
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
                if route == Route::Transcript && unwilling && order.basis == Basis::Accepted {
                    observer.note(Progress::NeedsTranscript);
                    gains.failure = gains.failure.filter(|_| gains.failure != latest);
                }
                limits.size = size;
                gains.route.get_or_insert(route);
                (gains.item, gains.summary) = (gains.item.or(piece.item), piece.text);
                gains.shortened |= shortened;
            }
            Err(failure) => {
                observer.note(Progress::Failed(route, failure));
                gains.failure = gains.failure.filter(|first| !first.is_final()).or(Some(failure));
                let is_about_size =
                    failure.advice == Advice::Shrink || failure.code == Code::RemoteAttemptBudgetExhausted;
                unwilling = route == Route::Summary && !failure.is_outage() && !is_about_size;
                latest = Some(failure);
            }
        }
    }
    Gains { failure: gains.failure.or(terms.passed_over), ..gains }
}
