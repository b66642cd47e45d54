//! The turn comes first: whether the server can serve a job beside a turn, and what to do when the two meet.

use super::{Decision, Lesson, Schedule};
use crate::compact::routes;
use crate::reasons::{Advice, Failure};
use forefold_abi::events::{Model, Overlap};
use std::net::IpAddr;

/// Model servers that name themselves, in a response's `Server` header.
const MODEL_SERVERS: [&str; 4] = ["llama", "kobold", "lm studio", "mlx"];
/// A server needs a moment to notice that a job has hung up. After each of these a refused turn is sent again.
const SETTLE_MS: [u64; 3] = [100, 250, 2000];
const LEAST_PATIENCE_MS: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    Shared,
    /// A nearby server that may be a gateway. A job goes on beside a turn, but gives way at any sign of trouble.
    OnTrial,
    /// A job runs only while no turn does.
    Alone,
}

/// What became of the latest turn that began while a job ran.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Meeting {
    #[default]
    None,
    Beside {
        /// The job began before an earlier turn, so this one really came second.
        again: bool,
    },
    GaveWay,
    /// The turn was sent again this many times. If it then succeeds, the job was the cause.
    Collided(usize),
}

/// On this machine or its private network.
fn is_nearby(model: &Model) -> bool {
    let authority = model.base_url.split('/').nth(2).unwrap_or_default().rsplit('@').next().unwrap_or_default();
    let host = authority.strip_prefix('[').map_or(authority.split(':').next(), |rest| rest.split(']').next());
    let host = host.unwrap_or_default().to_lowercase();
    match host.parse() {
        // The last is the range that overlay networks use.
        Ok(IpAddr::V4(ip)) => {
            ip.is_loopback()
                || ip.is_private()
                || ip.is_link_local()
                || ip.is_unspecified()
                || ip.to_bits() >> 22 == 0x191
        }
        Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
        Err(_) => {
            let private = [".localhost", ".local", ".lan", ".internal", ".home.arpa", ".ts.net"];
            !host.is_empty() && (!host.contains('.') || private.iter().any(|ending| host.ends_with(ending)))
        }
    }
}

impl Schedule {
    pub fn sharing(&self) -> Sharing {
        let (model, server) = (&self.situation.model, self.situation.server.to_lowercase());
        // Nobody pays by the token, or gets an opaque item, for a model on their own machine.
        let is_hosted = model.cost.input > 0.0 || !routes::native(model, None).is_empty();
        let knows = |lesson| self.pauses.knows(&self.owners(), lesson);
        if knows(Lesson::ServesOne) || MODEL_SERVERS.iter().any(|name| server.contains(name)) {
            Sharing::Alone
        } else if !is_nearby(model) {
            Sharing::Shared
        } else if is_hosted || knows(Lesson::ServesMany) || self.tokens() >= self.marks().commit {
            // Past the threshold, the alternative to a trial is to make the agent wait.
            Sharing::OnTrial
        } else {
            Sharing::Alone
        }
    }

    /// `slowest_ms` is the longest that the server has taken to begin an answer with no job beside it.
    pub(super) fn turn_starting(&mut self, slowest_ms: u64) -> Decision {
        let Some(job) = self.running() else { return Decision::Nothing };
        let sharing = self.sharing();
        if sharing == Sharing::Alone {
            self.meeting = Meeting::GaveWay;
            return self.give_way(0);
        }
        self.meeting = Meeting::Beside { again: self.met_job.replace(job) == Some(job) };
        let patience_ms = (sharing == Sharing::OnTrial).then_some(LEAST_PATIENCE_MS + 2 * slowest_ms);
        Decision::Overlap(Overlap { settle_ms: None, patience_ms })
    }

    /// That turn failed, or with no `failure` has been kept waiting.
    pub(super) fn turn_troubled(&mut self, failure: Option<Failure>) -> Decision {
        let retries = match self.meeting {
            Meeting::None => return Decision::Nothing,
            Meeting::Beside { .. } | Meeting::GaveWay => 1,
            Meeting::Collided(retries) => retries + 1,
        };
        let may_be_our_doing = failure.is_none_or(|failure| match failure.advice {
            Advice::Busy => true,
            Advice::Retry | Advice::GiveUp => {
                self.sharing() != Sharing::Shared && !matches!(failure.status, Some(401..=403))
            }
            _ => false,
        });
        if !may_be_our_doing || retries >= SETTLE_MS.len() {
            self.meeting = Meeting::None;
            return Decision::Nothing;
        }
        self.meeting = Meeting::Collided(retries);
        self.give_way(retries)
    }

    fn give_way(&mut self, retries: usize) -> Decision {
        if let Some(job) = self.running() {
            self.abandon(job);
            self.pauses.gave_way(self.tokens());
        }
        Decision::Overlap(Overlap { settle_ms: Some(SETTLE_MS[retries]), patience_ms: None })
    }

    /// That turn has had a good reply.
    pub(super) fn turn_served(&mut self, now: u64) {
        match std::mem::take(&mut self.meeting) {
            Meeting::Collided(_) => self.learn(Lesson::ServesOne, now),
            Meeting::Beside { again: true } if self.running().is_some() && self.sharing() == Sharing::OnTrial => {
                self.learn(Lesson::ServesMany, now);
            }
            _ => {}
        }
    }

    /// A hosted provider's limits pass, whereas a nearby server's are how it is built.
    pub(super) fn outlasts_session(&self, lesson: Lesson) -> bool {
        lesson != Lesson::ServesOne || is_nearby(&self.situation.model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearby_servers_are_known_by_their_address() {
        let nearby = |host: &str| is_nearby(&Model { base_url: format!("http://{host}/v1"), ..Model::default() });
        let near = [
            "127.0.0.1:8080",
            "LOCALHOST",
            "[::1]:1",
            "u:p@192.168.1.5",
            "100.64.0.1",
            "gpu",
            "gpu.local",
            "[fd00::1]",
        ];
        assert_eq!(near.map(nearby), [true; 8]);
        assert_eq!(
            ["api.example.com", "172.32.0.1", "100.128.0.1", "localhost.example.com", ""].map(nearby),
            [false; 5]
        );
    }
}
