//! `/forefold doctor`. Its report holds only names, codes and numbers, so that it can be pasted anywhere.

mod live;
mod overhear;

use super::status;
use crate::call::Call;
use crate::diagnostics::{self, Outcome, Row};
use crate::settings_file;
use forefold_abi::asks::{About, Ask};
use forefold_engine::reasons::Failure;
use forefold_engine::schedule::situation::Compactor;
use forefold_engine::text::{grouped, line, spelled};

const LABEL_COLUMNS: usize = 14;
const COLUMNS: usize = 76;
const QUESTION: &str = "This sends three small requests with a made-up conversation of about 5,000 tokens, and none \
    of this session. If one fails, the provider's own error text is shown here, and not logged.";

/// A label, and its value in a column of its own.
fn row(label: &str, value: &str) -> String {
    let mut lines = vec![format!("{label:<0$}", LABEL_COLUMNS - 1)];
    for word in value.split_whitespace() {
        if lines.last().is_some_and(|last| last.chars().count() + word.chars().count() >= COLUMNS) {
            lines.push(" ".repeat(LABEL_COLUMNS - 1));
        }
        lines.last_mut().into_iter().for_each(|last| last.extend([" ", word]));
    }
    lines.join("\n")
}

/// The last part of an extension's path that tells it from others. The rest may name the user or a private host.
fn extension_name(path: &str) -> String {
    let is_telling = |part: &&str| !["", "index", "extension", "extensions", "src", "dist", "pi"].contains(part);
    let stem = path.trim_end_matches(".ts").trim_end_matches(".js");
    line(stem.rsplit(['/', '\\']).find(is_telling).unwrap_or_default(), 40)
}

fn route_reason(call: &Call) -> &'static str {
    let schedule = call.session.schedule.lock();
    let situation = schedule.situation();
    match (schedule.compactor(), situation.settings.route(&situation.model)) {
        (Compactor::Rival, _) => "pi-codex-compact is loaded too",
        (Compactor::Neighbour, _) => "another extension compacts",
        _ if !situation.settings.enabled => "enabled is false in forefold.json",
        (_, Some(_)) => "chosen in forefold.json",
        (Compactor::Host, None) => "Observational Memory is active",
        (Compactor::Forefold, None) => "the default for this provider and API",
    }
}

fn failure(call: &Call, row: &Row) -> String {
    let (route, stage) = row.failed_at.map_or((row.route, row.stage), |(route, stage)| (Some(route), stage));
    let cause = row.code.map_or("killed".into(), |code| Failure { status: row.status, ..code.into() }.to_string());
    let route = route.map(|route| format!(" on {route}")).unwrap_or_default();
    let then = if row.outcome == Outcome::Fallback { ", and a fallback was used" } else { "" };
    let minutes = grouped(call.now().saturating_sub(row.started_at) / 60_000);
    let place = if row.is_of(&call.facts.id) { "this" } else { "another" };
    format!("{cause}{route} while {}{then}; {minutes} min ago, in {place} session", spelled(&stage))
}

fn last_failure(call: &Call) -> String {
    let has_failed = |row: &&Row| matches!(row.outcome, Outcome::Failure | Outcome::Fallback | Outcome::Killed);
    match call.agent_dir().map(diagnostics::rows).unwrap_or(Ok(Vec::new())) {
        Ok(rows) => rows.iter().rfind(has_failed).map_or("none in the log".into(), |row| failure(call, row)),
        Err(error) => format!("unknown: operations.log is not used ({error})"),
    }
}

async fn report(call: &Call<'_>) -> String {
    let About { host, runtime, modules, extensions } = call.host.ask(Ask::About).await.unwrap_or_default();
    let (model, reason, failure) = (&call.facts.model, route_reason(call), last_failure(call));
    let extensions: Vec<_> =
        extensions.iter().filter(|path| !path.starts_with("builtin:")).map(|path| extension_name(path)).collect();
    let (version, system, processor) = (env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    let bad_values =
        call.host_settings().problems.len() + call.agent_dir().map_or(0, |dir| settings_file::load(dir).1.len());
    let schedule = call.session.schedule.lock();
    let rows = [
        ("Versions", format!("Forefold {version}, {host}, {runtime}, {system} {processor}")),
        ("Extensions", extensions.join(", ")),
        ("Modules", modules.join(", ")),
        ("Model", format!("{} on {}, {} tokens", line(&model.key(), 60), model.api, grouped(model.context_window))),
        ("Route", format!("{} ({reason})", status::route(&schedule))),
        ("Threshold", status::threshold(&schedule)),
        ("Job", status::job(call, &schedule)),
        ("Settings", if bad_values == 0 { "valid".into() } else { format!("{bad_values} not valid; defaults apply") }),
        ("Last failure", failure),
    ];
    let rows = rows.map(|(label, value)| row(label, &value)).join("\n");
    format!("Forefold doctor (safe to paste into a bug report; lists are in load order)\n{rows}")
}

pub async fn run(call: &Call<'_>) {
    call.host.leave_thread().await;
    let report = report(call).await;
    call.host.inform(&report);
    let title = format!("Try a real compaction on {}?", line(&call.facts.model.id, 40));
    if call.host.ask(Ask::Confirm { title, text: QUESTION.into() }).await != Some(true) {
        return;
    }
    let provider = overhear::Overhearing::new(call);
    let findings = tokio::select! {
        findings = live::check(call, &provider) => findings,
        never = call.host.show_progress("trying a compaction; any key cancels", true) => match never {},
    };
    let findings: Vec<_> = findings.iter().map(|(label, value)| row(label, value)).collect();
    call.host.inform(&format!("{report}\n\n{}", findings.join("\n")));
    if let Some(error) = provider.first_error() {
        call.host.warn(&format!("the provider said this. Read it before you share it:\n{}", line(&error, 600)));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_extension_is_named_without_its_folders() {
        let paths =
            ["/home/ann/x/redact.ts", r"C:\ann\pi-vcc\src\index.ts", "/h/git/host/pkg/extensions/Forefold/index.ts"];
        assert_eq!(paths.map(super::extension_name), ["redact", "pi-vcc", "Forefold"]);
    }
}
