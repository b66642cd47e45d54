//! JSON as JavaScript writes it.

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error};
use serde_json::Value;
use std::borrow::Cow;

/// Parses JSON that may hold lone surrogates. They are dropped, as Pi drops them from requests.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let read = |json: &[u8]| serde_json::from_str(simdutf8::basic::from_utf8(json).map_err(Error::custom)?);
    read(json).or_else(|error| match without_lone_surrogates(json) {
        Cow::Owned(repaired) => read(&repaired),
        Cow::Borrowed(_) => Err(error),
    })
}

/// For the large types. Through generic calls, every crate would compile their readers and writers again.
macro_rules! compiled_once {
    ($message:ty) => {
        impl $message {
            pub fn from_json(json: &[u8]) -> serde_json::Result<Self> {
                $crate::json::parse(json)
            }

            pub fn to_json(&self) -> Vec<u8> {
                serde_json::to_vec(self).expect("messages are plain JSON")
            }
        }
    };
}
pub(crate) use compiled_once;

pub fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut repaired, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match unit_at(at) {
            Some(0xD800..=0xDBFF) if matches!(unit_at(at + 6), Some(0xDC00..=0xDFFF)) => at += 12,
            Some(0xD800..=0xDFFF) => {
                repaired.extend_from_slice(&json[copied..at]);
                at += 6;
                copied = at;
            }
            _ => at += 2,
        }
    }
    if copied == 0 {
        return Cow::Borrowed(json);
    }
    repaired.extend_from_slice(&json[copied..]);
    Cow::Owned(repaired)
}

/// A number from a provider or a user's file. JavaScript has no integers, and writes NaN as `null`.
pub(crate) fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Value::deserialize(deserializer)?.as_f64().unwrap_or_default())
}

pub(crate) fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(optional_count(deserializer)?.unwrap_or_default())
}

pub(crate) fn optional_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    Ok(as_count(&Value::deserialize(deserializer)?))
}

/// Bounded, so that sums cannot overflow.
fn as_count(value: &Value) -> Option<u64> {
    value.as_f64().map(|number| u64::from(number.round() as u32))
}

/// Reading loosely typed JSON, where a missing or mistyped field counts as empty.
pub trait Loose {
    fn text(&self, key: &str) -> &str;
    fn list(&self, key: &str) -> &[Value];
    fn count(&self, key: &str) -> u64;
}

impl Loose for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self, key: &str) -> u64 {
        as_count(&self[key]).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn drops_lone_surrogates_and_nothing_else() {
        let parsed: Vec<String> = parse(br#"["a\ud83db", "\ude00", "\ud83d\ude00", "\\ud83d"]"#).unwrap();
        assert_eq!(parsed, ["ab", "", "😀", "\\ud83d"]);
        assert!(parse::<String>(b"\"\\").is_err());
    }
}
