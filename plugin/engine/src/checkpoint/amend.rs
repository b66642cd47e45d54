//! A checkpoint said again with one change. It covers what it covered before, and its text stays where it was: in the
//! summary, which passes the filters on every request. Only new text has to be `Screened`.

use super::binding::Reader;
use super::prior::Prior;
use super::{Author, Checkpoint, Draft, Narrative, Opaque, Stats};
use crate::memory::{Budget, digest::inert};
use crate::text::printable;
use crate::transcript::screen::{Carried, Screened};
use crate::transcript::sent::Sent;
use std::collections::HashSet;

pub const EDIT: &str = "edit";
pub const UNDO: &str = "undo";
pub const HANDOVER: &str = "handover";
const NOTHING_COMPACTED: &str = "The compaction was undone: the whole conversation follows, word for word.";

/// What a model was shown when it put its item into words.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Conversation,
    ItemAlone,
}

impl Checkpoint {
    pub fn is_amendment(&self) -> bool {
        [EDIT, UNDO, HANDOVER].contains(&self.method.as_str())
    }
}

impl Prior {
    /// Stands where there was no compaction, since a session cannot go back to having none.
    pub fn of_nothing() -> Self {
        let (opaque, narrative, memory, seen, reasoning_before, unreadable) = Default::default();
        let draft = Draft { method: UNDO.into(), opaque, narrative, memory, seen, reasoning_before, unreadable };
        let checkpoint = Checkpoint::from(draft);
        Self { summary: checkpoint.heading() + NOTHING_COMPACTED, checkpoint, author: Author::Forefold, time: 0 }
    }

    /// The summary without the line that holds its id.
    pub fn readable(&self) -> &str {
        self.summary.strip_prefix(&self.checkpoint.heading()).unwrap_or(&self.summary)
    }

    /// This reader's item, if no summary has been written from it.
    pub fn untold(&self, reader: &Reader) -> Option<&Opaque> {
        self.opaque_for(reader).filter(|opaque| opaque.is_encrypted() && !opaque.summarized && !opaque.retold)
    }

    /// The id stays, so that a request that the provider has cached is the same again.
    pub fn restated(mut self, method: &str) -> Self {
        (self.checkpoint.method, self.checkpoint.stats) = (method.into(), Stats::default());
        self
    }

    /// The summary becomes exactly this text. For later checkpoints, lines that are gone leave the memory, and new ones
    /// join the narrative.
    pub fn edited(self, text: &Screened, budget: Budget) -> Self {
        let text = printable(text.trim());
        let Self { mut checkpoint, author, summary, time } = self.restated(EDIT);
        if author != Author::Forefold {
            return Self { checkpoint, author, summary: text, time };
        }
        checkpoint.memory.keep_sent(&Sent::of_input(&text));
        let old = checkpoint.narrative.take().unwrap_or_default();
        let (written, local) = (inert(&old.text), checkpoint.memory.render(budget));
        let written: HashSet<_> = written.lines().map(str::trim).chain([""]).collect();
        let mechanical: HashSet<_> = summary.lines().chain(local.lines()).map(str::trim).collect();
        let is_narrative = |line: &&str| written.contains(line.trim()) || !mechanical.contains(line.trim());
        let mut lines: Vec<_> = text.lines().filter(is_narrative).collect();
        lines.dedup_by(|line, before| line.is_empty() && before.is_empty());
        let narrative = Narrative { text: lines.join("\n").trim().into(), absorbed: false, ..old };
        checkpoint.narrative = Some(narrative).filter(|narrative| !narrative.text.is_empty());
        // An encrypted item cannot be corrected, so the text goes after it. A signed block only repeated the old text.
        checkpoint.opaque = checkpoint.opaque.iter().filter(|it| it.is_encrypted()).map(Opaque::handed_on).collect();
        Self { summary: checkpoint.heading() + &text, checkpoint, author, time }
    }

    /// With a summary that `reader` wrote from its item. What that reader is sent in a complete item's place is the same.
    pub fn retold(self, reader: &Reader, text: Screened, shown: Shown, budget: Budget) -> Self {
        let Self { mut checkpoint, author, time, .. } = self.restated(HANDOVER);
        let mut absorbed = false;
        for opaque in checkpoint.opaque.iter_mut().filter(|opaque| opaque.is_for(reader)) {
            (opaque.retold, absorbed) = (true, opaque.complete);
        }
        let old = checkpoint.narrative.take();
        absorbed &= old.as_ref().is_none_or(|old| old.absorbed);
        let mut text = text.into_inner();
        if let Some(unseen) = old.as_ref().filter(|old| shown == Shown::ItemAlone && !old.absorbed) {
            text.extend(["\n\nWritten after that:\n\n", &unseen.text]);
        }
        checkpoint.narrative = Some(Narrative { text, absorbed, begun_for: old.and_then(|old| old.begun_for) });
        Self { summary: checkpoint.summary(budget), checkpoint, author, time }
    }
}
