//! The Forefold plugin, which joins the engine to a host. `remote-compaction` decides how to compact, and
//! `preemptive-compaction` decides when.

mod call;
mod cold_start;
mod commands;
mod demand;
mod diagnostics;
mod export;
pub mod host;
pub mod http;
mod job;
mod kept;
mod lore;
mod preemptive;
mod provider;
mod recall;
mod remote;
pub mod session;
mod settings_file;

use forefold_abi::events::Input;
use forefold_kit::{Link, Reply, export_plugin, module};
use http::Reqwest;
use session::Sessions;

pub use call::World;
pub use preemptive::handle as preemptive;
pub use remote::handle as remote;

static SESSIONS: Sessions = Sessions::new();

async fn how(input: Input, link: Link) -> Reply {
    Ok(remote(input, World { sessions: &SESSIONS, host: &link, transport: &Reqwest }).await)
}

async fn when(input: Input, link: Link) -> Reply {
    Ok(preemptive(input, World { sessions: &SESSIONS, host: &link, transport: &Reqwest }).await)
}

export_plugin!([
    module!(c"remote-compaction", session_before_compact: how, agent_settled: how, event: how),
    module!(c"preemptive-compaction", turn_end: when, agent_settled: when, event: when),
]);
