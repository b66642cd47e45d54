//! Compacting with no witness, from persisted history. No filter has seen that, so it takes the user's consent.

use crate::call::Call;
use crate::host::Host;
use forefold_abi::asks::{Ask, Loadout};
use forefold_abi::events::Mode;
use forefold_abi::pricing::{SUMMARY_TOKENS, transcribed_share};
use forefold_engine::compact::order::{self, Basis, Order};
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::route::Route;
use forefold_engine::transcript::branch::{self, Branch};

const QUESTION: &str = "No request has gone out yet, so there is none to repeat. Compacting now sends the saved \
    history to your provider, including anything that other extensions would filter out.";

pub fn is_offline(call: &Call) -> bool {
    call.facts.mode == Mode::Offline
}

/// Asks only where the user is waiting for an answer.
pub async fn consent(call: &Call<'_>, trigger: Trigger) -> Result<(), Failure> {
    if call.settings().allow_canonical_history || is_offline(call) {
        return Ok(());
    } else if trigger != Trigger::Manual || call.facts.mode != Mode::Tui {
        return Err(Code::CanonicalConsentRequired.into());
    }
    let text = format!("{QUESTION}{} Allow it this once?", quote(call).await.unwrap_or_default());
    let answer = call.host.ask(Ask::Confirm { title: "Compact from saved history?".into(), text }).await;
    if answer == Some(true) { Ok(()) } else { Err(Code::CanonicalConsentDenied.into()) }
}

/// A sentence on the cost, if the model has prices.
async fn quote(call: &Call<'_>) -> Option<String> {
    let prices = Some(&call.facts.model.cost).filter(|prices| prices.are_known())?;
    let slots = branch::context(&call.host, None).await?;
    let tokens = slots.iter().map(|slot| slot.entry.size.tokens()).sum();
    let route = call.session.schedule.lock().terms(Trigger::Manual).rungs.first()?.route;
    Some(if route == Route::Transcript {
        let dollars = prices.transcript_summary(tokens, transcribed_share(slots.iter().map(|slot| &slot.entry)));
        format!(" It will cost about ${dollars:.2}.")
    } else {
        let [hit, miss] = [tokens, 0].map(|cached| prices.request(tokens, cached, SUMMARY_TOKENS));
        format!(" It will cost about ${hit:.2} if the provider's cache still has it, and ${miss:.2} if not.")
    })
}

pub async fn current_leaf(host: Host<'_>) -> Option<String> {
    Some(host.outline(None, None, 1).await?.pop()?.id.into())
}

/// Has the host render the history as this call's witness. Returns the loadout to check the result against.
pub async fn render(call: &Call<'_>, order: &mut Order) -> Result<Option<Loadout>, Failure> {
    order.leaf = current_leaf(call.host).await.ok_or(Code::CheckpointProjectionFailed)?;
    if is_offline(call) {
        order.basis = Basis::Offline;
        return Ok(None);
    }
    let loadout: Loadout = call.host.demand(Ask::Loadout).await?;
    let differs = loadout.recorded_prompt.as_ref().is_some_and(|recorded| {
        *recorded != loadout.prompt || !loadout.recorded_tools.iter().all(|tool| loadout.tools.contains(tool))
    });
    order.basis = Basis::Saved(if differs { order::Loadout::Differs } else { order::Loadout::Same });
    call.host.demand::<bool>(Ask::RenderHistory { before: order.end.clone() }).await?;
    Ok(Some(loadout))
}

/// Fails if the prompt or tools have changed since `render`.
pub async fn check_unchanged(host: Host<'_>, rendered: Option<Loadout>) -> Result<(), Failure> {
    let changed = rendered.is_some() && host.ask(Ask::Loadout).await != rendered;
    if changed { Err(Code::StateDivergence.into()) } else { Ok(()) }
}

/// True if nothing but bookkeeping has been appended since `leaf`.
pub async fn is_at(host: Host<'_>, leaf: &str) -> bool {
    branch::tail_after(&host, leaf, &[]).await.is_some_and(|tail| tail.iter().all(|entry| entry.kind == "usage"))
}
