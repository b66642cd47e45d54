//! `/forefold` and its subcommands.

mod amend;
mod bill;
mod doctor;
pub mod handover;
mod help;
pub mod pins;
mod recovery;
mod settings_dialog;
mod show;
mod status;

pub use help::completions;

use crate::call::Call;
use forefold_abi::asks::Ask;
use forefold_engine::memory::pins::Pins;
use forefold_engine::schedule::Observation;
use forefold_engine::text::{grouped, line};

pub async fn run(call: &Call<'_>, args: &str, idle: bool) {
    match args.split_whitespace().collect::<Vec<_>>().as_slice() {
        [] | ["status"] => call.host.inform(&status::overview(call).await),
        ["help"] => call.host.inform(&help::page()),
        ["show"] => show::run(call, None).await,
        ["show", part] => show::run(call, Some(part)).await,
        ["now" | "edit" | "undo" | "summary"] if !idle => {
            call.host.warn("the agent is at work. Wait for it to end, or press Escape first.")
        }
        ["now"] => call.host.tell(Ask::HostCompact { continuation: None }),
        ["edit"] => amend::edit(call).await,
        ["undo"] => amend::undo(call).await,
        ["summary"] => handover::on_demand(call).await,
        ["pause"] => set_paused(call, true),
        ["resume"] => set_paused(call, false),
        ["pin", ..] => pins::change(call, args, Pins::pin).await,
        ["pins"] => pins::list(call).await,
        ["unpin", ..] => pins::change(call, args, Pins::unpin).await,
        ["settings"] => settings_dialog::run(call).await,
        ["doctor"] => doctor::run(call).await,
        ["diagnostics"] => call.host.inform(&status::last_operation(call)),
        ["recover"] => recovery::offer(call, idle).await,
        ["confirm-recovery", nonce] => recovery::confirm(call, nonce, idle).await,
        ["cancel-recovery"] => recovery::cancel(call),
        _ => call.host.warn(&format!("\"{}\" is not a command. See /forefold help.", line(args, 60))),
    }
}

fn set_paused(call: &Call, paused: bool) {
    call.observe(Observation::Paused(paused));
    let limit = grouped(call.session.schedule.lock().marks().limit);
    call.host.inform(&if paused {
        format!(
            "Forefold is paused in this session, until /forefold resume.\n\
             It compacts only if you ask, or above {limit} tokens, where the window ends."
        )
    } else {
        "Forefold compacts at the threshold again.".into()
    });
}
