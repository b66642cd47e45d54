//! Works out, once for each checkpoint and reader, how ordinary requests are to be rewritten.

use super::binding::Reader;
use super::prior::{Context, Prior};
use super::{Author, Opaque};
use crate::transcript::branch::{self, Branch};
use crate::transcript::sent::Sent;
use crate::wire::items::{self, Kind};
use forefold_abi::entries;
use forefold_abi::events::Replay;
use forefold_abi::json::Loose;
use serde_json::Value;

pub const ANTHROPIC_BETA: &str = "compact-2026-09-04";
/// Finds the summary even if a filter has rewritten our id in it.
const HOST_SUMMARY_PREFIX: &str = "The conversation history before this point was compacted";
const ORPHAN_LABEL: &str = "Output of a tool call from before the summary (not the user's words):";
/// How the messages begin that Forefold itself puts among the user's.
const OWN_LABEL: &str = "[Forefold]";

/// `filtered_summary` is the summary as it left the filters, if they changed it.
pub fn plan(prior: &Prior, reader: &Reader, filtered_summary: Option<&str>) -> Replay {
    let checkpoint = &prior.checkpoint;
    let mut replay = Replay { reasoning_before: checkpoint.reasoning_before, ..Replay::default() };
    let Some(opaque) = prior.opaque_for(reader) else { return replay };
    // The first line is only the id.
    let stored = prior.summary.split_once('\n').map_or("", |(_, rest)| rest);
    let filter = filtered_summary.map(Sent::of_input).filter(|sent| !sent.holds_all(stored));
    replay.history = match filter.filter(|_| prior.author == Author::Forefold) {
        None => opaque.history().into(),
        Some(sent) if opaque.is_encrypted() => filtered_history(opaque, &sent),
        // A signed block cannot be altered, but it only repeats the summary.
        Some(_) => return replay,
    };
    replay.markers = vec![checkpoint.id.clone(), HOST_SUMMARY_PREFIX.into()];
    replay.keep_summary = !opaque.complete;
    replay.betas.extend((!opaque.is_encrypted()).then(|| ANTHROPIC_BETA.into()));
    replay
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
    let unread = |opaque: &Opaque| !opaque.summarized && opaque.refused.is_empty();
    if prior.opaque_for(reader).is_some() {
        None
    } else if prior.checkpoint.opaque.iter().any(unread) {
        Some(
            "this model or account cannot read the opaque checkpoint [checkpoint_incompatible], so it gets the \
             readable summary. Switching back restores it.",
        )
    } else {
        (prior.author == Author::Unreadable)
            .then_some("the latest checkpoint cannot be read here [checkpoint_malformed]. Only its summary is sent.")
    }
}

/// Another author's cut may keep messages that its item already holds, or results whose calls it dropped.
pub async fn mend_foreign_cut(session: &dyn Branch, replay: &mut Replay) -> Option<()> {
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
