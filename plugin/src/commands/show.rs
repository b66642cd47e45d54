//! `/forefold show`: what the model gets.

use crate::call::Call;
use forefold_abi::asks::{Ask, Loadout};
use forefold_abi::entries::BYTES_PER_TOKEN;
use forefold_engine::checkpoint::contents::{self, Part};
use forefold_engine::checkpoint::prior::Prior;
use forefold_engine::reasons::Trigger;
use forefold_engine::text::{grouped, line};
use forefold_engine::transcript::branch;

/// Those that are sent come first, in their order.
async fn parts(call: &Call<'_>) -> Option<Vec<Part>> {
    let slots = branch::context(&call.host, None).await?;
    let prior = Prior::load(&call.host, call.facts.compaction.as_ref(), &call.facts.notes).await?;
    let mut parts = vec![contents::prompt(&call.host, &slots).await?];
    if parts[0].tokens == 0 {
        // The session records them with its first request.
        let loadout: Loadout = call.host.ask(Ask::Loadout).await.unwrap_or_default();
        (parts[0].name, parts[0].tokens) = ("System prompt".into(), loadout.prompt.len() as u64 / BYTES_PER_TOKEN);
    }
    parts.extend(contents::checkpoint(&prior, &call.reader()));
    parts.push(contents::messages(&slots));
    parts.sort_by_key(|part| !part.is_sent);
    Some(parts)
}

fn table(call: &Call, parts: &[Part]) -> String {
    let terms = call.session.schedule.lock().terms(Trigger::Manual);
    let tokens = |estimated| grouped(terms.real(estimated));
    let rows = |sent| {
        let numbered = parts.iter().zip(1..).filter(|(part, _)| part.is_sent == sent);
        numbered.map(|(part, number)| format!("\n{number:>3}  {:<46}{:>10}", part.name, tokens(part.tokens))).collect()
    };
    let [sent, unsent]: [String; 2] = [true, false].map(rows);
    let (model, total) = (line(&call.facts.model.id, 36), tokens(contents::sent_tokens(parts)));
    let mut text =
        format!("Forefold: what {model} gets, in estimated tokens\n{sent}\n     {:<46}{total:>10}", "In all");
    if !unsent.is_empty() {
        text += &format!("\n\nKept, but not sent to this model:{unsent}");
    }
    if let Some(at) = parts.iter().position(|part| part.text.is_some()) {
        text += &format!("\n\nRead a part with /forefold show {}. Correct the text with /forefold edit.", at + 1);
    }
    text
}

pub async fn run(call: &Call<'_>, number: Option<&str>) {
    call.host.leave_thread().await;
    let Some(parts) = parts(call).await else { return call.host.warn("the session could not be read.") };
    let Some(number) = number else { return call.host.inform(&table(call, &parts)) };
    match number.parse::<usize>().ok().and_then(|number| parts.get(number.checked_sub(1)?)) {
        Some(Part { name, text: Some(text), is_sent, .. }) => {
            call.host.inform(&format!("{name}{}:\n\n{text}", if *is_sent { "" } else { " (not sent)" }))
        }
        Some(_) => call.host.warn("only the readable parts of a checkpoint can be shown."),
        None => call.host.warn(&format!("choose a part from 1 to {}.", parts.len())),
    }
}
