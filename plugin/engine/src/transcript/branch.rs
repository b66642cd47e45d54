//! Reading the session's branch from the host, a page at a time, so that no one answer holds the host up.

use forefold_abi::entries::{self, Outline, Size, Slot};
use forefold_abi::json;
use futures_util::future::BoxFuture;
use serde_json::{Value, value::RawValue};
use std::collections::HashSet;

const OUTLINES_PER_PAGE: usize = 500;
const BYTES_PER_PAGE: u64 = 512 * 1024;
/// What an entry weighs on the wire beyond its text.
const ENTRY_OVERHEAD_BYTES: u64 = 1024;
/// An outline does not tell an image's bytes. A host may send them, and there can be megabytes.
const IMAGES_PER_PAGE: u64 = 2;

/// The host's session. Each question goes out at once, before its future is polled.
pub trait Branch: Sync {
    /// Up to `limit` entries towards the root, from `leaf` or the current one. Ends after `until` or a compaction.
    fn outline(&self, leaf: Option<String>, until: Option<String>, limit: usize)
    -> BoxFuture<'_, Option<Vec<Outline>>>;
    /// A JSON array of these entries. Unless `verbatim`, a message may come with its text and calls alone.
    fn entries(&self, ids: Vec<String>, verbatim: bool) -> BoxFuture<'_, Vec<u8>>;
}

/// Walks from `leaf` (the current one if `None`) towards the root, through `until`, or until `enough` says so of
/// a page. Oldest first.
pub async fn walk(
    session: &dyn Branch,
    mut leaf: Option<String>,
    until: Option<&str>,
    mut enough: impl FnMut(&[Outline]) -> bool,
) -> Option<Vec<Outline>> {
    let mut walked: Vec<Outline> = Vec::new();
    let mut visited = HashSet::new();
    loop {
        let page = session.outline(leaf, until.map(Into::into), OUTLINES_PER_PAGE).await?;
        let arrived = |last: &&Outline| until == Some(&last.id) || enough(&page);
        leaf = page.last().filter(|last| !{ arrived }(last)).and_then(|last| last.parent_id.clone()).map(Into::into);
        walked.extend(page);
        if leaf.as_ref().is_none_or(|next| !visited.insert(next.clone())) {
            walked.reverse();
            return Some(walked);
        }
    }
}

fn ends_on_compaction(page: &[Outline]) -> bool {
    page.last().is_some_and(|entry| entry.kind == "compaction")
}

/// The model's context as of `leaf`.
pub async fn context(session: &dyn Branch, leaf: Option<String>) -> Option<Vec<Slot>> {
    let recent = walk(session, leaf, None, ends_on_compaction).await?;
    let mut branch = match recent.first() {
        Some(Outline { kind, id, parent_id: Some(parent), target: Some(kept), .. })
            if kind == "compaction" && kept != id =>
        {
            walk(session, Some(parent.to_string()), Some(kept), |_| false).await?
        }
        _ => Vec::new(),
    };
    branch.extend(recent);
    Some(entries::context(branch))
}

/// The entries after `leaf`, provided that the context up to it is still what it was.
pub async fn tail_after(session: &dyn Branch, leaf: &str, pending_edits: &[String]) -> Option<Vec<Outline>> {
    let mut walked = walk(session, None, Some(leaf), ends_on_compaction).await?.into_iter();
    walked.next().filter(|first| first.id == leaf)?;
    let tail: Vec<_> = walked.collect();
    let edited = tail.iter().filter(|entry| entry.kind == "context_edit").filter_map(|edit| edit.target.as_deref());
    let intact = edited
        .chain(pending_edits.iter().map(String::as_str))
        .all(|target| tail.iter().any(|entry| entry.id == target));
    intact.then_some(tail)
}

pub async fn entry(session: &dyn Branch, id: &str) -> Option<Value> {
    parse_entries(&session.entries(vec![id.into()], false).await, 1)?.pop()
}

/// An entry nested too deeply to read is `null`, and does not make its neighbours unreadable.
fn parse_entries(answer: &[u8], wanted: usize) -> Option<Vec<Value>> {
    let one_by_one = || {
        let raw: Vec<Box<RawValue>> = json::parse(answer).ok()?;
        Some(raw.iter().map(|entry| json::parse(entry.get().as_bytes()).unwrap_or_default()).collect())
    };
    json::parse::<Vec<Value>>(answer).ok().or_else(one_by_one).filter(|entries| entries.len() == wanted)
}

fn next_page<'a>(rest: &mut &'a [&'a Slot]) -> Option<&'a [&'a Slot]> {
    let mut bytes = 0;
    let fits = |slot: &&&Slot| {
        let had_room = bytes < BYTES_PER_PAGE;
        let Size { bytes: text, images } = slot.entry.size;
        bytes += u64::from(text) + u64::from(images) * BYTES_PER_PAGE / IMAGES_PER_PAGE + ENTRY_OVERHEAD_BYTES;
        had_room
    };
    let length = rest.iter().take_while(fits).count();
    rest.split_off(..length).filter(|page| !page.is_empty())
}

/// Hands each slot's entry to `visit`, edited. Omitted entries are skipped; an unreadable one is `null`.
pub async fn read(
    session: &dyn Branch,
    slots: &[&Slot],
    verbatim: bool,
    mut visit: impl FnMut(&Slot, Value),
) -> Option<()> {
    let mut rest = slots;
    let mut ask_for_page = || {
        let page = next_page(&mut rest)?;
        let ids: Vec<_> = page
            .iter()
            .flat_map(|slot| [&slot.entry.id].into_iter().chain(&slot.edit))
            .map(ToString::to_string)
            .collect();
        Some((page, ids.len(), session.entries(ids, verbatim)))
    };
    let mut asked = ask_for_page();
    while let Some((page, wanted, answer)) = asked {
        let answer = answer.await;
        asked = ask_for_page();
        if asked.is_some() {
            // Lets that ask out, so that the host writes the next page while this one is read.
            tokio::task::yield_now().await;
        }
        let mut fetched = parse_entries(&answer, wanted)?.into_iter();
        for slot in page {
            let entry = fetched.next()?;
            let edit = slot.edit.as_ref().and_then(|_| fetched.next());
            if let Some(entry) = entries::edited(entry, edit.as_ref()) {
                visit(slot, entry);
            }
        }
    }
    Some(())
}

/// Where to cut so that about `keep` estimated tokens remain, and no tool result is parted from its call.
pub fn cut_keeping(slots: &[Slot], keep: u64) -> usize {
    let (mut best, mut best_miss) = (slots.len(), keep);
    let (mut kept, mut results_open) = (0, false);
    for (at, Slot { entry, .. }) in slots.iter().enumerate().rev().filter(|(_, slot)| slot.entry.is_message()) {
        kept += entry.size.tokens();
        results_open = entry.kind == "toolResult" || (results_open && entry.kind != "assistant");
        if !results_open && kept.abs_diff(keep) <= best_miss {
            (best, best_miss) = (at, kept.abs_diff(keep));
        }
        if kept > 2 * keep {
            break;
        }
    }
    best
}

/// The estimated tokens of the messages among these.
pub fn weigh(slots: &[Slot]) -> u64 {
    slots.iter().filter(|slot| slot.entry.is_message()).map(|slot| slot.entry.size.tokens()).sum()
}
