//! A new session made from this one: a checkpoint of the older part, and the rest as it was.

use crate::call::Call;
use crate::cold_start;
use crate::job::Record;
use forefold_abi::entries::Slot;
use forefold_abi::events::{Export, Usage};
use forefold_engine::checkpoint::prior::Context;
use forefold_engine::compact::Offer;
use forefold_engine::compact::order::{Need, Order};
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::schedule::Observation;
use forefold_engine::transcript::branch;
use serde_json::{Value, json};

/// It crosses the ABI as one message, which may have 128 MiB.
const MAX_EXPORT_BYTES: usize = 120 * 1024 * 1024;

pub struct Split {
    /// How many messages are to be compacted, and how many kept.
    pub counts: (usize, usize),
    /// The system prompt's entries, and the tail's messages.
    kept: Vec<Slot>,
    /// The tail's first entry.
    end: Option<String>,
    tokens_before: u64,
}

impl Split {
    /// `None` if there is nothing to drop.
    pub async fn find(call: &Call<'_>) -> Option<Self> {
        let context = Context::load(&call.host, None, &[]).await?;
        let keep = call.host_settings().keep_recent_tokens;
        let (older, tail) = context.slots.split_at(context.cut_keeping(keep));
        let count = |slots: &[Slot]| slots.iter().filter(|slot| slot.entry.is_message()).count();
        let is_system = |slot: &&Slot| slot.entry.kind == "system";
        let in_tail = tail.iter().filter(|slot| is_system(slot) || slot.entry.is_message());
        let tokens = branch::weigh(&context.slots);
        (count(older) > 0 && tokens > keep).then(|| Self {
            counts: (count(older), count(tail)),
            kept: older.iter().filter(is_system).chain(in_tail).cloned().collect(),
            end: tail.first().map(|slot| slot.entry.id.to_string()),
            tokens_before: context.summary_tokens + tokens,
        })
    }

    /// The caller has the user's consent to persisted history.
    pub async fn export(self, call: &Call<'_>) -> Result<Export, Failure> {
        let Self { counts: (dropped, kept), kept: slots, end, tokens_before } = self;
        check_size(slots.iter().map(|slot| slot.entry.size.bytes as usize).sum())?;
        let need = if cold_start::is_offline(call) { Need::MustFit } else { Need::Optional };
        let mut order = Order { trigger: Trigger::Recovery, end, need, ..Order::default() };
        let rendered = cold_start::render(call, &mut order).await?;
        let record = Record::begin(call, &order, None);
        let result = record.compact(order).await;
        let result = cold_start::check_unchanged(call.host, rendered).await.and(result);
        let prepared = result.inspect_err(|_| drop(call.observe(Observation::Wasted(record.usage()))))?;
        prepared.notices().iter().for_each(|notice| call.host.warn(notice));

        let made = prepared.compaction(Offer::default());
        let mut compaction = json!({
            "type": "compaction", "summary": made.summary, "tokensBefore": tokens_before,
            "details": made.details, "usage": record.usage(), "fromHook": true,
        });
        let mut entries = kept_entries(call, &slots).await.ok_or(Code::LocalCompactionFailed)?;
        if entries.first().is_some_and(|entry| entry["message"]["role"] == "system") {
            compaction["systemMessage"] = entries.remove(0)["message"].take();
        }
        entries.insert(0, compaction);
        check_size(entries.iter().map(|entry| entry.to_string().len()).sum())?;
        let model = &call.facts.model;
        if !model.id.is_empty() {
            entries.push(json!({ "type": "model_change", "provider": model.provider, "modelId": model.id }));
        }
        let level = call.facts.thinking_level.as_ref();
        entries.extend(level.map(|level| json!({ "type": "thinking_level_change", "thinkingLevel": level })));
        let tokens_after = prepared.floor() + branch::weigh(&slots);
        Ok(Export { entries, dropped, kept, tokens_before, tokens_after })
    }
}

fn check_size(bytes: usize) -> Result<(), Code> {
    if bytes > MAX_EXPORT_BYTES { Err(Code::ExportTooLarge) } else { Ok(()) }
}

/// The system prompt with its updates, and the tail.
async fn kept_entries(call: &Call<'_>, slots: &[Slot]) -> Option<Vec<Value>> {
    let mut entries = Vec::new();
    if let Some(boundary) = &call.facts.compaction {
        let system = branch::entry(&call.host, &boundary.entry_id).await?.get("systemMessage").cloned();
        entries.extend(system.map(|message| json!({ "type": "message", "message": message })));
    }
    branch::read(&call.host, &Vec::from_iter(slots), true, |_, entry| entries.push(entry)).await?;
    // Old usage would be billed twice, and would pass for the size of the new context.
    for usage in entries.iter_mut().filter_map(|entry| entry.pointer_mut("/message/usage")) {
        *usage = json!(Usage::default());
    }
    entries.iter().all(Value::is_object).then_some(entries)
}

/// The offline rescue. A failure is reported as a warning, with an empty export.
pub async fn rescue(call: &Call<'_>) -> Option<Export> {
    call.host.leave_thread().await;
    let result = match cold_start::consent(call, Trigger::Recovery).await {
        Ok(()) => Split::find(call).await?.export(call).await,
        Err(failure) => Err(failure),
    };
    Some(result.inspect_err(|failure| call.host.warn(&format!("the export failed {failure}."))).unwrap_or_default())
}
