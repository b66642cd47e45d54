//! `/forefold` and its subcommands.

pub mod recovery;
mod settings_dialog;
mod status;

use crate::session::Cx;
use forefold_abi::asks::{Ask, Level};

const USAGE: &str =
    "use /forefold with now, settings, diagnostics, recover, confirm-recovery <UUID> or cancel-recovery.";

pub async fn run(cx: &Cx<'_>, args: &str, idle: bool) {
    cx.reload_settings();
    match args.split_whitespace().collect::<Vec<_>>().as_slice() {
        [] | ["status"] => cx.notify(Level::Info, &status::overview(cx).await),
        ["diagnostics"] => cx.notify(Level::Info, &status::last_operation(cx)),
        ["now"] if idle => cx.host.tell(&Ask::HostCompact { continuation: None }),
        ["now"] => cx.warn("compacting now would abort the run. Wait for it to end, or press Escape first."),
        ["settings"] => settings_dialog::run(cx).await,
        ["recover"] => recovery::offer(cx, idle).await,
        ["confirm-recovery", nonce] => recovery::confirm(cx, nonce, idle).await,
        ["cancel-recovery"] => recovery::cancel(cx),
        _ => cx.warn(USAGE),
    }
}
