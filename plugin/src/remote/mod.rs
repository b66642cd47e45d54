//! The module that decides how: it answers the host's hooks by starting, awaiting and offering jobs.

pub(crate) mod assemble;
pub(crate) mod backoff;
pub(crate) mod cold_start;
mod cost;
pub mod failure;
mod fold;
pub mod http;
pub(crate) mod job;
pub(crate) mod ladder;
mod operation;
mod replay;
pub(crate) mod routes;
pub(crate) mod source;
pub mod stream;
pub(crate) mod wire;
pub(crate) mod witness;

use crate::diagnostics::Trigger;
use crate::preemptive::{marks::Marks, threshold};
use crate::session::Cx;
use crate::settings::{ENABLED, TRANSCRIPT_TAIL};
use crate::{branch, commands, export, recall};
use failure::{Code, Failure};
use forefold_abi::asks::Ask;
use forefold_abi::events::{Compaction, Event, Mode, Note, Reason, Retry, Verdict, WitnessRef};
use job::Phase;
use ladder::Order;
use routes::Route;
use serde_json::{Value, json};

/// Each retry has made the request smaller or plainer. After this many, the cause is something else.
const MAX_RETRIED_TURNS: u32 = 4;
/// An extension that edits old entries on every turn would otherwise cost a compaction on every turn.
const MAX_OVERTAKEN_JOBS: u32 = 2;

pub(crate) async fn handle(cx: &Cx<'_>, event: Event) -> Value {
    match event {
        Event::SessionBeforeCompact { reason, focus, tokens, edits } => {
            let focus = focus.filter(|focus| !focus.trim().is_empty());
            return json!(before_compact(cx, reason, focus, tokens, &edits.unwrap_or_default()).await);
        }
        Event::Replay { credential } => return json!(replay::plan(cx, credential.as_deref()).await),
        Event::TurnFailed => return json!(retry_turn(cx).await),
        Event::Recall { query, id, page } => return recall::answer(cx, query, id, page).await.into(),
        Event::Export => return json!(export::rescue(cx).await),
        Event::Command { args, idle } => commands::run(cx, &args, idle).await,
        Event::Prepare => prepare(cx).await,
        Event::Message { reported: Some(_), .. } => cx.state().retried_turns = 0,
        Event::SessionStart => announce(cx),
        Event::AgentSettled { aborted } => {
            let mut state = cx.state();
            state.retried_turns = 0;
            if aborted {
                state.jobs.discard_unfinished();
            }
        }
        Event::Moved | Event::SessionEnd => {
            let mut state = cx.state();
            state.jobs.discard();
            state.meter.forget();
            (state.jobs.fitted_size, state.jobs.not_before, state.offer) = (None, 0, None);
            state.backoff = Default::default();
        }
        _ => {}
    }
    Value::Null
}

pub(crate) fn announce(cx: &Cx) {
    cx.host.tell(&Ask::TranscriptTail { blocks: cx.reload_settings().number(&TRANSCRIPT_TAIL) });
    if cx.facts.rival {
        cx.warn_once("pi-codex-compact is loaded too, so Forefold leaves Codex models to it. Remove one of the two.");
    }
}

fn rival_compacts(cx: &Cx) -> bool {
    cx.facts.rival && cx.facts.model.provider == "openai-codex"
}

/// True if the user's setup gives compaction to someone else.
fn wants_host(cx: &Cx) -> bool {
    let (settings, model) = (cx.settings(), &cx.facts.model);
    let to_memory = || threshold::observational_memory_is_active(&cx.facts) && routes::native(model, None).is_empty();
    !settings.flag(&ENABLED) || settings.route(model).map_or_else(to_memory, |route| route == Route::Host)
}

/// No one else can be left to compact over an opaque checkpoint, apart from its own author.
pub(crate) fn leaves_to_host(cx: &Cx) -> bool {
    let opaque = cx.facts.compaction.as_ref().filter(|boundary| boundary.opaque);
    let ours =
        opaque.and_then(|boundary| boundary.checkpoint_id.as_ref()).is_some_and(|id| id.starts_with("forefold-"));
    if rival_compacts(cx) { !ours } else { opaque.is_none() && wants_host(cx) }
}

/// The witness, if it is of this model and of a context that still stands.
async fn witness<'a>(cx: &'a Cx<'_>) -> Option<&'a WitnessRef> {
    let witness = cx.facts.witness.as_ref().filter(|witness| witness.model == cx.facts.model.key())?;
    branch::tail_after(cx, &witness.leaf_id, &[]).await.map(|_| witness)
}

async fn prepare(cx: &Cx<'_>) {
    job::validate(cx, &[]).await;
    let marks = Marks::of(cx);
    if marks.crowded {
        cx.warn_once(
            "the system prompt, tools and checkpoint leave too little to free at the threshold [nothing_to_free]. \
             Compaction now waits until the window is nearly full.",
        );
    }
    let tokens = cx.state().meter.tokens_given(None);
    let pointless = {
        let jobs = &cx.state().jobs;
        !matches!(jobs.phase(), Phase::Idle) || tokens < jobs.not_before || jobs.overtaken > MAX_OVERTAKEN_JOBS
    };
    let offline = cx.facts.mode == Mode::Offline;
    if pointless || leaves_to_host(cx) || (!offline && ladder::open_routes(cx, None, Trigger::Ahead).0.is_empty()) {
        return;
    }
    let Some(witness) = witness(cx).await.filter(|witness| witness.error.is_none()) else { return };
    let order = Order { leaf: witness.leaf_id.clone(), last_resort: offline, ..Order::default() };
    let Some(work) = job::start(cx, order) else { return };
    cx.host.tell(&Ask::Status { text: Some("Forefold: compacting ahead".into()), interruptible: false });
    match work.await {
        Ok(()) | Err(Failure { code: Code::PreparationBranchChanged, .. }) => {}
        Err(Failure {
            code: Code::NothingToFree | Code::CheckpointMalformed | Code::CheckpointIncompatible, ..
        }) => {
            cx.state().jobs.not_before = tokens + tokens / 10;
        }
        Err(failure) => {
            cx.state().jobs.not_before = tokens + 1;
            cx.warn_once(&format!("compacting ahead failed {failure}. Nothing is lost, and it will be tried again."));
        }
    }
}

async fn before_compact(
    cx: &Cx<'_>,
    reason: Reason,
    focus: Option<String>,
    hosts_estimate: Option<u64>,
    edits: &[String],
) -> Option<Verdict> {
    if reason == Reason::Manual {
        cx.reload_settings();
    }
    if leaves_to_host(cx) {
        return None;
    }
    let tokens = cx.state().meter.tokens_given(hosts_estimate);
    let trigger = match reason {
        // The rival's hook would replace our item, and only a cancel stops it. Commits between turns still work.
        Reason::Manual | Reason::Threshold | Reason::Overflow if rival_compacts(cx) => return Some(Verdict::CANCEL),
        Reason::Manual => Trigger::Manual,
        Reason::Overflow => Trigger::Overflow,
        Reason::Threshold if tokens > Marks::of(cx).limit => Trigger::Threshold,
        Reason::Threshold | Reason::Boundary => {
            let compaction = job::offer(cx, tokens, edits, 0).await;
            if compaction.is_none() && reason == Reason::Threshold && tokens >= Marks::of(cx).prepare {
                cx.host.tell(&Ask::Prepare);
            }
            return Some(Verdict { cancel: compaction.is_none(), compaction });
        }
    };
    let compaction =
        compact_now(cx, trigger, focus, tokens).await.inspect_err(|failure| explain(cx, trigger, *failure)).ok();
    Some(Verdict { cancel: compaction.is_none(), compaction })
}

fn explain(cx: &Cx, trigger: Trigger, failure: Failure) {
    let advice = match failure.code {
        // The next ordinary request will be the witness.
        Code::CanonicalConsentRequired | Code::NothingToFree if trigger == Trigger::Threshold => return,
        Code::CanonicalConsentRequired => " Send a message first, or set allowCanonicalHistory.",
        Code::CanonicalConsentDenied | Code::LoadoutMismatch => " Send a message first, then compact.",
        Code::NothingToFree => " Too little can be freed.",
        _ => "",
    };
    let opaque = cx.facts.compaction.as_ref().is_some_and(|boundary| boundary.opaque);
    let kept = if opaque { " The opaque checkpoint is kept." } else { "" };
    let text = format!("compaction cancelled {failure}.{kept}{advice}");
    if trigger == Trigger::Manual { cx.warn(&text) } else { cx.warn_once(&text) }
}

/// Compacts while the agent waits: takes a prepared result, or awaits the running job, or runs a new one.
async fn compact_now(cx: &Cx<'_>, trigger: Trigger, focus: Option<String>, tokens: u64) -> Result<Compaction, Failure> {
    if focus.is_some() {
        cx.state().jobs.discard();
    } else if let Some(compaction) = job::offer(cx, tokens, &[], 0).await {
        return Ok(compaction);
    }
    cx.host.leave_host_thread().await;
    tokio::select! {
        result = wait_for_result(cx, trigger, focus, tokens) => result,
        never = job::show_progress(cx, "waiting for compaction", false) => match never {},
    }
}

async fn wait_for_result(
    cx: &Cx<'_>,
    trigger: Trigger,
    focus: Option<String>,
    tokens: u64,
) -> Result<Compaction, Failure> {
    let phase = cx.state().jobs.phase();
    if let Phase::Running { over, .. } = phase {
        let _attendance = job::Attendance::of_current(cx);
        over.cancelled().await;
    }
    if let Some(compaction) = job::offer(cx, tokens, &[], cx.elapsed_ms()).await {
        return Ok(compaction);
    }
    let last_resort = trigger != Trigger::Manual || tokens > Marks::of(cx).limit || cx.facts.mode == Mode::Offline;
    let mut order = Order { trigger, focus, last_resort, ..Order::default() };
    let mut loadout = None;
    if let Some(witness) = witness(cx).await {
        order.leaf.clone_from(&witness.leaf_id);
        order.refusal = witness.error.clone().filter(failure::is_too_large);
        order.last_resort |= order.refusal.is_some();
    } else {
        cold_start::consent(cx, trigger == Trigger::Manual).await?;
        loadout = cold_start::render(cx, &mut order).await?;
    }
    cx.state().jobs.discard();
    job::start(cx, order).ok_or(Code::PreparationBranchChanged)?.await?;
    cold_start::check_unchanged(cx, loadout).await?;
    job::offer(cx, tokens, &[], cx.elapsed_ms()).await.ok_or(Code::NothingToFree.into())
}

/// Revives a run that the host is about to end, if its request was too large or held ciphertext that was refused.
async fn retry_turn(cx: &Cx<'_>) -> Option<Retry> {
    let error = cx.facts.witness.as_ref()?.error.as_ref()?;
    cx.state().retried_turns += 1;
    if cx.state().retried_turns > MAX_RETRIED_TURNS {
        return None;
    }
    if failure::is_too_large(error) && threshold::automatic(&cx.facts) && !leaves_to_host(cx) {
        let tokens = cx.state().meter.tokens_given(None);
        let result = compact_now(cx, Trigger::Overflow, None, tokens).await;
        let compaction = result.inspect_err(|failure| explain(cx, Trigger::Overflow, *failure)).ok()?;
        return Some(Retry { compaction: Some(compaction), note: None });
    }
    if !failure::refuses_ciphertext(error) {
        return None;
    }
    let reader = cx.state().jobs.reader.clone()?;
    // If the provider names a reasoning item, the checkpoint gets another chance without it.
    let blames_reasoning = error.body.contains(" rs_") && cx.state().retried_turns == 1;
    let refused = replay::prior(cx).await.refusal(&reader).filter(|_| !blames_reasoning);
    if refused.is_some() {
        cx.warn("the provider refused the stored checkpoint, so the session goes on from its readable summary.");
    } else if cx.state().retried_turns > 1 {
        return None;
    }
    cx.state().jobs.discard();
    Some(Retry { compaction: None, note: Some(Note { refused, reasoning_before: cx.now() }) })
}
