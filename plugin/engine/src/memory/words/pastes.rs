//! Tells pasted logs and code from prose by their shape alone. A line in doubt is prose.

use foldhash::{HashMap, fast::FixedState};
use std::hash::{BuildHasher, Hasher};

/// A shorter run of lines would not be worth its pointer.
const MIN_PASTE_BYTES: usize = 240;
/// Longer than anyone types without a sentence in it.
const LONG_LINE_BYTES: usize = 400;
/// This many lines that differ only in their numbers are a log, whatever they say.
const LOG_REPEATS: usize = 8;

/// Scripts that have no spaces between words, in which a few letters say as much as a word.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{0e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{9fff}')
}

/// How many words of a human language a token stands for.
fn words_in(token: &str) -> usize {
    let unspaced = if token.is_ascii() { 0 } else { token.chars().filter(|letter| is_unspaced(*letter)).count() };
    let word = token.trim_start_matches(['(', '"', '\'', '*', '_']);
    let word = word.trim_end_matches([')', '"', '\'', '*', '_', '.', ',', ':', ';', '!', '?']);
    // Beyond ASCII, marks and punctuation count as letters; box drawing and arrows do not.
    let is_letter = |c: char| match c.is_ascii() {
        true => c.is_ascii_alphabetic() || c == '\'' || c == '-',
        false => !matches!(c, '\u{2190}'..='\u{2bff}'),
    };
    let is_word = word.len() <= 60 && word.chars().all(is_letter) && word.chars().any(char::is_alphabetic);
    (unspaced / 2).max(is_word.into())
}

fn after_bullet(line: &str) -> Option<&str> {
    let (bullet, rest) = line.trim_start().split_once(' ')?;
    let numbered = bullet.strip_suffix(['.', ')']).is_some_and(|number| number.parse::<u8>().is_ok());
    (numbered || matches!(bullet, "-" | "*" | "•")).then_some(rest)
}

fn starts_with_a_time(line: &str) -> bool {
    let timed = |token: &str| {
        let digits = token.bytes().filter(u8::is_ascii_digit).count();
        digits >= 6 && token.bytes().filter(|byte| *byte == b':').count() >= 2
    };
    line.split_whitespace().take(3).any(timed)
}

fn is_prose(line: &str, fenced: bool) -> bool {
    let item = after_bullet(line);
    let body = item.unwrap_or(line).trim();
    let (mut words, mut others, mut word_bytes) = (0, 0, 0);
    for token in body.split_whitespace() {
        match words_in(token) {
            0 => others += 1,
            count => (words, word_bytes) = (words + count, word_bytes + token.len()),
        }
    }
    let indented = item.is_none() && (line.starts_with("  ") || line.starts_with('\t'));
    if starts_with_a_time(body) {
        false
    } else if body.len() > LONG_LINE_BYTES {
        5 * word_bytes > 2 * body.len()
    } else if fenced || indented || body.ends_with([';', '{', '}']) {
        words >= 4 && words >= 3 * others
    } else {
        words >= 1 && (item.is_some() || (words >= 2 && 2 * words >= others) || others == 0)
    }
}

/// The same for lines that differ only in tokens with a digit.
fn shape(line: &str) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for token in line.split_whitespace() {
        let numeric = token.is_ascii() && token.bytes().any(|byte| byte.is_ascii_digit());
        hasher.write(if numeric { b"0" } else { token.as_bytes() });
    }
    hasher.finish()
}

/// For each line, whether it stays. A blank one goes with its surroundings.
fn classify(lines: &[&str]) -> Vec<Option<bool>> {
    let shapes: Vec<u64> = lines.iter().map(|line| shape(line)).collect();
    let mut repeats: HashMap<u64, usize> = HashMap::default();
    shapes.iter().for_each(|shape| *repeats.entry(*shape).or_default() += 1);
    let is_fence = |line: &str| line.trim_start().starts_with("```");
    let mut fences_left = lines.iter().filter(|line| is_fence(line)).count();
    let mut fenced = false;
    let stays = |(at, line): (usize, &&str)| {
        if is_fence(line) {
            fences_left -= 1;
            fenced = !fenced && fences_left > 0;
            return Some(false);
        }
        // What introduces a paste, or follows it, can be little more than a path.
        let frames = (at == 0 || at + 1 == lines.len()) && line.len() <= LONG_LINE_BYTES && !line.starts_with(' ');
        let logged = repeats[&shapes[at]] >= LOG_REPEATS && after_bullet(line).is_none();
        (!line.trim().is_empty()).then(|| line.contains("[…") || (!logged && (frames || is_prose(line, fenced))))
    };
    lines.iter().enumerate().map(stays).collect()
}

/// The bytes of the sentence that these tokens begin with, if they do.
fn sentence_bytes<'a>(tokens: impl Iterator<Item = &'a str>) -> usize {
    let (mut bytes, mut sentence, mut words, mut gap) = (0, 0, 0, 0);
    for token in tokens {
        bytes += token.len() + 1;
        match words_in(token) {
            count if count > 0 && token.len() <= LONG_LINE_BYTES => (sentence, words, gap) = (bytes, words + count, 0),
            _ if gap < 2 && token.len() < 80 => gap += 1,
            _ => break,
        }
    }
    if words >= 2 && sentence <= LONG_LINE_BYTES { sentence } else { 0 }
}

/// A blob can share its line with the words around it, which are returned.
fn words_around(line: &str) -> (&str, &str) {
    if line.len() <= 2 * LONG_LINE_BYTES {
        return ("", "");
    }
    (&line[..sentence_bytes(line.split(' '))], &line[line.len() - sentence_bytes(line.rsplit(' '))..])
}

/// The text with `pointer(bytes)` in the place of each paste, or `None` if it has none.
pub fn shrunk(text: &str, pointer: impl Fn(usize) -> String) -> Option<String> {
    if text.len() < MIN_PASTE_BYTES {
        return None;
    }
    let lines: Vec<&str> = text.lines().collect();
    let stays = classify(&lines);
    let (mut kept, mut at, mut found) = (Vec::new(), 0, false);
    while at < lines.len() {
        let unbroken = stays[at..].iter().take_while(|stays| **stays != Some(true));
        let length = match stays[at] {
            Some(false) => stays[at..at + unbroken.count()].iter().rposition(Option::is_some).unwrap_or(0) + 1,
            _ => 1,
        };
        let run = &lines[at..at + length];
        let bytes = run.iter().map(|line| line.len() + 1).sum();
        if stays[at] == Some(false) && bytes >= MIN_PASTE_BYTES {
            kept.push(format!("{}{}{}", words_around(run[0]).0, pointer(bytes), words_around(run[length - 1]).1));
            found = true;
        } else {
            kept.push(run.join("\n"));
        }
        at += length;
    }
    found.then(|| kept.join("\n"))
}
