//! `/forefold edit` and `undo`.

use crate::call::Call;
use forefold_abi::asks::Ask;
use forefold_abi::events::Usage;
use forefold_engine::checkpoint::Opaque;
use forefold_engine::compact::Amendment;
use forefold_engine::compact::amend::{Compacted, Refusal};
use forefold_engine::reasons::Trigger;
use forefold_engine::schedule::Observation;
use forefold_engine::text::grouped;
use forefold_engine::transcript::screen::Screened;

pub async fn load(call: &Call<'_>) -> Result<Compacted, Refusal> {
    let (terms, measured) = {
        let schedule = call.session.schedule.lock();
        (schedule.terms(Trigger::Manual), schedule.measured_tokens())
    };
    let reader = call.reader();
    call.host.leave_thread().await;
    Compacted::load(&call.host, &call.facts.notes, terms, reader, measured).await
}

pub async fn append(call: &Call<'_>, amendment: &Amendment, usage: Option<Usage>) -> Result<(), Refusal> {
    let ask = Ask::Amend { compaction: amendment.compaction(usage), over: amendment.over().into() };
    call.host.ask::<bool>(ask).await.filter(|appended| *appended).ok_or(Refusal::HostFailed)?;
    call.observe(Observation::Amended { restored: (amendment.restored() > 0).then(|| amendment.tokens()) });
    Ok(())
}

pub fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::NothingCompacted => "no history of this session is compacted.".into(),
        Refusal::ForeignFormat => "that checkpoint is in a format that Forefold cannot write.".into(),
        Refusal::Blank => "the summary cannot be empty. It has not been changed.".into(),
        Refusal::TooLarge { tokens, limit } => format!(
            "that would not fit: about {} tokens, where this model has room for {}. Nothing has changed.",
            grouped(tokens),
            grouped(limit)
        ),
        Refusal::HostFailed => "the session changed meanwhile, or could not be written. Try again.".into(),
    }
}

pub async fn undo(call: &Call<'_>) {
    let undoing = async {
        let amendment = load(call).await?.undo(&call.host, &call.facts.notes).await?;
        append(call, &amendment, None).await.map(|()| amendment)
    };
    match undoing.await {
        Ok(amendment) => call.host.inform(&format!(
            "Forefold undid the last compaction: {} messages are back, and later work is\n\
             kept. The context has about {} tokens, and is left alone up to {}.",
            amendment.restored(),
            grouped(amendment.tokens()),
            grouped(call.session.schedule.lock().situation().hold_below),
        )),
        Err(refusal @ Refusal::TooLarge { .. }) => {
            call.host.warn(&format!("{} Choose a model with a larger window, or go back with /tree.", explain(refusal)))
        }
        Err(refusal) => call.host.warn(&explain(refusal)),
    }
}

pub async fn edit(call: &Call<'_>) {
    match correct(call).await {
        Ok(outcome) => call.host.inform(outcome),
        Err(refusal) => call.host.warn(&explain(refusal)),
    }
}

async fn correct(call: &Call<'_>) -> Result<&'static str, Refusal> {
    let compacted = Some(load(call).await?).filter(Compacted::is_editable).ok_or(Refusal::ForeignFormat)?;
    let old = compacted.prior().readable();
    let ask = Ask::Editor { title: "Correct what the model remembers".into(), text: old.into() };
    // An editor may change tabs and line ends by itself.
    let is_changed = |new: &String| !new.split_whitespace().eq(old.split_whitespace());
    let Some(new) = call.host.ask::<String>(ask).await.filter(is_changed) else {
        return Ok("Forefold: the summary is unchanged.");
    };
    append(call, &compacted.edit(&Screened::addressed_to_provider(new))?, None).await?;
    Ok(if compacted.prior().opaque_for(&call.reader()).is_some_and(Opaque::is_encrypted) {
        "Forefold saved your text. The provider's encrypted checkpoint cannot be\nchanged, so the model gets your text after it."
    } else {
        "Forefold saved your text. The model gets it from the next request on."
    })
}
