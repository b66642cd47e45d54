//! Drafts a checkpoint from what the rungs gained and from what the prior one must hand on.

use super::ladder::Gains;
use super::order::Terms;
use super::source::{Account, Source};
use crate::checkpoint::{Author, Draft, Narrative, Opaque};
use crate::memory::{Budget, Memory};
use crate::reasons::{Advice, Code, Failure};
use crate::route::Route;
use crate::transcript::screen::Screened;
use crate::wire::items;
use forefold_abi::json::Loose;
use serde_json::{Value, json};

/// An item with fewer bytes than this for each token of input has probably lost most of it.
const MIN_ITEM_BYTES_PER_TOKEN: f64 = 0.005;
const SHORTENED: &str = "something too large for any request was shortened before it was compacted.";
const TINY_ITEM: &str = "the provider's checkpoint is very small, so the digest is sent beside it.";
const UNREADABLE: &str =
    "the previous checkpoint cannot be read here [checkpoint_malformed]. It stays in the session file.";

pub struct Merged {
    pub draft: Draft,
    /// Why the best rung failed.
    pub failure: Option<Failure>,
    /// To be said once it is committed.
    pub notices: Vec<String>,
}

pub fn merge(source: &Source, account: Account, gains: Gains, terms: &Terms) -> Result<Merged, Failure> {
    // A lower rung never replaces an item that holds more than the narrative.
    let layered_over = source.replayed().filter(|opaque| gains.item.is_none() && opaque.is_encrypted());
    let mut opaque: Vec<_> = source.foreign_items().chain(layered_over).map(Opaque::handed_on).collect();

    let mut notices: Vec<String> = Vec::new();
    notices.extend(fallback_notice(&gains, !opaque.is_empty()).filter(|_| terms.settings.notify_on_fallback));
    let warnings = [
        (is_tiny(&gains, source), TINY_ITEM),
        (gains.shortened, SHORTENED),
        (source.context.prior.author == Author::Unreadable, UNREADABLE),
    ];
    notices.extend(warnings.iter().filter(|(applies, _)| *applies).map(|(_, text)| (*text).into()));
    notices.extend(account.memory.notices().into_iter().map(Into::into));

    let narrative = narrative(source, &gains, opaque.is_empty());
    opaque.extend(new_item(source, &gains, &account.memory, terms.budget()).transpose()?);
    let draft = Draft {
        method: match gains.route {
            None => "digest".into(),
            Some(Route::Transcript) => Route::Summary.to_string(),
            Some(route) => route.to_string(),
        },
        opaque,
        narrative,
        memory: account.memory,
        seen: account.seen,
        reasoning_before: source.prior().reasoning_before,
        unreadable: source.prior().unreadable.clone(),
    };
    Ok(Merged { draft, failure: gains.failure, notices })
}

/// A summary is never clipped: one that is too long to help fails validation instead.
fn narrative(source: &Source, gains: &Gains, no_older_item: bool) -> Option<Narrative<Screened>> {
    match (gains.summary.clone(), source.narrative()) {
        (Some(text), old) => {
            let begun_for = old.and_then(|old| old.begun_for).or(Some(source.reader.kind()));
            Some(Narrative { text, absorbed: false, begun_for })
        }
        (None, Some(old)) if gains.item.is_some() && no_older_item => {
            Some(Narrative { absorbed: true, begun_for: None, ..old })
        }
        (None, old) => old,
    }
}

fn is_tiny(gains: &Gains, source: &Source) -> bool {
    let bytes =
        gains.item.as_ref().filter(|item| items::is_opaque(item)).map(|item| item.text("encrypted_content").len());
    bytes.is_some_and(|bytes| (bytes as f64) < source.weight() as f64 * MIN_ITEM_BYTES_PER_TOKEN)
}

fn new_item(
    source: &Source,
    gains: &Gains,
    memory: &Screened<Memory>,
    budget: Budget,
) -> Option<Result<Opaque, Failure>> {
    let item = gains.item.clone()?;
    let encrypted = items::is_opaque(&item);
    let history = if encrypted {
        memory
            .as_ref()
            .map(Memory::messages)
            .join(item, |words, item| words.iter().map(|text| items::user_message(text)).chain([item]).collect())
    } else {
        // The block is the narrative; the user's own words must survive beside it.
        let digest = memory.as_ref().map_with(Budget { digest: budget.digest / 2, ..budget }, Memory::render);
        item.join(digest, |block, text| -> Vec<Value> {
            vec![block, json!({ "role": "user", "content": [{ "type": "text", "text": text }] })]
        })
    };
    let Some(mut opaque) = Opaque::new(history, &source.reader) else {
        return Some(Err(Code::LocalCompactionFailed.into()));
    };
    let has_summary = gains.summary.is_some();
    opaque.complete = !encrypted || !(is_tiny(gains, source) || (gains.focused && has_summary));
    opaque.summarized =
        !encrypted || (has_summary && !gains.focused && source.replayed().is_none_or(|old| old.summarized));
    Some(Ok(opaque))
}

fn fallback_notice(gains: &Gains, layered: bool) -> Option<String> {
    let failure = gains.failure.filter(|failure| failure.advice != Advice::Unsupported && gains.item.is_none())?;
    let used = if gains.route.is_some() { "a summary by the model" } else { "the local digest" };
    let kept = if layered { " The encrypted checkpoint is kept." } else { "" };
    Some(format!("compaction failed {failure}, so {used} was used instead.{kept}"))
}

#[cfg(test)]
mod tests {
    use super::super::examples::{Arrange, Example, item, text};
    use super::*;

    fn gains(item_bytes: Option<u64>, summary: Option<&str>) -> Gains {
        Gains { item: item_bytes.map(item), summary: summary.map(text), ..Gains::default() }
    }

    /// Each item's ciphertext size with its flags, and then the narrative.
    fn describe(Draft { opaque, narrative, .. }: Draft) -> String {
        let flag = |is_set: bool, name: &'static str| if is_set { name } else { "" };
        let items = opaque.iter().map(|opaque| {
            let bytes = opaque.result().unwrap().text("encrypted_content").len();
            format!("{bytes}{}{}", flag(opaque.complete, " complete"), flag(opaque.summarized, " summarized"))
        });
        let narrative = narrative.map(|it| format!("'{}'{}", *it.text, flag(it.absorbed, " absorbed")));
        items.chain(narrative).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn what_is_handed_on_and_what_is_replaced() {
        let long = "Overlong. ".repeat(5000);
        let cases: [(Arrange, Gains, &str); 11] = [
            (|_| {}, gains(Some(900), None), "900 complete"),
            (|_| {}, gains(Some(10), None), "10"),
            (|_| {}, Gains { focused: true, ..gains(Some(900), Some("New")) }, "900, 'New'"),
            (|_| {}, gains(None, Some(&long)), &format!("'{long}'")),
            (|it| it.over_item("gpt-6"), gains(Some(900), None), "900 complete"),
            (|it| it.over_item("gpt-6"), gains(None, Some("New")), "399, 'New'"),
            (|it| it.over_item("gpt-6"), gains(None, None), "399"),
            (|it| it.over_item("gpt-5.5"), gains(Some(900), Some("New")), "399, 900 complete summarized, 'New'"),
            (|it| it.over_summary("Old", "Old"), gains(Some(900), None), "900 complete, 'Old' absorbed"),
            (|it| it.over_summary("Old", "Old"), gains(None, Some("New")), "'New'"),
            (|it| it.over_summary("Old\nhunter2", "Old"), gains(None, None), "'Old'"),
        ];
        for (arrange, gains, expected) in cases {
            let (source, _, terms) = Example::arranged(arrange);
            assert_eq!(describe(merge(&source, Account::default(), gains, &terms).unwrap().draft), expected);
        }
    }
}
