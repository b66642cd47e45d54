//! Ranks the paths and identifiers that the agent is likeliest to need again.

use compact_str::CompactString;
use foldhash::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

const LENGTHS: std::ops::RangeInclusive<usize> = 8..=160;
/// These tell a file's name from a member access, such as `list.map`.
const EXTENSIONS: [&str; 24] = [
    "ts", "tsx", "js", "jsx", "mjs", "json", "md", "rs", "toml", "py", "go", "c", "h", "cpp", "java", "kt", "rb", "sh",
    "sql", "css", "html", "yml", "yaml", "txt",
];
/// A mention loses half its weight over this many later messages.
const HALF_LIFE_MESSAGES: f64 = 120.0;

/// How strongly a mention predicts later use.
#[derive(Clone, Copy)]
pub enum Mention {
    Argument,
    Prose,
    Output,
}

/// The file that a name belongs to. One that was changed has the better claim.
#[derive(Clone)]
pub struct Home {
    pub path: Arc<str>,
    pub changed: bool,
}

/// Small, since a large session has a hundred thousand.
struct Name {
    score: f64,
    /// The last message that added to the score.
    message: u32,
    /// Its place in `homes`, from 1.
    home: Option<NonZeroU32>,
}

#[derive(Default)]
pub struct Names {
    known: HashMap<CompactString, Name>,
    homes: Vec<Home>,
    message: u32,
}

fn has_extension(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, end)| EXTENSIONS.contains(&end))
}

/// A path, or an identifier of several words. Plain, hyphenated and shouted words are only language, as is "and/or".
fn looks_like_code(name: &str) -> bool {
    let has = |test: fn(&u8) -> bool| name.bytes().skip(1).any(|byte| test(&byte));
    match name.as_bytes() {
        [b'0'..=b'9' | b'-', ..] | [b'/', b'/', ..] | [b'~', b'~', ..] | [.., b'_'] | [] => false,
        _ if has(|byte| *byte == b'@') || name.contains("...") => false,
        [b'/' | b'~' | b'@', ..] => has(|byte| *byte == b'/'),
        _ if name.contains(['/', '.']) => has_extension(name) || name.contains("src/") || name.starts_with("../"),
        _ => name.contains('_') || (has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && !name.contains('-')),
    }
}

/// Hashes, keys and encoded data.
fn looks_random(name: &str) -> bool {
    !name.contains('/') && (name.len() > 64 || name.bytes().filter(u8::is_ascii_digit).count() * 3 > name.len())
}

/// Runs of the bytes that names are made of. Most text is passed over here, so it does no more than it must.
fn words(text: &str) -> impl Iterator<Item = &str> {
    static IN_WORD: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 128 {
            table[byte as usize] = matches!(byte, b'$' | b'\\' | b'-'..=b'9' | b'@'..=b'Z' | b'a'..=b'z' | b'_' | b'~');
            byte += 1u8;
        }
        table
    };
    let runs = text.as_bytes().split(|byte| !IN_WORD[usize::from(*byte)]);
    runs.filter(|word| word.len() >= *LENGTHS.start()).filter_map(|word| str::from_utf8(word).ok())
}

fn names_in(word: &str) -> impl Iterator<Item = &str> {
    // What follows a backslash is an escape, and a path from a variable is no path.
    let word = word.split('\\').next().unwrap_or_default();
    let word = word.strip_prefix('$').map_or(word, |variable| variable.split('/').next().unwrap_or_default());
    let word = word.trim_end_matches(['.', '-', '/', '$']);
    word.splitn(if word.contains('/') || has_extension(word) { 1 } else { usize::MAX }, '.')
        .filter(|name| LENGTHS.contains(&name.len()) && looks_like_code(name) && !looks_random(name))
}

fn decay(messages: u32) -> f64 {
    (-f64::from(messages) / HALF_LIFE_MESSAGES).exp2()
}

impl Names {
    fn add_home(&mut self, home: Option<&Home>) -> Option<NonZeroU32> {
        self.homes.push(home?.clone());
        NonZeroU32::new(self.homes.len() as u32)
    }

    /// Takes over a list of an earlier digest, best first.
    pub fn carry(&mut self, ranked: Vec<String>, home: Option<Home>) {
        let (best, halved_at) = if home.is_some() { (10.0, 20.0) } else { (8.0, 60.0) };
        let home = self.add_home(home.as_ref());
        for (rank, name) in ranked.into_iter().enumerate().filter(|(_, name)| looks_like_code(name)) {
            let score = best / (1.0 + rank as f64 / halved_at);
            self.known.insert(name.into(), Name { score, message: 0, home });
        }
    }

    pub fn next_message(&mut self) {
        self.message += 1;
    }

    pub fn mention(&mut self, text: &str, mention: Mention, home: Option<&Home>) {
        let weight = match mention {
            Mention::Argument => 4.0,
            Mention::Prose => 2.0,
            Mention::Output => 1.0,
        };
        let (message, has_better_claim, home) =
            (self.message, home.is_some_and(|home| home.changed), self.add_home(home));
        // A message counts once, however often it has the name.
        let count = |name: &mut Name| {
            if name.message != message {
                (name.score, name.message) = (name.score * decay(message - name.message) + weight, message);
                name.home = if has_better_claim { home } else { name.home.or(home) };
            }
        };
        for word in words(text) {
            // Most words are a name that is already known, and need no second look.
            if let Some(known) = self.known.get_mut(word) {
                count(known);
                continue;
            }
            for name in names_in(word) {
                count(self.known.entry(name.into()).or_insert(Name { score: weight, message, home }));
            }
        }
    }

    /// The best names for their length, best first.
    pub fn ranked(&self, most: usize) -> impl Iterator<Item = (String, Option<&Home>)> {
        let worth =
            |text: &str, name: &Name| name.score * decay(self.message - name.message) / (text.len() as f64).sqrt();
        let mut ranked: Vec<_> = self.known.iter().map(|(text, name)| (worth(text, name), text)).collect();
        let best_first =
            |a: &(f64, &CompactString), b: &(f64, &CompactString)| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(b.1));
        if ranked.len() > most {
            ranked.select_nth_unstable_by(most, best_first);
            ranked.truncate(most);
        }
        ranked.sort_unstable_by(best_first);
        let home = |text: &CompactString| self.known[text].home.map(|place| &self.homes[place.get() as usize - 1]);
        ranked.into_iter().map(move |(_, text)| (text.to_string(), home(text)))
    }
}
