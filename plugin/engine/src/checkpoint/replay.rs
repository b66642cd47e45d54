//! Works out, once for each checkpoint and reader, how ordinary requests are to be rewritten.

use super::binding::Reader;
use super::prior::{Context, Prior};
use super::{Author, Opaque};
use crate::transcript::branch::{self, Branch};
use crate::transcript::sent::Sent;
use crate::wire::items::{self, Kind};
use forefold_abi::entries;
use forefold_abi::events::{Model, Replay};
use forefold_abi::json::Loose;
use serde_json::{Value, json};

pub const ANTHROPIC_BETA: &str = "compact-2026-09-04";
/// Finds the summary even if a filter has rewritten our id in it.
const HOST_SUMMARY_PREFIX: &str = "The conversation history before this point was compacted";
const ORPHAN_LABEL: &str = "Output of a tool call that is no longer shown (not the user's words):";
/// How the messages begin that Forefold itself puts among the user's.
const OWN_LABEL: &str = "[Forefold]";
const OUT_OF_PLACE: &str = "[Forefold] This note goes with the summary at the start. It is about the part of the \
    conversation that came before the messages above.\n\n";

/// `filtered_summary` is the summary as it left the filters, if they changed it.
pub fn plan(prior: &Prior, model: &Model, reader: &Reader, filtered_summary: Option<&str>) -> Replay {
    let checkpoint = &prior.checkpoint;
    let mut replay = Replay { reasoning_before: checkpoint.reasoning_before, ..Replay::default() };
    let Some(opaque) = prior.opaque_for(reader) else {
        if refuses_moved_thinking(model) {
            replay.reasoning_before = replay.reasoning_before.max(prior.time);
        }
        return replay;
    };
    // The first line is only the id.
    let stored = prior.summary.split_once('\n').map_or("", |(_, rest)| rest);
    let filter = filtered_summary.filter(|_| prior.author == Author::Forefold).map(Sent::of_input);
    let filter = filter.filter(|sent| !sent.holds_all(stored));
    replay.markers = vec![checkpoint.id.clone(), HOST_SUMMARY_PREFIX.into()];
    replay.keep_summary = !opaque.complete;
    if opaque.is_encrypted() {
        replay.history = filter.map_or_else(|| opaque.history().into(), |sent| filtered_history(opaque, &sent));
        if item_must_lead(model) {
            (replay.leading, replay.history) = replay.history.into_iter().partition(items::is_opaque);
        }
        return replay;
    }
    // The kept replies' thinking holds only if they follow Anthropic's block directly, so all else goes behind them.
    replay.summary_after = prior.time;
    let message = |text: &str| json!({ "role": "user", "content": [{ "type": "text", "text": text }] });
    if let Some(filtered) = filtered_summary.filter(|_| filter.is_some()) {
        // A signed block cannot be altered, but it only repeats the summary.
        (replay.leading, replay.keep_summary) = (vec![message(filtered)], false);
    } else {
        let words = opaque.history().iter().filter(|item| items::kind(item) == Kind::Input);
        replay.history =
            words.map(|item| message(&format!("{OUT_OF_PLACE}{}", items::text_of(&item["content"])))).collect();
        (replay.leading, replay.betas) = (opaque.result().cloned().into_iter().collect(), vec![ANTHROPIC_BETA.into()]);
    }
    replay
}

/// xAI reads its item only as the very first of the input, ahead of the system prompt.
pub fn item_must_lead(model: &Model) -> bool {
    model.provider == "xai"
}

/// From version 5, Claude's thinking is signed for the conversation before it, which a summary has replaced. Pi has
/// Anthropic itself drop such thinking, but a gateway refuses the request.
fn refuses_moved_thinking(model: &Model) -> bool {
    let version = model
        .id
        .split_once("claude")
        .and_then(|(_, rest)| rest.split(['-', '.']).find_map(|part| part.parse::<u8>().ok()));
    model.provider != "anthropic" && version.is_some_and(|major| major >= 5)
}

/// Stored history goes into a request after the filters, so its words get what their copy in the summary got.
fn filtered_history(opaque: &Opaque, sent: &Sent) -> Vec<Value> {
    let filtered = |item: &Value| match items::text_of(&item["content"]) {
        text if items::kind(item) != Kind::Input || (text.starts_with(OWN_LABEL) && !text.contains('\n')) => {
            Some(item.clone())
        }
        text => {
            Some(sent.words(&text)).filter(|words| !words.trim().is_empty()).map(|words| items::user_message(&words))
        }
    };
    opaque.history().iter().filter_map(filtered).collect()
}

/// What the user must be told when a request goes out with less than the checkpoint holds.
pub fn shortfall(prior: &Prior, reader: &Reader) -> Option<&'static str> {
    let unread = |opaque: &Opaque| !opaque.summarized && !opaque.retold && opaque.refused.is_empty();
    if prior.opaque_for(reader).is_some() {
        None
    } else if prior.checkpoint.opaque.iter().any(unread) {
        Some(
            "this model or account cannot read the encrypted checkpoint [checkpoint_incompatible], so it knows less. \
             Switching back restores it, and /forefold summary then puts it into words.",
        )
    } else {
        (prior.author == Author::Unreadable)
            .then_some("the latest checkpoint cannot be read here [checkpoint_malformed]. Only its summary is sent.")
    }
}

/// Another author's cut may keep messages that its item already holds. It, or a line of the file that cannot be read,
/// may leave results whose calls are gone.
pub async fn mend_start(session: &dyn Branch, replay: &mut Replay) -> Option<()> {
    let Context { slots, first_cut, .. } = Context::load(session, None, &[]).await?;
    let (absorbed, rest) = slots.split_at(if replay.history.is_empty() { 0 } else { first_cut });
    let absorbed: Vec<_> = absorbed.iter().filter(|slot| slot.entry.is_message()).collect();
    let timestamps = |entry| entries::messages(entry).into_iter().filter_map(|message| message["timestamp"].as_i64());
    branch::read(session, &absorbed, false, |_, entry| replay.absorbed.extend(timestamps(entry))).await?;
    let before_any_call = rest.iter().take_while(|slot| slot.entry.kind != "assistant");
    let orphans: Vec<_> = before_any_call.filter(|slot| slot.entry.kind == "toolResult").collect();
    let label = |entry: Value| (entry["message"].text("toolCallId").into(), ORPHAN_LABEL.into());
    branch::read(session, &orphans, false, |_, entry| replay.orphans.extend([label(entry)])).await
}
