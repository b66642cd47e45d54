//! Recovery into a new session: a read-only offer, then a confirmation that works once.

use crate::call::Call;
use crate::cold_start;
use crate::export::Split;
use crate::session::{RecoveryOffer, RecoveryTerms};
use forefold_abi::asks::Ask;
use forefold_abi::events::Mode;
use forefold_engine::reasons::{Code, Failure};

const OFFER_MS: u64 = 5 * 60_000;

async fn terms(call: &Call<'_>) -> RecoveryTerms {
    let (model, host_settings) = (call.facts.model.key(), call.facts.settings.clone());
    RecoveryTerms { model, host_settings, settings: call.settings(), loadout: call.host.ask(Ask::Loadout).await }
}

pub async fn offer(call: &Call<'_>, idle: bool) {
    if call.facts.mode != Mode::Tui || !idle || !call.facts.saved {
        return call.host.warn("recovery needs an idle, saved session in the TUI. Otherwise use `forefold compact`.");
    }
    call.host.leave_thread().await;
    let (Some(split), Some(leaf)) = (Split::find(call).await, cold_start::current_leaf(call.host).await) else {
        return call.host.warn("this session is too small to need recovery.");
    };
    let (nonce, (older, kept)) = (uuid::Uuid::new_v4().to_string(), split.counts);
    let text = format!(
        "Forefold can write a new session: {older} older messages compacted, {kept} kept.\n\
         This sends one request with the saved history, which no filter has seen.\n\
         This session is not changed. To go ahead, within five minutes:\n\n\
         /forefold confirm-recovery {nonce}"
    );
    let terms = terms(call).await;
    *call.session.recovery.lock() = Some(RecoveryOffer { nonce, expires_at: call.now() + OFFER_MS, leaf, terms });
    call.host.inform(&text);
}

pub fn cancel(call: &Call) {
    let withdrawn = call.session.recovery.lock().take().is_some();
    call.host.inform(if withdrawn { "Forefold: recovery cancelled." } else { "Forefold: no recovery is on offer." });
}

pub async fn confirm(call: &Call<'_>, nonce: &str, idle: bool) {
    let offer = call.session.recovery.lock().take_if(|offer| offer.nonce == nonce);
    let Some(offer) = offer.filter(|offer| call.now() <= offer.expires_at) else {
        return call.host.warn("that confirmation is unknown, used or expired. Nothing was sent.");
    };
    if !idle || offer.terms != terms(call).await || !cold_start::is_at(call.host, &offer.leaf).await {
        return call.host.warn("the session or its settings changed after the offer. Nothing was sent.");
    }
    call.host.leave_thread().await;
    let result = tokio::select! {
        result = recover(call, &offer.leaf) => result,
        never = call.host.show_progress("recovering; any key cancels", true) => match never {},
    };
    match result {
        Ok(path) => call.host.inform(&format!("Forefold wrote a new session. Open it with /resume:\n{path}")),
        Err(failure) => call.host.warn(&format!("recovery failed {failure}. This session is unchanged.")),
    }
}

async fn recover(call: &Call<'_>, leaf: &str) -> Result<String, Failure> {
    let export = Split::find(call).await.ok_or(Code::NothingToFree)?.export(call).await?;
    if !cold_start::is_at(call.host, leaf).await {
        return Err(Code::PreparationBranchChanged.into());
    }
    Ok(call.host.ask(Ask::Publish { export }).await.ok_or(Code::LocalCompactionFailed)?)
}
