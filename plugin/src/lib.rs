//! The Forefold plugin: `remote-compaction` decides how to compact, `preemptive-compaction` decides when.

mod branch;
pub mod checkpoint;
mod commands;
mod diagnostics;
mod digest;
mod export;
pub mod host;
mod message;
mod preemptive;
mod recall;
pub mod remote;
mod screen;
pub mod session;
mod settings;
mod text;

use forefold_abi::events::Input;
use forefold_kit::{Link, Reply, export_plugin, module};
use host::Host;
use remote::http::{Reqwest, Transport};
use serde_json::Value;
use session::{Cx, Sessions};

#[derive(Clone, Copy)]
pub enum Module {
    Remote,
    Preemptive,
}

/// Handles one event for one module. Everything that the plugin does starts here.
pub async fn handle(
    module: Module,
    input: Input,
    sessions: &Sessions,
    host: &dyn Host,
    transport: &dyn Transport,
) -> Value {
    let ending = matches!(input.event, forefold_abi::events::Event::SessionEnd);
    let cx = Cx::enter(input.session, sessions, host, transport);
    remote::job::settle(&cx);
    let result = match module {
        Module::Remote => remote::handle(&cx, input.event).await,
        Module::Preemptive => preemptive::handle(&cx, input.event).await,
    };
    remote::job::report_unused_usage(&cx);
    if ending {
        sessions.remove(&cx.facts.id);
    }
    result
}

static SESSIONS: Sessions = Sessions::new();

async fn how(input: Input, link: Link) -> Reply {
    Ok(handle(Module::Remote, input, &SESSIONS, &link, &Reqwest).await)
}

async fn when(input: Input, link: Link) -> Reply {
    Ok(handle(Module::Preemptive, input, &SESSIONS, &link, &Reqwest).await)
}

export_plugin!([
    module!(c"remote-compaction", session_before_compact: how, agent_settled: how, event: how),
    module!(c"preemptive-compaction", turn_end: when, agent_settled: when, event: when),
]);
