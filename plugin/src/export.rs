//! A new session made from this one: a checkpoint of the older part, and the rest as it was.

use crate::branch;
use crate::diagnostics::Trigger;
use crate::preemptive::threshold::Threshold;
use crate::remote::failure::{Code, Failure};
use crate::remote::job::{self, Phase};
use crate::remote::{cold_start, ladder::Order, source::Context};
use crate::session::Cx;
use forefold_abi::entries::Slot;
use forefold_abi::events::{Export, Mode, Usage};
use serde_json::{Value, json};

pub struct Split {
    context: Context,
    cut: usize,
}

impl Split {
    /// `None` if there is nothing to drop.
    pub async fn find(cx: &Cx<'_>) -> Option<Self> {
        let context = Context::load(cx, None).await?;
        let keep = Threshold::of(&cx.facts).keep_recent;
        let split = Self { cut: context.cut_keeping(keep), context };
        (split.counts().0 > 0 && branch::weigh(&split.context.slots) > keep).then_some(split)
    }

    /// The messages to compact, and those to keep.
    pub fn counts(&self) -> (usize, usize) {
        let count = |slots: &[Slot]| slots.iter().filter(|slot| slot.entry.is_message()).count();
        (count(&self.context.slots[..self.cut]), count(&self.context.slots[self.cut..]))
    }

    /// The caller has the user's consent to persisted history.
    pub async fn export(&self, cx: &Cx<'_>) -> Result<Export, Failure> {
        let Context { slots, summary_tokens, .. } = &self.context;
        let end = slots.get(self.cut).map(|slot| slot.entry.id.to_string());
        let last_resort = cx.facts.mode == Mode::Offline;
        let mut order = Order { trigger: Trigger::Recovery, end, last_resort, ..Order::default() };
        let loadout = cold_start::render(cx, &mut order).await?;
        cx.state().jobs.discard();
        job::start(cx, order).ok_or(Code::PreparationBranchChanged)?.await?;
        cold_start::check_unchanged(cx, loadout).await?;
        let Phase::Ready(prepared) = cx.state().jobs.phase() else { return Err(Code::PreparationBranchChanged.into()) };
        let usage = cx.state().jobs.take_usage();
        prepared.notices.iter().for_each(|notice| cx.warn(notice));

        let tokens_before = summary_tokens + branch::weigh(slots);
        let mut compaction = json!({
            "type": "compaction", "summary": prepared.summary, "tokensBefore": tokens_before,
            "details": prepared.checkpoint, "usage": usage, "fromHook": true,
        });
        let mut entries = self.kept_entries(cx).await.ok_or(Code::LocalCompactionFailed)?;
        if entries.first().is_some_and(|entry| entry["message"]["role"] == "system") {
            compaction["systemMessage"] = entries.remove(0)["message"].take();
        }
        entries.insert(0, compaction);
        let model = &cx.facts.model;
        if !model.id.is_empty() {
            entries.push(json!({ "type": "model_change", "provider": model.provider, "modelId": model.id }));
        }
        let level = cx.facts.thinking_level.as_ref();
        entries.extend(level.map(|level| json!({ "type": "thinking_level_change", "thinkingLevel": level })));
        let (dropped, kept) = self.counts();
        let tokens_after = prepared.floor + branch::weigh(&slots[self.cut..]);
        Ok(Export { entries, dropped, kept, tokens_before, tokens_after })
    }

    /// The system prompt with its updates, and the tail.
    async fn kept_entries(&self, cx: &Cx<'_>) -> Option<Vec<Value>> {
        let mut entries = Vec::new();
        if let Some(boundary) = &cx.facts.compaction {
            let system = branch::entry(cx, &boundary.entry_id).await?.get("systemMessage").cloned();
            entries.extend(system.map(|message| json!({ "type": "message", "message": message })));
        }
        let is_kept =
            |(at, slot): &(usize, &Slot)| slot.entry.kind == "system" || (*at >= self.cut && slot.entry.is_message());
        let kept: Vec<_> = self.context.slots.iter().enumerate().filter(is_kept).map(|(_, slot)| slot).collect();
        branch::read(cx, &kept, true, |_, entry| entries.push(entry)).await?;
        // Old usage would be billed twice, and would pass for the size of the new context.
        for usage in entries.iter_mut().filter_map(|entry| entry.pointer_mut("/message/usage")) {
            *usage = json!(Usage::default());
        }
        entries.iter().all(Value::is_object).then_some(entries)
    }
}

/// The offline rescue. A failure is reported as a warning, with an empty export.
pub async fn rescue(cx: &Cx<'_>) -> Option<Export> {
    cx.host.leave_host_thread().await;
    let result = match cold_start::consent(cx, false).await {
        Ok(()) => Split::find(cx).await?.export(cx).await,
        Err(failure) => Err(failure),
    };
    Some(result.inspect_err(|failure| cx.warn(&format!("the export failed {failure}."))).unwrap_or_default())
}
