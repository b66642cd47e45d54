//! Which rule sets the threshold, and to what.

use crate::settings::{complaint, whole};
use forefold_abi::events::Facts;
use forefold_abi::json::Loose;
use serde_json::Value;

const OWN: &str = "preemptive-compaction";
const MEMORY: &str = "observational-memory";
const DEFAULT_RATIO: f64 = 0.85;
const FLOOR: u64 = 32_768;
pub const PI_RESERVE: u64 = 16_384;
const PI_KEEP_RECENT: u64 = 20_000;
const MEMORY_TOKENS: u64 = 81_000;
const MEMORY_RATIO: f64 = 0.68;
/// Token counts are partly estimates, so stay this far under a higher price.
const TIER_MARGIN: f64 = 0.95;

#[derive(Debug, PartialEq)]
pub struct Threshold {
    pub enabled: bool,
    /// Compact at this many tokens or more.
    pub tokens: u64,
    pub rule: &'static str,
    /// Every commit is to go through Pi's own trigger.
    pub native: bool,
    /// The first count at which Pi compacts by itself.
    pub pi_trigger: u64,
    pub keep_recent: u64,
    pub problems: Vec<String>,
}

struct Reader<'a> {
    facts: &'a Facts,
    problems: Vec<String>,
}

type Parser<T> = (fn(&Value) -> Option<T>, &'static str);
const TOKENS: Parser<u64> = (|value| whole(value).filter(|tokens| *tokens > 0), "a whole number of 1 or more");
const RATIO: Parser<f64> =
    (|value| value.as_f64().filter(|ratio| *ratio > 0.0 && *ratio <= 1.0), "a number above 0 and at most 1");
const FLAG: Parser<bool> = (Value::as_bool, "true or false");

impl Reader<'_> {
    fn check<T>(&mut self, name: &str, value: &Value, (parse, allowed): Parser<T>) -> Option<T> {
        let parsed = parse(value);
        if parsed.is_none() {
            self.problems.push(complaint(name, value, allowed));
        }
        parsed
    }

    fn setting<T>(&mut self, section: &str, key: &str, parser: Parser<T>) -> Option<T> {
        let value = self.facts.settings[section].get(key)?;
        self.check(&format!("{section}.{key}"), value, parser)
    }

    fn variable<T>(&mut self, name: &str, parser: Parser<T>) -> Option<T> {
        let text = Some(self.facts.env.get(name)?.trim()).filter(|text| !text.is_empty())?;
        let number = text.parse().ok().and_then(serde_json::Number::from_f64).filter(|_| text.contains('.'));
        let value = number.map(Value::Number).or_else(|| text.parse().ok()).unwrap_or_else(|| text.into());
        self.check(name, &value, parser)
    }

    /// Pi itself reports bad values of its own settings.
    fn pi(&self, key: &str) -> Option<u64> {
        let compaction = &self.facts.settings["compaction"];
        whole(&compaction["modelOverrides"][self.facts.model.key()][key]).or(whole(&compaction[key]))
    }

    fn share(&self, ratio: f64) -> u64 {
        (self.facts.model.context_window as f64 * ratio) as u64
    }

    fn memory(&mut self) -> Option<u64> {
        observational_memory_is_active(self.facts).then(|| {
            if self.facts.settings[MEMORY]["compactAfterTokensMode"] == "ratio" {
                let ratio = self.setting(MEMORY, "compactAfterTokensRatio", RATIO);
                return self.share(ratio.unwrap_or(MEMORY_RATIO));
            }
            self.setting(MEMORY, "compactAfterTokens", TOKENS).unwrap_or(MEMORY_TOKENS)
        })
    }

    fn default_rule(&self) -> (u64, &'static str) {
        let tiers = self.facts.model.cost.tiers.iter().flatten();
        let under_tier = tiers.filter_map(|tier| tier.input_tokens_above).min().map(|at| at as f64 * TIER_MARGIN);
        match (self.share(DEFAULT_RATIO), under_tier.map(|tokens| tokens as u64)) {
            (..FLOOR, _) => (FLOOR, "the default floor"),
            (share, Some(tier)) if (FLOOR..share).contains(&tier) => (tier, "the default, under the first price tier"),
            (share, _) => (share, "the default, 85% of the window"),
        }
    }
}

pub fn observational_memory_is_active(facts: &Facts) -> bool {
    let settings = &facts.settings;
    let source = |package: &Value| package.as_str().unwrap_or(package.text("source")).contains(MEMORY);
    let installed = settings[MEMORY].is_object()
        || ["packages", "extensions"].iter().any(|key| settings.list(key).iter().any(source));
    let passive =
        match facts.env.get("PI_OBSERVATIONAL_MEMORY_PASSIVE").map(|text| text.trim().to_lowercase()).as_deref() {
            Some("1" | "true" | "yes" | "on") => true,
            Some("0" | "false" | "no" | "off") => false,
            _ => settings[MEMORY]["passive"] == true,
        };
    installed && !passive
}

impl Threshold {
    pub fn of(facts: &Facts) -> Self {
        const NATIVE: &str = "usePiNativeThreshold";
        let window = facts.model.context_window;
        let mut read = Reader { facts, problems: Vec::new() };
        let reserve = read.pi("reserveTokens");
        // Pi compares strictly.
        let pi_trigger = window.saturating_sub(reserve.unwrap_or(PI_RESERVE)) + 1;
        let (tokens_variable, ratio_variable) = ("PI_PREEMPTIVE_COMPACTION_TOKENS", "PI_PREEMPTIVE_COMPACTION_RATIO");
        let rules = [
            (read.variable(tokens_variable, TOKENS), tokens_variable),
            (read.variable(ratio_variable, RATIO).map(|ratio| read.share(ratio)), ratio_variable),
            (read.setting(OWN, NATIVE, FLAG).unwrap_or(false).then_some(pi_trigger), NATIVE),
            (read.setting(OWN, "thresholdTokens", TOKENS), "thresholdTokens"),
            (read.setting(OWN, "thresholdRatio", RATIO).map(|ratio| read.share(ratio)), "thresholdRatio"),
            (read.memory(), "Observational Memory"),
            (reserve.map(|_| pi_trigger), "Pi's reserveTokens"),
        ];
        let chosen = rules.into_iter().find_map(|(tokens, rule)| Some((tokens?, rule))).unwrap_or(read.default_rule());
        let cap = window.saturating_sub(facts.model.max_tokens);
        let capped = read.setting(OWN, "maxOutputCap", FLAG).unwrap_or(true) && (FLOOR..chosen.0).contains(&cap);
        let (tokens, rule) = if capped { (cap, "the max-output cap") } else { chosen };
        let enabled = read.setting(OWN, "enabled", FLAG).unwrap_or(true) && automatic(facts) && window > 0;
        let keep_recent = read.pi("keepRecentTokens").unwrap_or(PI_KEEP_RECENT);
        Self { enabled, tokens, rule, native: chosen.1 == NATIVE, pi_trigger, keep_recent, problems: read.problems }
    }
}

/// False if the user has turned off all automatic compaction.
pub fn automatic(facts: &Facts) -> bool {
    facts.settings["compaction"]["enabled"] != false
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn resolve(model: Value, settings: Value, env: Value) -> Threshold {
        Threshold::of(&serde_json::from_value(json!({ "model": model, "settings": settings, "env": env })).unwrap())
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
        assert!(!resolve(json!({ "compaction": { "enabled": false } }), json!({})).enabled);
        assert!(!resolve(json!({ OWN: { "enabled": false } }), json!({})).enabled);
        assert_eq!(resolve(json!({ "packages": ["npm:pi-observational-memory"] }), json!({})).tokens, 81_000);
        assert_eq!(resolve(json!({ MEMORY: { "passive": true } }), json!({})).tokens, 170_000);
        assert_eq!(resolve(json!({ MEMORY: {} }), json!({ "PI_OBSERVATIONAL_MEMORY_PASSIVE": "1" })).tokens, 170_000);
        let bad = resolve(json!({ OWN: { "thresholdRatio": 85 } }), json!({ "PI_PREEMPTIVE_COMPACTION_TOKENS": "9k" }));
        assert_eq!((bad.tokens, bad.problems.len()), (170_000, 2));
    }
}
