//! What is sought. Terms match as substrings, which needs no word boundaries and so works in any script.

use memchr::memmem::Finder;

pub const MAX_TERMS: usize = 16;
/// A term this short must begin a word, or "port" would be found in every import.
const SHORT_TERM_BYTES: usize = 4;
/// A run of an unspaced script that is longer than this is a sentence, and is sought by its pairs of letters.
const LONGEST_UNSPACED_WORD: usize = 4;
/// They are rare in code and logs, so rarity alone would take them for the point of a question.
const QUESTION_WORDS: [&str; 40] = [
    "a", "an", "the", "of", "to", "in", "on", "for", "is", "are", "was", "were", "be", "do", "does", "did", "what",
    "which", "who", "where", "when", "why", "how", "we", "i", "you", "it", "that", "this", "and", "or", "with",
    "about", "should", "from", "by", "as", "at", "our", "my",
];

pub struct Term {
    finder: Finder<'static>,
    begins_word: bool,
}

impl Term {
    fn new(text: &str, begins_word: bool) -> Self {
        Self { finder: Finder::new(text).into_owned(), begins_word }
    }

    pub fn places<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let begins = move |at: &usize| !self.begins_word || *at == 0 || !text[at - 1].is_ascii_alphabetic();
        self.finder.find_iter(text).filter(begins)
    }

    pub fn is_in(&self, text: &[u8]) -> bool {
        self.places(text).next().is_some()
    }
}

pub struct Query {
    pub phrase: Term,
    pub terms: Vec<Term>,
}

/// Without an English ending, so that "moved" finds "moving".
fn stem(word: &str) -> &str {
    let stems = ["ing", "ied", "ies", "ed", "es", "s", "e"].iter().filter_map(|ending| word.strip_suffix(ending));
    let is_plain = word.bytes().all(|byte| byte.is_ascii_lowercase());
    stems
        .into_iter()
        .find(|stem| is_plain && stem.len() >= 3 + usize::from(word.len() == stem.len() + 1))
        .unwrap_or(word)
}

fn parts(word: &str) -> Vec<&str> {
    let is_unspaced = |letter: char| matches!(letter, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{9fff}');
    let starts: Vec<usize> = word.char_indices().map(|(at, _)| at).chain([word.len()]).collect();
    if word.chars().filter(|letter| is_unspaced(*letter)).count() <= LONGEST_UNSPACED_WORD {
        return vec![stem(word)];
    }
    let pairs = starts.windows(3).map(|at| &word[at[0]..at[2]]).filter(|pair| pair.chars().all(is_unspaced));
    word.split(|letter: char| !letter.is_ascii()).filter(|part| part.len() > 1).chain(pairs).collect()
}

impl Query {
    /// In double quotes it matches only as a whole.
    pub fn new(query: &str) -> Self {
        let query = query.to_lowercase();
        let quoted = query.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        if let Some(phrase) = quoted.filter(|inner| !inner.is_empty()) {
            let terms = phrase.split("\" \"").filter(|part| !part.is_empty()).take(MAX_TERMS);
            return Self {
                phrase: Term::new(phrase, false),
                terms: terms.map(|part| Term::new(part, false)).collect(),
            };
        }
        let words = query.split_whitespace().map(|word| word.trim_matches(['"', '`', '\'', ',', '?', '？', ':']));
        let words: Vec<_> =
            words.map(|word| word.strip_suffix("'s").unwrap_or(word)).filter(|word| !word.is_empty()).collect();
        let all_idle = words.iter().all(|word| QUESTION_WORDS.contains(word));
        let mut texts: Vec<&str> = Vec::new();
        for part in words.into_iter().filter(|word| all_idle || !QUESTION_WORDS.contains(word)).flat_map(parts) {
            if !texts.contains(&part) && texts.len() < MAX_TERMS {
                texts.push(part);
            }
        }
        let is_short =
            |text: &str| text.len() <= SHORT_TERM_BYTES && text.bytes().all(|byte| byte.is_ascii_alphabetic());
        let terms = texts.iter().map(|text| Term::new(text, texts.len() > 1 && is_short(text))).collect();
        Self { phrase: Term::new(&query, false), terms }
    }
}
