//! A finished result has been paid for, so the session stores it rather than lose it to a reload or a change of model.

use super::job::{Finished, Job, Ticket};
use super::situation::Compactor;
use super::{Effect, Schedule};
use crate::compact::{Prepared, kept::Kept};
use crate::reasons::Trigger;

impl Schedule {
    /// Its usage is billed now, since it may never be committed.
    pub(super) fn keep(&mut self) {
        let Job::Ready(ticket, Finished { prepared, took_ms, .. }) = &mut self.job else { return };
        if ticket.trigger != Trigger::Ahead || std::mem::replace(&mut ticket.is_kept, true) {
            return;
        }
        let (leaf, started_at, requests) = (ticket.leaf.clone(), ticket.started_at, ticket.requests);
        let kept = Kept { leaf, started_at, took_ms: *took_ms, requests, result: prepared.to_keep() };
        self.effects.extend(ticket.bill());
        self.effects.push(Effect::Keep { model: ticket.model.key(), kept: kept.into() });
    }

    /// Whether the result in this entry is worth reading.
    pub fn wants_kept(&self, entry: &str) -> bool {
        let is_new = self.tried_kept.as_deref() != Some(entry);
        is_new && matches!(self.job, Job::Idle) && self.compactor() == Compactor::Forefold
    }

    pub(super) fn restored(&mut self, kept: Kept, prepared: Box<Prepared>, tail_tokens: u64) {
        if !matches!(self.job, Job::Idle) {
            return;
        }
        self.meter.assume(prepared.freed() + prepared.floor() + prepared.kept() + tail_tokens);
        self.last_job_at = self.last_job_at.max(kept.started_at);
        let ticket = self.ticket(Trigger::Ahead, kept.leaf, kept.started_at);
        let ticket = Ticket { requests: kept.requests, is_kept: true, ..ticket };
        self.job = Job::Ready(ticket, Finished { prepared, took_ms: kept.took_ms, offered: (0, 0) });
    }
}
