//! Prices a replayed session on paper, at the rates that its replies recorded.

use forefold_abi::events::Prices;
use forefold_abi::pricing::SUMMARY_TOKENS;
use serde::Serialize;

#[derive(Default)]
pub struct Bill {
    pub dollars: f64,
    pub prices: Prices,
    /// Without one, the cache is missed wherever the recording missed it.
    pub lifetime_ms: Option<u64>,
    cached: u64,
    used_at: u64,
}

impl Bill {
    pub fn request(&mut self, at: u64, prompt: u64, output: u64) {
        if self.lifetime_ms.is_some_and(|lifetime| at.saturating_sub(self.used_at) > lifetime) {
            self.cached = 0;
        }
        self.dollars += self.prices.request(prompt, self.cached, output);
        (self.cached, self.used_at) = (prompt, at);
    }

    /// The last request again, as cache warming or a job sends it.
    pub fn repeat(&mut self, at: u64, output: u64) {
        self.request(at, self.cached, output);
    }

    pub fn job(&mut self, at: u64) {
        self.repeat(at, SUMMARY_TOKENS);
    }

    /// Only the first `tokens` of the context are still in the cache.
    pub fn keep_cached(&mut self, tokens: u64) {
        self.cached = self.cached.min(tokens);
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Total {
    pub dollars: f64,
    pub compactions: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// `None` for the default.
    pub threshold: Option<u32>,
    pub with_idle: Total,
    pub without_idle: Total,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bills {
    pub pi_alone: Total,
    pub thresholds: Vec<Row>,
}

impl Bills {
    pub fn table(&self) -> String {
        let cell = |Total { dollars, compactions }| {
            format!("{:>10}{:>6.2}{compactions:>5}", format!("${dollars:.2}"), dollars / self.pi_alone.dollars)
        };
        let mut text = "The whole bill on paper, its share of Pi's, and the number of compactions:\n\n".to_owned();
        text += &format!("{:<10}{:>21}{:>25}\n", "Threshold", "Preparing when idle", "Not preparing when idle");
        for Row { threshold, with_idle, without_idle } in &self.thresholds {
            let name = threshold.map_or("default".into(), |tokens| tokens.to_string());
            text += &format!("{name:<10}{}{:>25}\n", cell(*with_idle), cell(*without_idle));
        }
        text + &format!("{:<10}{:>46}", "Pi alone", cell(self.pi_alone))
    }
}
