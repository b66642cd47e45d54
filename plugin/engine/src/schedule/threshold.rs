//! Which rule sets the threshold, and to what.

use crate::settings::{HostSettings, Mark};
use forefold_abi::events::{Model, Prices};
use forefold_abi::pricing::SUMMARY_TOKENS;

const DEFAULT_RATIO: f64 = 0.85;
const FLOOR: u64 = 32_768;
pub const PI_RESERVE: u64 = 16_384;
/// Token counts are partly estimates, so stay this far under a higher price.
const TIER_MARGIN: f64 = 0.95;
/// An earlier threshold would save a little more, but every compaction is a chance to forget something.
const PAYING: (u64, u64) = (150_000, 200_000);
/// It pays once this many turns spend as much on reading the context as a compaction costs.
const PAYBACK_TURNS: f64 = 7.0;
/// The prompt, checkpoint and tail, which go into the cache anew after a compaction.
const USUAL_REWRITE: u64 = 35_000;
const LEAST_FREED: u64 = 40_000;
const CAP_RULE: &str = "the max-output cap";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Threshold {
    /// Whether anything compacts unasked, and whether Forefold does so ahead of time.
    pub automatic: bool,
    pub ahead: bool,
    /// Whether it also compacts for a return to a cold cache.
    pub when_idle: bool,
    /// Compact at this many tokens or more.
    pub tokens: u64,
    pub rule: &'static str,
    /// How far it may rise to leave enough to free. One that the user chose does not.
    latest: u64,
    /// Every commit is to go through Pi's own trigger.
    pub native: bool,
    /// The first count at which Pi compacts by itself.
    pub pi_trigger: u64,
    pub keep_recent: u64,
}

/// The dearer a rewrite is against a cached read, the later.
fn paying(prices: &Prices) -> u64 {
    let compaction = prices.request(USUAL_REWRITE, 0, SUMMARY_TOKENS);
    // A model that has no price for cached reads has no cache.
    let per_token = if prices.cache_read > 0.0 { prices.cache_read } else { prices.input } / 1e6;
    ((compaction / per_token / PAYBACK_TURNS / 1000.0).round() as u64).saturating_mul(1000).clamp(PAYING.0, PAYING.1)
}

/// The size at which a compaction that leaves `remaining` tokens frees at least as many.
fn worthwhile(remaining: u64) -> u64 {
    remaining.saturating_add(remaining.max(LEAST_FREED))
}

/// Where compacting early saves nothing, it is left until `latest`.
fn default_rule(model: &Model, latest: u64, cap: Option<u64>, keep_recent: u64) -> (u64, &'static str) {
    let late = (latest, if latest == FLOOR { "the default floor" } else { "the default, 85% of the window" });
    let tier = model.cost.tiers.iter().flatten().filter_map(|tier| tier.input_tokens_above).min();
    let early = [
        Some((paying(&model.cost), "the default, from the model's prices")),
        tier.map(|at| ((at as f64 * TIER_MARGIN) as u64, "the default, under the first price tier")),
        cap.map(|cap| (cap, CAP_RULE)),
    ];
    let least = (worthwhile(keep_recent), "the default, which leaves enough to free");
    let early = early.into_iter().flatten().min().filter(|_| model.cost.are_known());
    early.map_or(late, |early| early.max(least).min(late))
}

impl Threshold {
    pub fn new(host: &HostSettings, model: &Model) -> Self {
        let window = model.context_window;
        // Pi compares strictly.
        let pi_trigger = window.saturating_sub(host.reserve_tokens.unwrap_or(PI_RESERVE)) + 1;
        let cap = Some(window.saturating_sub(model.max_tokens)).filter(|cap| *cap >= FLOOR);
        let cap = cap.filter(|_| host.max_output_cap != Some(false));
        let chosen = match host.mark {
            Some((Mark::Tokens(tokens), name)) => Some((tokens, name)),
            Some((Mark::Share(ratio), name)) => Some(((window as f64 * ratio) as u64, name)),
            Some((Mark::Native, name)) => Some((pi_trigger, name)),
            None => host.reserve_tokens.map(|_| (pi_trigger, "Pi's reserveTokens")),
        };
        let latest = chosen.map_or(((window as f64 * DEFAULT_RATIO) as u64).max(FLOOR), |(tokens, _)| tokens);
        let wanted = chosen.unwrap_or_else(|| default_rule(model, latest, cap, host.keep_recent_tokens));
        let firm_cap = cap.filter(|_| chosen.is_some() || host.max_output_cap.is_some()).unwrap_or(u64::MAX);
        let (tokens, rule) = if firm_cap < wanted.0 { (firm_cap, CAP_RULE) } else { wanted };
        Self {
            automatic: host.automatic,
            ahead: host.ahead && host.automatic && window > 0,
            when_idle: host.when_idle,
            tokens,
            rule,
            latest: latest.min(firm_cap),
            native: matches!(host.mark, Some((Mark::Native, _))),
            pi_trigger,
            keep_recent: host.keep_recent_tokens,
        }
    }

    /// The threshold for a context of which `floor` tokens can never be freed.
    pub fn over(&self, floor: u64) -> u64 {
        worthwhile(floor + self.keep_recent).min(self.latest).max(self.tokens)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const OWN: &str = "preemptive-compaction";
    const MEMORY: &str = "observational-memory";

    fn resolve(model: Value, settings: Value, env: Value) -> Threshold {
        let env =
            env.as_object().into_iter().flatten().map(|(name, text)| (name.clone(), text.as_str().unwrap().into()));
        let model = serde_json::from_value(model).unwrap();
        Threshold::new(&HostSettings::read(&settings, &env.collect(), &model), &model)
    }

    fn model(window: u64, max_tokens: u64) -> Value {
        json!({ "provider": "p", "id": "m", "contextWindow": window, "maxTokens": max_tokens })
    }

    #[test]
    fn each_rule_yields_to_the_one_before() {
        let mut all = json!({
            "env": { "PI_PREEMPTIVE_COMPACTION_TOKENS": " 10000 ", "PI_PREEMPTIVE_COMPACTION_RATIO": ".1" },
            OWN: {
                "usePiNativeThreshold": true, "thresholdTokens": 40_000, "thresholdRatio": 0.25,
                "modelOverrides": {
                    "p/m": { "thresholdRatio": 0.15 }, "p": { "thresholdTokens": 35_000 }, "q": { "thresholdTokens": 1 },
                },
            },
            MEMORY: { "compactAfterTokensMode": "ratio", "compactAfterTokensRatio": 0.3, "compactAfterTokens": 70_000 },
            "compaction": { "reserveTokens": 50_000, "modelOverrides": { "p/m": { "reserveTokens": 100_000 } } },
        });
        let steps = [
            (10_000, "/env", "PI_PREEMPTIVE_COMPACTION_TOKENS"),
            (20_000, "/env", "PI_PREEMPTIVE_COMPACTION_RATIO"),
            (30_000, "/preemptive-compaction/modelOverrides", "p/m"),
            (35_000, "/preemptive-compaction/modelOverrides", "p"),
            (100_001, "/preemptive-compaction", "usePiNativeThreshold"),
            (40_000, "/preemptive-compaction", "thresholdTokens"),
            (50_000, "/preemptive-compaction", "thresholdRatio"),
            (60_000, "/observational-memory", "compactAfterTokensRatio"),
            (136_000, "/observational-memory", "compactAfterTokensMode"),
            (70_000, "/observational-memory", "compactAfterTokens"),
            (81_000, "", MEMORY),
            (100_001, "/compaction", "modelOverrides"),
            (150_001, "/compaction", "reserveTokens"),
            (170_000, "", "compaction"),
        ];
        for (expected, section, key) in steps {
            assert_eq!(resolve(model(200_000, 1000), all.clone(), all["env"].clone()).tokens, expected, "with {key}");
            all.pointer_mut(section).unwrap().as_object_mut().unwrap().remove(key).unwrap();
        }
    }

    fn priced(window: u64, max_tokens: u64, cache_read: f64, tier: Option<u64>) -> Value {
        let mut model = model(window, max_tokens);
        let tiers = tier.map(|above| [json!({ "inputTokensAbove": above })]);
        model["cost"] = json!({ "input": 4, "output": 20, "cacheRead": cache_read, "cacheWrite": 5, "tiers": tiers });
        model
    }

    #[test]
    fn the_default_follows_the_prices_and_yields_to_settings() {
        let cases = [
            (priced(1_000_000, 128_000, 0.4, None), json!({}), 150_000),
            (priced(1_000_000, 128_000, 0.2, None), json!({}), 168_000),
            (priced(1_000_000, 128_000, 0.1, None), json!({}), 200_000),
            (priced(1_000_000, 128_000, 0.0, None), json!({}), 150_000),
            (priced(1_000_000, 128_000, 0.2, Some(100_000)), json!({}), 95_000),
            (priced(1_000_000, 128_000, 0.2, Some(100_000)), json!({ "thresholdTokens": 300_000 }), 300_000),
            (priced(1_000_000, 128_000, 0.2, None), json!({ "thresholdRatio": 0.85 }), 850_000),
            (priced(272_000, 128_000, 0.2, None), json!({}), 144_000),
            (priced(272_000, 128_000, 0.2, None), json!({ "maxOutputCap": false }), 168_000),
            (priced(128_000, 82_000, 0.2, None), json!({}), 60_000),
            (priced(128_000, 82_000, 0.2, None), json!({ "maxOutputCap": true }), 46_000),
            (priced(64_000, 8000, 0.2, None), json!({}), 54_400),
            (model(1_000_000, 128_000), json!({}), 850_000),
            (model(128_000, 82_000), json!({}), 108_800),
            (model(272_000, 128_000), json!({ "usePiNativeThreshold": true }), 144_000),
            (model(36_000, 1000), json!({}), FLOOR),
        ];
        for (model, own, expected) in cases {
            assert_eq!(resolve(model.clone(), json!({ OWN: own }), json!({})).tokens, expected, "{model} {own}");
        }
    }

    #[test]
    fn only_the_default_rises_over_a_large_prompt() {
        let over = |own| {
            let threshold = resolve(priced(272_000, 128_000, 0.2, None), json!({ OWN: own }), json!({}));
            [10_000, 70_000, 150_000].map(|floor| threshold.over(floor))
        };
        assert_eq!(over(json!({})), [144_000, 180_000, 231_200]);
        assert_eq!(over(json!({ "thresholdTokens": 90_000 })), [90_000; 3]);
    }

    #[test]
    fn switches() {
        let resolve = |settings, env| resolve(model(200_000, 1000), settings, env);
        assert!(!resolve(json!({ "compaction": { "enabled": false } }), json!({})).ahead);
        assert!(!resolve(json!({ OWN: { "enabled": false } }), json!({})).ahead);
        assert_eq!(resolve(json!({ "packages": ["npm:pi-observational-memory"] }), json!({})).tokens, 81_000);
        assert_eq!(resolve(json!({ MEMORY: { "passive": true } }), json!({})).tokens, 170_000);
        assert_eq!(resolve(json!({ MEMORY: {} }), json!({ "PI_OBSERVATIONAL_MEMORY_PASSIVE": "1" })).tokens, 170_000);
        let bad = resolve(json!({ OWN: { "thresholdRatio": 85 } }), json!({ "PI_PREEMPTIVE_COMPACTION_TOKENS": "9k" }));
        assert_eq!(bad.tokens, 170_000);
    }
}
