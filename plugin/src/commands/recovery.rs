//! Recovery into a new session: a read-only offer, then a confirmation that works once.

use crate::export::Split;
use crate::remote::failure::{Code, Failure};
use crate::remote::{cold_start, job};
use crate::session::Cx;
use crate::settings::Settings;
use forefold_abi::asks::{Ask, Level, Loadout};
use forefold_abi::events::Mode;
use serde_json::Value;
use std::sync::Arc;

const OFFER_MS: u64 = 5 * 60_000;

pub struct Offer {
    nonce: String,
    expires_at: u64,
    leaf: String,
    terms: Terms,
}

/// What the user agreed to, beyond the history itself.
#[derive(PartialEq)]
struct Terms {
    model: String,
    loadout: Option<Loadout>,
    settings: Arc<Settings>,
    host_settings: Value,
}

async fn terms(cx: &Cx<'_>) -> Terms {
    let (model, host_settings) = (cx.facts.model.key(), cx.facts.settings.clone());
    Terms { model, host_settings, settings: cx.settings(), loadout: cx.ask(Ask::Loadout).await }
}

pub async fn offer(cx: &Cx<'_>, idle: bool) {
    if cx.facts.mode != Mode::Tui || !idle || !cx.facts.saved {
        return cx.warn("recovery needs an idle, saved session in the TUI. Otherwise use `forefold compact`.");
    }
    cx.host.leave_host_thread().await;
    let (Some(split), Some(leaf)) = (Split::find(cx).await, cold_start::current_leaf(cx).await) else {
        return cx.warn("this session is too small to need recovery.");
    };
    let (nonce, (older, kept)) = (uuid::Uuid::new_v4().to_string(), split.counts());
    let text = format!(
        "Forefold can write a new session: {older} older messages compacted, {kept} kept.\n\
         This sends one request with the saved history, which no filter has seen.\n\
         This session is not changed. To go ahead, within five minutes:\n\n\
         /forefold confirm-recovery {nonce}"
    );
    let terms = terms(cx).await;
    cx.state().offer = Some(Offer { nonce, expires_at: cx.now() + OFFER_MS, leaf, terms });
    cx.notify(Level::Info, &text);
}

pub fn cancel(cx: &Cx) {
    let withdrawn = cx.state().offer.take().is_some();
    cx.notify(
        Level::Info,
        if withdrawn { "Forefold: recovery cancelled." } else { "Forefold: no recovery is on offer." },
    );
}

pub async fn confirm(cx: &Cx<'_>, nonce: &str, idle: bool) {
    let offer = cx.state().offer.take_if(|offer| offer.nonce == nonce);
    let Some(offer) = offer.filter(|offer| cx.now() <= offer.expires_at) else {
        return cx.warn("that confirmation is unknown, used or expired. Nothing was sent.");
    };
    if !idle || offer.terms != terms(cx).await || !cold_start::is_at(cx, &offer.leaf).await {
        return cx.warn("the session or its settings changed after the offer. Nothing was sent.");
    }
    cx.host.leave_host_thread().await;
    let result = tokio::select! {
        result = recover(cx, &offer.leaf) => result,
        never = job::show_progress(cx, "recovering; any key cancels", true) => match never {},
    };
    match result {
        Ok(path) => cx.notify(Level::Info, &format!("Forefold wrote a new session. Open it with /resume:\n{path}")),
        Err(failure) => cx.warn(&format!("recovery failed {failure}. This session is unchanged.")),
    }
}

async fn recover(cx: &Cx<'_>, leaf: &str) -> Result<String, Failure> {
    let export = Split::find(cx).await.ok_or(Code::NothingToFree)?.export(cx).await?;
    if !cold_start::is_at(cx, leaf).await {
        return Err(Code::PreparationBranchChanged.into());
    }
    Ok(cx.ask(Ask::Publish { export }).await.ok_or(Code::LocalCompactionFailed)?)
}
