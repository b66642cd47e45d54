//! The module that decides when. It only ever asks the host to prepare or to compact.

pub mod marks;
pub mod meter;
pub mod threshold;

use crate::session::Cx;
use forefold_abi::asks::{Ask, Outcome};
use forefold_abi::entries::{BYTES_PER_TOKEN, Size};
use forefold_abi::events::{Event, Mode, Watch};
use marks::Marks;
use meter::Meter;
use serde_json::{Value, json};

const CONTINUATION: &str = "The context was compacted in the middle of your work. Carry on with the same task.";

enum Moment {
    /// Between two turns of a run that will go on.
    MidRun,
    /// After a turn that must not be interrupted: the last one, or one with user input waiting.
    Undisturbed,
    Idle,
}

pub async fn handle(cx: &Cx<'_>, event: Event) -> Value {
    match event {
        Event::SessionStart => Marks::of(cx).threshold.problems.iter().for_each(|problem| cx.warn_once(problem)),
        Event::Message { size, unreported, reported, output } => {
            let mut state = cx.state();
            state.meter.add(Size { bytes: unreported.unwrap_or(0), images: 0 });
            match reported.filter(|tokens| *tokens > 0) {
                Some(reported) => state.meter.add_reply(size, reported, output.unwrap_or(0), cx.facts.now),
                None => state.meter.add(size),
            }
            drop(state);
            return json!(watch(cx));
        }
        Event::TurnEnd { stop_reason, terminated, pending_input } => match stop_reason.as_str() {
            "error" | "aborted" => {}
            "toolUse" if !terminated && !pending_input => check(cx, Moment::MidRun).await,
            _ => check(cx, Moment::Undisturbed).await,
        },
        Event::AgentSettled { aborted: false } => check(cx, Moment::Idle).await,
        _ => {}
    }
    Value::Null
}

/// The tokens that can be added before there is anything to do. `None` while that is not known.
fn headroom(marks: &Marks, meter: &Meter) -> Option<u64> {
    let tokens = meter.tokens().filter(|_| marks.threshold.enabled)?;
    Some(marks.prepare.min(marks.threshold.tokens).saturating_sub(tokens))
}

fn watch(cx: &Cx) -> Watch {
    let marks = Marks::of(cx);
    let meter = &cx.state().meter;
    let headroom = headroom(&marks, meter);
    let quiet_bytes = ((headroom.unwrap_or(0) * BYTES_PER_TOKEN) as f64 / meter.density()) as u32;
    Watch { skip_turn_end: headroom != Some(0), quiet_bytes }
}

async fn check(cx: &Cx<'_>, moment: Moment) {
    let marks = Marks::of(cx);
    if headroom(&marks, &cx.state().meter) != Some(0) {
        return;
    }
    let tokens = cx.state().meter.tokens_given(None);
    let native = marks.threshold.native;
    if tokens >= if native { marks.threshold.tokens } else { marks.commit } {
        let commit = !native && !matches!(moment, Moment::Idle);
        match (cx.ask(Ask::Compact { commit }).await, moment) {
            (Some(Outcome::Compaction), _) if commit => return,
            (Some(Outcome::Compaction | Outcome::Undefined), Moment::Idle) => return ask_host(cx, tokens, None),
            (Some(Outcome::Undefined), Moment::MidRun) => return ask_host(cx, tokens, Some(CONTINUATION)),
            _ => {}
        }
    }
    if tokens >= marks.prepare {
        cx.host.tell(&Ask::Prepare);
    }
}

/// The host's own compaction aborts the run, which would end a one-shot process with its task unfinished.
fn ask_host(cx: &Cx, tokens: u64, continuation: Option<&str>) {
    let mut state = cx.state();
    // If the last request came to nothing, asking on every turn would stop the agent on every turn.
    let worth_asking = state.host_asked_at.is_none_or(|asked_at| tokens > asked_at + asked_at / 10);
    if worth_asking && matches!(cx.facts.mode, Mode::Tui | Mode::Rpc) {
        state.host_asked_at = Some(tokens);
        cx.host.tell(&Ask::HostCompact { continuation: continuation.map(Into::into) });
    }
}
