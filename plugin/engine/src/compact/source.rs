//! What one compaction works from: the context's entries, the checkpoint before it, and the witness.

use super::order::{Basis, Order, Terms};
use super::tail;
use crate::checkpoint::binding::Reader;
use crate::checkpoint::prior::Context;
use crate::checkpoint::{Checkpoint, Narrative, Opaque};
use crate::memory::{Budget, Builder, Memory, recall::Seen};
use crate::reasons::{Code, Failure, Trigger};
use crate::transcript::branch::{self, Branch};
use crate::transcript::message::Message;
use crate::transcript::screen::{Screen, Screened};
use crate::transcript::sent::Sent;
use crate::wire::{items, witness::Witness};
use forefold_abi::entries::Slot;
use std::collections::HashSet;

/// Beyond the newest this many estimated tokens, a digest would keep nothing but the user's words. It is twice the
/// largest window, so only a rescued file ever reaches it.
const MAX_DIGESTED_TOKENS: u64 = 2_000_000;

pub struct Source {
    pub context: Context,
    pub witness: Witness,
    pub reader: Reader,
    /// Where the recent work begins, as a slot and as an item, if that is to stay verbatim.
    pub recent: Option<(usize, usize)>,
    screen: Screen,
}

/// The local record of what a checkpoint covers.
#[derive(Default)]
pub struct Account {
    pub memory: Screened<Memory>,
    pub seen: Option<Seen>,
}

impl Source {
    pub async fn load(session: &dyn Branch, order: &Order, terms: &Terms, witness: Witness) -> Result<Self, Failure> {
        let context = Context::load(session, Some(order.leaf.clone()), &order.notes).await;
        let mut context = context.ok_or(Code::CheckpointProjectionFailed)?;
        let before_end = context.slots.iter().take_while(|slot| Some(&*slot.entry.id) != order.end.as_deref());
        context.slots.truncate(before_end.count());
        // A job that runs ahead gets its tail from the turns that follow.
        let too_large = order.basis.too_large().is_some();
        let keep = match order.trigger {
            Trigger::Manual if !too_large => terms.keep_recent.min(terms.limit / 2),
            Trigger::Threshold if !too_large => terms.estimated(terms.keep_recent.min(terms.limit / 4)),
            _ => 0,
        };
        let recent = match keep.saturating_sub(order.followed_by) {
            0 => None,
            keep => tail::locate(session, &context, &witness.items, keep).await,
        };
        Ok(Self { recent, ..Self::new(context, witness, order.basis, terms) })
    }

    pub fn new(context: Context, witness: Witness, basis: Basis, terms: &Terms) -> Self {
        let screen = match basis {
            Basis::Accepted | Basis::Refused(_) => Screen::Witnessed(Sent::of(&witness)),
            Basis::Saved(_) | Basis::Offline => Screen::Consented,
        };
        Self {
            reader: Reader::new(&terms.model, witness.credential.as_deref()),
            context,
            witness,
            recent: None,
            screen,
        }
    }

    pub fn prior(&self) -> &Checkpoint {
        &self.context.prior.checkpoint
    }

    /// The prior summary by a model, as far as this provider is being sent it.
    pub fn narrative(&self) -> Option<Narrative<Screened>> {
        let Narrative { text, absorbed, begun_for } = self.prior().narrative.clone()?;
        // The summary shows it in this form, so that is the form to look for.
        let text = self.screen.carried(crate::memory::digest::inert(&text));
        Some(Narrative { text, absorbed, begun_for })
    }

    /// The stored item that the witness really held.
    pub fn replayed(&self) -> Option<&Opaque> {
        let held = |opaque: &&Opaque| opaque.result().is_some_and(|item| self.witness.items.contains(item));
        self.context.prior.opaque_for(&self.reader).filter(held)
    }

    /// Other readers' items that hold history which no summary has.
    pub fn foreign_items(&self) -> impl Iterator<Item = &Opaque> {
        let replayed = self.replayed().map(Opaque::result);
        self.prior().opaque.iter().filter(move |opaque| opaque.is_irreplaceable() && Some(opaque.result()) != replayed)
    }

    /// Estimated tokens of the prior checkpoint, as the witness held it.
    pub fn prior_weight(&self) -> u64 {
        let shows_summary = self.replayed().is_none_or(|opaque| !opaque.complete);
        let replayed = self.replayed().map_or(0, |opaque| items::weigh_all(opaque.history()));
        (replayed + if shows_summary { self.context.summary_tokens } else { 0 }).min(self.weight())
    }

    /// Estimated tokens of the conversation, the prior checkpoint included.
    pub fn weight(&self) -> u64 {
        match self.witness.items.as_slice() {
            [] => self.context.summary_tokens + branch::weigh(&self.context.slots),
            all => items::weigh_all(all.iter().filter(|item| items::is_conversation(item))),
        }
    }

    /// Reads the first `cut` slots.
    pub async fn account(&self, session: &dyn Branch, cut: usize, budget: Budget) -> Option<Account> {
        let covered: Vec<_> = self.context.slots[..cut].iter().filter(|slot| slot.entry.is_message()).collect();
        let mut older = branch::weigh(&self.context.slots[..cut]);
        let worth_reading = |slot: &&Slot| {
            older -= slot.entry.size.tokens();
            older < MAX_DIGESTED_TOKENS || slot.entry.is_input()
        };
        let wanted: Vec<_> = covered.iter().copied().filter(worth_reading).collect();
        let mut builder = self.screen.carried(self.prior().memory.clone()).map_with(budget, Builder::new);
        let mut unaltered = HashSet::new();
        let visit = |slot: &Slot, entry| {
            let Some(message) = Message::of(entry) else { return };
            let (message, is_whole) = self.screen.message(message);
            unaltered.extend(is_whole.then(|| slot.entry.id.to_string()));
            builder.absorb(message, Builder::add);
        };
        branch::read(session, &wanted, false, visit).await?;
        let ids = || covered.iter().map(|slot| slot.entry.id.to_string());
        let range = ids().next().zip(ids().next_back()).filter(|_| matches!(self.screen, Screen::Witnessed(_)));
        let hidden = || ids().filter(|id| !unaltered.contains(id)).collect();
        let seen = range.map(|(first, last)| Seen { first, last, hidden: hidden() });
        Some(Account { memory: builder.map(Builder::finish), seen })
    }
}
