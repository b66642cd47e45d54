//! The module that decides when. It only ever asks the host to prepare or to compact.

use crate::call::{Call, Reading, World};
use crate::kept;
use forefold_abi::asks::{Ask, Outcome};
use forefold_abi::events::{Event, Input};
use forefold_engine::reasons::Failure;
use forefold_engine::schedule::{Decision, Lull, Observation, Reply};
use serde_json::{Value, json};

const CONTINUATION: &str = "The context was compacted in the middle of your work. Carry on with the same task.";

pub async fn handle(Input { event, session }: Input, world: World<'_>) -> Value {
    let enter = || Call::enter(session, world, Reading::Cached);
    match event {
        Event::SessionStart => {
            let call = enter();
            call.host_settings().problems.iter().for_each(|problem| call.warn_once(problem));
        }
        Event::Message { size, unreported, reported, output, request } => {
            let counted = reported.filter(|total| *total > 0).map(|total| Reply { total, output: output.unwrap_or(0) });
            let estimated =
                request.map(|request| Reply { total: request.tokens() + size.tokens(), output: size.tokens() });
            let reply = counted.or(estimated).or(reported.map(|_| Reply { total: 0, output: 0 }));
            let message = Observation::Message { size, unreported: unreported.unwrap_or(0), reply };
            if let Decision::Watch(watch) = enter().observe(message) {
                return json!(watch);
            }
        }
        Event::TurnStarting { slowest_ms } => {
            return overlap(enter().observe(Observation::TurnStarting { slowest_ms }));
        }
        Event::TurnTroubled { error } => {
            let call = enter();
            return overlap(
                call.observe(Observation::TurnTroubled(error.map(|error| Failure::of_provider(&error, call.now())))),
            );
        }
        Event::TurnEnd { stop_reason, terminated, pending_input } => match stop_reason.as_str() {
            "error" | "aborted" => {}
            "toolUse" if !terminated && !pending_input => use_lull(&enter(), Lull::MidRun).await,
            _ => use_lull(&enter(), Lull::Undisturbed).await,
        },
        Event::Prompting => {
            let call = enter();
            kept::restore(&call).await;
            if let Decision::AskChain { commit } = call.observe(Observation::Prompting) {
                call.host.ask::<Outcome>(Ask::Compact { commit }).await;
            }
        }
        Event::Wake => {
            if let Decision::Prepare = enter().observe(Observation::Woken) {
                world.host.tell(&Ask::Prepare);
            }
        }
        Event::AgentSettled { aborted: false } => use_lull(&enter(), Lull::Idle).await,
        // What the user has typed comes instead.
        Event::HostCompacted { continuation: Some(text), typed: false, idle: true } => {
            world.host.tell(&Ask::Send { text })
        }
        _ => {}
    }
    Value::Null
}

fn overlap(decision: Decision) -> Value {
    if let Decision::Overlap(overlap) = decision { json!(overlap) } else { Value::Null }
}

async fn use_lull(call: &Call<'_>, lull: Lull) {
    let mut decision = call.observe(Observation::Lull(lull));
    if let Decision::AskChain { commit } = decision {
        let outcome = call.host.ask(Ask::Compact { commit }).await;
        decision = call.observe(Observation::ChainAnswered(lull, outcome));
    }
    match decision {
        Decision::HostCompactInPlace => call.host.tell(Ask::HostCompactInPlace),
        Decision::Prepare => call.host.tell(Ask::Prepare),
        Decision::HostCompact { resume } => {
            call.host.tell(Ask::HostCompact { continuation: resume.then(|| CONTINUATION.into()) })
        }
        _ => {}
    }
}
