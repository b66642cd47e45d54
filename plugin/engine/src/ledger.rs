//! What a branch has cost, what each compaction added to that, and an estimate of the same work under Pi alone.
//!
//! The estimate prices each recorded request again, with the history that Pi alone would still have had in it. That
//! history is a cache read where the real request found the cache, and a miss where it did not.

use crate::checkpoint::Checkpoint;
use crate::schedule::threshold::Threshold;
use crate::transcript::branch::{self, Branch};
use forefold_abi::entries::{self, Outline, Slot};
use forefold_abi::events::{Model, Prices, Usage};
use forefold_abi::json::Loose;
use forefold_abi::pricing::{SUMMARY_TOKENS, transcribed_share};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;

/// In dollars.
#[derive(Debug, Default)]
pub struct Ledger {
    pub spent: f64,
    /// The part of that which went on compactions, committed or not.
    pub compacting: f64,
    /// By entry: its job, the jobs since the compaction before, and the cache rewrite after it.
    pub compactions: HashMap<String, f64>,
    /// An estimate. A loss is negative.
    pub saved: f64,
}

#[derive(Clone, Copy, Default)]
struct Request {
    prompt: u64,
    cached: u64,
}

struct Tally<'a> {
    ledger: Ledger,
    model: &'a Model,
    threshold: &'a Threshold,
    /// The prices of other models than the current one, as their replies show them.
    learned: HashMap<String, Prices>,
    prices: Prices,
    transcribed: f64,
    /// The first request stands for the prompt and tools.
    overhead: Option<u64>,
    last_prompt: u64,
    has_cache: bool,
    last_sent_at: u64,
    /// Tokens added since the last request.
    fresh: u64,
    /// The last request's size under Pi alone, from the first compaction that Pi would not have made.
    pis_prompt: Option<u64>,
    uncommitted: f64,
    /// A compaction that no request has followed yet.
    latest: Option<String>,
}

impl Ledger {
    /// `outlines` is the whole branch, oldest first.
    pub async fn read(
        session: &dyn Branch,
        outlines: &[Outline],
        model: &Model,
        threshold: &Threshold,
    ) -> Option<Self> {
        let (mut billed, mut input_before, mut input) = (Vec::new(), HashMap::new(), 0);
        for entry in outlines {
            if matches!(entry.kind.as_str(), "assistant" | "usage" | "compaction" | "branch_summary") {
                input_before.insert(&entry.id, std::mem::take(&mut input));
                billed.push(Slot { entry: entry.clone(), edit: None });
            } else if entry.is_message() {
                input += entry.size.tokens();
            }
        }
        let mut tally = Tally::new(model, threshold, transcribed_share(outlines));
        let add = |slot: &Slot, entry| tally.add(input_before[&slot.entry.id], &entry);
        branch::read(session, &billed.iter().collect::<Vec<_>>(), true, add).await?;
        Some(tally.ledger)
    }

    pub fn add_job(&mut self, dollars: f64) {
        self.spent += dollars;
        self.compacting += dollars;
        self.saved -= dollars;
    }
}

impl<'a> Tally<'a> {
    fn new(model: &'a Model, threshold: &'a Threshold, transcribed: f64) -> Self {
        Self {
            ledger: Ledger::default(),
            model,
            threshold,
            learned: HashMap::new(),
            prices: model.cost.clone(),
            transcribed,
            overhead: None,
            last_prompt: 0,
            has_cache: false,
            last_sent_at: 0,
            fresh: 0,
            pis_prompt: None,
            uncommitted: 0.0,
            latest: None,
        }
    }

    /// `input` is the tokens of the prompts and tool results just before the entry.
    fn add(&mut self, input: u64, entry: &Value) {
        let holder = entry.get("message").unwrap_or(entry);
        let usage = Usage::deserialize(&holder["usage"]).unwrap_or_default();
        self.fresh += input;
        let kind = if entry["type"] == "usage" { entry.text("kind") } else { entry.text("type") };
        if kind == "compaction" {
            self.ledger.add_job(usage.cost.total);
            self.uncommitted += usage.cost.total;
        } else {
            self.ledger.spent += usage.cost.total;
        }
        match (entry.text("type"), kind) {
            ("message", _) if usage.prompt() > 0 => self.reply(holder, usage),
            ("usage", "cache_warm") => self.warming(entries::millis(entry).unwrap_or(0).unsigned_abs()),
            ("compaction", _) => self.compaction(entry, usage),
            _ => {}
        }
    }

    fn compaction(&mut self, entry: &Value, usage: Usage) {
        let id = entry.text("id").to_owned();
        self.ledger.compactions.insert(id.clone(), std::mem::take(&mut self.uncommitted));
        self.latest = Some(id);
        let pis_prompt = self.pis_prompt.take().unwrap_or(self.last_prompt);
        match Checkpoint::parse(&entry["details"]) {
            Some(ours) if ours.stats.manual => self.ledger.saved += self.pis_compaction(pis_prompt + self.fresh),
            Some(_) => self.pis_prompt = Some(pis_prompt),
            None => self.ledger.saved += usage.cost.total,
        }
    }

    fn warming(&mut self, at: u64) {
        let read = |prompt| self.prices.request(prompt, prompt, 0);
        self.ledger.saved += self.pis_prompt.map_or(0.0, |pis| read(pis) - read(self.last_prompt));
        self.last_sent_at = at;
    }

    fn reply(&mut self, message: &Value, usage: Usage) {
        self.price_as(format!("{}/{}", message.text("provider"), message.text("model")), &usage);
        let (real, sent_at) =
            (Request { prompt: usage.prompt(), cached: usage.cache_read }, message["timestamp"].as_u64().unwrap_or(0));
        let (growth, is_cached, rewritten) = match self.latest.take() {
            Some(compaction) => {
                let lifetime = self.model.cache_ms.unwrap_or(u64::MAX);
                let was_warm = self.has_cache && sent_at.saturating_sub(self.last_sent_at) <= lifetime;
                let rewritten = if was_warm { real.prompt.saturating_sub(real.cached + self.fresh) } else { 0 };
                let rewrite = self.cost(real) - self.cost(Request { cached: real.cached + rewritten, ..real });
                self.ledger.compacting += rewrite;
                *self.ledger.compactions.entry(compaction).or_default() += rewrite;
                (self.fresh as i64, was_warm, rewritten)
            }
            None => (real.prompt as i64 - self.last_prompt as i64, 2 * real.cached >= self.last_prompt, 0),
        };
        let overhead = *self.overhead.get_or_insert(real.prompt);
        if let Some(prompt) = self.pis_prompt.map(|before| before.saturating_add_signed(growth)) {
            let missed = real.prompt - real.cached - rewritten;
            let mut pis =
                Request { prompt, cached: if is_cached { prompt.saturating_sub(missed) } else { real.cached } };
            let threshold = self.threshold;
            if prompt >= threshold.pi_trigger && threshold.automatic {
                self.ledger.saved += self.pis_compaction(prompt);
                pis = Request {
                    prompt: overhead + SUMMARY_TOKENS + threshold.keep_recent,
                    cached: pis.cached.min(overhead),
                };
            }
            self.ledger.saved += self.cost(pis) - self.cost(real);
            self.pis_prompt = Some(pis.prompt);
        }
        self.has_cache |= real.cached > 0;
        (self.last_prompt, self.last_sent_at) = (real.prompt, sent_at);
        self.fresh = usage.output;
    }

    fn price_as(&mut self, model: String, usage: &Usage) {
        self.prices = if model == self.model.key() {
            self.model.cost.clone()
        } else {
            let learned = self.learned.entry(model).or_default();
            learned.learn(usage);
            learned.clone()
        };
    }

    fn pis_compaction(&self, context: u64) -> f64 {
        self.prices.transcript_summary(context, self.transcribed)
    }

    fn cost(&self, Request { prompt, cached }: Request) -> f64 {
        self.prices.request(prompt, cached, 0)
    }
}
