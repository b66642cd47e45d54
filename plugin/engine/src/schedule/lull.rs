//! The decisions that Forefold takes unasked: as messages arrive, and between turns.

use super::marks::Marks;
use super::situation::Compactor;
use super::{Decision, Effect, Lull, Reply, Schedule, Sharing};
use crate::compact::order::Need;
use crate::reasons::Trigger;
use forefold_abi::asks::Outcome;
use forefold_abi::entries::{BYTES_PER_TOKEN, Size};
use forefold_abi::events::{Mode, Watch};

const CROWDED: &str = "the system prompt, tools and checkpoint leave too little to free at the threshold \
    [nothing_to_free]. Compaction now waits until the window is nearly full.";

impl Schedule {
    pub(super) fn message(&mut self, size: Size, unreported: u32, reply: Option<Reply>, now: u64) -> Decision {
        self.is_away = false;
        self.meter.add(Size { bytes: unreported, images: 0 });
        if reply.is_some() {
            self.retried_turns = 0;
            self.pauses.good_turn(now);
            self.turn_served(now);
        }
        match reply.filter(|reply| reply.total > 0) {
            Some(Reply { total, output }) => self.meter.add_reply(size, total, output, now),
            None => self.meter.add(size),
        }
        let headroom = self.headroom(&self.marks());
        // The server is free while tools run.
        let is_free_now = reply.is_some() && headroom == Some(0) && self.sharing() == Sharing::Alone;
        if is_free_now && !self.pauses.holds_jobs_in_run() && self.tokens() >= self.marks().prepare {
            self.effects.push(Effect::Prepare);
        }
        let quiet_bytes = ((headroom.unwrap_or(0) * BYTES_PER_TOKEN) as f64 / self.meter.density()) as u32;
        Decision::Watch(Watch { skip_turn_end: headroom != Some(0), quiet_bytes })
    }

    /// The tokens that can be added before there is anything to do. `None` while that is not known.
    fn headroom(&self, marks: &Marks) -> Option<u64> {
        let threshold = &self.situation.threshold;
        let tokens = self.meter.tokens().filter(|_| threshold.ahead && !self.is_paused())?;
        Some(marks.prepare.min(threshold.tokens).max(self.situation.hold_below).saturating_sub(tokens))
    }

    pub(super) fn lull(&mut self, lull: Lull) -> Decision {
        let (marks, threshold) = (self.marks(), &self.situation.threshold);
        if self.headroom(&marks) != Some(0) {
            Decision::Nothing
        } else if self.tokens() >= if threshold.native { threshold.tokens } else { marks.commit } {
            if self.may_ask_host() {
                Decision::AskChain { commit: self.commits_at(lull) }
            } else {
                self.prepare_if_due(lull)
            }
        } else {
            self.prepare_if_due(lull)
        }
    }

    fn commits_at(&self, lull: Lull) -> bool {
        !self.situation.threshold.native && lull != Lull::Idle
    }

    pub(super) fn chain_answered(&mut self, lull: Lull, outcome: Option<Outcome>) -> Decision {
        match (outcome, lull) {
            (Some(Outcome::Compaction), _) if self.commits_at(lull) => self.ask_host(Decision::Nothing),
            (Some(Outcome::Undefined), _) if self.commits_at(lull) && self.compactor() == Compactor::Neighbour => {
                self.ask_host(Decision::HostCompactInPlace)
            }
            (Some(Outcome::Compaction | Outcome::Undefined), _) if !self.situation.survives_abort() => {
                Decision::Nothing
            }
            (Some(Outcome::Compaction | Outcome::Undefined), Lull::Idle) => {
                self.ask_host(Decision::HostCompact { resume: false })
            }
            (Some(Outcome::Undefined), Lull::MidRun) => self.ask_host(Decision::HostCompact { resume: true }),
            _ => self.prepare_if_due(lull),
        }
    }

    fn prepare_if_due(&self, lull: Lull) -> Decision {
        let would_meet_turn = lull != Lull::Idle && self.sharing() == Sharing::Alone;
        if self.tokens() >= self.marks().prepare && !would_meet_turn { Decision::Prepare } else { Decision::Nothing }
    }

    /// If the last request came to nothing, as when an extension cancels it, asking on every turn would not help.
    pub(super) fn may_ask_host(&self) -> bool {
        self.host_asked_at.is_none_or(|asked_at| self.tokens() > asked_at + asked_at / 10)
    }

    fn ask_host(&mut self, decision: Decision) -> Decision {
        self.host_asked_at = Some(self.tokens());
        decision
    }

    pub(super) fn prepare_asked(&mut self) -> Decision {
        self.check_model();
        self.effects.extend(self.marks().crowded.then(|| Effect::WarnOnce(CROWDED.into())));
        let is_ours = self.compactor() == Compactor::Forefold;
        if !self.has_room_for_job() || self.pauses.holds_jobs() || self.is_held() || !is_ours {
            Decision::Nothing
        } else if self.situation.mode == Mode::Offline {
            Decision::Run { trigger: Trigger::Ahead, need: Need::MustFit }
        } else if self.rungs(Trigger::Ahead).0.is_empty() {
            Decision::Nothing
        } else {
            Decision::Run { trigger: Trigger::Ahead, need: Need::Optional }
        }
    }
}
