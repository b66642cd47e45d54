//! Compacting with no witness, from persisted history. No filter has seen that, so it takes the user's consent.

use super::failure::{Code, Failure};
use super::ladder::Order;
use crate::branch;
use crate::session::Cx;
use crate::settings::ALLOW_CANONICAL_HISTORY;
use forefold_abi::asks::{Ask, Loadout};
use forefold_abi::events::Mode;

const QUESTION: &str = "No request has gone out yet, so there is none to repeat. Compacting now sends the saved \
    history to your provider, including anything that other extensions would filter out. Allow it this once?";

/// Asks only where `may_ask` says that the user is waiting for an answer.
pub async fn consent(cx: &Cx<'_>, may_ask: bool) -> Result<(), Failure> {
    if cx.settings().flag(&ALLOW_CANONICAL_HISTORY) || cx.facts.mode == Mode::Offline {
        return Ok(());
    } else if !may_ask || cx.facts.mode != Mode::Tui {
        return Err(Code::CanonicalConsentRequired.into());
    }
    let answer = cx.ask(Ask::Confirm { title: "Compact from saved history?".into(), text: QUESTION.into() }).await;
    if answer == Some(true) { Ok(()) } else { Err(Code::CanonicalConsentDenied.into()) }
}

pub async fn current_leaf(cx: &Cx<'_>) -> Option<String> {
    let ask = Ask::Outline { leaf: None, until: None, limit: 1 };
    Some(cx.ask::<Vec<forefold_abi::entries::Outline>>(ask).await?.pop()?.id.into())
}

/// Has the host render the history as this call's witness. Returns the loadout to check the result against.
pub async fn render(cx: &Cx<'_>, order: &mut Order) -> Result<Option<Loadout>, Failure> {
    order.consented = true;
    order.leaf = current_leaf(cx).await.ok_or(Code::CheckpointProjectionFailed)?;
    if cx.facts.mode == Mode::Offline {
        return Ok(None);
    }
    let loadout: Loadout = cx.ask(Ask::Loadout).await.ok_or(Code::LoadoutMismatch)?;
    order.loadout_differs = loadout.recorded_prompt.as_ref().is_some_and(|recorded| {
        let declared = |tool| loadout.tools.contains(tool);
        *recorded != loadout.prompt || !loadout.recorded_tools.iter().all(declared)
    });
    cx.ask::<bool>(Ask::RenderHistory { before: order.end.clone() }).await.ok_or(Code::AuthenticationFailed)?;
    Ok(Some(loadout))
}

/// Fails if the prompt or tools have changed since `render`.
pub async fn check_unchanged(cx: &Cx<'_>, loadout: Option<Loadout>) -> Result<(), Failure> {
    if loadout.is_some() && cx.ask(Ask::Loadout).await != loadout {
        cx.state().jobs.discard();
        return Err(Code::StateDivergence.into());
    }
    Ok(())
}

/// True if nothing but bookkeeping has been appended since `leaf`.
pub async fn is_at(cx: &Cx<'_>, leaf: &str) -> bool {
    branch::tail_after(cx, leaf, &[]).await.is_some_and(|tail| tail.iter().all(|entry| entry.kind == "usage"))
}
