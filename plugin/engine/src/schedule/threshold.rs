//! Which rule sets the threshold, and to what.

use crate::settings::{HostSettings, Mark};
use forefold_abi::events::Model;

const DEFAULT_RATIO: f64 = 0.85;
const FLOOR: u64 = 32_768;
pub const PI_RESERVE: u64 = 16_384;
/// Token counts are partly estimates, so stay this far under a higher price.
const TIER_MARGIN: f64 = 0.95;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Threshold {
    /// Whether anything compacts unasked, and whether Forefold does so ahead of time.
    pub automatic: bool,
    pub ahead: bool,
    /// Compact at this many tokens or more.
    pub tokens: u64,
    pub rule: &'static str,
    /// Every commit is to go through Pi's own trigger.
    pub native: bool,
    /// The first count at which Pi compacts by itself.
    pub pi_trigger: u64,
    pub keep_recent: u64,
}

fn default_rule(model: &Model) -> (u64, &'static str) {
    let tiers = model.cost.tiers.iter().flatten();
    let under_tier = tiers.filter_map(|tier| tier.input_tokens_above).min().map(|at| (at as f64 * TIER_MARGIN) as u64);
    match ((model.context_window as f64 * DEFAULT_RATIO) as u64, under_tier) {
        (..FLOOR, _) => (FLOOR, "the default floor"),
        (share, Some(tier)) if (FLOOR..share).contains(&tier) => (tier, "the default, under the first price tier"),
        (share, _) => (share, "the default, 85% of the window"),
    }
}

impl Threshold {
    pub fn new(host: &HostSettings, model: &Model) -> Self {
        let window = model.context_window;
        // Pi compares strictly.
        let pi_trigger = window.saturating_sub(host.reserve_tokens.unwrap_or(PI_RESERVE)) + 1;
        let chosen = match host.mark {
            Some((Mark::Tokens(tokens), name)) => (tokens, name),
            Some((Mark::Share(ratio), name)) => ((window as f64 * ratio) as u64, name),
            Some((Mark::Native, name)) => (pi_trigger, name),
            None if host.reserve_tokens.is_some() => (pi_trigger, "Pi's reserveTokens"),
            None => default_rule(model),
        };
        let cap = window.saturating_sub(model.max_tokens);
        let capped = host.max_output_cap && (FLOOR..chosen.0).contains(&cap);
        let (tokens, rule) = if capped { (cap, "the max-output cap") } else { chosen };
        Self {
            automatic: host.automatic,
            ahead: host.ahead && host.automatic && window > 0,
            tokens,
            rule,
            native: matches!(host.mark, Some((Mark::Native, _))),
            pi_trigger,
            keep_recent: host.keep_recent_tokens,
        }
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
            OWN: { "usePiNativeThreshold": true, "thresholdTokens": 40_000, "thresholdRatio": 0.25 },
            MEMORY: { "compactAfterTokensMode": "ratio", "compactAfterTokensRatio": 0.3, "compactAfterTokens": 70_000 },
            "compaction": { "reserveTokens": 50_000, "modelOverrides": { "p/m": { "reserveTokens": 100_000 } } },
        });
        let steps = [
            (10_000, "/env", "PI_PREEMPTIVE_COMPACTION_TOKENS"),
            (20_000, "/env", "PI_PREEMPTIVE_COMPACTION_RATIO"),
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

    #[test]
    fn caps_floors_and_tiers() {
        let tokens = |model, settings| resolve(model, settings, json!({})).tokens;
        assert_eq!(tokens(model(272_000, 128_000), json!({})), 144_000);
        assert_eq!(tokens(model(272_000, 128_000), json!({ OWN: { "usePiNativeThreshold": true } })), 144_000);
        assert_eq!(tokens(model(272_000, 128_000), json!({ OWN: { "maxOutputCap": false } })), 231_200);
        assert_eq!(tokens(model(500_000, 500_000), json!({})), 425_000);
        assert_eq!(tokens(model(36_000, 1000), json!({})), FLOOR);
        let mut tiered = model(500_000, 128_000);
        tiered["cost"] = json!({ "tiers": [{ "inputTokensAbove": 272_000 }] });
        assert_eq!(tokens(tiered.clone(), json!({})), 258_400);
        assert_eq!(tokens(tiered, json!({ OWN: { "thresholdTokens": 300_000 } })), 300_000);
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
