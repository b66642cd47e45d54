//! The provider's own compaction; failing that a summary by the model; failing that, if it must be, the digest.

use super::assemble::{self, Gains, Prepared};
use super::failure::{self, Advice, Code, Failure};
use super::fold::{self, Folded, Plan};
use super::operation::Operation;
use super::routes::{self, Route, support};
use super::source::Source;
use super::witness::Item;
use crate::branch;
use crate::checkpoint::Author;
use crate::diagnostics::{Record, Scope, Trigger};
use crate::preemptive::marks::Marks;
use crate::session::Cx;
use crate::settings::{LAYERED_FALLBACK, MAX_RETRIES, REQUEST_TIMEOUT_MS};
use forefold_abi::events::{Mode, ProviderError};
use std::time::Duration;

/// A compaction must free this share of the context, or it is not worth the broken cache.
pub const MIN_GAIN: f64 = 0.1;
/// The share of the limit that one piece may fill. The rest is for the carried result, and for error in the estimate.
const PIECE_SHARE: f64 = 0.7;

#[derive(Clone, Default)]
pub struct Order {
    pub trigger: Trigger,
    /// The entry that the witness ended on.
    pub leaf: String,
    /// Cover only what comes before this entry.
    pub end: Option<String>,
    pub focus: Option<String>,
    /// The witness is persisted history, which the user has consented to.
    pub consented: bool,
    /// The recorded prompt or tools differ from those in force, so a provider's own item might not suit them.
    pub loadout_differs: bool,
    /// The provider refused the witness as too large.
    pub refusal: Option<ProviderError>,
    /// Nothing else will make the context fit, so the digest may be used.
    pub last_resort: bool,
}

/// The routes that may be tried now, and why the first was passed over, if it was.
pub fn open_routes(cx: &Cx, credential: Option<&str>, trigger: Trigger) -> (Vec<Route>, Option<Failure>) {
    if cx.facts.mode == Mode::Offline {
        return (Vec::new(), None);
    }
    let chosen = if super::wants_host(cx) { Some(Route::Host) } else { cx.settings().route(&cx.facts.model) };
    let mut routes = routes::candidates(&cx.facts.model, credential, chosen);
    routes.retain(|route| !support::is_known_missing(cx, *route));
    let asked_for = matches!(trigger, Trigger::Manual | Trigger::Recovery);
    let resting = |route: &Route| cx.state().backoff.resting(*route, cx.now()).filter(|_| !asked_for);
    routes.retain(|route| !resting(route).is_some_and(Failure::is_final));
    let cause = routes.iter().find_map(resting);
    // A second way to the provider's own compaction is for endpoints that lack the first, not for outages.
    let native_rests = routes.iter().any(|route| route.is_native() && resting(route).is_some());
    routes.retain(|route| resting(route).is_none() && !(native_rests && route.is_native()));
    (routes, cause)
}

struct Climb<'a> {
    operation: Operation<'a>,
    source: &'a Source,
    plan: Plan,
    gains: Gains,
    /// The provider has asked us to stay away.
    paused: bool,
}

impl Climb<'_> {
    async fn run(&mut self, route: Route) -> Option<Folded> {
        let Operation { cx, record, .. } = self.operation;
        record.update(|row| row.route = Some(route));
        let retries = if cx.state().backoff.is_suspect(route) { 0 } else { self.plan.retries };
        let time_left =
            Duration::from_millis(cx.settings().number(&REQUEST_TIMEOUT_MS).saturating_sub(record.elapsed_ms()));
        if time_left.is_zero() {
            return None;
        }
        let folding = fold::fold(&self.operation, route, Plan { retries, ..self.plan });
        let result = tokio::time::timeout(time_left, folding).await.unwrap_or_else(|_| {
            record.update(|row| row.scope = Scope::Total);
            Err(Code::RemoteTimeout.into())
        });
        match &result {
            Ok(folded) => {
                cx.state().backoff.succeeded(route);
                cx.state().jobs.fitted_size = folded.size;
                self.plan.size = folded.size;
                self.gains.shortened |= folded.shortened;
            }
            Err(failure) => {
                cx.state().backoff.failed(route, *failure, cx.now());
                if failure.advice == Advice::Unsupported {
                    support::remember_missing(cx, route);
                }
                self.gains.failure = self.gains.failure.filter(|first| !first.is_final()).or(Some(*failure));
                self.paused |= failure.retry_after.is_some();
            }
        }
        result.ok()
    }

    /// An opaque item alone would leave out the user's focus, or leave a gap for the model that the session came from.
    fn needs_summary_too(&self) -> bool {
        let begun_for = self.source.context.prior.checkpoint.narrative.as_ref().and_then(|old| old.begun_for.as_ref());
        self.operation.focus.is_some()
            || !assemble::carried(self.source).is_empty()
            || begun_for.is_some_and(|kind| *kind != self.source.reader.kind())
    }

    async fn up(&mut self, routes: Vec<Route>) {
        for route in routes {
            let has_item = self.gains.item.is_some();
            if self.gains.summary.is_some() || self.paused || (has_item && !self.needs_summary_too()) {
                break;
            } else if route.is_native() && (has_item || self.gains.failure.is_some_and(|failure| !failure.is_final())) {
                continue;
            }
            if let Some(Folded { piece, .. }) = self.run(route).await {
                self.gains.route.get_or_insert(route);
                self.gains.summary = piece.text;
                if route.is_native() {
                    self.gains.item = Some(piece.carry);
                }
            }
        }
    }
}

fn plan(cx: &Cx, source: &Source, order: &Order, marks: &Marks, end: usize) -> Plan {
    let density = cx.state().meter.density();
    let safe_size = ((marks.limit as f64 * PIECE_SHARE / density) as u64).saturating_sub(source.witness.overhead());
    let once = order.trigger == Trigger::Recovery;
    let mut plan = Plan {
        end,
        // A request that the provider has just accepted is sent whole, unless compactions are known to allow less.
        size: cx.state().jobs.fitted_size.filter(|_| !once),
        safe_size,
        drop_images: false,
        retries: if once { 0 } else { cx.settings().number(&MAX_RETRIES) },
        attempts: if once { 1 } else { fold::MAX_ATTEMPTS },
    };
    if let Some(refusal) = &order.refusal {
        let whole: Vec<_> = (0..source.witness.items.len()).map(Item::Witnessed).collect();
        plan.shrink(&source.witness, &whole, refusal.status);
    }
    plan
}

/// Stops before any request if even a perfect result would free too little.
fn check_worth(cx: &Cx, source: &Source, order: &Order) -> Result<(), Failure> {
    let (overhead, weight) = (source.witness.overhead(), source.weight());
    let replayed = source.replayed().map_or(0, |opaque| super::wire::weigh_all(&opaque.history));
    let summary = if source.shows_summary() { source.context.summary_tokens } else { 0 };
    // A rewritten summary may be shorter, so the old one counts as fixed only while there is no hurry.
    let checkpoint = if order.last_resort { 0 } else { (replayed + summary).min(weight) };
    let meter = &mut cx.state().meter;
    meter.floor = meter.floor.max(((overhead + checkpoint) as f64 * meter.density()) as u64);
    let has_messages = source.context.slots.iter().any(|slot| slot.entry.is_message());
    let enough = (weight - checkpoint) as f64 >= (overhead + weight) as f64 * MIN_GAIN;
    if has_messages && (enough || order.last_resort) { Ok(()) } else { Err(Code::NothingToFree.into()) }
}

pub async fn climb(cx: &Cx<'_>, job: u64, order: &Order, record: &Record<'_>) -> Result<Prepared, Failure> {
    let source = Source::load(cx, &order.leaf, order.end.clone(), order.consented).await?;
    check_worth(cx, &source, order)?;
    let prior = &source.context.prior;
    if prior.author == Author::Unreadable && !order.last_resort {
        return Err(Code::CheckpointMalformed.into());
    }
    let marks = Marks::of(cx);
    let (mut routes, passed_over) = open_routes(cx, source.witness.credential.as_deref(), order.trigger);
    let over_opaque = prior.checkpoint.opaque.iter().any(|opaque| !opaque.summarized && !opaque.is_dead());
    let may_layer = !over_opaque || cx.settings().flag(&LAYERED_FALLBACK) || cx.facts.mode == Mode::Offline;
    if order.loadout_differs && over_opaque {
        return Err(Code::LoadoutMismatch.into());
    } else if !may_layer && source.replayed().is_none() {
        return Err(Code::CheckpointIncompatible.into());
    }
    let readable = !source.witness.items.iter().any(serde_json::Value::is_null);
    routes.retain(|route| readable && if route.is_native() { !order.loadout_differs } else { may_layer });
    routes.truncate(if order.trigger == Trigger::Recovery { 1 } else { usize::MAX });

    let slots = &source.context.slots;
    let affordable = |(slot, _): &(usize, usize)| branch::weigh(&slots[*slot..]) < marks.limit / 2;
    let unanswered = order.refusal.as_ref().and_then(|_| source.unanswered()).filter(affordable);
    let (mut cut, end) = unanswered.unwrap_or((slots.len(), source.witness.items.len()));
    let hidden_by_item = source.replayed().is_some_and(|opaque| opaque.complete && opaque.is_encrypted());
    let unseen = prior.checkpoint.narrative.as_ref().filter(|narrative| !narrative.absorbed && hidden_by_item);
    let unseen_summary = unseen.map(|narrative| narrative.text.as_str());
    let mut climb = Climb {
        operation: Operation {
            cx,
            witness: &source.witness,
            record,
            job,
            focus: order.focus.as_deref(),
            unseen_summary,
        },
        source: &source,
        plan: plan(cx, &source, order, &marks, end),
        gains: Gains::default(),
        paused: false,
    };
    climb.up(routes).await;
    let mut gains = climb.gains;
    gains.failure = gains.failure.or(passed_over);

    let cause = gains.failure.unwrap_or(Code::PayloadRejected.into());
    if let Some(route) = gains.route {
        match assemble::prepare(cx, &source, &marks, gains, order.focus.is_some(), cut).await {
            Err(failure) => {
                cx.state().backoff.failed(route, failure, cx.now());
                gains = Gains { failure: Some(failure), ..Gains::default() };
            }
            prepared => return prepared,
        }
    }
    if !(order.last_resort && may_layer) {
        return Err(gains.failure.unwrap_or(cause));
    }
    // The digest is the lossiest rung, so it leaves the usual tail alone, unless that has just been refused as well.
    let tail_refused = cx.state().retried_turns > 1 || order.refusal.as_ref().is_some_and(failure::is_by_bytes);
    if source.end.is_none() && !tail_refused && cx.facts.mode != Mode::Offline {
        let keep = marks.threshold.keep_recent.min(marks.limit / 4) as f64 / cx.state().meter.density();
        let roomy = source.context.cut_keeping(keep as u64);
        cut = if 2 * branch::weigh(&slots[roomy..]) < source.weight() { cut.min(roomy) } else { cut };
    }
    assemble::prepare(cx, &source, &marks, gains, false, cut).await
}
