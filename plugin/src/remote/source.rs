//! What one compaction works from: the context's entries, the checkpoint before it, and the witness.

use super::failure::{Code, Failure};
use super::wire::{self, Kind};
use super::witness::Witness;
use crate::branch;
use crate::checkpoint::binding::Reader;
use crate::checkpoint::{Author, Opaque, Prior, Seen};
use crate::digest::{Builder, Digest};
use crate::message::Message;
use crate::screen::Screen;
use crate::session::Cx;
use forefold_abi::entries::Slot;
use forefold_abi::events::Mode;
use std::collections::HashSet;

/// Beyond the newest this many estimated tokens, a digest would keep nothing but the user's words. It is twice the
/// largest window, so only a rescued file ever reaches it.
const MAX_DIGESTED_TOKENS: u64 = 2_000_000;

/// The messages of a context, and the compaction that they follow.
pub struct Context {
    pub slots: Vec<Slot>,
    pub prior: Prior,
    /// No cut may fall before this slot, since the prior item already holds those.
    pub first_cut: usize,
    /// Estimated tokens of the prior summary.
    pub summary_tokens: u64,
}

impl Context {
    pub async fn load(cx: &Cx<'_>, leaf: Option<String>) -> Option<Self> {
        let mut slots = branch::context(cx, leaf).await?;
        if slots.first().is_none_or(|slot| slot.entry.kind != "compaction") {
            return Some(Self { slots, prior: Prior::default(), first_cut: 0, summary_tokens: 0 });
        }
        let compaction = slots.remove(0).entry;
        let prior = Prior::read(&branch::entry(cx, &compaction.id).await?, &cx.facts.notes);
        let kept = slots.iter().take_while(|slot| slot.entry.parent_id.as_ref() != Some(&compaction.id)).count();
        let first_cut = if prior.author == (Author::Predecessor { holds_kept: true }) { kept } else { 0 };
        Some(Self { slots, prior, first_cut, summary_tokens: compaction.size.tokens() })
    }

    pub fn cut_keeping(&self, tokens: u64) -> usize {
        self.first_cut + branch::cut_keeping(&self.slots[self.first_cut..], tokens)
    }
}

pub struct Source {
    pub context: Context,
    pub witness: Witness,
    pub reader: Reader,
    /// `None` where the user has consented to persisted history.
    screen: Option<Screen>,
    /// The id of the first entry that was left out on request.
    pub end: Option<String>,
}

/// The local record of what a checkpoint covers.
pub struct Account {
    pub digest: Digest,
    pub requests: Vec<String>,
    pub seen: Option<Seen>,
}

impl Source {
    pub async fn load(cx: &Cx<'_>, leaf: &str, end: Option<String>, consented: bool) -> Result<Self, Failure> {
        let mut context = Context::load(cx, Some(leaf.into())).await.ok_or(Code::CheckpointProjectionFailed)?;
        context.slots.truncate(context.slots.iter().take_while(|slot| Some(&*slot.entry.id) != end.as_deref()).count());
        let offline = cx.facts.mode == Mode::Offline;
        let witness =
            if offline { Witness::default() } else { Witness::fetch(cx).await.ok_or(Code::PayloadRejected)? };
        let screen = (!consented && !offline).then(|| Screen::of(&witness));
        // Another author's summary was made from unfiltered history.
        if let (Some(screen), Some(narrative), Author::Plain | Author::Unreadable) =
            (&screen, &mut context.prior.checkpoint.narrative, context.prior.author)
        {
            narrative.text = screen.text(&narrative.text);
        }
        let reader = Reader::new(&cx.facts.model, witness.credential.as_deref());
        Ok(Self { context, witness, reader, screen, end })
    }

    /// The stored item that the witness really held.
    pub fn replayed(&self) -> Option<&Opaque> {
        let held = |opaque: &&Opaque| opaque.history.iter().all(|item| self.witness.items.contains(item));
        self.context.prior.opaque_for(&self.reader).filter(held)
    }

    /// True if the witness showed the prior summary rather than an item in its place.
    pub fn shows_summary(&self) -> bool {
        self.replayed().is_none_or(|opaque| !opaque.complete)
    }

    /// Estimated tokens of the conversation, the prior checkpoint included.
    pub fn weight(&self) -> u64 {
        match self.witness.items.as_slice() {
            [] => self.context.summary_tokens + branch::weigh(&self.context.slots),
            items => wire::weigh_all(items.iter().filter(|item| wire::is_conversation(item))),
        }
    }

    /// Where the input that the provider never answered begins, as a slot and as an item of the witness.
    pub fn unanswered(&self) -> Option<(usize, usize)> {
        let slots = &self.context.slots;
        // A failed reply is empty, and is not sent.
        let answered = |slot: &Slot| slot.entry.is_message() && !slot.entry.is_input() && slot.entry.size.tokens() > 0;
        let after_answer = slots.iter().rposition(|slot| answered(slot) || slot.entry.kind == "toolResult")? + 1;
        let slot = after_answer + slots[after_answer..].iter().position(|slot| slot.entry.is_input())?;
        let item =
            self.witness.items.iter().rposition(|item| matches!(wire::kind(item), Kind::Reply | Kind::ToolResult))?;
        // If a filter or an aborted reply has made the two disagree, it is safer to cover everything.
        let inputs = self.witness.items[item..].iter().filter(|item| wire::kind(item) == Kind::Input).count();
        (inputs == slots[slot..].iter().filter(|slot| slot.entry.is_input()).count()).then_some((slot, item + 1))
    }

    /// Reads the first `cut` slots.
    pub async fn account(&self, cx: &Cx<'_>, cut: usize, request_budget: usize) -> Option<Account> {
        let covered: Vec<_> = self.context.slots[..cut].iter().filter(|slot| slot.entry.is_message()).collect();
        let mut older = branch::weigh(&self.context.slots[..cut]);
        let worth_reading = |slot: &&Slot| {
            older -= slot.entry.size.tokens();
            older < MAX_DIGESTED_TOKENS || slot.entry.kind == "user"
        };
        let wanted: Vec<_> = covered.iter().copied().filter(worth_reading).collect();
        let prior = &self.context.prior.checkpoint;
        // The prior checkpoint was screened for another request, perhaps to another provider.
        let screened = |text: &String| self.screen.as_ref().map_or(text.clone(), |screen| screen.as_sent(text));
        let requests = prior.requests.iter().map(screened).filter(|text| !text.trim().is_empty()).collect();
        let mut builder = Builder::new(prior.digest.clone(), requests, request_budget);
        let mut unaltered = HashSet::new();
        let visit = |slot: &Slot, entry| {
            let Some(mut message) = Message::of(entry) else { return };
            if self.screen.as_ref().is_some_and(|screen| screen.message(&mut message)) {
                unaltered.insert(slot.entry.id.to_string());
            }
            builder.add(message);
        };
        branch::read(cx, &wanted, false, visit).await?;
        let ids = || covered.iter().map(|slot| slot.entry.id.to_string());
        let range = self.screen.as_ref().and_then(|_| ids().next().zip(ids().next_back()));
        let hidden = || ids().filter(|id| !unaltered.contains(id)).collect();
        let (digest, requests) = builder.finish();
        Some(Account { digest, requests, seen: range.map(|(first, last)| Seen { first, last, hidden: hidden() }) })
    }
}
