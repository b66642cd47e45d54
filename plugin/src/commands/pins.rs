//! `/forefold pin`, `pins` and `unpin`.

use crate::call::Call;
use forefold_abi::asks::Ask;
use forefold_engine::memory::pins::{Change, Pins};
use forefold_engine::transcript::message::PinMessage;

async fn read(call: &Call<'_>) -> Option<Pins> {
    let pins = Pins::read(&call.host).await;
    pins.is_none().then(|| call.host.warn("the session's pins could not be read."));
    pins
}

fn append(call: &Call<'_>, messages: Vec<PinMessage>) {
    for PinMessage { custom_type, content, details } in messages {
        call.host.tell(Ask::Append { custom_type: custom_type.into(), content, details });
    }
}

pub async fn list(call: &Call<'_>) {
    read(call).await.inspect(|pins| call.host.inform(&pins.list()));
}

/// `args` begins with the subcommand. What follows is passed on with its spacing.
pub async fn change(call: &Call<'_>, args: &str, decide: fn(&Pins, &str) -> Result<Change, String>) {
    let text = args.trim_start().trim_start_matches(|c: char| !c.is_whitespace());
    match read(call).await.map(|pins| decide(&pins, text)) {
        Some(Ok(Change { messages, notice })) => {
            append(call, messages);
            call.host.inform(&notice);
        }
        Some(Err(problem)) => call.host.warn(&problem),
        None => {}
    }
}

/// Forefold's own checkpoints hold the pins, and another author's do not.
pub async fn restate(call: &Call<'_>) {
    if call.facts.compaction.as_ref().is_some_and(|latest| latest.checkpoint_id.is_none()) {
        read(call).await.inspect(|pins| append(call, pins.restated()));
    }
}
