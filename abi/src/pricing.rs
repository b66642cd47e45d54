//! What tokens cost, calculated as Pi calculates it.

use crate::entries::Outline;
use crate::events::{Cost, Prices, Usage};

/// The length that estimates assume for a summary or an opaque item.
pub const SUMMARY_TOKENS: u64 = 3000;
/// Pi's own compaction cuts each tool result to 2,000 characters.
const TRANSCRIBED_RESULT_TOKENS: u64 = 500;

/// The share of these entries' tokens that a plain transcript of them holds.
pub fn transcribed_share<'a>(entries: impl IntoIterator<Item = &'a Outline>) -> f64 {
    let (mut transcribed, mut all) = (0, 0);
    for entry in entries.into_iter().filter(|entry| entry.is_message()) {
        let most = if entry.kind == "toolResult" { TRANSCRIBED_RESULT_TOKENS } else { u64::MAX };
        (transcribed, all) = (transcribed + entry.size.tokens().min(most), all + entry.size.tokens());
    }
    transcribed as f64 / all.max(1) as f64
}

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub long_write: u64,
}

impl Usage {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }
}

impl Prices {
    pub fn are_known(&self) -> bool {
        self.input > 0.0 || self.cache_write > 0.0
    }

    /// `factor` is that of the service tier.
    pub fn charge(&self, tokens: Tokens, factor: f64) -> Usage {
        let Tokens { input, output, cache_read, cache_write, long_write } = tokens;
        let prompt = input + cache_read + cache_write;
        let reached = self.tiers.iter().flatten().filter(|tier| tier.input_tokens_above < Some(prompt));
        let rates = reached.max_by_key(|tier| tier.input_tokens_above).unwrap_or(self);
        let dollars = |rate: f64, tokens: u64| rate * tokens as f64 / 1e6 * factor;
        let mut cost = Cost {
            input: dollars(rates.input, input),
            output: dollars(rates.output, output),
            cache_read: dollars(rates.cache_read, cache_read),
            cache_write: dollars(rates.cache_write, cache_write.saturating_sub(long_write))
                + dollars(rates.input * 2.0, long_write),
            total: 0.0,
        };
        cost.total = cost.input + cost.output + cost.cache_read + cost.cache_write;
        Usage { input, output, cache_read, cache_write, total_tokens: prompt + output, cost }
    }

    /// The dollars for a request of which the first `cached` tokens are read from the cache, and the rest written to it.
    pub fn request(&self, prompt: u64, cached: u64, output: u64) -> f64 {
        let (cache_read, missed) = (cached.min(prompt), prompt.saturating_sub(cached));
        let (input, cache_write) = if self.cache_write > 0.0 { (0, missed) } else { (missed, 0) };
        self.charge(Tokens { input, output, cache_read, cache_write, long_write: 0 }, 1.0).cost.total
    }

    /// The dollars for a summary of a plain transcript, which holds that `share` of the context and misses the cache.
    pub fn transcript_summary(&self, context: u64, share: f64) -> f64 {
        let input = (context as f64 * share) as u64;
        self.charge(Tokens { input, output: SUMMARY_TOKENS, ..Tokens::default() }, 1.0).cost.total
    }

    /// Takes over each rate that a recorded usage shows.
    pub fn learn(&mut self, usage: &Usage) {
        let rates = [
            (&mut self.input, usage.cost.input, usage.input),
            (&mut self.output, usage.cost.output, usage.output),
            (&mut self.cache_read, usage.cost.cache_read, usage.cache_read),
            (&mut self.cache_write, usage.cost.cache_write, usage.cache_write),
        ];
        for (rate, dollars, tokens) in rates.into_iter().filter(|(_, _, tokens)| *tokens > 0) {
            *rate = dollars * 1e6 / tokens as f64;
        }
    }
}
