//! `forefold.json`. Its schema is generated from [`Settings`], and values are checked against that schema.

use super::{complaint, whole};
use crate::route::Route;
use crate::text::grouped;
use forefold_abi::events::Model;
use forefold_abi::json::Loose;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::sync::LazyLock;

pub const ROUTES: &str = "routes";

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../../forefold.schema.json")).expect("a test keeps the schema current")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "forefold.json"))]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// # Let Forefold do the compacting
    /// Off leaves it to Pi or another extension, while the agent waits.
    pub enabled: bool,
    /// # Use saved history without asking
    /// Saved history has not passed the filters of other extensions.
    pub allow_canonical_history: bool,
    /// # Tell me when a fallback is used
    /// Say when a compaction failed and a simpler way was used.
    pub notify_on_fallback: bool,
    /// # Fall back beside an encrypted checkpoint
    /// If the provider fails, add a summary to its checkpoint. Off cancels instead.
    pub layered_fallback: bool,
    /// # Time limit for a compaction
    /// The longest time for one whole compaction.
    #[cfg_attr(test, schemars(range(min = 1000, max = 1_800_000)))]
    pub request_timeout_ms: u64,
    /// # Time limit for a silent provider
    /// The longest time without a byte from the provider.
    #[cfg_attr(test, schemars(range(min = 1000, max = 600_000)))]
    pub stage_timeout_ms: u64,
    /// # Retries
    /// How often a request is repeated after a passing failure.
    #[cfg_attr(test, schemars(range(min = 0, max = 2)))]
    pub max_retries: u32,
    /// # Most tokens kept of your own messages
    /// Your messages are sent word for word after a compaction, up to this size.
    #[cfg_attr(test, schemars(range(min = 8000, max = 128_000)))]
    pub replacement_token_budget: u64,
    /// # Messages left on screen after a compaction
    /// This changes only what the terminal shows.
    #[cfg_attr(test, schemars(range(min = 0, max = 100_000)))]
    pub transcript_tail: u64,
    /// The route for a provider, or for a provider/model.
    routes: BTreeMap<String, Choice>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            allow_canonical_history: false,
            notify_on_fallback: true,
            layered_fallback: true,
            request_timeout_ms: 900_000,
            stage_timeout_ms: 300_000,
            max_retries: 2,
            replacement_token_budget: 64_000,
            transcript_tail: 60,
            routes: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
enum Choice {
    Auto,
    #[serde(untagged)]
    Route(Route),
}

/// A setting with a single value, as the schema describes it.
pub struct Field {
    pub name: &'static str,
    pub label: &'static str,
    pub about: &'static str,
    pub form: Form,
}

#[derive(Clone, Copy)]
pub enum Form {
    Flag,
    Number { least: u64, most: u64 },
}

impl Form {
    pub fn accept(self, value: &Value) -> Option<Value> {
        match self {
            Self::Flag => value.as_bool().map(Into::into),
            Self::Number { least, most } => {
                whole(value).filter(|number| (least..=most).contains(number)).map(Into::into)
            }
        }
    }

    pub fn allowed(self) -> String {
        match self {
            Self::Flag => "true or false".into(),
            Self::Number { least, most } => format!("a whole number from {} to {}", grouped(least), grouped(most)),
        }
    }
}

pub fn route_choices() -> Vec<&'static str> {
    ["auto"].into_iter().chain(SCHEMA["$defs"]["Route"].list("enum").iter().filter_map(Value::as_str)).collect()
}

impl Settings {
    pub fn fields() -> impl Iterator<Item = Field> {
        SCHEMA["properties"].as_object().into_iter().flatten().filter_map(|(name, property)| {
            let form = match property.text("type") {
                "boolean" => Form::Flag,
                "integer" => Form::Number { least: property.count("minimum"), most: property.count("maximum") },
                _ => return None,
            };
            Some(Field {
                name,
                label: property["title"].as_str().unwrap_or(name),
                about: property.text("description"),
                form,
            })
        })
    }

    /// The settings, and a complaint about each value that was left out.
    pub fn read(file: &Map<String, Value>) -> (Self, Vec<String>) {
        let (mut accepted, mut problems) = (Map::new(), Vec::new());
        for (Field { name, form, .. }, value) in
            Self::fields().filter_map(|field| file.get(field.name).map(|value| (field, value)))
        {
            match form.accept(value) {
                Some(value) => drop(accepted.insert(name.into(), value)),
                None => problems.push(complaint(name, value, &form.allowed())),
            }
        }
        let mut settings = Self::deserialize(Value::Object(accepted)).unwrap_or_default();
        let routes = file.get(ROUTES);
        problems
            .extend(routes.filter(|routes| !routes.is_object()).map(|routes| complaint(ROUTES, routes, "an object")));
        for (target, value) in routes.and_then(Value::as_object).into_iter().flatten() {
            let choice = Choice::deserialize(value).unwrap_or_else(|_| {
                let allowed = format!("one of {}", route_choices().join(", "));
                problems.push(complaint(&format!("{ROUTES}.{target}"), value, &allowed));
                Choice::Auto
            });
            settings.routes.insert(target.clone(), choice);
        }
        (settings, problems)
    }

    /// The route that the user chose for this model, or else for its provider.
    pub fn route(&self, model: &Model) -> Option<Route> {
        match self.routes.get(&model.key()).or(self.routes.get(&model.provider))? {
            Choice::Auto => None,
            Choice::Route(route) => Some(*route),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_bad_value_is_named_and_only_it_falls_back() {
        let file =
            json!({ "maxRetries": 9, "stageTimeoutMs": 2e3, "routes": { "p": "summary", "p/a": "auto", "q": 1 } });
        let (settings, problems) = Settings::read(file.as_object().unwrap());
        assert_eq!((settings.max_retries, settings.stage_timeout_ms), (2, 2000));
        let route = |id: &str| settings.route(&Model { provider: "p".into(), id: id.into(), ..Model::default() });
        assert_eq!((route("a"), route("b")), (None, Some(Route::Summary)));
        assert_eq!(problems[0], "maxRetries is 9, but must be a whole number from 0 to 2. The default applies.");
        assert!(problems[1].starts_with("routes.q is 1, but must be one of auto, compaction_trigger, "));
    }

    #[test]
    fn the_schema_is_current() {
        let formatless =
            schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| drop(schema.remove("format")));
        let generator = schemars::generate::SchemaSettings::default().with_transform(formatless).into_generator();
        let schema = generator.into_root_schema_for::<Settings>().to_value();
        if std::env::var_os("FOREFOLD_BLESS").is_some() {
            let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../forefold.schema.json");
            return std::fs::write(path, format!("{schema:#}\n")).unwrap();
        }
        assert!(*SCHEMA == schema, "forefold.schema.json is stale: run FOREFOLD_BLESS=1 cargo test --lib");
    }
}
