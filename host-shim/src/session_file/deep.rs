//! Values that are nested too deeply to parse. Each is set aside behind a placeholder, and put back on the way out.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;
use std::ops::Range;

/// serde_json stops at 128 levels, and an entry is wrapped in a few more when it crosses the ABI.
const PARSED_LEVELS: usize = 100;
/// Pi's stack overflows at a few thousand.
const PI_LEVELS: usize = 1000;

/// How deeply valid JSON is nested, and where the values below `PARSED_LEVELS` are.
fn measure(json: &[u8]) -> (usize, Vec<Range<usize>>) {
    let (mut at, mut level, mut deepest, mut start, mut values) = (0, 0usize, 0, 0, Vec::new());
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = end_of_string(json, at),
            b'[' | b'{' => {
                start = if level == PARSED_LEVELS { at } else { start };
                level += 1;
                deepest = deepest.max(level);
            }
            b']' | b'}' => {
                level = level.saturating_sub(1);
                values.extend((level == PARSED_LEVELS).then_some(start..at + 1));
            }
            _ => {}
        }
        at += 1;
    }
    (deepest, values)
}

fn end_of_string(json: &[u8], start: usize) -> usize {
    let is_escaped = |at: &usize| json[..*at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    let mut quotes = memchr::memchr_iter(b'"', &json[start + 1..]).map(|offset| start + 1 + offset);
    quotes.find(|at| !is_escaped(at)).unwrap_or(json.len())
}

pub fn check_for_pi(json: &[u8], line: usize) -> io::Result<()> {
    match measure(json).0 {
        ..=PI_LEVELS => Ok(()),
        levels => Err(io::Error::other(format!(
            "line {line} is nested {levels} levels deep, and Pi may not open more than {PI_LEVELS}; shorten that value"
        ))),
    }
}

pub struct DeepValues {
    /// How each placeholder begins. It is random, so no session holds it.
    opening: String,
    values: RefCell<Vec<String>>,
}

impl Default for DeepValues {
    fn default() -> Self {
        Self { opening: format!("\"nested {} ", uuid::Uuid::new_v4().simple()), values: RefCell::default() }
    }
}

impl DeepValues {
    fn placeholder(&self, number: usize) -> String {
        format!("{}{number}\"", self.opening)
    }

    pub fn set_aside(&self, json: Vec<u8>) -> Vec<u8> {
        let (ranges, values) = (measure(&json).1, &mut *self.values.borrow_mut());
        if ranges.is_empty() {
            return json;
        }
        let (mut shallow, mut copied) = (Vec::new(), 0);
        for range in ranges {
            shallow.extend([&json[copied..range.start], self.placeholder(values.len()).as_bytes()].concat());
            copied = range.end;
            values.push(String::from_utf8_lossy(&json[range]).into());
        }
        shallow.extend(&json[copied..]);
        shallow
    }

    pub fn put_back<'a>(&self, json: &'a str) -> Cow<'a, str> {
        let values = self.values.borrow();
        if values.is_empty() {
            return json.into();
        }
        let mut parts = json.split(&self.opening);
        let first = parts.next().unwrap_or_default().to_string();
        let restored = |part: &str| {
            let (number, rest) = part.split_once('"')?;
            Some(format!("{}{rest}", values.get(number.parse::<usize>().ok()?)?))
        };
        // One that a digest quotes has its quotation marks escaped, and stays text.
        parts.fold(first, |whole, part| whole + &restored(part).unwrap_or(format!("{}{part}", self.opening))).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_values_come_back_whole_and_brackets_in_text_do_not_count() {
        let nested = |levels| format!("{}1{}", r#"{"]\"\\":["#.repeat(levels), "]}".repeat(levels));
        let json = format!(r#"["{}",{},{},{}]"#, "[".repeat(500), nested(60), nested(3), nested(400));
        let deep = DeepValues::default();
        let shallow: serde_json::Value = serde_json::from_slice(&deep.set_aside(json.clone().into())).unwrap();
        assert_eq!(measure(json.as_bytes()).0, 801);
        assert_eq!(deep.put_back(&shallow.to_string()), json);
        let quoted = serde_json::to_string(&shallow.to_string()).unwrap();
        assert_eq!(deep.put_back(&quoted), quoted);
    }
}
