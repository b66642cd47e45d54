//! Finds where the recent work begins, both in the branch and in the witness, so that it can stay verbatim.

use crate::checkpoint::prior::Context;
use crate::transcript::branch::{self, Branch};
use crate::transcript::message::Message;
use crate::transcript::sent::Sent;
use crate::wire::items::{self, Kind, each_leaf};
use serde_json::Value;
use std::ops::Range;

/// The first reply of a tail of at least `keep` estimated tokens, as a slot and as an item. `None` if the two cannot
/// be matched beyond doubt, since a wrong match would lose a message.
pub async fn locate(
    session: &dyn Branch,
    context: &Context,
    conversation: &[Value],
    keep: u64,
) -> Option<(usize, usize)> {
    let slots = &context.slots;
    let is_reply = |at: &usize| slots[*at].entry.kind == "assistant";
    let mut kept = 0;
    let mut fills = |at: &usize| {
        kept += branch::weigh(&slots[*at..=*at]);
        kept >= keep && is_reply(at)
    };
    let from = (context.first_cut..slots.len()).rev().find(&mut fills)?;
    let wanted: Vec<_> = (from..slots.len()).filter(is_reply).map(|at| &slots[at]).collect();
    let mut replies = Vec::new();
    let visit = |slot: &forefold_abi::entries::Slot, entry| {
        let sent = Message::of(entry).filter(|reply| !reply.text.trim().is_empty() || !reply.calls.is_empty());
        replies.extend(slots.iter().rposition(|other| other.entry.id == slot.entry.id).zip(sent));
    };
    branch::read(session, &wanted, false, visit).await?;
    align(&replies, conversation)
}

/// The runs of items that are one reply each.
fn reply_runs(conversation: &[Value]) -> Vec<Range<usize>> {
    let ends = items::group_ends(conversation);
    let run = |(start, end): (usize, usize)| {
        let is_reply = |at: &usize| items::kind(&conversation[*at]) == Kind::Reply;
        Some((start..end).find(is_reply)?..(start..end).rfind(is_reply)? + 1)
    };
    [0].into_iter().chain(ends.iter().copied()).zip(ends.iter().copied()).filter_map(run).collect()
}

/// A call's id settles it. Otherwise a reply must be as far from the end in both, and say the same.
fn align(replies: &[(usize, Message)], conversation: &[Value]) -> Option<(usize, usize)> {
    let runs = reply_runs(conversation);
    replies.iter().enumerate().find_map(|(number, (slot, reply))| {
        let sent = |run: &Range<usize>| Sent::of_items(&conversation[run.clone()]);
        let id = reply.calls.first().and_then(|call| call.id.split('|').next()).filter(|id| !id.is_empty());
        let mut with_id = runs.iter().filter(|run| id.is_some_and(|id| sent(run).holds_all(id)));
        let by_id = with_id.next().filter(|_| with_id.next().is_none());
        let by_place = || {
            let run = &runs[runs.len().checked_sub(replies.len() - number)?];
            let (sent, mut same) = (sent(run), true);
            reply.calls.iter().for_each(|call| each_leaf(&call.arguments, &mut |text| same &= sent.holds_all(text)));
            (same && sent.holds_all(&reply.text)).then_some(run)
        };
        Some((*slot, by_id.or_else(by_place)?.start))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_reply_is_found_by_its_call_or_by_its_place_and_words() {
        let reply = |id: &str, text: &str| {
            let content = json!([{ "type": "text", "text": text }, { "type": "toolCall", "id": id, "arguments": {} }]);
            Message::of(json!({ "type": "message", "message": { "role": "assistant", "content": content } })).unwrap()
        };
        let step = |id: &str, text: &str| {
            [json!({ "role": "assistant", "id": id, "content": text }), json!({ "role": "tool" })]
        };
        let conversation = [step("a", "One"), step("b", "Two"), step("c", "Three")].concat();
        let cases = [
            (vec![(10, reply("b|fc_1", "Filtered"))], Some((10, 2))),
            (vec![(10, reply("x", "Two")), (12, reply("y", "Three"))], Some((10, 2))),
            (vec![(10, reply("x", "Dropped")), (12, reply("y", "Three"))], Some((12, 4))),
            (vec![(10, reply("x", "Two"))], None),
        ];
        for (replies, expected) in cases {
            assert_eq!(align(&replies, &conversation), expected);
        }
    }
}
