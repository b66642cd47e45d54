//! What the user has asked of the schedule: a pause, an undo, or another model.

use super::{Decision, Effect, Schedule};
use crate::compact::order::Need;
use crate::reasons::Trigger;
use crate::route::Route;
use forefold_abi::events::Note;

impl Schedule {
    pub fn is_paused(&self) -> bool {
        self.paused == Some(true)
    }

    /// While this holds, nothing is prepared or committed unless the user asks or the next request would not fit.
    pub fn is_held(&self) -> bool {
        self.is_paused() || self.tokens() < self.situation.hold_below
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        self.paused = Some(paused);
        self.running().filter(|_| paused).into_iter().for_each(|job| self.abandon(job));
        self.record_pause();
        if !paused && self.situation.hold_below > 0 {
            self.hold_below(0);
        }
    }

    /// Notes count only until the next compaction, and only on their branch, so the session's pause is noted anew.
    pub(super) fn record_pause(&mut self) {
        let paused = *self.paused.get_or_insert(self.situation.paused);
        if std::mem::replace(&mut self.situation.paused, paused) != paused {
            self.effects.push(Effect::Note(Note { paused: Some(paused), ..Note::default() }));
        }
    }

    /// The new entry has ended the notes before it, so those that still hold are made again.
    pub(super) fn amended(&mut self, restored: Option<u64>) {
        self.discard();
        let grown = restored.map(|tokens| (tokens + tokens / 4).min(self.marks().limit));
        match grown.unwrap_or(self.situation.hold_below) {
            0 => {}
            tokens => self.hold_below(tokens),
        }
        self.situation.paused = false;
        self.record_pause();
    }

    fn hold_below(&mut self, tokens: u64) {
        self.situation.hold_below = tokens;
        self.effects.push(Effect::Note(Note { hold_below: Some(tokens), ..Note::default() }));
    }

    /// A provider that has asked to be left alone is not asked for a summary either.
    pub(super) fn leaving(&self) -> Decision {
        let is_open = self.rungs(Trigger::Ahead).0.iter().any(|rung| rung.route == Route::Summary);
        if is_open { Decision::Run { trigger: Trigger::Handover, need: Need::Optional } } else { Decision::Nothing }
    }
}
