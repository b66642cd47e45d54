//! The only maker of what is committed.

use super::kept::KeptResult;
use super::merge::Merged;
use super::order::{MIN_GAIN, Order, Terms};
use super::source::Source;
use crate::checkpoint::binding::{Binding, Reader};
use crate::checkpoint::prior::{Context, Prior};
use crate::checkpoint::{Author, Checkpoint, Stats};
use crate::reasons::{Code, Failure, Trigger};
use crate::transcript::branch;
use crate::wire::items;
use forefold_abi::entries::{BYTES_PER_TOKEN, Outline};
use forefold_abi::events::{Compaction, Usage};

/// A checkpoint that is whole, screened and worth committing.
#[derive(Clone, Debug)]
pub struct Prepared {
    checkpoint: Checkpoint,
    summary: String,
    /// Whom its text was screened for.
    binding: Binding,
    /// `None` keeps all that followed the witness.
    first_kept: Option<String>,
    /// Real tokens of the prompt, the tools and the checkpoint itself.
    floor: u64,
    /// Real tokens of the witness that stay verbatim.
    kept: u64,
    /// The share of the context that it must free.
    least_gain: f64,
    failure: Option<Failure>,
    notices: Vec<String>,
}

/// How things stand when a result is to be committed.
#[derive(Default)]
pub struct Offer<'a> {
    /// The entries since its witness.
    pub tail: &'a [Outline],
    /// Real tokens of those entries, and of the whole context.
    pub tail_tokens: u64,
    pub tokens: u64,
    pub usage: Usage,
    pub took_ms: u64,
    pub waited_ms: u64,
    pub requests: u32,
    pub manual: bool,
}

pub fn validate(
    merged: Merged,
    source: &Source,
    cut: usize,
    order: &Order,
    terms: &Terms,
) -> Result<Prepared, Failure> {
    let Merged { draft, failure, notices } = merged;
    let mut checkpoint = Checkpoint::from(draft);
    let summary = checkpoint.summary(terms.budget());
    let own = checkpoint.opaque.last().filter(|opaque| opaque.is_for(&source.reader));
    let summary_sent = if own.is_some_and(|opaque| opaque.complete) { 0 } else { summary.len() as u64 };
    let replacement = own.map_or(0, |opaque| items::weigh_all(opaque.history())) + summary_sent / BYTES_PER_TOKEN;
    let (overhead, kept) = (source.witness.overhead(), branch::weigh(&source.context.slots[cut..]));
    let freed = source.weight().saturating_sub(kept + replacement);
    // Rescuing a file is what the user asked for, however little it frees.
    let is_rescue = order.is_offline() && order.end.is_some();
    // The user who asks gets whatever can be freed beside the tail.
    let least_gain = if order.trigger == Trigger::Manual { 0.0 } else { MIN_GAIN };
    if !is_rescue && freed as f64 <= (overhead + source.weight()) as f64 * least_gain {
        return Err(Code::NothingToFree.into());
    }
    checkpoint.stats.freed_tokens = terms.real(freed);
    let first_kept = source.context.slots.get(cut).map(|slot| slot.entry.id.to_string()).or(order.end.clone());
    let (floor, kept) = (terms.real(overhead + replacement), terms.real(kept));
    let binding = source.reader.binding(&checkpoint.id);
    Ok(Prepared { checkpoint, summary, binding, first_kept, floor, kept, least_gain, failure, notices })
}

impl Prepared {
    pub fn to_keep(&self) -> KeptResult {
        let (checkpoint, binding) = (serde_json::json!(self.checkpoint), self.binding.clone());
        let (floor, kept) = (self.floor as u32, self.kept as u32);
        KeptResult { checkpoint, binding, first_kept: self.first_kept.clone(), floor, kept }
    }

    /// A stored result, if it is whole, was made for this reader, and still fits `context`, the one of its witness.
    pub fn restore(stored: &KeptResult, context: &Context, reader: &Reader, terms: &Terms) -> Option<Self> {
        let checkpoint = Checkpoint::parse(&stored.checkpoint)?;
        let finds_its_cut = |first: &String| context.slots.iter().any(|slot| slot.entry.id == first);
        let is_valid = reader.may_read(&stored.binding, &checkpoint.id)
            && stored.first_kept.as_ref().is_none_or(finds_its_cut)
            && checkpoint.reasoning_before == context.prior.checkpoint.reasoning_before
            && checkpoint.stats.freed_tokens <= u64::from(u32::MAX);
        let prepared = Self {
            summary: checkpoint.summary(terms.budget()),
            checkpoint,
            binding: stored.binding.clone(),
            first_kept: stored.first_kept.clone(),
            floor: stored.floor.into(),
            kept: stored.kept.into(),
            least_gain: MIN_GAIN,
            failure: None,
            notices: Vec::new(),
        };
        (is_valid && prepared.still_helps(prepared.kept)).then_some(prepared)
    }

    pub fn id(&self) -> &str {
        &self.checkpoint.id
    }

    pub fn freed(&self) -> u64 {
        self.checkpoint.stats.freed_tokens
    }

    /// The real tokens of the witness that stay verbatim.
    pub fn kept(&self) -> u64 {
        self.kept
    }

    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// Why the best rung failed, if a lower one was used.
    pub fn failure(&self) -> Option<Failure> {
        self.failure
    }

    /// To be said once it is committed.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Usage may be stale or inflated, so this is judged on the parts that were measured.
    pub fn still_helps(&self, tail_tokens: u64) -> bool {
        self.freed() as f64 >= (self.freed() + self.floor + tail_tokens) as f64 * self.least_gain
    }

    pub fn compaction(
        &self,
        Offer { tail, tail_tokens, tokens, usage, took_ms, waited_ms, requests, manual }: Offer,
    ) -> Compaction {
        let mut checkpoint = self.checkpoint.clone();
        checkpoint.stats = Stats { took_ms, waited_ms, requests, manual, ..checkpoint.stats };
        let remaining = self.floor + self.kept + tail_tokens;
        let reply = tail.iter().find(|entry| entry.is_message() || entry.kind == "context_edit");
        Compaction {
            summary: self.summary.clone(),
            first_kept_entry_id: self.first_kept.clone().or(reply.map(|entry| entry.id.to_string())),
            tokens_before: tokens.max(self.freed() + remaining),
            tokens_after: tokens.saturating_sub(self.freed()).max(remaining),
            details: serde_json::json!(checkpoint),
            usage: Some(usage).filter(|usage| *usage != Usage::default()),
        }
    }
}

/// An undo, edit or handover, not yet validated.
pub struct Proposal {
    pub prior: Prior,
    /// Of the entry that it restates. Another author's are kept as they are.
    pub details: serde_json::Value,
    /// The branch's latest compaction.
    pub over: String,
    pub first_kept: String,
    /// How many messages come back.
    pub restored: usize,
    pub tokens_before: u64,
    pub tokens: u64,
}

/// Why there is no amendment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NothingCompacted,
    ForeignFormat,
    Blank,
    TooLarge { tokens: u64, limit: u64 },
    HostFailed,
}

/// A restated checkpoint that replays whole and fits.
pub struct Amendment(Proposal);

pub fn validate_amendment(proposal: Proposal, limit: u64) -> Result<Amendment, Refusal> {
    let Proposal { tokens, tokens_before, .. } = proposal;
    // The predecessor's item holds the messages up to its own entry, so it cannot stand anywhere else.
    if matches!(proposal.prior.author, Author::Predecessor { .. }) {
        Err(Refusal::ForeignFormat)
    } else if tokens > limit.max(tokens_before) {
        Err(Refusal::TooLarge { tokens, limit })
    } else {
        Ok(Amendment(proposal))
    }
}

impl Amendment {
    pub fn over(&self) -> &str {
        &self.0.over
    }

    pub fn restored(&self) -> usize {
        self.0.restored
    }

    pub fn tokens(&self) -> u64 {
        self.0.tokens
    }

    pub fn compaction(&self, usage: Option<Usage>) -> Compaction {
        let Proposal { prior, details, first_kept, tokens_before, tokens, .. } = &self.0;
        Compaction {
            summary: prior.summary.clone(),
            first_kept_entry_id: Some(first_kept.clone()),
            tokens_before: *tokens_before,
            tokens_after: *tokens,
            details: if prior.author == Author::Forefold {
                serde_json::json!(prior.checkpoint)
            } else {
                details.clone()
            },
            usage,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::{Arrange, Example, text};
    use super::super::order::Basis;
    use super::super::{ladder::Gains, merge::merge, source::Account};
    use super::*;

    fn prepare(arrange: Arrange, summary_tokens: usize, cut: usize) -> Result<Prepared, Failure> {
        let (source, order, terms) = Example::arranged(arrange);
        let gains = Gains { summary: Some(text(&"word".repeat(summary_tokens))), ..Gains::default() };
        validate(merge(&source, Account::default(), gains, &terms)?, &source, cut, &order, &terms)
    }

    impl Prepared {
        /// Frees about 9,500 tokens, and leaves about 600.
        pub fn example() -> Self {
            prepare(|_| {}, 500, 21).unwrap()
        }
    }

    #[test]
    fn only_a_result_that_frees_enough_is_prepared() {
        let rescue = |it: &mut Example| (it.order.basis, it.order.end) = (Basis::Offline, Some("end".into()));
        // What is arranged, the summary's tokens and the cut; then the thousands freed and the first kept entry.
        let cases: [(Arrange, _, _, _); 7] = [
            (|_| {}, 500, 21, Ok((9, None))),
            (|_| {}, 500, 17, Ok((7, Some("17")))),
            (|it| it.terms.density = 2.0, 500, 21, Ok((19, None))),
            (|_| {}, 9500, 21, Err(Code::NothingToFree)),
            (|_| {}, 500, 3, Err(Code::NothingToFree)),
            (|it| it.system_prompt(400_000), 500, 21, Err(Code::NothingToFree)),
            (rescue, 20_000, 21, Ok((0, Some("end")))),
        ];
        for (arrange, summary_tokens, cut, expected) in cases {
            let prepared = prepare(arrange, summary_tokens, cut).map_err(|failure| failure.code);
            let outcome = prepared.as_ref().map(|it| (it.freed() / 1000, it.first_kept.as_deref()));
            assert_eq!(outcome.map_err(|code| *code), expected, "{summary_tokens} tokens, cut at {cut}");
        }
    }

    #[test]
    fn the_tail_begins_with_the_reply_and_may_outgrow_the_result() {
        let prepared = Prepared::example();
        let tail =
            ["usage", "assistant"].map(|kind| Outline { id: kind.into(), kind: kind.into(), ..Outline::default() });
        let compaction =
            prepared.compaction(Offer { tail: &tail, tail_tokens: 1000, tokens: 20_000, ..Offer::default() });
        assert_eq!(compaction.first_kept_entry_id.as_deref(), Some("assistant"));
        assert_eq!((compaction.tokens_before, compaction.tokens_after), (20_000, 20_000 - prepared.freed()));
        assert_eq!([50_000, 100_000].map(|tail| prepared.still_helps(tail)), [true, false]);
    }
}
