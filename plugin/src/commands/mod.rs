//! `/forefold` and its subcommands.

mod bill;
pub mod pins;
mod recovery;
mod settings_dialog;
mod status;

use crate::call::Call;
use forefold_abi::asks::Ask;
use forefold_engine::memory::pins::Pins;

const USAGE: &str = "use /forefold with now, pin <TEXT>, pins, unpin <NUMBER>, settings, diagnostics, recover, \
    confirm-recovery <UUID> or cancel-recovery.";

pub async fn run(call: &Call<'_>, args: &str, idle: bool) {
    match args.split_whitespace().collect::<Vec<_>>().as_slice() {
        [] | ["status"] => call.host.inform(&status::overview(call).await),
        ["diagnostics"] => call.host.inform(&status::last_operation(call)),
        ["now"] if idle => call.host.tell(Ask::HostCompact { continuation: None }),
        ["now"] => call.host.warn("compacting now would abort the run. Wait for it to end, or press Escape first."),
        ["pin", ..] => pins::change(call, args, Pins::pin).await,
        ["pins"] => pins::list(call).await,
        ["unpin", ..] => pins::change(call, args, Pins::unpin).await,
        ["settings"] => settings_dialog::run(call).await,
        ["recover"] => recovery::offer(call, idle).await,
        ["confirm-recovery", nonce] => recovery::confirm(call, nonce, idle).await,
        ["cancel-recovery"] => recovery::cancel(call),
        _ => call.host.warn(USAGE),
    }
}
