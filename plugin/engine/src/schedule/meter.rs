//! How full the context is and how fast it fills: reported usage, plus a calibrated estimate of the rest.

use forefold_abi::entries::Size;
use std::collections::VecDeque;

/// Smaller additions say more about framing than about the text.
const MIN_SAMPLE_TOKENS: u64 = 100;
const PLAUSIBLE_DENSITY: std::ops::RangeInclusive<f64> = 0.4..=4.0;
const SAMPLE_DECAY: f64 = 0.9;
/// Some backends report the old size for this many replies after a compaction.
const MAX_STALE_REPLIES: u32 = 2;
const PACE_REPLIES: usize = 20;
const BURST_REPLIES: usize = 1000;
/// A longer gap is the user being away, which says nothing about the pace of work.
const MAX_GAP_MS: u64 = 60_000;

#[derive(Default)]
pub struct Meter {
    counted: Option<u64>,
    /// Uncalibrated tokens added since `counted`.
    estimated: u64,
    /// Real and estimated tokens of recent additions.
    sample: (f64, f64),
    /// Set from a commit until usage confirms the new size.
    unconfirmed: Option<Unconfirmed>,
    /// Milliseconds and tokens between recent replies.
    growth: VecDeque<(u64, u64)>,
    last_reply_at: u64,
    /// The tokens that no compaction frees: prompt, tools and the checkpoint itself.
    pub floor: u64,
    /// How long a compaction takes here.
    pub latency_ms: u64,
}

struct Unconfirmed {
    old_size: u64,
    stale_replies: u32,
}

impl Meter {
    /// Real tokens per estimated token.
    pub fn density(&self) -> f64 {
        if self.sample.1 > 0.0 { self.sample.0 / self.sample.1 } else { 1.0 }
    }

    pub fn tokens(&self) -> Option<u64> {
        Some(self.counted? + (self.estimated as f64 * self.density()) as u64)
    }

    /// The host also knows of messages that passed us by, but it believes stale usage.
    pub fn tokens_given(&self, hosts_estimate: Option<u64>) -> u64 {
        self.tokens().max(hosts_estimate.filter(|_| self.unconfirmed.is_none())).unwrap_or(0)
    }

    /// Tokens per millisecond.
    pub fn pace(&self) -> f64 {
        let (ms, tokens) =
            self.growth.iter().take(PACE_REPLIES).fold((1, 0), |sum, step| (sum.0 + step.0, sum.1 + step.1));
        tokens as f64 / ms as f64
    }

    /// The most that the context has grown within the time that a compaction takes.
    pub fn burst(&self) -> u64 {
        let mut leaving = self.growth.iter();
        let (mut ms, mut tokens, mut most) = (0, 0, 0);
        for step in &self.growth {
            (ms, tokens) = (ms + step.0, tokens + step.1);
            while ms > self.latency_ms
                && let Some(step) = leaving.next()
            {
                (ms, tokens) = (ms - step.0, tokens - step.1);
            }
            most = most.max(tokens);
        }
        most
    }

    pub fn add(&mut self, size: Size) {
        self.estimated += size.tokens();
    }

    pub fn add_reply(&mut self, size: Size, reported: u64, output: u64, now: u64) {
        let expected = self.tokens().unwrap_or(0) + output;
        if let Some(commit) = &mut self.unconfirmed {
            let looks_stale = reported > expected * 5 / 4 && reported >= commit.old_size * 9 / 10;
            if looks_stale && commit.stale_replies < MAX_STALE_REPLIES {
                commit.stale_replies += 1;
                return self.add(size);
            }
            self.floor = (self.floor + reported).saturating_sub(expected);
            self.unconfirmed = None;
        } else if let Some(previous) = self.counted {
            let grown = reported.saturating_sub(previous);
            self.calibrate(grown.saturating_sub(output) as f64);
            self.growth.push_front((now.saturating_sub(self.last_reply_at).min(MAX_GAP_MS), grown));
            self.growth.truncate(BURST_REPLIES);
        }
        (self.counted, self.estimated, self.last_reply_at) = (Some(reported), 0, now);
    }

    fn calibrate(&mut self, real: f64) {
        let estimated = self.estimated as f64;
        if self.estimated >= MIN_SAMPLE_TOKENS && PLAUSIBLE_DENSITY.contains(&(real / estimated)) {
            self.sample = (self.sample.0 * SAMPLE_DECAY + real, self.sample.1 * SAMPLE_DECAY + estimated);
        }
    }

    /// For a context that no reply has measured yet.
    pub fn assume(&mut self, tokens: u64) {
        if self.counted.is_none() {
            (self.counted, self.estimated) = (Some(tokens), 0);
        }
    }

    pub fn committed(&mut self, before: u64, after: u64) {
        (self.counted, self.estimated) = (Some(after), 0);
        self.unconfirmed = Some(Unconfirmed { old_size: before, stale_replies: 0 });
    }

    /// The context changed in a way that only the next reply can measure.
    pub fn forget(&mut self) {
        (self.counted, self.estimated, self.unconfirmed, self.floor) = (None, 0, None, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn bytes(bytes: u32) -> Size {
        Size { bytes, images: 0 }
    }

    #[test]
    fn the_estimate_learns_from_reported_usage() {
        let mut meter = Meter::default();
        meter.add_reply(bytes(0), 1000, 0, 0);
        meter.add(bytes(4000));
        meter.add_reply(bytes(40), 3010, 10, 10_000);
        meter.add(bytes(400));
        assert_eq!(meter.tokens(), Some(3210));
        assert!((meter.pace() - 0.201).abs() < 1e-3);
    }

    #[test]
    fn old_usage_after_a_commit_is_doubted_twice() {
        let mut meter = Meter::default();
        meter.committed(100_000, 20_000);
        let counts = [(); 3].map(|()| {
            meter.add_reply(bytes(40), 100_000, 10, 0);
            meter.tokens_given(Some(100_000))
        });
        assert_eq!(counts, [20_010, 20_020, 100_000]);
    }
}
