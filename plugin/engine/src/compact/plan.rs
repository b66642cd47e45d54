//! Decides, before any request, what a compaction will cover and which routes it may use.

use super::fold::{Limits, MAX_ATTEMPTS};
use super::order::{Basis, Loadout, MIN_GAIN, Need, Order, Rung, Terms};
use super::source::Source;
use crate::checkpoint::{Author, Opaque};
use crate::reasons::{Code, Failure, Trigger};
use crate::route::Route;
use crate::transcript::branch;
use crate::wire::items::{self, Kind};
use forefold_abi::entries::Slot;
use serde_json::Value;

/// The share of the limit that one piece may fill. The rest is for the carried result, and for error in the estimate.
const PIECE_SHARE: f64 = 0.7;

#[derive(Debug)]
pub struct Plan {
    pub rungs: Vec<Rung>,
    pub wanted: Wanted,
    /// How many of the context's slots a provider's result covers.
    pub cut: usize,
    pub limits: Limits,
    /// The most estimated tokens in one piece of a transcript, which has no prompt or tools beside it.
    pub transcript_piece: u64,
    /// How many the digest covers, if it may stand alone.
    pub digest_cut: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wanted {
    AnyResult,
    /// An opaque item alone would leave out the user's focus, or leave a gap for the model that the session came from.
    Summary,
}

/// Estimated tokens of the prior checkpoint that a new one will not free. A rewritten summary may be shorter, so
/// they count only while there is no hurry.
fn kept_of_prior(source: &Source, order: &Order) -> u64 {
    if order.need == Need::Optional { source.prior_weight() } else { 0 }
}

/// The real tokens that would remain after even a perfect result.
pub fn floor(source: &Source, order: &Order, terms: &Terms) -> u64 {
    terms.real(source.witness.overhead() + kept_of_prior(source, order))
}

pub fn plan(source: &Source, order: &Order, terms: &Terms) -> Result<Plan, Failure> {
    let slots = &source.context.slots;
    let (overhead, weight) = (source.witness.overhead(), source.weight());
    let worthwhile = (weight - kept_of_prior(source, order)) as f64 >= (overhead + weight) as f64 * MIN_GAIN;
    let over_item = source.prior().opaque.iter().any(Opaque::is_irreplaceable);
    let may_layer = !over_item || terms.settings.layered_fallback || order.is_offline();
    let other_loadout = order.basis == Basis::Saved(Loadout::Differs);
    if !slots.iter().any(|slot| slot.entry.is_message()) || (!worthwhile && order.need == Need::Optional) {
        return Err(Code::NothingToFree.into());
    } else if source.context.prior.author == Author::Unreadable && order.need == Need::Optional {
        return Err(Code::CheckpointMalformed.into());
    } else if other_loadout && over_item {
        return Err(Code::LoadoutMismatch.into());
    } else if !may_layer && source.replayed().is_none() {
        return Err(Code::CheckpointIncompatible.into());
    }

    let is_whole = !source.witness.items.iter().any(Value::is_null);
    let allowed = |rung: &&Rung| {
        !order.is_offline()
            && match rung.route {
                route if route.is_native() => is_whole && !other_loadout,
                Route::Transcript => may_layer,
                _ => is_whole && may_layer,
            }
    };
    let mut rungs: Vec<_> = terms.rungs.iter().filter(allowed).copied().collect();
    let (cut, end) = cut(source, order, terms);
    let transcript_piece = terms.estimated((terms.limit as f64 * PIECE_SHARE) as u64);
    let safe_size = transcript_piece.saturating_sub(overhead);
    let mut limits = Limits { end, size: None, safe_size, drop_images: false, attempts: MAX_ATTEMPTS };
    if let Some(refusal) = order.basis.too_large() {
        limits.shrink(source.witness.items.iter(), source.witness.bytes, refusal);
    }
    // The user was promised one request.
    if order.trigger == Trigger::Recovery {
        rungs = rungs.first().map(|rung| Rung { retries: 0, piece: None, ..*rung }).into_iter().collect();
        limits.attempts = 1;
    }
    let digest_cut = (order.need > Need::Optional && may_layer).then(|| cut.min(digest_cut(source, order, terms)));
    Ok(Plan { rungs, wanted: wanted(source, order), cut, limits, transcript_piece, digest_cut })
}

fn wanted(source: &Source, order: &Order) -> Wanted {
    let begun_for = source.prior().narrative.as_ref().and_then(|narrative| narrative.begun_for.as_ref());
    let kept_for_another = begun_for.is_some_and(|kind| *kind != source.reader.kind());
    let needs_text = order.focus.is_some() || source.foreign_items().next().is_some() || kept_for_another;
    if needs_text { Wanted::Summary } else { Wanted::AnyResult }
}

/// Where the verbatim tail begins, as a slot and as an item of the witness.
fn cut(source: &Source, order: &Order, terms: &Terms) -> (usize, usize) {
    let (slots, items) = (&source.context.slots, &source.witness.items);
    let affordable = |(slot, _): &(usize, usize)| branch::weigh(&slots[*slot..]) < terms.limit / 2;
    let tail = match order.basis {
        basis if basis.too_large().is_some() => unanswered(slots, items).filter(affordable),
        // Some work must come before it.
        _ => source.recent.filter(|(slot, _)| slots[..*slot].iter().any(|slot| slot.entry.kind == "assistant")),
    };
    tail.unwrap_or((slots.len(), items.len()))
}

/// Where the input that the provider never answered begins.
fn unanswered(slots: &[Slot], items: &[Value]) -> Option<(usize, usize)> {
    // A failed reply is empty, and is not sent.
    let answered = |slot: &Slot| slot.entry.is_message() && !slot.entry.is_input() && slot.entry.size.tokens() > 0;
    let after_answer = slots.iter().rposition(|slot| answered(slot) || slot.entry.kind == "toolResult")? + 1;
    let slot = after_answer + slots[after_answer..].iter().position(|slot| slot.entry.is_input())?;
    let item = items.iter().rposition(|item| matches!(items::kind(item), Kind::Reply | Kind::ToolResult))?;
    // If a filter or an aborted reply has made the two disagree, it is safer to cover everything.
    let inputs = items[item..].iter().filter(|item| items::kind(item) == Kind::Input).count();
    (inputs == slots[slot..].iter().filter(|slot| slot.entry.is_input()).count()).then_some((slot, item + 1))
}

/// The digest is the lossiest rung, so it leaves the usual tail alone where it can.
fn digest_cut(source: &Source, order: &Order, terms: &Terms) -> usize {
    let slots = &source.context.slots;
    let roomy = source.context.cut_keeping(terms.estimated(terms.keep_recent.min(terms.limit / 4)));
    let has_own_tail = order.end.is_some() || order.is_offline();
    let frees_half = 2 * branch::weigh(&slots[roomy..]) < source.weight();
    if order.need < Need::MustShedTail && !has_own_tail && frees_half { roomy } else { slots.len() }
}

#[cfg(test)]
mod tests {
    use super::super::examples::{Arrange, Example, OVERFLOW};
    use super::*;
    use crate::route::Route::*;

    type Outcome = Result<(Vec<Route>, Wanted, usize, Option<u64>, Option<usize>), Code>;

    #[test]
    fn each_situation_gets_its_routes_cuts_and_piece_size() {
        use Wanted::AnyResult;
        let both = || vec![CompactionTrigger, Summary];
        let cases: [(&str, Arrange, Outcome); 13] = [
            ("ahead", |_| {}, Ok((both(), AnyResult, 21, None, None))),
            ("at the limit", |it| it.order.need = Need::MustFit, Ok((both(), AnyResult, 21, None, Some(17)))),
            ("tail refused", |it| it.order.need = Need::MustShedTail, Ok((both(), AnyResult, 21, None, Some(21)))),
            ("with a focus", |it| it.focus("tests"), Ok((both(), Wanted::Summary, 21, None, None))),
            ("over another's item", |it| it.over_item("gpt-5.5"), Ok((both(), Wanted::Summary, 21, None, None))),
            (
                "refused, with an unanswered prompt",
                |it| (it.order.basis, _) = (Basis::Refused(OVERFLOW), it.say("user", "Next.")),
                Ok((both(), AnyResult, 21, Some(6), None)),
            ),
            (
                "recovery",
                |it| it.order.trigger = Trigger::Recovery,
                Ok((vec![CompactionTrigger], AnyResult, 21, None, None)),
            ),
            (
                "other tools",
                |it| it.order.basis = Basis::Saved(Loadout::Differs),
                Ok((vec![Summary], AnyResult, 21, None, None)),
            ),
            (
                "other tools over an item",
                |it| (it.order.basis, _) = (Basis::Saved(Loadout::Differs), it.over_item("gpt-6")),
                Err(Code::LoadoutMismatch),
            ),
            (
                "no layering",
                |it| (it.order.need, ..) = (Need::MustFit, it.over_item("gpt-6"), it.forbid_layering()),
                Ok((vec![CompactionTrigger], AnyResult, 21, None, None)),
            ),
            (
                "no layering over another's item",
                |it| (_, _) = (it.over_item("gpt-5.5"), it.forbid_layering()),
                Err(Code::CheckpointIncompatible),
            ),
            ("a damaged checkpoint", |it| it.context.prior.author = Author::Unreadable, Err(Code::CheckpointMalformed)),
            ("a huge prompt", |it| it.system_prompt(400_000), Err(Code::NothingToFree)),
        ];
        for (name, arrange, expected) in cases {
            let (source, order, terms) = Example::arranged(arrange);
            let outcome = plan(&source, &order, &terms).map_err(|failure| failure.code).map(|plan| {
                let routes = plan.rungs.iter().map(|rung| rung.route).collect();
                (routes, plan.wanted, plan.cut, plan.limits.size.map(|size| size / 1000), plan.digest_cut)
            });
            assert_eq!(outcome, expected, "{name}");
        }
    }
}
