//! Setting other people's text into a summary.

use crate::text::printable;
use crate::transcript::sent::defused;

/// The start of a text as one printable line of about `max` bytes.
pub fn brief(text: &str, max: usize) -> String {
    let text = text.trim();
    let read = text.floor_char_boundary(max.saturating_mul(4));
    let line = printable(&text[..read]).split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= max && read == text.len() {
        return line;
    }
    let head = &line[..line.floor_char_boundary(max)];
    let words = head.rsplit_once(' ').map(|(words, _)| words).filter(|words| 3 * words.len() > 2 * head.len());
    format!("{}…", words.unwrap_or(head))
}

/// Every line behind a mark, so that none can pose as anything else.
pub fn marked(mark: &str, text: &str) -> String {
    let line = |line: &str| if line.is_empty() { format!("{}\n", mark.trim_end()) } else { format!("{mark}{line}\n") };
    defused(text).trim_matches('\n').lines().map(line).collect()
}

/// The bytes that `marked` would take.
pub fn marked_size(text: &str) -> usize {
    text.len() + 3 + 2 * memchr::memchr_iter(b'\n', text.as_bytes()).count()
}
