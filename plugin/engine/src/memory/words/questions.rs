//! What a short answer was an answer to.

use crate::memory::excerpt::brief;
use crate::transcript::message::{Call, is_question_tool};
use crate::wire::items::each_leaf;
use serde_json::Value;

/// A longer message explains itself.
const SHORT_ANSWER_BYTES: usize = 240;
/// One as short as this means nothing alone, even if what it follows has no question mark.
const BARE_ANSWER_BYTES: usize = 16;
/// Up to this size, an answer may only point at one of the options.
const POINTING_BYTES: usize = 80;
const QUESTION_BYTES: usize = 700;
const STATEMENT_BYTES: usize = 240;
/// A question further from the end of a reply than this is not what the reply leaves open.
const CLOSING_BYTES: usize = 1000;

pub fn is_bare(answer: &str) -> bool {
    answer.trim().len() <= BARE_ANSWER_BYTES
}

/// Code has question marks too, but not at the end of a word.
pub fn asks(text: &str) -> bool {
    let ends_a_question = |word: &str| word.trim_end_matches(['*', '_', ')', '"']).ends_with('?') && word.len() > 1;
    text.contains(['？', '؟', '՞', '፧', '\u{37e}']) || text.split_whitespace().any(ends_a_question)
}

/// The part of a reply that can hold its question.
pub fn closing(reply: &str) -> &str {
    let reply = reply.trim_end();
    &reply[reply.ceil_char_boundary(reply.len().saturating_sub(CLOSING_BYTES))..]
}

/// As many whole paragraphs from the end as fit, or else the end of the last.
fn ending(paragraphs: &[&str], max: usize) -> String {
    let mut bytes = 0;
    let fits = |paragraph: &&&str| {
        bytes += paragraph.len() + 1;
        bytes <= max
    };
    match (paragraphs.iter().rev().take_while(fits).count(), paragraphs.last()) {
        (0, Some(last)) => format!("…{}", brief(&last[last.ceil_char_boundary(last.len() + 1 - max)..], max)),
        (count, _) => brief(&paragraphs[paragraphs.len() - count..].join(" "), max),
    }
}

/// The end of `reply` that `answer` needs beside it, with any options that were offered. Often nothing.
pub fn answered_by(answer: &str, reply: &str) -> String {
    if answer.len() > SHORT_ANSWER_BYTES {
        return String::new();
    }
    let paragraphs: Vec<_> = closing(reply).split("\n\n").filter(|paragraph| !paragraph.trim().is_empty()).collect();
    let is_list =
        |paragraph: &str| paragraph.trim().contains('\n') || paragraph.starts_with(|c: char| c.is_ascii_digit());
    match paragraphs.iter().position(|paragraph| asks(paragraph)) {
        Some(at) => {
            // "Which one?" and "Shall I?" lean on what comes before them.
            let options = paragraphs[..at].iter().rev().take_while(|paragraph| is_list(paragraph)).count();
            let leaning = usize::from(at > 0 && paragraphs[at].len() < 80);
            let asked = &paragraphs[if answer.len() > POINTING_BYTES { at } else { at - options.max(leaning) }..];
            Some(ending(asked, QUESTION_BYTES))
                .filter(|question| asks(question))
                .unwrap_or_else(|| brief(&paragraphs[at..].join(" "), QUESTION_BYTES))
        }
        None if is_bare(answer) => {
            let offers = paragraphs.iter().rev().take(2).any(|paragraph| is_list(paragraph));
            ending(&paragraphs, if offers && answer.trim().len() <= 2 { QUESTION_BYTES } else { STATEMENT_BYTES })
        }
        None => String::new(),
    }
}

/// What this call put to the user, with the options, if it is such a call.
pub fn put_by(call: &Call) -> Option<String> {
    let has = |value: &Value, keys: [&str; 2]| keys.iter().any(|key| !value[key].is_null());
    let offers = |question: &Value| has(question, ["question", "prompt"]) && question["options"].is_array();
    let is_question = is_question_tool(&call.name)
        || (call.arguments["question"].is_string() && has(&call.arguments, ["options", "choices"]))
        || offers(&call.arguments["questions"][0]);
    is_question.then(|| {
        let mut parts = Vec::new();
        each_leaf(&call.arguments, &mut |text| parts.push(brief(text, QUESTION_BYTES / 2)));
        parts.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        brief(&parts.join(" / "), 2 * QUESTION_BYTES)
    })
}
