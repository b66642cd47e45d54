//! Works out, once for each checkpoint and reader, how ordinary requests are to be rewritten.

use super::routes::ANTHROPIC_BETA;
use super::source::Context;
use crate::branch;
use crate::checkpoint::binding::Reader;
use crate::checkpoint::{Author, Prior};
use crate::session::Cx;
use forefold_abi::entries;
use forefold_abi::events::Replay;
use forefold_abi::json::Loose;
use serde_json::Value;

/// Finds the summary even if a filter has rewritten our id in it.
const HOST_SUMMARY_PREFIX: &str = "The conversation history before this point was compacted";
const ORPHAN_LABEL: &str = "Output of a tool call from before the summary (not the user's words):";

pub async fn prior(cx: &Cx<'_>) -> Prior {
    let entry = match &cx.facts.compaction {
        Some(boundary) => branch::entry(cx, &boundary.entry_id).await,
        None => None,
    };
    Prior::read(&entry.unwrap_or_default(), &cx.facts.notes)
}

pub async fn plan(cx: &Cx<'_>, credential: Option<&str>) -> Replay {
    let prior = prior(cx).await;
    let reader = Reader::new(&cx.facts.model, credential);
    cx.state().jobs.reader = Some(reader.clone());
    let checkpoint = &prior.checkpoint;
    let mut replay = Replay { reasoning_before: checkpoint.reasoning_before, ..Replay::default() };
    if cx.facts.rival && matches!(prior.author, Author::Predecessor { .. }) {
        return replay;
    }
    if let Some(opaque) = prior.opaque_for(&reader) {
        replay.markers = vec![checkpoint.id.clone(), HOST_SUMMARY_PREFIX.into()];
        (replay.history, replay.keep_summary) = (opaque.history.clone(), !opaque.complete);
        replay.betas.extend((!opaque.is_encrypted()).then(|| ANTHROPIC_BETA.into()));
    } else if checkpoint.opaque.iter().any(|opaque| !opaque.summarized && opaque.refused.is_empty()) {
        cx.warn_once(
            "this model or account cannot read the opaque checkpoint [checkpoint_incompatible], so it gets the \
             readable summary. Switching back restores it.",
        );
    } else if prior.author == Author::Unreadable {
        cx.warn_once("the latest checkpoint cannot be read here [checkpoint_malformed]. Only its summary is sent.");
    }
    match prior.author {
        Author::Forefold => {
            let meter = &mut cx.state().meter;
            meter.latency_ms = meter.latency_ms.max(checkpoint.stats.took_ms);
        }
        _ if cx.facts.compaction.is_some() => mend_foreign_cut(cx, &mut replay).await.unwrap_or_default(),
        _ => {}
    }
    replay
}

/// Another author's cut may keep messages that its item already holds, or results whose calls it dropped.
async fn mend_foreign_cut(cx: &Cx<'_>, replay: &mut Replay) -> Option<()> {
    let Context { slots, first_cut, .. } = Context::load(cx, None).await?;
    let (absorbed, rest) = slots.split_at(if replay.history.is_empty() { 0 } else { first_cut });
    let absorbed: Vec<_> = absorbed.iter().filter(|slot| slot.entry.is_message()).collect();
    let timestamps = |entry| entries::messages(entry).into_iter().filter_map(|message| message["timestamp"].as_i64());
    branch::read(cx, &absorbed, false, |_, entry| replay.absorbed.extend(timestamps(entry))).await?;
    let before_any_call = rest.iter().take_while(|slot| slot.entry.kind != "assistant");
    let orphans: Vec<_> = before_any_call.filter(|slot| slot.entry.kind == "toolResult").collect();
    let label = |entry: Value| (entry["message"].text("toolCallId").into(), ORPHAN_LABEL.into());
    branch::read(cx, &orphans, false, |_, entry| replay.orphans.extend([label(entry)])).await
}
