//! Runs one route over the witness: whole if it fits, otherwise in pieces that each absorb the one before.

use super::failure::{Advice, Code, Failure};
use super::operation::Operation;
use super::routes::{Piece, Route};
use super::wire::{self, Kind};
use super::witness::{Item, Witness};
use serde_json::Value;
use std::time::Duration;

pub const MAX_ATTEMPTS: u32 = 8;
/// Above this, images are the likely reason for a refusal.
const HEAVY_BYTES: usize = 4 * 1024 * 1024;
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// A longer `Retry-After` ends the operation, and the back-off honours it instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MIN_PIECE_TOKENS: u64 = 500;
const MIN_TEXT_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub struct Plan {
    /// How many of the witness's items to compact.
    pub end: usize,
    /// The most estimated tokens of conversation in one request. `None` tries it whole.
    pub size: Option<u64>,
    /// The size to fall back to after a refusal.
    pub safe_size: u64,
    pub drop_images: bool,
    pub retries: u64,
    pub attempts: u32,
}

impl Plan {
    /// Makes the next request smaller than a refused one, which had these items.
    pub fn shrink(&mut self, witness: &Witness, refused: &[Item], status: Option<u16>) {
        let items = || refused.iter().map(|item| witness.value(item)).filter(|item| wire::is_conversation(item));
        if !self.drop_images && (status == Some(413) || witness.bytes > HEAVY_BYTES) && items().any(wire::has_images) {
            self.drop_images = true;
        } else {
            self.size = Some((wire::weigh_all(items()) * 3 / 5).min(self.safe_size));
        }
    }
}

pub struct Folded {
    pub piece: Piece,
    /// The size that fitted, if a larger one was refused.
    pub size: Option<u64>,
    pub shortened: bool,
}

/// Where each remaining piece would end.
fn piece_ends(items: &[Value], start: usize, size: u64) -> Vec<usize> {
    let (mut ends, mut from, mut filled) = (Vec::new(), start, 0);
    for end in wire::group_ends(items).into_iter().filter(|end| *end > start) {
        let weight = wire::weigh_all(items[from..end].iter().filter(|item| wire::is_conversation(item)));
        if filled > 0 && filled + weight > size {
            ends.push(from);
            filled = 0;
        }
        (from, filled) = (end, filled + weight);
    }
    ends.push(items.len());
    ends
}

/// One piece's items, made to fit. True if text had to go.
fn reduce(witness: &Witness, range: std::ops::Range<usize>, plan: &Plan) -> (Vec<Item>, bool) {
    let (mut max_text, mut drop_images) = (usize::MAX, plan.drop_images);
    loop {
        let reduced = |at: usize| {
            let original = &witness.items[at];
            if !wire::is_conversation(original) || (max_text == usize::MAX && !drop_images) {
                return Item::Witnessed(at);
            }
            let mut item = original.clone();
            wire::remove_images(&mut item);
            wire::shorten(&mut item, max_text);
            if item == *original { Item::Witnessed(at) } else { Item::New(item) }
        };
        let items: Vec<_> = range.clone().map(reduced).collect();
        let values = items.iter().map(|item| witness.value(item)).filter(|item| wire::is_conversation(item));
        match plan.size {
            Some(size) if wire::weigh_all(values) > size && max_text > MIN_TEXT_BYTES => {
                (max_text, drop_images) = ((max_text / 4 * 3).min(size as usize * 3), true);
            }
            _ => return (items, max_text != usize::MAX),
        }
    }
}

/// The prompt and tools, then what the earlier pieces came to, then this piece.
fn assemble(witness: &Witness, start: usize, carry: Option<Value>, piece: Vec<Item>) -> Vec<Item> {
    let head = witness.items.iter().take(start).take_while(|item| wire::kind(item) == Kind::Pinned).count();
    let later_pinned = (head..start).filter(|at| wire::kind(&witness.items[*at]) == Kind::Pinned);
    let carry = carry.map(Item::New);
    (0..head).map(Item::Witnessed).chain(carry).chain(later_pinned.map(Item::Witnessed)).chain(piece).collect()
}

/// Succeeds only once every item has been absorbed.
pub async fn fold(operation: &Operation<'_>, route: Route, mut plan: Plan) -> Result<Folded, Failure> {
    let witness = operation.witness;
    let items = &witness.items[..plan.end];
    let (mut start, mut carry, mut shortened, mut retries) = (0, None, false, 0_u32);
    let mut last_failure = Failure::from(Code::RemoteAttemptBudgetExhausted);
    for attempts_left in (1..=plan.attempts as usize).rev() {
        let ends = piece_ends(items, start, plan.size.unwrap_or(u64::MAX));
        if plan.size.is_some_and(|size| size < MIN_PIECE_TOKENS) {
            return Err(Code::SegmentationUnsupported.into());
        } else if ends.len() > attempts_left {
            return Err(Code::RemoteAttemptBudgetExhausted.into());
        }
        let (piece, lost_text) = reduce(witness, start..ends[0], &plan);
        let request = assemble(witness, start, carry.clone(), piece);
        operation.record.update(|row| row.attempts += 1);
        last_failure = match route.compact(operation, &request).await {
            Ok(mut piece) => {
                operation.record.update(|row| row.folds += 1);
                shortened |= lost_text;
                if ends.len() == 1 {
                    return Ok(Folded { piece, size: plan.size, shortened });
                }
                // Without the input that an endpoint echoes beside its item, which would make each piece larger.
                (start, carry) = (ends[0], piece.carry.pop());
                continue;
            }
            Err(failure) => failure,
        };
        if let Some(pause) = last_failure.retry_after.take_if(|pause| *pause <= LONGEST_PAUSE) {
            tokio::time::sleep(pause).await;
        }
        match last_failure.advice {
            Advice::Shrink => plan.shrink(witness, &request, last_failure.status),
            Advice::Retry if u64::from(retries) < plan.retries && last_failure.retry_after.is_none() => {
                tokio::time::sleep(FIRST_RETRY * (1 << retries)).await;
                retries += 1;
            }
            _ => break,
        }
    }
    Err(last_failure)
}
