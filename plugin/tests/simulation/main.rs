//! Seeded histories of turns, faults, cancels, filters, switches, forks and restarts, on a paused clock, with the promises
//! checked at each step. `FOREFOLD_HISTORIES=100000 cargo test --release --test simulation` is the full run, and
//! `FOREFOLD_FIRST_SEED` repeats one.

mod branch;
mod host;
mod provider;

use branch::{Filter, READERS, Request};
use forefold_abi::asks::Outcome;
use forefold_abi::entries::{Id, Size};
use forefold_abi::events::*;
use forefold_abi::json::Loose;
use futures_util::FutureExt;
use host::Pi;
use provider::{FAULTS, Reading, SECRET, WINDOW, marks};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const STEPS: usize = 60;
const RULE: &str = "Never touch the billing table.";
const LIMIT: u64 = WINDOW - 3000;

struct History {
    pi: Arc<Pi>,
    random: fastrand::Rng,
    next_mark: u32,
    /// The provider's count of the last request, plus what has been added since.
    tokens: u64,
    /// Marks that are rightly no more than digested: by the last rung, or under a reader that could not see them.
    excused: BTreeSet<u32>,
    checked_compaction: Id,
    /// The latest compaction may be an old one, made behind another filter.
    rewound: bool,
}

impl History {
    async fn say(&mut self, message: Value, reported: Option<u64>) {
        let bytes = message["content"][0].text("text").len() as u32;
        self.tokens = reported.unwrap_or(self.tokens + u64::from(bytes) / 4);
        self.pi.branch.lock().append(json!({ "type": "message", "message": message }), None);
        self.pi
            .emit(Event::Message {
                size: Size { bytes, images: 0 },
                unreported: None,
                reported,
                output: Some(0),
                request: None,
            })
            .await;
    }

    async fn prompt(&mut self, text: &str) {
        self.say(json!({ "role": "user", "content": [{ "type": "text", "text": text }] }), None).await;
    }

    /// Where this fails the adapter tells the user, so here it is only asked again.
    async fn plan_replay(&self, summary: Option<String>) -> Replay {
        loop {
            let event = Event::Replay { credential: self.pi.branch.lock().credential(), summary: summary.clone() };
            if let Ok(replay) = serde_json::from_value(self.pi.emit(event).await) {
                return replay;
            }
        }
    }

    /// Sends one ordinary request, replayed as the adapter would.
    async fn request(&mut self) -> Result<Reading, ProviderError> {
        let mut items = self.pi.branch.lock().render();
        let (mut replay, mut displaced_summary) = (self.plan_replay(None).await, None);
        if let Some(at) =
            replay.markers.first().and_then(|id| items.iter().position(|item| item.to_string().contains(id)))
        {
            displaced_summary = Some(items[at]["content"][0].text("text").to_owned());
            replay = self.plan_replay(displaced_summary.clone()).await;
            items.splice(at..at + usize::from(!replay.keep_summary), replay.history);
        }
        let branch = &mut *self.pi.branch.lock();
        assert!(
            items.iter().any(|item| item["content"][0].text("text").contains(RULE)),
            "promise 5: the first rule is gone"
        );
        let reading = self.pi.provider.read(&items, &branch.sender());
        let leaf_id = branch.entries.last().unwrap().0.id.to_string();
        let witness =
            WitnessRef { leaf_id, model: branch.model().key(), error: reading.as_ref().err().cloned(), server: None };
        branch.witness = Some((witness, Arc::new(Request { items, displaced_summary, sender: branch.sender() })));
        reading
    }

    async fn accepted_request(&mut self) -> Reading {
        for attempt in 0.. {
            let error = match self.request().await {
                Ok(reading) => return reading,
                Err(error) => error,
            };
            // Nothing can help while the host itself keeps failing.
            self.pi.trouble.lock().take();
            let failed =
                json!({ "type": "message", "message": { "role": "assistant", "content": [], "stopReason": "error" } });
            self.pi.branch.lock().append(failed, None);
            // Pi offers its own recovery first, but not always.
            let pi_recovers = attempt == 0 && error.body.contains("context_length") && self.random.bool();
            if !(pi_recovers && self.pi.compact(Reason::Overflow, None, true).await == Outcome::Compaction) {
                let retry: Option<Retry> = serde_json::from_value(self.pi.emit(Event::TurnFailed).await).unwrap();
                let Retry { compaction, note } =
                    retry.unwrap_or_else(|| panic!("promise 3: stranded by {}", error.body));
                let branch = &mut *self.pi.branch.lock();
                compaction.into_iter().for_each(|compaction| branch.commit(compaction));
                note.into_iter().for_each(|note| drop(branch.append(json!({ "type": "custom", "note": note }), None)));
            }
            self.check_checkpoint();
        }
        unreachable!()
    }

    fn branch_marks(&self) -> Vec<u32> {
        let branch = self.pi.branch.lock();
        branch.entries.iter().flat_map(|(_, entry)| marks(entry["message"]["content"][0].text("text"))).collect()
    }

    /// Every mark is in the tail, or in some item or the narrative of the checkpoint; never both.
    fn check_checkpoint(&mut self) {
        let all = self.branch_marks();
        let branch = self.pi.branch.lock();
        let Some((outline, entry)) = branch.entries.iter().rfind(|(outline, _)| outline.kind == "compaction") else {
            return;
        };
        assert!(entry.text("summary").contains(RULE), "promises 5 and 8");
        if self.checked_compaction != outline.id && !self.rewound && branch.sender().filtered {
            assert!(!entry.text("summary").contains(SECRET), "promise 4: hidden text entered a checkpoint");
        }
        let items = self.pi.provider.items.lock();
        let held = |opaque: &Value| {
            items[opaque.list("history").last().unwrap().text("id")[4..].parse::<usize>().unwrap()].1.clone()
        };
        let stored: BTreeSet<_> =
            entry["details"].list("opaque").iter().flat_map(held).chain(marks(entry.text("summary"))).collect();
        let tail = marks(&json!(branch.render()[2..]).to_string());
        assert!(all.ends_with(&tail) && tail.iter().all(|mark| !stored.contains(mark)), "promise 2: a repeat or a gap");
        let mut missing = all[..all.len() - tail.len()].iter().filter(|mark| !stored.contains(mark));
        if self.checked_compaction != outline.id && entry["details"]["method"] == "digest" {
            // The digest stands in for the messages that it drops, but never for an earlier item.
            let earlier = branch.entries.iter().rev().filter(|(outline, _)| outline.kind == "compaction").nth(1);
            let before: BTreeSet<_> =
                earlier.iter().flat_map(|(_, entry)| entry["details"].list("opaque")).flat_map(held).collect();
            self.excused.extend(missing.clone().filter(|mark| !before.contains(mark)));
        }
        (self.checked_compaction, self.rewound) = (outline.id.clone(), false);
        assert_eq!(
            missing.find(|mark| !self.excused.contains(mark)),
            None,
            "promise 2: lost by {}",
            entry["details"]["method"]
        );
    }

    async fn turn(&mut self) {
        // Pi's own check, made with a generous estimate.
        if self.tokens > LIMIT - 500 {
            let asked = Instant::now();
            self.pi.compact(Reason::Threshold, None, true).await;
            assert!(asked.elapsed().is_zero() || self.tokens > LIMIT * 9 / 10, "promise 1: waited at {}", self.tokens);
            self.check_checkpoint();
        }
        let reading = self.accepted_request().await;
        assert!(
            reading.known.iter().all(|mark| self.branch_marks().contains(mark)),
            "promise 2: another branch's history"
        );
        sleep(Duration::from_secs(self.random.u64(1..20))).await;
        let stop_reason = if self.random.u8(..6) == 0 { "stop" } else { "toolUse" };
        let reply =
            json!({ "role": "assistant", "content": [{ "type": "text", "text": "Ok." }], "stopReason": stop_reason });
        self.say(reply, Some(reading.tokens)).await;
        if stop_reason == "toolUse" {
            self.next_mark += 1;
            let words = if self.random.u8(..25) == 0 { self.random.usize(..12_000) } else { self.random.usize(..1000) };
            let text = format!("§{}§\nkey {SECRET}\n{}", self.next_mark, "word ".repeat(words));
            self.say(json!({ "role": "toolResult", "content": [{ "type": "text", "text": text }] }), None).await;
        }
        let ended = Instant::now();
        self.pi.emit(Event::TurnEnd { stop_reason: stop_reason.into(), terminated: false, pending_input: false }).await;
        if stop_reason == "stop" {
            self.pi.emit(Event::AgentSettled { aborted: false }).await;
            self.prompt(&format!("Go on, with the key {SECRET}.")).await;
        }
        assert!(ended.elapsed().is_zero(), "promise 1: waited between turns");
    }

    async fn restart(&mut self) {
        std::mem::take(&mut *self.pi.background.lock()).abort_all();
        *self.pi.sessions.lock() = Arc::default();
        self.pi.branch.lock().witness = None;
    }

    /// A search gives what a fresh process would, whatever became of the one before.
    async fn recall(&mut self) {
        self.pi.trouble.lock().take();
        let search = || self.pi.emit(Event::Recall(Recall { query: Some("word".into()), ..Recall::default() }));
        let mut cancelled = search();
        (0..self.random.u8(1..4)).find_map(|_| (&mut cancelled).now_or_never());
        drop(cancelled);
        let found = search().await;
        let sessions = std::mem::take(&mut *self.pi.sessions.lock());
        let fresh = search();
        *self.pi.sessions.lock() = sessions;
        assert_eq!(found, fresh.await, "a cancelled search spoiled the next");
    }

    /// Once the provider is well, a break and a good turn end every pause.
    async fn recover(&mut self) {
        (*self.pi.provider.faults.lock(), *self.pi.trouble.lock()) = ([None; 2], None);
        sleep(Duration::from_secs(3000)).await;
        self.turn().await;
        let status = self.pi.status().await;
        assert!(
            !status.contains("resting after [remote_http_error; HTTP 429]"),
            "a pause outlived its cause: {status}"
        );
    }

    async fn step(&mut self) {
        let pi = self.pi.clone();
        match self.random.u8(..46) {
            0..=3 => {
                *pi.provider.faults.lock() = [(); 2].map(|()| self.random.choice(FAULTS).filter(|_| self.random.bool()))
            }
            4 => *pi.provider.faults.lock() = [None; 2],
            5 => drop(pi.emit(Event::AgentSettled { aborted: true }).await),
            6 => {
                // A change of account comes with no event, and here only with a restart.
                let (before, after) = (pi.branch.lock().reader, self.random.usize(..READERS.len()));
                pi.branch.lock().reader = after;
                if READERS[before][3] == READERS[after][3] {
                    drop(pi.emit(Event::Moved).await)
                } else {
                    self.restart().await
                }
            }
            7 => self.restart().await,
            8 => {
                let mut branch = pi.branch.lock();
                let closes = |at: &usize| matches!(branch.entries[*at].0.kind.as_str(), "user" | "toolResult");
                let leaf = self.random.choice((0..branch.entries.len()).filter(closes).collect::<Vec<_>>()).unwrap();
                branch.entries.truncate(leaf + 1);
                // Left without an event, so that the check at commit is all that guards against it.
                (branch.witness, self.tokens, self.rewound) = (None, WINDOW, true);
            }
            9 => {
                let focus = self.random.bool().then(|| "tests".into());
                let patience = Duration::from_secs(self.random.u64(..60));
                timeout(patience, pi.compact(Reason::Manual, focus, true)).await.ok();
            }
            10 if self.random.u8(..4) == 0 => {
                for (owner, marks) in pi.provider.items.lock().iter_mut() {
                    owner.clear();
                    self.excused.extend(marks.iter());
                }
            }
            11 => {
                self.restart().await;
                pi.branch.lock().filter =
                    self.random.choice([Filter::Everywhere, Filter::CloudOnly, Filter::Off]).unwrap();
            }
            12 => *pi.trouble.lock() = self.random.bool().then(|| self.random.fork()),
            13 => self.recall().await,
            14 => self.recover().await,
            15 => drop(pi.background.lock().spawn(pi.clone().linger(Duration::from_secs(self.random.u64(1..200))))),
            _ => self.turn().await,
        }
        self.check_checkpoint();
        while let Some(job) = pi.background.lock().try_join_next() {
            job.unwrap();
        }
    }
}

fn simulate(seed: u64) -> Vec<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let (excused, checked_compaction, rewound) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        let mut history =
            History { pi: Pi::new(), random, next_mark: 0, tokens: 0, excused, checked_compaction, rewound };
        history.pi.branch.lock().filter =
            history.random.choice([Filter::Everywhere, Filter::CloudOnly, Filter::Off]).unwrap();
        history.prompt(RULE).await;
        for _ in 0..STEPS {
            history.step().await;
        }
        history.restart().await;
        let branch = history.pi.branch.lock();
        branch.entries.iter().filter_map(|(_, entry)| entry["details"]["method"].as_str().map(Into::into)).collect()
    })
}

#[test]
fn the_promises_hold() {
    let variable = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let first = variable("FOREFOLD_FIRST_SEED", 0);
    let mut methods = std::collections::BTreeMap::new();
    for seed in first..first + variable("FOREFOLD_HISTORIES", 300) {
        for method in std::panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| panic!("seed {seed}")) {
            *methods.entry(method).or_insert(0) += 1;
        }
    }
    println!("{methods:?}");
    assert_eq!(methods.keys().collect::<Vec<_>>(), ["compaction_trigger", "digest", "summary"]);
}
