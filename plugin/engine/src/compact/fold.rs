//! Runs one route over the witness: whole if it fits, otherwise in pieces that each absorb the one before.

use super::operation::{Item, Operation, Piece};
use super::ports::Progress;
use super::routes;
use crate::reasons::{Advice, Code, Failure};
use crate::route::Route;
use crate::wire::items::{self, Kind};
use crate::wire::witness::Witness;
use serde_json::Value;
use std::time::Duration;

pub const MAX_ATTEMPTS: u32 = 8;
/// Above this, images are the likely reason for a refusal.
const HEAVY_BYTES: usize = 4 * 1024 * 1024;
/// Far above a full window of text. A larger request is not sent, but treated as if it had been refused for its size.
const MAX_REQUEST_BYTES: usize = 64 * 1024 * 1024;
const MAX_PIECE_BYTES: usize = 32 * 1024 * 1024;
const FIRST_RETRY: Duration = Duration::from_millis(200);
/// A longer `Retry-After` ends the operation, and the back-off honours it instead.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MIN_PIECE_TOKENS: u64 = 500;
const MIN_TEXT_BYTES: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many of the witness's items to compact.
    pub end: usize,
    /// The most estimated tokens of conversation in one request. `None` tries it whole.
    pub size: Option<u64>,
    /// The size to fall back to after a refusal.
    pub safe_size: u64,
    pub drop_images: bool,
    pub attempts: u32,
}

impl Limits {
    /// Makes the next request smaller than a refused one, which had these items of a witness of this many bytes.
    pub fn shrink<'a>(&mut self, refused: impl Iterator<Item = &'a Value> + Clone, bytes: usize, refusal: Failure) {
        let conversation = refused.filter(|item| items::is_conversation(item));
        let heavy = refusal.is_by_bytes() || bytes > HEAVY_BYTES;
        if !self.drop_images && heavy && conversation.clone().any(items::has_images) {
            self.drop_images = true;
        } else {
            self.size = Some((items::weigh_all(conversation) * 3 / 5).min(self.safe_size));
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
    for end in items::group_ends(items).into_iter().filter(|end| *end > start) {
        let weight = items::weigh_all(items[from..end].iter().filter(|item| items::is_conversation(item)));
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
fn reduce(operation: &Operation, range: std::ops::Range<usize>, limits: &Limits) -> (Vec<Item>, bool) {
    let (mut max_text, mut drop_images) = (usize::MAX, limits.drop_images);
    loop {
        let reduced = |at: usize| {
            let original = &operation.witness.items[at];
            if !items::is_conversation(original) || (max_text == usize::MAX && !drop_images) {
                return Item::Witnessed(at);
            }
            let mut item = original.clone();
            items::remove_images(&mut item);
            items::shorten(&mut item, max_text);
            if item == *original { Item::Witnessed(at) } else { Item::New(item) }
        };
        let piece: Vec<_> = range.clone().map(reduced).collect();
        let values = piece.iter().map(|item| operation.value(item)).filter(|item| items::is_conversation(item));
        match limits.size {
            Some(size) if items::weigh_all(values) > size && max_text > MIN_TEXT_BYTES => {
                (max_text, drop_images) = ((max_text / 4 * 3).min(size as usize * 3), true);
            }
            _ => return (piece, max_text != usize::MAX),
        }
    }
}

/// A request that stops short of the witness's end has lost its cache mark, without which it would find no prefix.
fn mark_end_for_cache(operation: &Operation, piece: &mut [Item]) {
    let left_out = &operation.witness.items[piece.len()..];
    if let Some(last) = piece.iter_mut().rfind(|item| items::is_conversation(operation.value(item)))
        && let Some(marked) = left_out.iter().find_map(|later| items::with_cache_mark_of(operation.value(last), later))
    {
        *last = Item::New(marked);
    }
}

/// The prompt and tools, then what the earlier pieces came to, then this piece.
fn assemble(witness: &Witness, start: usize, carry: &[Value], piece: Vec<Item>) -> Vec<Item> {
    let head = witness.items.iter().take(start).take_while(|item| items::kind(item) == Kind::Pinned).count();
    let later_pinned = (head..start).filter(|at| items::kind(&witness.items[*at]) == Kind::Pinned);
    let carry = carry.iter().cloned().map(Item::New);
    (0..head).map(Item::Witnessed).chain(carry).chain(later_pinned.map(Item::Witnessed)).chain(piece).collect()
}

fn exceeds_cap(operation: &Operation, request: &[Item], is_whole: bool) -> bool {
    let cap = if is_whole { MAX_REQUEST_BYTES } else { MAX_PIECE_BYTES };
    operation.witness.bytes > cap
        && request.iter().map(|item| operation.value(item).to_string().len()).sum::<usize>() > cap
}

/// Succeeds only once every item has been absorbed.
pub async fn fold(
    operation: &Operation<'_>,
    route: Route,
    mut limits: Limits,
    retries: u32,
) -> Result<Folded, Failure> {
    let witness = operation.witness;
    let (mut start, mut carry, mut shortened, mut retried) = (0, Vec::new(), false, 0);
    let mut last_failure = Failure::from(Code::RemoteAttemptBudgetExhausted);
    for attempts_left in (1..=limits.attempts as usize).rev() {
        let ends = piece_ends(&witness.items[..limits.end], start, limits.size.unwrap_or(u64::MAX));
        if limits.size.is_some_and(|size| size < MIN_PIECE_TOKENS) {
            return Err(Code::SegmentationUnsupported.into());
        } else if ends.len() > attempts_left {
            return Err(Code::RemoteAttemptBudgetExhausted.into());
        }
        let (mut piece, lost_text) = reduce(operation, start..ends[0], &limits);
        if start == 0 && limits.size.is_none() {
            mark_end_for_cache(operation, &mut piece);
        }
        let request = assemble(witness, start, &carry, piece);
        if exceeds_cap(operation, &request, ends.len() == 1 && start == 0) {
            last_failure = Code::RemoteContextWindowExceeded.into();
            limits.shrink(request.iter().map(|item| operation.value(item)), witness.bytes, last_failure);
            continue;
        }
        operation.observer.note(Progress::Requesting);
        last_failure = match routes::compact(route, operation, &request).await {
            Ok(piece) => {
                operation.observer.note(Progress::Folded);
                shortened |= lost_text;
                if ends.len() == 1 {
                    return Ok(Folded { piece, size: limits.size, shortened });
                }
                (start, carry) = (ends[0], routes::carry(route, operation, piece).await?);
                continue;
            }
            Err(failure) => failure,
        };
        if let Some(pause) = last_failure.retry_after.take_if(|pause| *pause <= LONGEST_PAUSE) {
            tokio::time::sleep(pause).await;
        }
        match last_failure.advice {
            Advice::Shrink => {
                limits.shrink(request.iter().map(|item| operation.value(item)), witness.bytes, last_failure)
            }
            Advice::Retry | Advice::Busy if retried < retries && last_failure.retry_after.is_none() => {
                tokio::time::sleep(FIRST_RETRY * (1 << retried)).await;
                retried += 1;
            }
            _ => break,
        }
    }
    Err(last_failure)
}

#[cfg(test)]
mod tests {
    use super::super::order::Terms;
    use super::super::ports::{Observer, Pending, Provider, Response};
    use super::*;
    use forefold_abi::asks::{Carried, Completion, Endpoint, Sending};
    use futures_util::future::{FutureExt, ready};
    use serde_json::json;
    use std::collections::BTreeMap;
    use std::sync::Mutex;

    /// Takes note of each request's size, and fails it.
    #[derive(Default)]
    struct Scale(Mutex<Vec<usize>>);

    fn fail<'a, T: Send + 'a>() -> Pending<'a, T> {
        ready(Err(Code::HostFailed.into())).boxed()
    }

    impl Observer for Scale {
        fn note(&self, _: Progress) {}
    }

    impl Provider for Scale {
        fn now(&self) -> u64 {
            0
        }
        fn endpoint(&self, _: Value) -> Pending<'_, Endpoint> {
            ready(Ok(Endpoint { url: "/responses".into(), ..Endpoint::default() })).boxed()
        }
        fn post(&self, _: Endpoint, json: Vec<u8>) -> Pending<'_, Response> {
            self.0.lock().unwrap().push(json.len());
            fail()
        }
        fn render(&self, _: Vec<Value>) -> Pending<'_, Vec<Value>> {
            fail()
        }
        fn carry(&self, _: Vec<Value>, _: BTreeMap<String, u64>, _: Sending) -> Pending<'_, Carried> {
            fail()
        }
        fn complete(&self, _: Completion, _: Sending) -> Pending<'_, Carried> {
            fail()
        }
    }

    /// The size of each request that goes out for these items.
    async fn sent(items: Vec<Value>, size: Option<u64>) -> Vec<usize> {
        let limits = Limits { end: items.len(), size, safe_size: 10_000, drop_images: false, attempts: MAX_ATTEMPTS };
        let (fields, bytes) = (json!({ "input": [] }), items.iter().map(|item| item.to_string().len()).sum());
        let witness = Witness { fields, pointer: Some("/input".into()), items, bytes, ..Witness::default() };
        let (terms, scale) = (Terms::default(), Scale::default());
        fold(&Operation::plain(&witness, &terms, &scale, &scale), Route::CompactionTrigger, limits, 0).await.ok();
        scale.0.into_inner().unwrap()
    }

    fn image(bytes: usize) -> Value {
        json!({ "role": "user", "content": [{ "type": "input_image", "image_url": "A".repeat(bytes) }] })
    }

    #[tokio::test]
    async fn a_request_over_the_cap_goes_without_its_images() {
        assert!(matches!(sent(vec![image(MAX_REQUEST_BYTES)], None).await[..], [..1000]));
    }

    #[tokio::test]
    async fn a_piece_has_a_lower_cap_than_a_whole_request() {
        let items = vec![image(MAX_PIECE_BYTES), items::user_message(&"word ".repeat(8000))];
        assert!(sent(items.clone(), None).await[0] > MAX_PIECE_BYTES);
        assert!(sent(items, Some(10_000)).await[0] < MAX_PIECE_BYTES);
    }
}
