//! `forefold.json`: reading, validating and rewriting it.

use crate::remote::routes::Route;
use crate::text::{self, grouped};
use forefold_abi::events::Model;
use serde_json::{Map, Value, json};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use strum::VariantNames;

const FILE: &str = "forefold.json";
const PREDECESSOR_FILE: &str = "pi-codex-compact.json";
const MAX_FILE_BYTES: u64 = 64 * 1024;

pub struct Key<T> {
    pub name: &'static str,
    pub default: T,
    pub range: (T, T),
    pub about: &'static str,
}

const fn flag(name: &'static str, default: bool, about: &'static str) -> Key<bool> {
    Key { name, default, range: (false, true), about }
}

const fn number(name: &'static str, default: u64, range: (u64, u64), about: &'static str) -> Key<u64> {
    Key { name, default, range, about }
}

pub const ENABLED: Key<bool> = flag("enabled", true, "Let Forefold decide how to compact.");
pub const ALLOW_CANONICAL_HISTORY: Key<bool> =
    flag("allowCanonicalHistory", false, "Consent to use saved history that no filter has seen.");
pub const NOTIFY_ON_FALLBACK: Key<bool> = flag("notifyOnFallback", true, "Say when a lower rung was used.");
pub const LAYERED_FALLBACK: Key<bool> =
    flag("layeredFallback", true, "Layer a summary or the digest over an opaque checkpoint, rather than cancel.");
pub const REQUEST_TIMEOUT_MS: Key<u64> =
    number("requestTimeoutMs", 900_000, (1000, 1_800_000), "Longest time for one whole compaction.");
pub const STAGE_TIMEOUT_MS: Key<u64> =
    number("stageTimeoutMs", 300_000, (1000, 600_000), "Longest silence from the provider.");
pub const MAX_RETRIES: Key<u64> = number("maxRetries", 2, (0, 2), "Retries after a transient failure.");
pub const REPLACEMENT_TOKEN_BUDGET: Key<u64> =
    number("replacementTokenBudget", 64_000, (8000, 128_000), "Most tokens of retained requests, or of a summary.");
pub const TRANSCRIPT_TAIL: Key<u64> =
    number("transcriptTail", 60, (0, 100_000), "Blocks left on screen above a new compaction.");

pub const FLAGS: [&Key<bool>; 4] = [&ENABLED, &ALLOW_CANONICAL_HISTORY, &NOTIFY_ON_FALLBACK, &LAYERED_FALLBACK];
pub const NUMBERS: [&Key<u64>; 5] =
    [&REQUEST_TIMEOUT_MS, &STAGE_TIMEOUT_MS, &MAX_RETRIES, &REPLACEMENT_TOKEN_BUDGET, &TRANSCRIPT_TAIL];
pub const ROUTES: &str = "routes";

impl Key<u64> {
    pub fn accept(&self, value: &Value) -> Option<u64> {
        whole(value).filter(|number| (self.range.0..=self.range.1).contains(number))
    }

    pub fn allowed(&self) -> String {
        format!("a whole number from {} to {}", grouped(self.range.0), grouped(self.range.1))
    }
}

/// `5` and `5.0` alike.
pub fn whole(value: &Value) -> Option<u64> {
    value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64)
}

/// The one form that every complaint about a setting takes.
pub fn complaint(key: &str, value: &Value, allowed: &str) -> String {
    format!(
        "{} is {}, but must be {allowed}. The default applies.",
        text::line(key, 120),
        text::line(&value.to_string(), 80)
    )
}

#[derive(Default, PartialEq)]
pub struct Settings(Value);

impl Settings {
    /// Never fails: whatever is wrong is described, and its default applies.
    pub fn load(agent_dir: Option<&Path>) -> (Self, Vec<String>) {
        match agent_dir.map(SettingsFile::open) {
            None => Default::default(),
            Some(Err(problem)) => (Self::default(), vec![format!("{problem}. Defaults apply.")]),
            Some(Ok(file)) => {
                let settings = file.settings();
                let problems =
                    settings.problems().iter().map(|problem| format!("in {}, {problem}", file.name)).collect();
                (settings, problems)
            }
        }
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut check = |key: &str, value: Option<&Value>, valid: &dyn Fn(&Value) -> bool, allowed: &str| {
            problems.extend(value.filter(|value| !valid(value)).map(|value| complaint(key, value, allowed)));
        };
        for key in FLAGS {
            check(key.name, self.0.get(key.name), &Value::is_boolean, "true or false");
        }
        for key in NUMBERS {
            check(key.name, self.0.get(key.name), &|value| key.accept(value).is_some(), &key.allowed());
        }
        check(ROUTES, self.0.get(ROUTES), &Value::is_object, "an object");
        let known = |value: &Value| value == "auto" || value.as_str().is_some_and(|name| name.parse::<Route>().is_ok());
        for (target, route) in self.0[ROUTES].as_object().into_iter().flatten() {
            check(&format!("{ROUTES}.{target}"), Some(route), &known, &format!("one of {}", route_names().join(", ")));
        }
        problems
    }

    pub fn flag(&self, key: &Key<bool>) -> bool {
        self.0[key.name].as_bool().unwrap_or(key.default)
    }

    pub fn number(&self, key: &Key<u64>) -> u64 {
        key.accept(&self.0[key.name]).unwrap_or(key.default)
    }

    /// The route that the user chose for this model, or else for its provider.
    pub fn route(&self, model: &Model) -> Option<Route> {
        let routes = &self.0[ROUTES];
        routes.get(model.key()).or(routes.get(&model.provider))?.as_str()?.parse().ok()
    }
}

pub fn route_names() -> Vec<&'static str> {
    ["auto"].iter().chain(Route::VARIANTS).copied().collect()
}

/// The settings as they were on disk at one moment.
pub struct SettingsFile {
    name: &'static str,
    path: PathBuf,
    own_bytes: Option<Vec<u8>>,
    values: Map<String, Value>,
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(length) if length as u64 > MAX_FILE_BYTES => Err(io::Error::other("it is larger than 64 KiB")),
        other => other.map(|_| Some(bytes)),
    }
}

impl SettingsFile {
    pub fn open(agent_dir: &Path) -> Result<Self, String> {
        let read = |name| read(&agent_dir.join(name)).map_err(|error| format!("cannot read {name}: {error}"));
        let own_bytes = read(FILE)?;
        let (name, bytes) = match &own_bytes {
            Some(bytes) => (FILE, bytes.clone()),
            None => (PREDECESSOR_FILE, read(PREDECESSOR_FILE)?.unwrap_or_default()),
        };
        let text = String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8 text"))?;
        let values = match text.trim_start_matches('\u{feff}') {
            blank if blank.trim().is_empty() => Map::new(),
            json => serde_json::from_str(json).map_err(|error| format!("{name} is not a JSON object: {error}"))?,
        };
        Ok(Self { name, path: agent_dir.join(FILE), own_bytes, values })
    }

    pub fn settings(&self) -> Settings {
        Settings(Value::Object(self.values.clone()))
    }

    pub fn set(&mut self, key: &str, value: Value) {
        self.values.insert(key.into(), value);
    }

    pub fn set_route(&mut self, model: &Model, route: &str) {
        let mut routes = self.values.get(ROUTES).filter(|routes| routes.is_object()).cloned().unwrap_or(json!({}));
        routes[model.key()] = route.into();
        self.set(ROUTES, routes);
    }

    /// Replaces the file in one step, unless it has changed since it was opened.
    pub fn save(self) -> io::Result<()> {
        // Write through a link, as made by dotfile managers, rather than over it.
        let path = self.path.canonicalize().unwrap_or(self.path);
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        writeln!(staged, "{:#}", Value::Object(self.values))?;
        if let Ok(existing) = path.metadata() {
            staged.as_file().set_permissions(existing.permissions())?;
        }
        staged.as_file().sync_all()?;
        if read(&path)? != self.own_bytes {
            return Err(io::Error::other("it was changed meanwhile"));
        }
        staged.persist(path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(name: &str, content: &str) -> (Settings, Vec<String>) {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(name), content).unwrap();
        Settings::load(Some(dir.path()))
    }

    #[test]
    fn a_bad_value_is_named_and_only_it_falls_back() {
        let (settings, problems) = load(FILE, "\u{feff}{\r\n\"maxRetries\": 9, \"stageTimeoutMs\": 2e3\r\n}\r\n");
        assert_eq!((settings.number(&MAX_RETRIES), settings.number(&STAGE_TIMEOUT_MS)), (2, 2000));
        let expected =
            "in forefold.json, maxRetries is 9, but must be a whole number from 0 to 2. The default applies.";
        assert_eq!(problems, [expected]);
    }

    #[test]
    fn the_predecessors_file_is_read_when_ours_is_absent() {
        assert!(!load(PREDECESSOR_FILE, r#"{"enabled":false}"#).0.flag(&ENABLED));
    }

    #[test]
    fn unusable_files_say_why() {
        assert!(load(FILE, "{\n\"enabled\": true,\n}").1[0].contains("trailing comma at line 3"));
        assert!(load(FILE, &" ".repeat(70_000)).1[0].contains("larger than 64 KiB"));
        assert_eq!(load(FILE, "\n").1, [""; 0]);
    }

    #[test]
    fn saving_keeps_unknown_keys_and_never_overwrites_a_concurrent_change() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(FILE);
        std::fs::write(&path, r#"{"future":[1]}"#).unwrap();
        let [mut first, second] = [(); 2].map(|()| SettingsFile::open(dir.path()).unwrap());
        first.set("maxRetries", 0.into());
        first.save().unwrap();
        assert!(second.save().is_err());
        let saved: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert_eq!(saved, json!({ "future": [1], "maxRetries": 0 }));
    }

    #[test]
    fn the_schema_is_current() {
        let mut properties = Map::new();
        for Key { name, default, about, .. } in FLAGS {
            properties.insert((*name).into(), json!({ "description": about, "type": "boolean", "default": default }));
        }
        for Key { name, default, range: (minimum, maximum), about } in NUMBERS {
            let property = json!({
                "description": about, "type": "integer", "default": default, "minimum": minimum, "maximum": maximum,
            });
            properties.insert((*name).into(), property);
        }
        let about = "The route for a provider, or for a provider/model.";
        let routes =
            json!({ "description": about, "type": "object", "additionalProperties": { "enum": route_names() } });
        properties.insert(ROUTES.into(), routes);
        let draft = "https://json-schema.org/draft/2020-12/schema";
        let schema = json!({ "$schema": draft, "title": FILE, "type": "object", "properties": properties });
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../forefold.schema.json");
        if std::env::var_os("FOREFOLD_BLESS").is_some() {
            std::fs::write(path, format!("{schema:#}\n")).unwrap();
        }
        let committed: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert!(
            committed == schema,
            "forefold.schema.json is stale: run FOREFOLD_BLESS=1 cargo test -p forefold --lib"
        );
    }
}
