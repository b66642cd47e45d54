//! A readable summary of an encrypted checkpoint: on `/forefold summary`, and when the user goes to another model.

use super::amend;
use crate::call::Call;
use crate::cold_start;
use crate::job::Record;
use forefold_abi::asks::Ask;
use forefold_abi::events::Model;
use forefold_engine::checkpoint::{Author, amend::Shown, binding::Reader, replay};
use forefold_engine::compact::amend::Compacted;
use forefold_engine::compact::order::Order;
use forefold_engine::compact::{Ports, handover};
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::schedule::{Decision, Observation};
use forefold_engine::text::line;

pub async fn on_demand(call: &Call<'_>) {
    let _turn = call.session.handover.lock().await;
    let compacted = match amend::load(call).await {
        Ok(compacted) => compacted,
        Err(refusal) => return call.host.warn(&amend::explain(refusal)),
    };
    let prior = compacted.prior();
    if prior.untold(&call.reader()).is_none() {
        return match replay::shortfall(prior, &call.reader()) {
            Some(notice) => call.host.warn(notice),
            None => call.host.inform("Forefold: the summary is readable already. See /forefold show."),
        };
    } else if prior.author != Author::Forefold {
        return call.host.warn("that checkpoint is pi-codex-compact's. Run /compact first.");
    }
    match write(call, &compacted, Trigger::Manual).await {
        Ok(()) => call.host.inform("Forefold saved a readable summary, for other models and for Pi alone."),
        Err(failure) => call.host.warn(&format!("no summary was written {failure}. Nothing has changed.")),
    }
}

/// The call's model is the one being left.
pub async fn on_leaving(call: &Call<'_>, next: &Model) {
    if !call.facts.compaction.as_ref().is_some_and(|boundary| boundary.opaque) {
        return;
    }
    let decision = call.observe(Observation::Leaving);
    let Ok(compacted) = amend::load(call).await else { return };
    let (prior, next_reader) = (compacted.prior(), Reader::new(next, None));
    let Some(shortfall) = replay::shortfall(prior, &next_reader) else { return };
    let can_tell = prior.author == Author::Forefold && prior.untold(&call.reader()).is_some();
    let (Decision::Run { trigger, .. }, true) = (decision, can_tell) else { return call.warn_once(shortfall) };
    // Cycling through the models leaves this one several times.
    let Ok(_turn) = call.session.handover.try_lock() else { return drop(call.session.handover.lock().await) };
    match write(call, &compacted, trigger).await {
        Ok(()) => call.host.inform(&format!(
            "Forefold: only {} can read its encrypted checkpoint, so it has\n\
             written a summary for other models. Switching back restores the checkpoint.",
            line(&call.facts.model.id, 36)
        )),
        Err(failure) => {
            call.host.warn(&format!("the last model wrote no summary for this one {failure}."));
            call.warn_once(shortfall);
        }
    }
}

async fn write(call: &Call<'_>, compacted: &Compacted, asked_by: Trigger) -> Result<(), Failure> {
    let Call { facts, host, .. } = call;
    let mut order = Order { trigger: Trigger::Handover, notes: facts.notes.clone(), ..Order::default() };
    let shown = if let Some(witness) = facts.own_witness().filter(|witness| compacted.is_covered_by(&witness.leaf_id)) {
        order.leaf.clone_from(&witness.leaf_id);
        Shown::Conversation
    } else {
        order.leaf = cold_start::current_leaf(*host).await.ok_or(Code::CheckpointProjectionFailed)?;
        let (messages, replay) = handover::item_alone(compacted.prior(), &facts.model, &call.reader());
        host.demand::<bool>(Ask::RenderSample { messages, replay }).await?;
        Shown::ItemAlone
    };
    let record = &Record::begin(call, &order, None);
    let writing = async {
        let ports = Ports { session: host, provider: call, observer: record };
        let summary = handover::ask(&order, compacted.terms(), host.witness().await?, shown, ports).await?;
        let amendment = compacted.hand_over(summary, shown).map_err(|_| Code::RemoteResponseInvalid)?;
        Ok(amend::append(call, &amendment, Some(record.usage())).await.map_err(|_| Code::PreparationBranchChanged)?)
    };
    let what = format!("asking {} for a readable summary", line(&facts.model.id, 30));
    let result: Result<(), Failure> = tokio::select! {
        result = writing => result,
        never = host.show_progress(&what, asked_by == Trigger::Manual) => match never {},
    };
    record.finish(result.map(|()| None));
    result.inspect_err(|_| record.bill())
}
