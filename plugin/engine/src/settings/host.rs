//! What Forefold uses of Pi's `settings.json` and of the environment, for one model.

use super::{complaint, whole};
use forefold_abi::events::Model;
use forefold_abi::json::Loose;
use serde_json::Value;
use std::collections::BTreeMap;

const OWN: &str = "preemptive-compaction";
const MEMORY: &str = "observational-memory";
const OVERRIDES: &str = "modelOverrides";
const PI_KEEP_RECENT: u64 = 20_000;
const MEMORY_TOKENS: u64 = 81_000;
const MEMORY_RATIO: f64 = 0.68;

/// Where a setting puts the threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Tokens(u64),
    /// Of the window.
    Share(f64),
    /// Pi's own trigger, through which every commit is then to go.
    Native,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostSettings {
    /// False if the user has turned off all automatic compaction.
    pub automatic: bool,
    /// False if the user has turned off compaction ahead of time.
    pub ahead: bool,
    pub when_idle: bool,
    /// The first setting that gives a threshold, and its name.
    pub mark: Option<(Mark, &'static str)>,
    /// `None` if the user has not said.
    pub max_output_cap: Option<bool>,
    pub reserve_tokens: Option<u64>,
    pub keep_recent_tokens: u64,
    pub observational_memory: bool,
    pub problems: Vec<String>,
}

/// Where in the host's settings the threshold of one `provider/model` is.
pub fn threshold_key(model: &str) -> [&str; 4] {
    [OWN, OVERRIDES, model, "thresholdTokens"]
}

struct Reader<'a> {
    settings: &'a Value,
    env: &'a BTreeMap<String, String>,
    problems: Vec<String>,
}

type Parser<T> = (fn(&Value) -> Option<T>, &'static str);
const TOKENS: Parser<Mark> =
    (|value| whole(value).filter(|tokens| *tokens > 0).map(Mark::Tokens), "a whole number of 1 or more");
const RATIO: Parser<Mark> = (
    |value| value.as_f64().filter(|ratio| *ratio > 0.0 && *ratio <= 1.0).map(Mark::Share),
    "a number above 0 and at most 1",
);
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
        let value = self.settings[section].get(key)?;
        self.check(&format!("{section}.{key}"), value, parser)
    }

    /// The threshold for one provider, or one `provider/model`.
    fn override_for(&mut self, target: &str) -> Option<Mark> {
        let chosen = &self.settings[OWN][OVERRIDES][target];
        let mut mark = |key, parser| self.check(&format!("{OWN}.{OVERRIDES}.{target}.{key}"), chosen.get(key)?, parser);
        mark("thresholdTokens", TOKENS).or(mark("thresholdRatio", RATIO))
    }

    fn variable<T>(&mut self, name: &str, parser: Parser<T>) -> Option<T> {
        let text = Some(self.env.get(name)?.trim()).filter(|text| !text.is_empty())?;
        let number = text.parse().ok().and_then(serde_json::Number::from_f64).filter(|_| text.contains('.'));
        let value = number.map(Value::Number).or_else(|| text.parse().ok()).unwrap_or_else(|| text.into());
        self.check(name, &value, parser)
    }

    fn memory_is_active(&self) -> bool {
        let source = |package: &Value| package.as_str().unwrap_or(package.text("source")).contains(MEMORY);
        let installed = self.settings[MEMORY].is_object()
            || ["packages", "extensions"].iter().any(|key| self.settings.list(key).iter().any(source));
        let switch = self.env.get("PI_OBSERVATIONAL_MEMORY_PASSIVE").map(|text| text.trim().to_lowercase());
        let passive = match switch.as_deref() {
            Some("1" | "true" | "yes" | "on") => true,
            Some("0" | "false" | "no" | "off") => false,
            _ => self.settings[MEMORY]["passive"] == true,
        };
        installed && !passive
    }

    fn memory_mark(&mut self) -> Mark {
        if self.settings[MEMORY]["compactAfterTokensMode"] == "ratio" {
            return self.setting(MEMORY, "compactAfterTokensRatio", RATIO).unwrap_or(Mark::Share(MEMORY_RATIO));
        }
        self.setting(MEMORY, "compactAfterTokens", TOKENS).unwrap_or(Mark::Tokens(MEMORY_TOKENS))
    }
}

impl HostSettings {
    pub fn read(settings: &Value, env: &BTreeMap<String, String>, model: &Model) -> Self {
        const NATIVE: &str = "usePiNativeThreshold";
        let (tokens_variable, ratio_variable) = ("PI_PREEMPTIVE_COMPACTION_TOKENS", "PI_PREEMPTIVE_COMPACTION_RATIO");
        let mut read = Reader { settings, env, problems: Vec::new() };
        let observational_memory = read.memory_is_active();
        let marks = [
            (read.variable(tokens_variable, TOKENS), tokens_variable),
            (read.variable(ratio_variable, RATIO), ratio_variable),
            (read.override_for(&model.key()), "modelOverrides, for this model"),
            (read.override_for(&model.provider), "modelOverrides, for this provider"),
            (read.setting(OWN, NATIVE, FLAG).unwrap_or(false).then_some(Mark::Native), NATIVE),
            (read.setting(OWN, "thresholdTokens", TOKENS), "thresholdTokens"),
            (read.setting(OWN, "thresholdRatio", RATIO), "thresholdRatio"),
            (observational_memory.then(|| read.memory_mark()), "Observational Memory"),
        ];
        // Pi itself reports bad values of its own settings.
        let compaction = &settings["compaction"];
        let pis = |key: &str| whole(&compaction["modelOverrides"][model.key()][key]).or(whole(&compaction[key]));
        Self {
            automatic: compaction["enabled"] != false,
            mark: marks.into_iter().find_map(|(mark, name)| Some((mark?, name))),
            max_output_cap: read.setting(OWN, "maxOutputCap", FLAG),
            ahead: read.setting(OWN, "enabled", FLAG).unwrap_or(true),
            when_idle: read.setting(OWN, "prepareWhenIdle", FLAG).unwrap_or(true),
            reserve_tokens: pis("reserveTokens"),
            keep_recent_tokens: pis("keepRecentTokens").unwrap_or(PI_KEEP_RECENT),
            observational_memory,
            problems: read.problems,
        }
    }
}
