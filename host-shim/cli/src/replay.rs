//! `forefold replay`: what the modules would have done with a recorded session, had it never been compacted.

use crate::offline::{self, Offline};
use crate::{Report, chart};
use anyhow::Result;
use forefold_abi::entries::{self, Outline};
use forefold_abi::events::{Event, Reason, WitnessRef};
use forefold_abi::json::Loose;
use forefold_host::Plugins;
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    session: PathBuf,
    /// The model's context window
    #[arg(long, value_name = "TOKENS", default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(1000..))]
    window: u32,
    /// Compact at this size [default: 85% of the window]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(1..))]
    threshold: Option<u32>,
    /// Pi's keepRecentTokens, which is also the least lead
    #[arg(long, value_name = "TOKENS", default_value_t = 20_000)]
    keep: u32,
}

#[derive(Serialize)]
pub struct Turn {
    pub tokens: u64,
    pub prepare: bool,
    /// The size after a compaction at the end of this turn.
    pub commit: Option<u64>,
}

/// Pi's default `reserveTokens`.
const RESERVE: u64 = 16_384;

struct Replay<'a> {
    host: Offline<'a>,
    window: u64,
    tokens: u64,
    /// The last usage recorded since a recorded compaction, and our size at that reply.
    anchor: Option<(u64, u64)>,
    /// The stop reason of the turn under way.
    open_turn: Option<String>,
    turns: Vec<Turn>,
}

impl Replay<'_> {
    fn reply(&mut self, outline: &Outline, entry: &Value) {
        let (message, usage) = (&entry["message"], &entry["message"]["usage"]);
        let recorded: u64 = ["input", "output", "cacheRead", "cacheWrite"].iter().map(|key| usage.count(key)).sum();
        let failed = matches!(message.text("stopReason"), "error" | "aborted");
        self.tokens = match self.anchor {
            _ if failed || recorded == 0 => self.tokens + outline.size.tokens(),
            Some((then, ours)) if recorded >= then => ours + (recorded - then),
            None if self.turns.is_empty() => recorded,
            _ => self.tokens + outline.size.tokens(),
        };
        if !failed && recorded > 0 {
            self.anchor = Some((recorded, self.tokens));
        }
        let model = self.host.facts.model.key();
        self.host.facts.witness =
            self.host.leaf().map(|leaf_id| WitnessRef { leaf_id: leaf_id.into(), model, error: None });
        self.host.facts.now = entries::millis(entry).map_or(self.host.facts.now, i64::unsigned_abs);
        self.host.append(outline.clone());
        self.host.emit(Event::Message {
            size: outline.size,
            unreported: None,
            reported: Some(self.tokens),
            output: Some(usage.count("output")),
        });
        self.open_turn = Some(message.text("stopReason").into());
    }

    fn end_turn(&mut self) {
        let Some(stop_reason) = self.open_turn.take() else { return };
        let (settles, aborted) = (stop_reason != "toolUse", stop_reason == "aborted");
        self.host.emit(Event::TurnEnd { stop_reason, terminated: false, pending_input: false });
        if self.host.committed.is_none() && self.tokens > self.window - RESERVE.min(self.window / 4) {
            self.host.compact(Reason::Threshold, Some(self.tokens), true);
        }
        if settles {
            self.host.emit(Event::AgentSettled { aborted });
        }
        let commit = self.host.committed.take().map(|compaction| compaction.tokens_after);
        self.turns.push(Turn { tokens: self.tokens, prepare: std::mem::take(&mut self.host.prepared), commit });
        if let Some(after) = commit {
            self.anchor = self.anchor.map(|(then, ours)| (then, (ours + after).saturating_sub(self.tokens)));
            self.tokens = after;
        }
    }
}

pub fn run(plugins: &Plugins, options: &Options) -> Result<Report> {
    let file = offline::open(&options.session)?;
    let mut host = Offline::new(plugins, &file)?;
    host.facts.model.context_window = options.window.into();
    host.facts.settings = json!({ "compaction": { "keepRecentTokens": options.keep } });
    if let Some(threshold) = options.threshold {
        host.facts.settings["preemptive-compaction"] = json!({ "thresholdTokens": threshold });
    }
    host.emit(Event::SessionStart);
    let mut replay =
        Replay { host, window: options.window.into(), tokens: 0, anchor: None, open_turn: None, turns: Vec::new() };
    for outline in offline::progress("Replaying", file.branch.len() as u64).wrap_iter(file.branch.iter()) {
        if outline.is_input() || outline.kind == "assistant" {
            replay.end_turn();
        }
        match outline.kind.as_str() {
            "compaction" => replay.anchor = None,
            "assistant" => replay.reply(outline, &file.entry(&outline.id)?),
            _ => {
                replay.host.append(outline.clone());
                if outline.is_message() {
                    replay.tokens += outline.size.tokens();
                    replay.host.emit(Event::Message {
                        size: outline.size,
                        unreported: None,
                        reported: None,
                        output: None,
                    });
                }
            }
        }
    }
    replay.end_turn();
    replay.host.emit(Event::SessionEnd);

    let turns = replay.turns;
    let (prepares, commits) =
        (turns.iter().filter(|turn| turn.prepare).count(), turns.iter().filter_map(|turn| turn.commit).count());
    let json = json!({ "window": options.window, "prepares": prepares, "commits": commits, "turns": turns, "warnings": file.problems });
    let totals = format!("Turns: {}. Prepared (P): {prepares}. Committed (C): {commits}.", turns.len());
    Ok(Report { text: chart::draw(&turns, options.window.into()) + &totals, json, exit_code: 0 })
}
