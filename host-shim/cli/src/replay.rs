//! `forefold replay`: what the modules would have done with a recorded session, had it never been compacted.

use crate::bill::{Bill, Bills, Row, Total};
use crate::chart::Turn;
use crate::offline::{self, Offline, SessionOptions};
use crate::recording::{self, Kind, Reply, Step};
use crate::{Report, chart};
use anyhow::Result;
use forefold_abi::entries::{Outline, Size};
use forefold_abi::events::{CacheUse, Compaction, Event, Prices, Reason, Watch, WitnessRef};
use forefold_abi::pricing::{SUMMARY_TOKENS, transcribed_share};
use forefold_host::Plugins;
use forefold_host::session_file::SessionFile;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: SessionOptions,
    /// Compact at this size. Each of a list is priced, and the first is drawn [default: the plugin's, and some others]
    #[arg(long, value_name = "TOKENS", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    threshold: Vec<u32>,
    /// How long the provider keeps a prompt cached [default: 300 for Claude, otherwise as recorded]
    #[arg(long, value_name = "SECONDS")]
    cache_lifetime: Option<u32>,
}

#[derive(Clone, Copy)]
enum Policy {
    Modules {
        threshold: Option<u32>,
        when_idle: bool,
    },
    /// Pi's own compaction reads this share of the context.
    PiAlone {
        transcribed: f64,
    },
}

#[derive(Serialize)]
struct Findings<'a> {
    window: u32,
    prepares: usize,
    commits: usize,
    turns: &'a [Turn],
    bill: &'a Option<Bills>,
    warnings: &'a [String],
}

const OTHER_THRESHOLDS: [u32; 3] = [100_000, 200_000, 400_000];
const CLAUDE_CACHE_SECONDS: u32 = 300;
/// Pi's default `reserveTokens`.
const RESERVE: u64 = 16_384;

struct Replay<'a> {
    host: Offline<'a>,
    options: &'a Options,
    policy: Policy,
    bill: Bill,
    /// The model of the last reply.
    model: &'a str,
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
    open_turn: Option<&'a str>,
    /// What the modules need not be told, and the bytes that they have not been.
    watch: Watch,
    unreported: u32,
    turns: Vec<Turn>,
    compactions: usize,
    prepared_when_idle: bool,
}

impl<'a> Replay<'a> {
    fn emit(&mut self, event: Event) -> Value {
        if let Policy::Modules { .. } = self.policy { self.host.emit(event) } else { Value::Null }
    }

    fn message(&mut self, size: Size, reported: Option<u64>, output: Option<u64>) {
        let unreported = Some(std::mem::take(&mut self.unreported));
        let watch = self.emit(Event::Message { size, unreported, reported, output, request: None });
        self.watch = Watch::deserialize(watch).unwrap_or_default();
    }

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
        let unreported = self.unreported.saturating_add(outline.size.bytes);
        match outline.is_message() {
            true if outline.size.images == 0 && unreported < self.watch.quiet_bytes => self.unreported = unreported,
            true => self.message(outline.size, None, None),
            false => {}
        }
    }

    /// Charges for a reply's request, which must already be in the total.
    fn charge(&mut self, reply: &'a Reply) {
        let Reply { usage, sent_at, model, .. } = reply;
        if std::mem::replace(&mut self.model, model) != model {
            self.bill.prices = Prices::default();
            self.bill.keep_cached(0);
        }
        let seconds = self.options.cache_lifetime.or(model.contains("claude").then_some(CLAUDE_CACHE_SECONDS));
        self.bill.lifetime_ms = seconds.map(|seconds| u64::from(seconds) * 1000);
        if seconds.is_none() && self.anchor.is_some_and(|(before, _)| 2 * usage.cache_read < before) {
            self.bill.keep_cached(usage.cache_read);
        }
        self.bill.prices.learn(usage);
        self.bill.request(*sent_at, self.tokens().saturating_sub(usage.output), usage.output);
        (self.host.facts.model.cost, self.host.facts.model.cache_ms) =
            (self.bill.prices.clone(), self.bill.lifetime_ms);
        self.use_cache(*sent_at, usage.cache_read + usage.cache_write > 0);
    }

    fn use_cache(&mut self, at: u64, cached: bool) {
        self.host.facts.cache = Some(CacheUse { model: self.host.facts.model.key(), at, cached });
    }

    fn reply(&mut self, outline: &Outline, at: u64, reply: &'a Reply) {
        let Reply { usage, stop_reason, .. } = reply;
        let recorded = usage.prompt() + usage.output;
        let counted = recorded > 0 && !matches!(stop_reason.as_str(), "error" | "aborted");
        let own = if counted { usage.output } else { outline.size.tokens() };
        self.total = match self.anchor {
            Some((then, total)) if counted && recorded >= then => total + (recorded - then),
            None if counted && self.turns.is_empty() => {
                self.overhead = recorded.saturating_sub(self.total + own);
                recorded
            }
            _ => self.total + outline.size.tokens(),
        };
        if usage.prompt() > 0 {
            self.charge(reply);
        }
        if counted {
            self.anchor = Some((recorded, self.total));
        }
        let model = self.host.facts.model.key();
        self.host.facts.witness = self.host.branch.leaf().map(|leaf_id| WitnessRef {
            leaf_id: leaf_id.into(),
            model,
            ..WitnessRef::default()
        });
        self.host.facts.now = self.host.facts.now.max(at);
        self.append(outline, own);
        self.message(outline.size, Some(self.tokens()), Some(usage.output));
        self.open_turn = Some(stop_reason);
    }

    /// Counts what remains, as the provider would. The module's own figure is an estimate, whose errors would add up.
    fn commit(&mut self, compaction: &Compaction) -> u64 {
        self.starts.push(self.total);
        let first_kept = compaction.first_kept_entry_id.as_deref().and_then(|id| self.host.branch.position(id));
        let tail = first_kept.and_then(|at| self.starts.get(at)).map_or(0, |start| self.total.saturating_sub(*start));
        let summary = Size { bytes: compaction.summary.len() as u32, images: 0 }.tokens();
        self.shrink_to(summary + tail)
    }

    fn shrink_to(&mut self, conversation: u64) -> u64 {
        self.last_commit = (self.overhead + conversation, self.total);
        self.compactions += 1;
        self.bill.keep_cached(self.overhead);
        self.tokens()
    }

    /// Charges for what the modules have had done, and marks it on the last turn. Returns whether they began a job.
    fn take_stock(&mut self) -> bool {
        let prepared = std::mem::take(&mut self.host.prepared);
        if prepared {
            self.bill.job(self.host.facts.now);
        }
        let commit = self.host.committed.take().map(|compaction| self.commit(&compaction));
        if let Some(turn) = self.turns.last_mut() {
            (turn.prepare, turn.commit) = (turn.prepare || prepared, commit.or(turn.commit));
        }
        prepared
    }

    fn end_turn(&mut self) {
        let Some(stop_reason) = self.open_turn.take() else { return };
        let (settles, aborted) = (stop_reason != "toolUse", stop_reason == "aborted");
        let (tokens, window) = (self.tokens(), u64::from(self.options.source.window));
        self.turns.push(Turn { tokens, prepare: false, commit: None });
        self.host.wake_at = None;
        if !self.watch.skip_turn_end {
            self.emit(Event::TurnEnd { stop_reason: stop_reason.into(), terminated: false, pending_input: false });
        }
        if self.host.committed.is_none() && tokens > window - RESERVE.min(window / 4) {
            if let Policy::PiAlone { transcribed } = self.policy {
                self.bill.dollars += self.bill.prices.transcript_summary(tokens, transcribed);
                self.shrink_to(SUMMARY_TOKENS + u64::from(self.options.source.keep));
            } else {
                self.host.compact(Reason::Threshold, Some(tokens), true);
            }
        }
        if settles {
            self.emit(Event::AgentSettled { aborted });
        }
        self.take_stock();
    }

    /// The agent is idle until then.
    fn wait_until(&mut self, time: u64) {
        while let Some(at) = self.host.wake_at.take_if(|at| *at < time) {
            self.host.facts.now = at;
            self.emit(Event::Wake);
            self.prepared_when_idle |= self.take_stock();
        }
        self.host.facts.now = self.host.facts.now.max(time);
    }

    fn step(&mut self, Step { outline, at, kind }: &'a Step) {
        let is_warming_at_rest = matches!(kind, Kind::CacheWarming) && self.open_turn != Some("toolUse");
        if outline.is_input() || is_warming_at_rest || matches!(kind, Kind::Reply(_)) {
            self.end_turn();
            self.wait_until(*at);
        }
        match kind {
            Kind::Reply(reply) => return self.reply(outline, *at, reply),
            Kind::Compaction => return self.anchor = None,
            Kind::CacheWarming => {
                self.bill.repeat(*at, 1);
                self.use_cache(*at, true);
            }
            Kind::Prompt => {
                self.emit(Event::Prompting);
                self.take_stock();
            }
            Kind::Other => {}
        }
        self.other(outline);
    }

    fn total(&self) -> Total {
        Total { dollars: self.bill.dollars, compactions: self.compactions }
    }
}

fn replay<'a>(
    plugins: &'a Plugins,
    file: &'a SessionFile,
    steps: &'a [Step],
    options: &'a Options,
    policy: Policy,
) -> Result<Replay<'a>> {
    let mut host = Offline::new(plugins, file, &options.source)?;
    if let Policy::Modules { threshold, when_idle } = policy {
        let settings = &mut host.facts.settings["preemptive-compaction"];
        *settings = json!({ "prepareWhenIdle": when_idle });
        threshold.inspect(|tokens| settings["thresholdTokens"] = json!(tokens));
    }
    let mut replay = Replay {
        host,
        options,
        policy,
        bill: Bill::default(),
        model: "",
        total: 0,
        starts: Vec::new(),
        overhead: 0,
        last_commit: (0, 0),
        anchor: None,
        open_turn: None,
        watch: Watch::default(),
        unreported: 0,
        turns: Vec::new(),
        compactions: 0,
        prepared_when_idle: false,
    };
    replay.emit(Event::SessionStart);
    offline::progress("Replaying", steps.len() as u64).wrap_iter(steps.iter()).for_each(|step| replay.step(step));
    replay.end_turn();
    replay.emit(Event::SessionEnd);
    replay.host.refusal.take().map_or(Ok(replay), |refusal| Err(refusal.into()))
}

pub fn run(plugins: &Plugins, options: &Options) -> Result<Report> {
    let (file, window) = (offline::open(&options.source.session)?, options.source.window);
    let steps = recording::read(&file)?;
    let under = |policy| replay(plugins, &file, &steps, options, policy);
    let thresholds: Vec<_> = match options.threshold.as_slice() {
        [] => [None].into_iter().chain(OTHER_THRESHOLDS.into_iter().filter(|at| *at < window).map(Some)).collect(),
        chosen => chosen.iter().copied().map(Some).collect(),
    };
    let drawn = under(Policy::Modules { threshold: thresholds[0], when_idle: true })?;
    let row = |threshold, with_idle: &Replay| -> Result<Row> {
        let without = with_idle.prepared_when_idle.then(|| under(Policy::Modules { threshold, when_idle: false }));
        let without_idle = without.transpose()?.as_ref().unwrap_or(with_idle).total();
        Ok(Row { threshold, with_idle: with_idle.total(), without_idle })
    };
    let bills = || -> Result<Bills> {
        let other = |&threshold| row(threshold, &under(Policy::Modules { threshold, when_idle: true })?);
        let rows = [row(thresholds[0], &drawn)].into_iter().chain(thresholds[1..].iter().map(other));
        let pi_alone = under(Policy::PiAlone { transcribed: transcribed_share(&file.branch) })?.total();
        Ok(Bills { pi_alone, thresholds: rows.collect::<Result<_>>()? })
    };
    let bills = (drawn.bill.dollars > 0.0).then(bills).transpose()?;

    let (turns, commits) = (&drawn.turns, drawn.compactions);
    let prepares = turns.iter().filter(|turn| turn.prepare).count();
    let json = Findings { window, prepares, commits, turns, bill: &bills, warnings: &file.problems };
    let json = serde_json::to_string(&json)?;
    let totals = format!("Turns: {}. Prepared (P): {prepares}. Committed (C): {commits}.", turns.len());
    let table = bills.map(|bills| format!("\n\n{}", bills.table())).unwrap_or_default();
    Ok(Report { text: chart::draw(turns, window.into()) + &totals + &table, json, exit_code: 0 })
}
