//! The user's settings as typed values. Reading never fails: what is wrong is described, and its default applies.

mod host;
mod own;

pub use host::{HostSettings, Mark, threshold_key};
pub use own::{Field, Form, ROUTES, Settings, route_choices};

use crate::text::line;
use serde_json::Value;

/// `5` and `5.0` alike.
fn whole(value: &Value) -> Option<u64> {
    value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u64)
}

/// The one form that every complaint about a setting takes.
fn complaint(key: &str, value: &Value, allowed: &str) -> String {
    format!("{} is {}, but must be {allowed}. The default applies.", line(key, 120), line(&value.to_string(), 80))
}
