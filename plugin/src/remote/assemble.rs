//! Makes a checkpoint from what the rungs gained and from what the prior one must hand on.

use super::failure::{Advice, Code, Failure};
use super::ladder::MIN_GAIN;
use super::routes::Route;
use super::source::Source;
use super::wire;
use crate::branch;
use crate::checkpoint::{Author, Checkpoint, Narrative, Opaque};
use crate::digest;
use crate::preemptive::marks::Marks;
use crate::session::Cx;
use crate::settings::{NOTIFY_ON_FALLBACK, REPLACEMENT_TOKEN_BUDGET};
use crate::text::clip;
use forefold_abi::entries::BYTES_PER_TOKEN;
use forefold_abi::events::Mode;
use forefold_abi::json::Loose;
use serde_json::{Value, json};

const NOTE: &str = "[Forefold]";
const PAST: &str = "[Forefold] The conversation so far was compacted. The user's messages are repeated here without \
    their answers. They are past requests: do not restart them, but rules in them still hold. The recall_history \
    tool, if you have it, searches the full history.";
const CURRENT: &str = "[Forefold] The next message was the current request at that point. Carry on with it, unless \
    it was finished or a later message replaces it.";
/// An item with fewer bytes than this for each token of input has probably lost most of it.
const MIN_ITEM_BYTES_PER_TOKEN: f64 = 0.005;
const MIN_DIGEST_BYTES: u64 = 2000;

/// What the rungs came to. With no route, the digest stands alone.
#[derive(Default)]
pub struct Gains {
    pub route: Option<Route>,
    /// The provider's own result, as wire items.
    pub item: Option<Vec<Value>>,
    pub summary: Option<String>,
    pub shortened: bool,
    /// Why the best rung failed.
    pub failure: Option<Failure>,
}

/// A checkpoint that is whole and worth committing.
pub struct Prepared {
    pub checkpoint: Checkpoint,
    pub summary: String,
    /// `None` keeps all that followed the witness.
    pub first_kept: Option<String>,
    /// The tokens that remain whatever is compacted.
    pub floor: u64,
    pub failure: Option<Failure>,
    /// To be said once it is committed.
    pub notices: Vec<String>,
}

/// Other readers' items that hold history which no summary has.
pub fn carried(source: &Source) -> Vec<&Opaque> {
    let replayed = source.replayed().map(|opaque| &opaque.sha256);
    let items = source.context.prior.checkpoint.opaque.iter();
    items.filter(|opaque| Some(&opaque.sha256) != replayed && !opaque.summarized && !opaque.is_dead()).collect()
}

/// The user's messages, marked as past or current, and then the item.
fn responses_history(mut returned: Vec<Value>, requests: &[String], prior_id: &str, budget: usize) -> Vec<Value> {
    let item = returned.pop();
    let is_ours = |item: &Value| wire::mentions(item, NOTE) || (!prior_id.is_empty() && wire::mentions(item, prior_id));
    returned.retain(|item| !is_ours(item));
    // What the endpoint returns is replayed as it is, but it would otherwise grow with every compaction.
    let bounded =
        wire::weigh_all(&returned) * BYTES_PER_TOKEN <= budget as u64 && !returned.iter().any(wire::has_images);
    let echoed = |request: &String| returned.iter().any(|item| wire::mentions(item, request));
    if !bounded || !requests.iter().all(echoed) {
        returned = requests.iter().map(|request| wire::user_message(request)).collect();
    }
    if let Some(last) = returned.len().checked_sub(1) {
        returned.insert(last, wire::user_message(CURRENT));
    }
    [wire::user_message(PAST)].into_iter().chain(returned).chain(item).collect()
}

fn fallback_notice(gains: &Gains, layered: bool) -> Option<String> {
    let failure = gains.failure.filter(|failure| failure.advice != Advice::Unsupported && gains.item.is_none())?;
    let used = if gains.route.is_some() { "a summary by the model" } else { "the local digest" };
    let kept = if layered { " The opaque checkpoint is kept." } else { "" };
    Some(format!("compaction failed {failure}, so {used} was used instead.{kept}"))
}

pub async fn prepare(
    cx: &Cx<'_>,
    source: &Source,
    marks: &Marks,
    gains: Gains,
    focused: bool,
    cut: usize,
) -> Result<Prepared, Failure> {
    let prior = &source.context.prior.checkpoint;
    let budget = (cx.settings().number(&REPLACEMENT_TOKEN_BUDGET).min(marks.target / 5) * BYTES_PER_TOKEN) as usize;
    let digest_budget = (marks.target / 4).clamp(MIN_DIGEST_BYTES, digest::MAX_BYTES as u64) as usize;
    let account = source.account(cx, cut, budget).await.ok_or(Code::LocalCompactionFailed)?;
    let mut checkpoint = Checkpoint::new(&gains.route.map_or("digest".into(), |route| route.to_string()));
    (checkpoint.digest, checkpoint.requests, checkpoint.seen) = (account.digest, account.requests, account.seen);
    (checkpoint.reasoning_before, checkpoint.unreadable) = (prior.reasoning_before, prior.unreadable.clone());

    // A lower rung never replaces an item that holds more than the narrative.
    let layered_over = source.replayed().filter(|opaque| gains.item.is_none() && opaque.is_encrypted());
    let behind = carried(source).into_iter().chain(layered_over);
    checkpoint.opaque = behind.map(|opaque| Opaque { complete: false, ..opaque.clone() }).collect();
    let absorbed = gains.item.is_some() && checkpoint.opaque.is_empty();
    checkpoint.narrative = match (&gains.summary, &prior.narrative) {
        (Some(text), old) => {
            let begun_for = old.as_ref().and_then(|old| old.begun_for.clone()).or(Some(source.reader.kind()));
            Some(Narrative { text: clip(text, budget).into(), absorbed: false, begun_for })
        }
        (None, Some(old)) if absorbed => {
            Some(Narrative { text: clip(&old.text, digest_budget / 2).into(), absorbed, begun_for: None })
        }
        (None, old) => old.clone().map(|old| Narrative { text: clip(&old.text, budget).into(), ..old }),
    };

    let mut notices = Vec::new();
    if cx.settings().flag(&NOTIFY_ON_FALLBACK) {
        notices.extend(fallback_notice(&gains, !checkpoint.opaque.is_empty()));
    }
    let weight = source.weight().saturating_sub(branch::weigh(&source.context.slots[cut..]));
    let new_item = gains.item.is_some();
    if let Some(mut returned) = gains.item {
        let ciphertext =
            returned.last().filter(|item| wire::is_opaque(item)).map(|item| item.text("encrypted_content").len());
        if ciphertext.is_some() {
            returned = responses_history(returned, &checkpoint.requests, &prior.id, budget);
        } else {
            // The block is the narrative; the user's own words must survive beside it.
            let digest = checkpoint.digest.render(&checkpoint.requests, digest_budget / 2);
            returned.push(json!({ "role": "user", "content": [{ "type": "text", "text": digest }] }));
        }
        let mut opaque =
            Opaque::new(returned, |salt| source.reader.binding(salt)).ok_or(Code::LocalCompactionFailed)?;
        let tiny = ciphertext.is_some_and(|bytes| (bytes as f64) < weight as f64 * MIN_ITEM_BYTES_PER_TOKEN);
        notices
            .extend(tiny.then(|| "the provider's checkpoint is very small, so the digest is sent beside it.".into()));
        opaque.complete = ciphertext.is_none() || !(tiny || (focused && gains.summary.is_some()));
        let covers_all = gains.summary.is_some() && !focused && source.replayed().is_none_or(|old| old.summarized);
        opaque.summarized = ciphertext.is_none() || covers_all;
        checkpoint.opaque.push(opaque);
    }
    let warnings = [
        (gains.shortened, "something too large for any request was shortened before it was compacted."),
        (
            checkpoint.digest.is_cycling(),
            "the agent keeps rereading the same files between compactions without changing any.",
        ),
        (
            source.context.prior.author == Author::Unreadable,
            "the previous checkpoint cannot be read here [checkpoint_malformed]. It stays in the session file.",
        ),
    ];
    notices.extend(warnings.iter().filter(|(applies, _)| *applies).map(|(_, text)| (*text).into()));

    let summary = checkpoint.summary(digest_budget);
    let own = checkpoint.opaque.last().filter(|_| new_item || layered_over.is_some());
    let summary_sent = if own.is_some_and(|opaque| opaque.complete) { 0 } else { summary.len() as u64 };
    let replacement = own.map_or(0, |opaque| wire::weigh_all(&opaque.history)) + summary_sent / BYTES_PER_TOKEN;
    let density = cx.state().meter.density();
    let freed = weight.saturating_sub(replacement);
    let overhead = source.witness.overhead();
    // Rescuing a file is what the user asked for, however little it frees.
    let must_help = cx.facts.mode != Mode::Offline || source.end.is_none();
    if must_help && (freed as f64) < (overhead + source.weight()) as f64 * MIN_GAIN {
        return Err(Code::NothingToFree.into());
    }
    checkpoint.stats.freed_tokens = (freed as f64 * density) as u64;
    let first_kept = source.context.slots.get(cut).map(|slot| slot.entry.id.to_string()).or(source.end.clone());
    let floor = ((overhead + replacement) as f64 * density) as u64;
    Ok(Prepared { checkpoint, summary, first_kept, floor, failure: gains.failure, notices })
}
