//! The decisions that the host asks for: a compaction, or a way on from a refused turn.

use super::situation::Compactor;
use super::{Decision, Demand, Effect, Focus, Schedule, Sharing};
use crate::compact::order::Need;
use crate::reasons::{Advice, Failure, Trigger};
use forefold_abi::events::{LastWord, Mode, Note, Reason};

/// Each retry has made the request smaller or plainer. After this many, the cause is something else.
const MAX_RETRIED_TURNS: u32 = 4;
const ITEM_REFUSED: &str =
    "the provider refused the stored checkpoint, so the session goes on from its readable summary.";
const ITEM_PROTECTED: &str = "another extension's compaction was set aside, because it would have dropped the \
    history in the encrypted checkpoint. That extension compacts in any session that has no such checkpoint.";

impl Schedule {
    pub(super) fn demanded(&mut self, demand: Demand) -> Decision {
        let unclaimed = std::mem::take(&mut self.unclaimed);
        let is_anothers_command = demand.focus == Focus::Marker && !unclaimed && !self.situation.over_opaque();
        let is_unasked = matches!(demand.reason, Reason::Threshold | Reason::Boundary);
        if is_unasked && self.is_held() && self.meter.tokens_given(demand.hosts_estimate) <= self.marks().limit {
            return Decision::Cancel;
        } else if self.compactor() != Compactor::Forefold || is_anothers_command {
            return Decision::LeaveToHost;
        }
        self.check_model();
        if demand.focus == Focus::Subject {
            self.discard();
        }
        if let Some(compaction) = self.offer(&demand) {
            return Decision::Commit(compaction.into());
        }
        let (marks, tokens) = (self.marks(), self.meter.tokens_given(demand.hosts_estimate));
        let trigger = match demand.reason {
            Reason::Manual => Trigger::Manual,
            Reason::Overflow => Trigger::Overflow,
            Reason::Threshold if tokens > marks.limit => Trigger::Threshold,
            Reason::Threshold | Reason::Boundary => {
                // A turn is about to begin.
                let may_start = demand.reason == Reason::Threshold && self.sharing() != Sharing::Alone;
                self.effects.extend((may_start && tokens >= marks.prepare).then_some(Effect::Prepare));
                return Decision::Cancel;
            }
        };
        let need = match trigger {
            _ if self.retried_turns > 1 => Need::MustShedTail,
            Trigger::Manual if tokens <= marks.limit && self.situation.mode != Mode::Offline => Need::Optional,
            _ => Need::MustFit,
        };
        self.running().map_or(Decision::Run { trigger, need }, Decision::Wait)
    }

    pub(super) fn awaited(&mut self, demand: Demand) -> Decision {
        self.offer(&demand).map_or(Decision::Cancel, |compaction| Decision::Commit(compaction.into()))
    }

    /// The last defined result wins, unless it would drop an opaque item. The host's own summary passes no filter, so
    /// that runs only if the user chose it.
    pub(super) fn overruled(&mut self, by: LastWord, answered: bool) -> Decision {
        match (self.situation.compactor(), by) {
            (Compactor::Forefold, LastWord::Nothing) => {
                self.pauses.set_outranked(false);
                self.unclaimed = !answered;
            }
            (Compactor::Forefold, _) if self.situation.over_opaque() => {
                self.effects.push(Effect::WarnOnce(ITEM_PROTECTED.into()))
            }
            (Compactor::Forefold, _) if answered => {
                self.pauses.set_outranked(true);
                self.discard();
                return Decision::Nothing;
            }
            _ => return Decision::Nothing,
        }
        Decision::Insist
    }

    pub(super) fn turn_refused(&mut self, failure: Failure, item: Option<String>, now: u64) -> Decision {
        self.retried_turns += 1;
        let may_compact = self.situation.threshold.automatic && self.compactor() == Compactor::Forefold;
        let refused = match (failure.advice, self.retried_turns) {
            (_, retried) if retried > MAX_RETRIED_TURNS => return Decision::Nothing,
            (Advice::Shrink, _) if may_compact => return Decision::RetryCompacted,
            // The item gets another chance without the reasoning.
            (Advice::DropReasoning, 1) => None,
            (Advice::DropReasoning | Advice::DropItem, retried) if item.is_some() || retried == 1 => item,
            _ => return Decision::Nothing,
        };
        self.effects.extend(refused.as_ref().map(|_| Effect::Warn(ITEM_REFUSED.into())));
        self.discard();
        Decision::RetryWithout(Note { refused, reasoning_before: now, ..Note::default() })
    }
}
