//! The module that decides how: it hands each of the host's events to the part that answers it.

use crate::call::{Call, Reading, World};
use crate::{commands, demand, diagnostics, export, job, recall};
use forefold_abi::asks::Ask;
use forefold_abi::events::{Event, Input, Reason, Replay};
use forefold_engine::checkpoint::{Author, binding::Reader, prior::Prior, replay};
use forefold_engine::schedule::{Decision, Observation};
use serde_json::{Value, json};

const RIVAL: &str = "pi-codex-compact is loaded too, so Forefold leaves Codex models to it. Remove one of the two.";

pub async fn handle(Input { event, session }: Input, world: World<'_>) -> Value {
    let enter = |reading| Call::enter(session, world, reading);
    match event {
        Event::SessionBeforeCompact { reason, focus, tokens, edits } => {
            let call = enter(if reason == Reason::Boundary { Reading::Cached } else { Reading::Fresh });
            let focus = focus.filter(|focus| !focus.trim().is_empty());
            let request = demand::Request { reason, focus, hosts_estimate: tokens, edits: edits.unwrap_or_default() };
            return json!(demand::answer(&call, request).await);
        }
        Event::Replay { credential, summary } => {
            return json!(plan_replay(&enter(Reading::Cached), credential.as_deref(), summary.as_deref()).await);
        }
        Event::Overruled { by, answered } => {
            return matches!(enter(Reading::Cached).observe(Observation::Overruled { by, answered }), Decision::Insist)
                .into();
        }
        Event::TurnFailed => return json!(demand::retry_turn(&enter(Reading::Fresh)).await),
        Event::Recall(request) => return recall::answer(&enter(Reading::Fresh), &request).await.into(),
        Event::Compacted => commands::pins::restate(&enter(Reading::Cached)).await,
        Event::Export => return json!(export::rescue(&enter(Reading::Fresh)).await),
        Event::Command { args, idle } => commands::run(&enter(Reading::Fresh), &args, idle).await,
        Event::Suggest { prefix } => return json!(commands::completions(&prefix)),
        Event::Leaving { next } => commands::handover::on_leaving(&enter(Reading::Fresh), &next).await,
        Event::Prepare => job::prepare(&enter(Reading::Fresh)).await,
        Event::SessionStart => {
            let call = enter(Reading::Fresh);
            call.host.tell(Ask::TranscriptTail { blocks: call.settings().transcript_tail });
            call.agent_dir().map(diagnostics::record_killed);
            call.facts.rival.then(|| call.warn_once(RIVAL));
        }
        Event::AgentSettled { aborted } => drop(enter(Reading::Cached).observe(Observation::RunEnded { aborted })),
        Event::Moved | Event::SessionEnd => {
            let call = enter(Reading::Cached);
            call.observe(Observation::Moved);
            call.session.recovery.lock().take();
            matches!(event, Event::SessionEnd).then(|| world.sessions.remove(&call.facts.id));
        }
        _ => {}
    }
    Value::Null
}

/// `None` if the checkpoint cannot be fetched, which the host then tells the user.
async fn plan_replay(call: &Call<'_>, credential: Option<&str>, filtered_summary: Option<&str>) -> Option<Replay> {
    let facts = &call.facts;
    let prior = Prior::load(&call.host, facts.compaction.as_ref(), &facts.notes).await?;
    let reader = Reader::new(&facts.model, credential);
    call.observe(Observation::Sender { reader: reader.clone(), took_ms: prior.checkpoint.stats.took_ms });
    if facts.rival && matches!(prior.author, Author::Predecessor { .. }) {
        return Some(Replay { reasoning_before: prior.checkpoint.reasoning_before, ..Replay::default() });
    }
    replay::shortfall(&prior, &reader).inspect(|notice| call.warn_once(notice));
    let mut plan = replay::plan(&prior, &facts.model, &reader, filtered_summary);
    if prior.author != Author::Forefold {
        replay::mend_start(&call.host, &mut plan).await;
    }
    Some(plan)
}
