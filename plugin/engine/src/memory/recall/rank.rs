//! Ranks passages: by the rare terms that they hold, by those that the turns around them hold, and by who spoke.

use super::document::{Document, Role};
use super::query::{MAX_TERMS, Query};
use foldhash::HashMap;
use rayon::prelude::*;
use std::ops::Range;

/// So many entries are searched for their best passage. The rest follow by the terms that they hold anywhere.
const SHORTLIST: usize = 120;
const PASSAGE_BYTES: usize = 640;
/// How many occurrences of a term are tried as the centre of a passage.
const MOST_ANCHORS: usize = 12;
/// What a term counts for outside the passage: elsewhere in its entry, or in a neighbouring turn.
const NEARBY: f64 = 0.35;
/// What a term counts for in addition where it shares a line with the others.
const TOGETHER: f64 = 0.3;
/// What each better hit from the same file or command leaves of a hit's score.
const SAME_SUBJECT: f64 = 0.8;

/// A bit for each term.
type Terms = u16;
const _: () = assert!(MAX_TERMS <= Terms::BITS as usize);

pub struct Hit {
    /// Its place among the documents.
    pub at: usize,
    /// In its lower-case text. Absent beyond the shortlist.
    pub passage: Option<Range<usize>>,
    /// How many other entries have the same passage.
    pub copies: usize,
    score: f64,
}

pub struct Ranking<'a> {
    query: &'a Query,
    documents: &'a [&'a Document],
    held: Vec<Terms>,
    rarities: Vec<f64>,
}

/// What people said answers more questions than what files hold, which can also be read again.
fn weight(document: &Document, at: usize) -> f64 {
    let is_file = document.uses.first().is_some_and(|used| used.tool.eq_ignore_ascii_case("read"));
    match document.role {
        _ if document.is_from_user() => 1.3,
        Role::Assistant if at < document.prose_end => 1.15,
        Role::Tool if document.failed => 1.1,
        Role::Tool if is_file => 0.75,
        Role::Assistant => 0.85,
        _ => 1.0,
    }
}

/// About `bytes` around `at`, in whole lines where they are short enough.
pub fn window(text: &str, at: usize, bytes: usize) -> Range<usize> {
    let start = at.saturating_sub(bytes / 3).min(text.len().saturating_sub(bytes));
    let (start, end) = (text.floor_char_boundary(start), text.floor_char_boundary(start + bytes));
    let at = text.floor_char_boundary(at).clamp(start, end);
    let first = text[start..at].find('\n').filter(|_| start > 0).map_or(start, |offset| start + offset + 1);
    let last = text[at..end].rfind('\n').filter(|offset| end < text.len() && at + offset > first + bytes / 2);
    first..last.map_or(end, |offset| at + offset)
}

/// For a request, the reply that closed it. For a question, its answer. For all else, the request that led to it.
pub fn partner(documents: &[&Document], at: usize) -> Option<usize> {
    const REACH: usize = 200;
    let same_turn = |other: &usize| documents[*other].prompt == documents[at].prompt;
    let asks = documents[at].is_closing_reply() && documents[at].lowered.trim_end().ends_with(['?', '？', '؟']);
    let is_answered = documents.get(at + 1).is_some_and(|next| next.role == Role::User);
    match documents[at].role {
        _ if asks && is_answered => Some(at + 1),
        Role::User => {
            (at + 1..documents.len()).take(REACH).take_while(same_turn).find(|at| documents[*at].is_closing_reply())
        }
        _ => (0..at).rev().take(REACH).take_while(same_turn).find(|at| documents[*at].role == Role::User),
    }
}

impl<'a> Ranking<'a> {
    pub fn new(query: &'a Query, documents: &'a [&'a Document]) -> Self {
        let held: Vec<_> =
            documents.par_iter().map(|document| terms_in(query, &document.lowered, Terms::MAX)).collect();
        let rarity = |term: usize| {
            let holders = held.iter().filter(|terms| *terms & 1 << term != 0).count();
            (1.0 + documents.len() as f64 / (holders as f64 + 0.5)).ln()
        };
        Self { query, documents, rarities: (0..query.terms.len()).map(rarity).collect(), held }
    }

    fn worth(&self, terms: Terms) -> f64 {
        self.rarities.iter().enumerate().filter(|(term, _)| terms & 1 << term != 0).map(|(_, rarity)| rarity).sum()
    }

    /// Best first, and the newest first among equals, as far as the first `shown`.
    pub fn hits(&self, shown: usize, wanted: impl Fn(&Document) -> bool + Sync) -> Vec<Hit> {
        let matching =
            (0..self.documents.len()).into_par_iter().filter(|at| self.held[*at] != 0 && wanted(self.documents[*at]));
        let mut hits: Vec<_> =
            matching.map(|at| Hit { at, passage: None, copies: 0, score: self.promise(at) }).collect();
        let by_score = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(b.at.cmp(&a.at));
        if hits.len() > SHORTLIST {
            hits.select_nth_unstable_by(SHORTLIST, by_score);
        }
        let mut rest = hits.split_off(hits.len().min(SHORTLIST));
        hits.par_iter_mut().for_each(|hit| self.look_closer(hit));
        hits.sort_unstable_by(by_score);
        hits = self.without_copies(hits);
        hits.sort_unstable_by(by_score);
        if hits.len() < shown {
            rest.sort_unstable_by(by_score);
        }
        hits.extend(rest);
        hits
    }

    /// A guess at an entry's score. The longer it is, the less likely that its terms stand together.
    fn promise(&self, at: usize) -> f64 {
        let document = self.documents[at];
        let passages = (document.lowered.len() as f64 / PASSAGE_BYTES as f64).max(1.0);
        let text = document.lowered.as_bytes();
        let has_all = self.held[at].count_ones() as usize == self.query.terms.len();
        let whole = has_all && self.query.terms.len() > 1 && self.query.phrase.is_in(text);
        let spread = if whole { 0.5 } else { 1.0 + passages.ln() / 10.0 };
        self.worth(self.held[at]) * weight(document, 0) / spread
    }

    fn look_closer(&self, hit: &mut Hit) {
        let document = self.documents[hit.at];
        let (passage, terms, whole) = self.best_passage(hit.at, PASSAGE_BYTES);
        let around = [hit.at.checked_sub(1), Some(hit.at + 1), partner(self.documents, hit.at)];
        // A long neighbour holds most terms by chance.
        let is_brief = |at: &usize| self.documents.get(*at).is_some_and(|near| near.lowered.len() < 4 * PASSAGE_BYTES);
        let nearby = around.into_iter().flatten().filter(is_brief).fold(0, |terms, at| terms | self.held[at]);
        let elsewhere = self.held[hit.at] & !nearby & !terms;
        let lines = document.lowered[passage.clone()].lines().map(|line| terms_in(self.query, line, terms));
        let together = lines.map(|terms| self.worth(terms)).fold(0.0, f64::max);
        let score = self.worth(terms)
            + TOGETHER * together
            + NEARBY * (self.worth(nearby & !terms) + self.worth(elsewhere) / 2.0);
        hit.score = score * weight(document, passage.start) * if whole { 2.0 } else { 1.0 };
        hit.passage = Some(passage);
    }

    /// The passage of an entry with the rarest terms, those terms, and whether it has the whole phrase.
    pub fn best_passage(&self, at: usize, bytes: usize) -> (Range<usize>, Terms, bool) {
        let (text, held) = (&self.documents[at].lowered, self.held[at]);
        let has_all = held.count_ones() as usize == self.query.terms.len();
        if let Some(place) = self.query.phrase.places(text.as_bytes()).take(has_all.into()).next() {
            return (window(text, place, bytes), held, self.query.terms.len() > 1);
        }
        let mut rarest: Vec<usize> = (0..self.query.terms.len()).filter(|term| held & 1 << term != 0).collect();
        rarest.sort_by(|a, b| self.rarities[*b].total_cmp(&self.rarities[*a]));
        let anchors =
            rarest.iter().take(3).flat_map(|term| self.query.terms[*term].places(text.as_bytes()).take(MOST_ANCHORS));
        let mut best = (window(text, 0, bytes), 0, false);
        for anchor in anchors {
            let passage = window(text, anchor, bytes);
            let terms = terms_in(self.query, &text[passage.clone()], held);
            if self.worth(terms) > self.worth(best.1) {
                best = (passage, terms, false);
            }
            if best.1 == held {
                break;
            }
        }
        best
    }

    /// Merges equal passages into the best of them, and holds back further hits from one file or command.
    fn without_copies(&self, hits: Vec<Hit>) -> Vec<Hit> {
        let (mut kept, mut passages, mut subjects) = (Vec::<Hit>::new(), HashMap::default(), HashMap::default());
        for mut hit in hits {
            let document = self.documents[hit.at];
            let passage = document.lowered[hit.passage.clone().unwrap_or_default()].trim();
            let first = *passages.entry(passage).or_insert(kept.len());
            if let Some(first) = kept.get_mut(first) {
                first.copies += 1;
                continue;
            }
            if let Some(used) = document.uses.first().filter(|used| !used.subject.is_empty()) {
                let share = subjects.entry(&used.subject).or_insert(1.0);
                hit.score *= *share;
                *share *= SAME_SUBJECT;
            }
            kept.push(hit);
        }
        kept
    }
}

fn terms_in(query: &Query, text: &str, among: Terms) -> Terms {
    let present =
        query.terms.iter().enumerate().filter(|(at, term)| among & 1 << at != 0 && term.is_in(text.as_bytes()));
    present.fold(0, |terms, (at, _)| terms | 1 << at)
}
