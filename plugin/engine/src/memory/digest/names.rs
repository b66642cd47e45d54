//! Ranks the paths and identifiers that the agent is likeliest to need again.

use compact_str::CompactString;
use foldhash::HashMap;

const LENGTHS: std::ops::RangeInclusive<usize> = 8..=160;
/// A mention loses half its weight over this many later messages.
const HALF_LIFE_MESSAGES: f64 = 120.0;

/// How strongly a mention predicts later use.
#[derive(Clone, Copy)]
pub enum Mention {
    Argument,
    Prose,
    Output,
}

#[derive(Default)]
pub struct Names {
    /// Each name's score, and the last message that added to it.
    scores: HashMap<CompactString, (f64, usize)>,
    message: usize,
}

fn looks_like_code(name: &str) -> bool {
    name.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase())
}

/// Hashes, keys and encoded data.
fn looks_random(name: &str) -> bool {
    !name.contains('/') && (name.len() > 64 || name.bytes().filter(u8::is_ascii_digit).count() * 3 > name.len())
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    let words = text.as_bytes().split(|byte| !matches!(byte, b'-'..=b'9' | b'@'..=b'Z' | b'a'..=b'z' | b'_' | b'~'));
    words
        .filter(|word| word.len() >= *LENGTHS.start())
        .filter_map(|word| Some(str::from_utf8(word).ok()?.trim_end_matches(['.', '-', '/'])))
        .flat_map(|word| {
            let is_file = word.contains('/') || word.bytes().rev().take(4).any(|byte| byte == b'.');
            word.splitn(if is_file { 1 } else { usize::MAX }, '.')
        })
        .filter(|name| LENGTHS.contains(&name.len()) && name.bytes().any(|byte| byte.is_ascii_alphabetic()))
        .filter(|name| !looks_random(name))
}

fn decay(messages: usize) -> f64 {
    0.5_f64.powf(messages as f64 / HALF_LIFE_MESSAGES)
}

impl Names {
    /// Starts from an earlier ranking.
    pub fn carrying(ranked: Vec<String>) -> Self {
        let score = |(rank, name): (usize, String)| (name.into(), (12.0 / (1.0 + rank as f64 / 60.0), 0));
        Self { scores: ranked.into_iter().enumerate().map(score).collect(), message: 0 }
    }

    pub fn next_message(&mut self) {
        self.message += 1;
    }

    pub fn mention(&mut self, text: &str, mention: Mention) {
        for name in split(text) {
            let weight = match mention {
                Mention::Argument => 4.0,
                Mention::Prose => 2.0,
                Mention::Output => 1.0,
            } * if looks_like_code(name) { 1.0 } else { 0.3 };
            match self.scores.get_mut(name) {
                Some((_, last)) if *last == self.message => {}
                Some(known) => *known = (known.0 * decay(self.message - known.1) + weight, self.message),
                None => drop(self.scores.insert(name.into(), (weight, self.message))),
            }
        }
    }

    /// The best names for their length, within `budget` bytes.
    pub fn ranked(self, budget: usize) -> Vec<String> {
        let worth = |(name, (score, last)): (CompactString, (f64, usize))| {
            (score * decay(self.message - last) / (name.len() as f64).sqrt(), name)
        };
        let mut ranked: Vec<_> = self.scores.into_iter().map(worth).collect();
        ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
        super::within(ranked.into_iter().map(|(_, name)| name.into_string()), budget).collect()
    }
}
