//! Takes up a result that the session stored before a reload, a restart or a change of model.

use crate::call::Call;
use forefold_abi::asks::Ask;
use forefold_engine::checkpoint::{binding::Reader, prior::Context};
use forefold_engine::compact::{Prepared, kept::Kept};
use forefold_engine::reasons::Trigger;
use forefold_engine::schedule::Observation;
use forefold_engine::transcript::branch;
use serde::Deserialize;

/// Does nothing unless there is such a result for this model, and it is still valid.
pub async fn restore(call: &Call<'_>) -> Option<()> {
    let id = call.facts.kept.get(&call.facts.model.key())?;
    call.session.schedule.lock().wants_kept(id).then_some(())?;
    call.observe(Observation::KeptTried(id.clone()));
    let kept = Kept::deserialize(&branch::entry(&call.host, id).await?["data"]).ok()?;
    let tail = branch::tail_after(&call.host, &kept.leaf, &[]).await?;
    let context = Context::load(&call.host, Some(kept.leaf.clone()), &call.facts.notes).await?;
    let credential: Option<String> = call.host.ask(Ask::Credential).await;
    let terms = call.session.schedule.lock().terms(Trigger::Ahead);
    let prepared =
        Prepared::restore(&kept.result, &context, &Reader::new(&terms.model, credential.as_deref()), &terms)?;
    let tail_tokens = tail.iter().filter(|entry| entry.is_message()).map(|entry| entry.size.tokens()).sum();
    call.observe(Observation::Restored { kept: kept.into(), prepared: prepared.into(), tail_tokens });
    Some(())
}
