//! `forefold replay`: what the modules would have done with a recorded session, had it never been compacted.

use crate::chart::Turn;
use crate::offline::{self, Offline, SessionOptions};
use crate::{Report, chart};
use anyhow::Result;
use forefold_abi::entries::{self, Outline, Size};
use forefold_abi::events::{Compaction, Event, Reason, WitnessRef};
use forefold_abi::json::Loose;
use forefold_host::Plugins;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: SessionOptions,
    /// Compact at this size [default: 85% of the window]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(1..))]
    threshold: Option<u32>,
}

/// Pi's default `reserveTokens`.
const RESERVE: u64 = 16_384;

struct Replay<'a> {
    host: Offline<'a>,
    window: u64,
    /// The size that the context would have if nothing were ever compacted.
    total: u64,
    /// That size before each entry of the host's branch.
    starts: Vec<u64>,
    /// The prompt and tools, which no compaction frees.
    overhead: u64,
    /// The size of the context just after the last commit, and the total then.
    last_commit: (u64, u64),
    /// The last usage recorded since a recorded compaction, and the total at that reply.
    anchor: Option<(u64, u64)>,
    /// The stop reason of the turn under way.
    open_turn: Option<String>,
    turns: Vec<Turn>,
}

impl Replay<'_> {
    fn tokens(&self) -> u64 {
        let (size, total) = self.last_commit;
        (size + self.total).saturating_sub(total)
    }

    /// Appends an entry that makes up the last `tokens` of the total.
    fn append(&mut self, outline: &Outline, tokens: u64) {
        self.starts.push(self.total.saturating_sub(tokens));
        self.host.append(outline.clone());
    }

    fn other(&mut self, outline: &Outline) {
        let tokens = if outline.is_message() { outline.size.tokens() } else { 0 };
        self.total += tokens;
        self.append(outline, tokens);
        if outline.is_message() {
            self.host.emit(Event::Message {
                size: outline.size,
                unreported: None,
                reported: None,
                output: None,
                request: None,
            });
        }
    }

    fn reply(&mut self, outline: &Outline, entry: &Value) {
        let (message, usage) = (&entry["message"], &entry["message"]["usage"]);
        let recorded: u64 = ["input", "output", "cacheRead", "cacheWrite"].iter().map(|key| usage.count(key)).sum();
        let counted = recorded > 0 && !matches!(message.text("stopReason"), "error" | "aborted");
        let own = if counted { usage.count("output") } else { outline.size.tokens() };
        self.total = match self.anchor {
            Some((then, total)) if counted && recorded >= then => total + (recorded - then),
            None if counted && self.turns.is_empty() => {
                self.overhead = recorded.saturating_sub(self.total + own);
                recorded
            }
            _ => self.total + outline.size.tokens(),
        };
        if counted {
            self.anchor = Some((recorded, self.total));
        }
        let model = self.host.facts.model.key();
        self.host.facts.witness =
            self.host.leaf().map(|leaf_id| WitnessRef { leaf_id: leaf_id.into(), model, ..WitnessRef::default() });
        self.host.facts.now = entries::millis(entry).map_or(self.host.facts.now, i64::unsigned_abs);
        self.append(outline, own);
        self.host.emit(Event::Message {
            request: None,
            size: outline.size,
            unreported: None,
            reported: Some(self.tokens()),
            output: Some(usage.count("output")),
        });
        self.open_turn = Some(message.text("stopReason").into());
    }

    /// Counts what remains, as the provider would. The module's own figure is an estimate, whose errors would add up.
    fn commit(&mut self, compaction: &Compaction) -> u64 {
        self.starts.push(self.total);
        let first_kept = compaction.first_kept_entry_id.as_deref().and_then(|id| self.host.position(id));
        let tail = first_kept.and_then(|at| self.starts.get(at)).map_or(0, |start| self.total.saturating_sub(*start));
        let summary = Size { bytes: compaction.summary.len() as u32, images: 0 }.tokens();
        self.last_commit = (self.overhead + summary + tail, self.total);
        self.tokens()
    }

    fn end_turn(&mut self) {
        let Some(stop_reason) = self.open_turn.take() else { return };
        let (settles, aborted) = (stop_reason != "toolUse", stop_reason == "aborted");
        let tokens = self.tokens();
        self.host.emit(Event::TurnEnd { stop_reason, terminated: false, pending_input: false });
        if self.host.committed.is_none() && tokens > self.window - RESERVE.min(self.window / 4) {
            self.host.compact(Reason::Threshold, Some(tokens), true);
        }
        if settles {
            self.host.emit(Event::AgentSettled { aborted });
        }
        let commit = self.host.committed.take().map(|compaction| self.commit(&compaction));
        self.turns.push(Turn { tokens, prepare: std::mem::take(&mut self.host.prepared), commit });
    }
}

pub fn run(plugins: &Plugins, options: &Options) -> Result<Report> {
    let (file, window) = (offline::open(&options.source.session)?, options.source.window.into());
    let mut host = Offline::new(plugins, &file, &options.source)?;
    if let Some(threshold) = options.threshold {
        host.facts.settings["preemptive-compaction"] = json!({ "thresholdTokens": threshold });
    }
    host.emit(Event::SessionStart);
    let mut replay = Replay {
        host,
        window,
        total: 0,
        starts: Vec::new(),
        overhead: 0,
        last_commit: (0, 0),
        anchor: None,
        open_turn: None,
        turns: Vec::new(),
    };
    for outline in offline::progress("Replaying", file.branch.len() as u64).wrap_iter(file.branch.iter()) {
        if outline.is_input() || outline.kind == "assistant" {
            replay.end_turn();
        }
        match outline.kind.as_str() {
            "compaction" => replay.anchor = None,
            "assistant" => replay.reply(outline, &file.entry(&outline.id)?),
            _ => replay.other(outline),
        }
    }
    replay.end_turn();
    replay.host.emit(Event::SessionEnd);
    replay.host.refusal.map_or(Ok(()), Err)?;

    let turns = replay.turns;
    let (prepares, commits) =
        (turns.iter().filter(|turn| turn.prepare).count(), turns.iter().filter_map(|turn| turn.commit).count());
    let json = json!({ "window": window, "prepares": prepares, "commits": commits, "turns": turns, "warnings": file.problems });
    let totals = format!("Turns: {}. Prepared (P): {prepares}. Committed (C): {commits}.", turns.len());
    Ok(Report { text: chart::draw(&turns, window) + &totals, json, exit_code: 0 })
}
