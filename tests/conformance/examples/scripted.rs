//! Three modules that do what the session's settings say under their id.

use forefold_abi::asks::{Ask, Level};
use forefold_abi::events::Input;
use forefold_kit::{Link, Reply, export_plugin, module};
use serde_json::json;

async fn act<const ID: char>(input: Input, link: Link) -> Reply {
    link.tell(&Ask::Notify { level: Level::Info, text: ID.into() });
    let script = &input.session.settings[ID.to_string()];
    match script.as_str() {
        Some("panic") => panic!("with private text: {}", input.session.id),
        Some("fail") => Err("it said \x1b[31mno".into()),
        Some("ask") => {
            let first = link.ask(&Ask::Loadout).await;
            link.leave_host_thread().await;
            let answers = [first, link.ask(&Ask::Loadout).await].concat();
            Ok(json!(String::from_utf8_lossy(&answers)))
        }
        _ => Ok(script.clone()),
    }
}

export_plugin!([
    module!(c"a", session_before_compact: act::<'a'>, turn_end: act::<'a'>, agent_settled: act::<'a'>, event: act::<'a'>),
    module!(c"b", session_before_compact: act::<'b'>, turn_end: act::<'b'>, agent_settled: act::<'b'>, event: act::<'b'>),
    module!(c"c", session_before_compact: act::<'c'>, event: act::<'c'>),
]);
