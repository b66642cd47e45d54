//! Ranking by substring, which needs no word boundaries and so works in any script.

use super::index::Document;
use crate::text::line;
use memchr::memmem::Finder;
use rayon::prelude::*;

const MAX_TERMS: usize = 12;
/// More occurrences than this do not make an entry a better answer.
const MAX_COUNTED: usize = 3;
const EXCERPT_BYTES: (usize, usize) = (120, 240);

pub struct Query {
    phrase: Finder<'static>,
    terms: Vec<Finder<'static>>,
}

struct Match<'a> {
    document: &'a Document,
    /// For each term.
    counts: [u8; MAX_TERMS],
    /// It holds the whole phrase.
    whole: bool,
}

impl Query {
    /// In double quotes it matches only as a whole.
    pub fn new(query: &str) -> Self {
        let query = query.to_lowercase();
        let quoted = query.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|inner| !inner.is_empty());
        let finder = |text: &str| Finder::new(text).into_owned();
        let words = query.split_whitespace().map(|word| word.trim_matches(['"', '`', '\'', ',', '?']));
        let terms = match quoted {
            Some(phrase) => vec![finder(phrase)],
            None => words.filter(|word| !word.is_empty()).take(MAX_TERMS).map(finder).collect(),
        };
        Self { phrase: finder(quoted.unwrap_or(&query)), terms }
    }

    /// The whole phrase first, then rare terms, then the newest.
    pub fn rank<'a>(&self, documents: &'a [Document]) -> Vec<&'a Document> {
        let matches: Vec<_> = documents.par_iter().filter_map(|document| self.find(document)).collect();
        let rarity = |term: usize| {
            let holders = matches.iter().filter(|found| found.counts[term] > 0).count();
            (1.0 + documents.len() as f64 / (holders as f64 + 0.5)).ln()
        };
        let rarities: Vec<f64> = (0..self.terms.len()).map(rarity).collect();
        let score = |found: &Match| -> f64 {
            let counts = found.counts.iter().map(|count| f64::from(*count));
            counts.zip(&rarities).map(|(count, rarity)| rarity * count / (count + 0.5)).sum()
        };
        let mut scored: Vec<_> =
            matches.iter().rev().map(|found| (found.whole, score(found), found.document)).collect();
        scored.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        scored.into_iter().map(|(.., document)| document).collect()
    }

    fn find<'a>(&self, document: &'a Document) -> Option<Match<'a>> {
        let text = document.lowered.as_bytes();
        let mut counts = [0; MAX_TERMS];
        for (count, term) in counts.iter_mut().zip(&self.terms) {
            *count = term.find_iter(text).take(MAX_COUNTED).count() as u8;
        }
        let found = counts.iter().filter(|count| **count > 0).count();
        (found > 0).then(|| Match {
            document,
            counts,
            whole: found == self.terms.len() && self.phrase.find(text).is_some(),
        })
    }

    /// One line around the phrase, or else around the term that occurs least.
    pub fn excerpt(&self, text: &str) -> String {
        let lowered = text.to_lowercase();
        let occurrences =
            |term: &Finder| Some((term.find_iter(lowered.as_bytes()).count(), term.find(lowered.as_bytes())?));
        let rarest = || self.terms.iter().filter_map(occurrences).min().map(|(_, at)| at);
        let mut before = self.phrase.find(lowered.as_bytes()).or_else(rarest).unwrap_or(0);
        // Lower case can take a different number of bytes.
        let reached = |(_, c): &(usize, char)| {
            let length = c.to_lowercase().map(char::len_utf8).sum();
            before.checked_sub(length).map(|left| before = left).is_none()
        };
        let at = text.char_indices().find(reached).map_or(0, |(at, _)| at);
        let (start, end) = (
            text.floor_char_boundary(at.saturating_sub(EXCERPT_BYTES.0)),
            text.floor_char_boundary(at + EXCERPT_BYTES.1),
        );
        let ellipsis = |cut: bool| if cut { "…" } else { "" };
        format!("{}{}{}", ellipsis(start > 0), line(&text[start..end], usize::MAX), ellipsis(end < text.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use forefold_abi::entries::Slot;

    fn search(query: &str, texts: &[&str]) -> Vec<String> {
        let slot = Slot { entry: Default::default(), edit: None };
        let document =
            |text: &&str| Document { slot: slot.clone(), source: (*text).into(), lowered: text.to_lowercase() };
        let documents: Vec<_> = texts.iter().map(document).collect();
        Query::new(query).rank(&documents).iter().map(|document| document.source.clone()).collect()
    }

    #[test]
    fn the_phrase_beats_its_words_and_rare_words_beat_common_ones() {
        let texts = ["the Port is", "is the", "port the", "the", "none"];
        assert_eq!(search("the port", &texts), ["the Port is", "port the", "the", "is the"]);
        assert_eq!(search("\"the port\"", &texts), ["the Port is"]);
        assert_eq!(search("数据库", &["连接数据库失败", "数据"]), ["连接数据库失败"]);
    }

    #[test]
    fn the_excerpt_finds_its_place_when_case_changes_length() {
        let text = format!("{}NEEDLE\x07{}", "İ".repeat(500), "x".repeat(500));
        assert!(Query::new("needle").excerpt(&text).contains("İNEEDLE\u{fffd}x"));
    }
}
