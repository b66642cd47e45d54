//! Shortening and cleaning text.

use sha2::{Digest, Sha256};
use std::borrow::Cow;

/// At most `max` bytes. The middle goes, since requests and errors both tend to end with their point.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let marker = format!(" […shortened from {} bytes…] ", text.len());
    let Some(room) = max.checked_sub(marker.len()) else { return text[..text.floor_char_boundary(max)].into() };
    let head = &text[..text.floor_char_boundary(room - room / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - room / 3)..];
    format!("{head}{marker}{tail}").into()
}

/// Without anything that would move a terminal's cursor, or break a line other than by `\n`.
pub fn printable(text: &str) -> String {
    let visible = |c| match c {
        '\n' | '\t' => Some(c),
        '\r' => None,
        '\u{2028}' | '\u{2029}' => Some('\n'),
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some('\u{fffd}'),
        _ if c.is_control() => Some('\u{fffd}'),
        _ => Some(c),
    };
    text.chars().filter_map(visible).collect()
}

/// One printable line of at most `max` bytes.
pub fn line(text: &str, max: usize) -> String {
    clip(&printable(text).split_whitespace().collect::<Vec<_>>().join(" "), max).into_owned()
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A variant's name, as files and the log spell it.
pub fn spelled(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

/// The SHA-256, in hex, of the parts with a NUL after each.
pub fn fingerprint(parts: &[&str]) -> String {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0]));
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clip_keeps_both_ends_within_any_bound() {
        let text = format!("start{}end", "한😀a".repeat(100));
        for max in 0..900 {
            assert!(clip(&text, max).len() <= max);
        }
        let clipped = clip(&text, 100);
        assert!(clipped.starts_with("start") && clipped.ends_with("end") && clipped.contains("shortened from 808"));
    }

    #[test]
    fn printable_defuses_terminal_controls() {
        assert_eq!(printable("a\x1b[2J\r\n\u{9b}b\u{202e}"), "a\u{fffd}[2J\n\u{fffd}b\u{fffd}");
    }
}
