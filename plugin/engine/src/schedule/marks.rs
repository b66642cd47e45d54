//! The three marks on the way to a full context: prepare, commit, limit.

use super::meter::Meter;
use super::threshold::{PI_RESERVE, Threshold};

/// Turns come in bursts, so start earlier than the average pace demands.
const LEAD_MARGIN: f64 = 1.5;

pub struct Marks {
    pub prepare: u64,
    pub commit: u64,
    /// Above this the next request may not fit, so the agent waits.
    pub limit: u64,
    /// The size that the user's settings aim at. Checkpoints are budgeted from it.
    pub target: u64,
    /// Fixed overhead leaves too little to free at the threshold.
    pub crowded: bool,
}

impl Marks {
    pub(super) fn new(threshold: &Threshold, window: u64, meter: &Meter) -> Self {
        // An unknown window sets no limit.
        let window = if window == 0 { u64::from(u32::MAX) } else { window };
        let limit = (window - PI_RESERVE.min(window / 4)).max(threshold.pi_trigger.saturating_sub(1));
        // On a small window Pi's default reserve leaves it no usable trigger.
        let pi_trigger = if threshold.pi_trigger > window / 8 { threshold.pi_trigger } else { limit };
        let wanted = if threshold.native { pi_trigger } else { threshold.tokens.min(pi_trigger) };
        let target = wanted.min(limit + 1);
        let raised = threshold.over(meter.floor).min(pi_trigger).min(limit).max(target);
        let crowded = meter.floor > raised * 4 / 5;
        let commit = if crowded { limit } else { raised };
        let usual = (meter.pace() * meter.latency_ms as f64 * LEAD_MARGIN) as u64;
        // A burst may run past the threshold, but at the limit the agent would wait.
        let needed = usual.max(meter.burst().saturating_sub(limit.saturating_sub(commit)));
        // The lead becomes the verbatim tail, so it may take at most half of what can be freed.
        let lead = needed.max(threshold.keep_recent).min(commit.saturating_sub(meter.floor) / 2);
        Self { prepare: commit - lead, commit, limit, target, crowded }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::HostSettings;
    use forefold_abi::entries::Size;
    use forefold_abi::events::Model;

    fn marks(window: u64, meter: &Meter) -> (u64, u64, u64) {
        let model = Model { context_window: window, ..Model::default() };
        let host = HostSettings::read(&serde_json::Value::Null, &Default::default(), &model);
        let marks = Marks::new(&Threshold::new(&host, &model), window, meter);
        (marks.prepare, marks.commit, marks.limit)
    }

    #[test]
    fn the_lead_grows_with_pace_and_latency_within_a_bound() {
        let mut meter = Meter::default();
        assert_eq!(marks(200_000, &meter), (150_000, 170_000, 183_616));
        meter.add_reply(Size::default(), 1000, 0, 1);
        meter.add_reply(Size::default(), 3000, 0, 10_000);
        meter.latency_ms = 200_000;
        assert_eq!(marks(200_000, &meter).0, 110_000);
        meter.latency_ms = 900_000;
        assert_eq!(marks(200_000, &meter).0, 85_000);
    }

    #[test]
    fn a_past_burst_lengthens_the_lead_by_what_would_pass_the_limit() {
        let mut meter = Meter::default();
        for turn in 0..40 {
            meter.add_reply(Size::default(), 1000 + turn.min(3) * 15_000 + turn * 100, 0, turn * 10_000);
        }
        assert_eq!(marks(200_000, &meter).0, 150_000);
        meter.latency_ms = 30_000;
        assert_eq!(marks(200_000, &meter).0, 183_616 - 45_300);
    }

    #[test]
    fn pis_own_trigger_and_small_windows_come_first() {
        assert_eq!(marks(64_000, &Meter::default()), (27_617, 47_617, 48_000));
        assert_eq!(marks(8000, &Meter::default()), (3000, 6000, 6000));
    }
}
