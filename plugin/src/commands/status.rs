//! The views of `/forefold`. Each line fits 80 columns.

use super::bill;
use crate::call::Call;
use crate::diagnostics;
use forefold_abi::entries::Slot;
use forefold_abi::events::Usage;
use forefold_abi::json::Loose;
use forefold_engine::checkpoint::Checkpoint;
use forefold_engine::ledger::Ledger;
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::schedule::situation::Compactor;
use forefold_engine::schedule::{Phase, Schedule, marks::Marks};
use forefold_engine::text::{grouped, line, spelled};
use forefold_engine::transcript::branch;
use serde::Deserialize;
use serde_json::Value;

const GAUGE_COLUMNS: u64 = 60;
const LISTED_COMPACTIONS: usize = 10;

fn gauge(tokens: u64, marks: &Marks, window: u64) -> String {
    let column = |tokens: u64| (tokens * GAUGE_COLUMNS / window.max(1)).min(GAUGE_COLUMNS - 1) as usize;
    let bar: String = (0..GAUGE_COLUMNS as usize).map(|at| if at < column(tokens) { '█' } else { '░' }).collect();
    let mut ruler = String::new();
    for (tokens, letter) in [(marks.prepare, 'P'), (marks.commit, 'T'), (marks.limit, 'L')] {
        ruler = format!("{ruler:width$}{letter}", width = column(tokens));
    }
    format!("{bar}\n{ruler}")
}

pub fn route(schedule: &Schedule) -> String {
    if schedule.compactor() != Compactor::Forefold {
        return "host (left to later hooks or Pi)".into();
    }
    let terms = schedule.terms(Trigger::Ahead);
    let names: Vec<_> = terms.rungs.iter().map(|rung| rung.route.to_string()).chain(["digest".into()]).collect();
    names.join(" → ")
        + &terms.passed_over.map(|cause| format!("\n           resting after {cause}")).unwrap_or_default()
}

fn row(number: usize, entry: &Value, ledger: &Ledger) -> String {
    let usage = Usage::deserialize(&entry["usage"]).unwrap_or_default();
    let input = usage.input + usage.cache_read + usage.cache_write;
    let cached = (100 * usage.cache_read).checked_div(input).map_or("–".into(), |percent| format!("{percent}%"));
    let (method, freed, waited) = match Checkpoint::parse(&entry["details"]) {
        Some(Checkpoint { method, stats, .. }) => {
            (line(&method, 20), grouped(stats.freed_tokens), format!("{:.1} s", stats.waited_ms as f64 / 1000.0))
        }
        None => ("(not Forefold)".into(), "–".into(), "–".into()),
    };
    let cost = ledger.compactions.get(entry.text("id")).unwrap_or(&0.0);
    format!("{number:>3}  {method:<20} {freed:>9} {cached:>7} {:>9} {waited:>9}", format!("${cost:.4}"))
}

async fn history(call: &Call<'_>) -> Option<String> {
    let host = call.host;
    let branch = branch::walk(&host, None, None, |_| false).await?;
    let ledger = bill::ledger(call, &branch).await?;
    let compactions = branch.into_iter().filter(|entry| entry.kind == "compaction");
    let slots: Vec<_> = compactions.map(|entry| Slot { entry, edit: None }).collect();
    let mut number = slots.len().saturating_sub(LISTED_COMPACTIONS);
    let listed: Vec<_> = slots[number..].iter().collect();
    let mut table = format!("  #  {:<20} {:>9} {:>7} {:>9} {:>9}", "method", "freed", "cached", "cost", "waited");
    let add = |_: &Slot, entry| {
        number += 1;
        table += &format!("\n{}", row(number, &entry, &ledger));
    };
    branch::read(&host, &listed, false, add).await?;
    let table = if slots.is_empty() { "No compactions yet.".into() } else { table };
    Some(table + &bill::totals(&ledger))
}

pub fn job(call: &Call, schedule: &Schedule) -> String {
    match schedule.phase() {
        Phase::Idle | Phase::Ready { .. } if schedule.is_paused() => "paused, until /forefold resume".into(),
        Phase::Idle if schedule.is_held() => {
            format!("none up to {} tokens, after an undo", grouped(schedule.situation().hold_below))
        }
        Phase::Idle if !schedule.situation().threshold.ahead => "none (automatic compaction is off)".into(),
        Phase::Idle => "none".into(),
        Phase::Running { started_at } => format!("running for {} s", call.now().saturating_sub(started_at) / 1000),
        Phase::Ready { frees } => format!("ready, will free {} tokens", grouped(frees)),
    }
}

pub fn threshold(schedule: &Schedule) -> String {
    let (marks, threshold) = (schedule.marks(), &schedule.situation().threshold);
    let moved = match marks.commit {
        _ if marks.crowded => "; moved to the limit",
        commit if commit > threshold.tokens => "; raised to free enough",
        commit if commit != threshold.tokens => "; Pi's own trigger applies",
        _ => "",
    };
    format!("{} (set by {}{moved})", grouped(marks.commit), threshold.rule)
}

pub async fn overview(call: &Call<'_>) -> String {
    call.host.leave_thread().await;
    let table = history(call).await.unwrap_or_default();
    let measured = call.session.schedule.lock().measured_tokens();
    let (tokens, about) = match measured {
        Some(tokens) => (tokens, ""),
        None => {
            let slots = branch::context(&call.host, None).await.unwrap_or_default();
            (slots.iter().map(|slot| slot.entry.size.tokens()).sum(), "about ")
        }
    };
    let schedule = call.session.schedule.lock();
    let (marks, window) = (schedule.marks(), call.facts.model.context_window);
    [
        format!("Forefold: {about}{} of {} tokens", grouped(tokens), grouped(window)),
        gauge(tokens, &marks, window),
        format!("Prepare    {}", grouped(marks.prepare)),
        format!("Threshold  {}", threshold(&schedule)),
        format!("Limit      {}", grouped(marks.limit)),
        format!("Route      {}", route(&schedule)),
        format!("Job        {}\n", job(call, &schedule)),
        table,
    ]
    .join("\n")
}

pub fn last_operation(call: &Call) -> String {
    let remembered = call.session.last_operation.lock().clone();
    let logged = || diagnostics::last(call.agent_dir()?, &call.facts.id);
    let Some(row) = remembered.or_else(logged) else { return "Forefold: no operation in this session yet.".into() };
    let failure =
        row.code.map(|code| format!(" {}", Failure { status: row.status, ..code.into() })).unwrap_or_default();
    let scope =
        if row.code == Some(Code::RemoteTimeout) { format!(", {} limit", spelled(&row.scope)) } else { String::new() };
    [
        format!("Forefold: last operation {}", line(&row.operation, 40)),
        format!("Trigger   {}", row.trigger),
        format!("Route     {}", row.route.map_or("none".into(), |route| route.to_string())),
        format!("Outcome   {}{failure}{scope}", spelled(&row.outcome)),
        format!("Stage     {}", spelled(&row.failed_at.map_or(row.stage, |(_, stage)| stage))),
        format!("Requests  {} sent, {} folded", row.attempts, row.folds),
        format!("Usage     {} tokens, ${:.4}", grouped(row.usage.total_tokens), row.usage.cost.total),
        format!("Time      {} ms", grouped(row.elapsed_ms)),
        format!(
            "Limits    {} ms of silence, {} ms in all",
            grouped(row.stage_timeout_ms),
            grouped(row.request_timeout_ms)
        ),
    ]
    .join("\n")
}
