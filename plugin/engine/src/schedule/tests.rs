//! Scripts of observations, each with the decisions that it must get. The model's marks are 20,000, 40,000 and 83,616.

use super::*;
use crate::compact::{Prepared, ports::Progress};
use crate::reasons::{Advice, Code};
use crate::settings::HostSettings;
use forefold_abi::entries::Size;
use forefold_abi::events::{Boundary, CacheUse, Facts, LastWord, Mode, Model, Prices, Reason};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy)]
enum Step {
    /// A reply that measures the context.
    Reply(u64),
    Between,
    Ask(Reason),
    /// The host's `prepare` event, with the order that follows if one is wanted.
    Start,
    Finish,
    Fail(Failure),
    Note(Progress),
    /// The host appends the last result that it was offered.
    Append,
    /// Someone else's compaction appears.
    Foreign,
    Overtake,
    Abort,
    Settle,
    Move,
    Account(&'static str),
    Seconds(u64),
    Refused(Advice, Option<&'static str>),
    TurnStarts,
    TurnFails(Advice),
    /// The server's address, and the price of its model.
    Server(&'static str, f64),
    Overruled(LastWord),
    Pause(bool),
    /// An undo that brings the context to this size.
    Undo(u64),
    Restart,
    Leave,
    /// Says which routes are open.
    Routes,
    /// The model has prices, and a cache that lasts five minutes.
    Priced,
    /// A request reads the cache.
    Warm,
    Wake,
    Prompt,
}
use Step::*;

#[derive(Default)]
struct Script {
    schedule: Schedule,
    facts: Facts,
    offered: String,
}

impl Script {
    fn on(&mut self, observation: Observation) -> Decision {
        self.schedule.on(observation, self.facts.now)
    }

    fn situate(&mut self) -> Decision {
        let host = HostSettings::read(&self.facts.settings, &self.facts.env, &self.facts.model);
        self.on(Observation::Situation(Situation::new(&self.facts, Arc::default(), &host).into()))
    }

    fn compacted(&mut self, checkpoint_id: Option<String>) -> Decision {
        self.facts.notes.clear();
        self.facts.compaction = Some(Boundary { entry_id: format!("{checkpoint_id:?}"), checkpoint_id, opaque: false });
        self.situate()
    }

    fn step(&mut self, step: Step) -> Option<String> {
        let job = self.schedule.job_leaf().map(|(job, _)| job).unwrap_or_default();
        let decision = match step {
            Reply(total) => {
                let reply = Some(protocol::Reply { total, output: 0 });
                self.on(Observation::Message { size: Size::default(), unreported: 0, reply });
                return None;
            }
            Between => self.on(Observation::Lull(Lull::MidRun)),
            Ask(reason) => {
                let tail = Some(Tail { job, entries: Vec::new() });
                self.on(Observation::Demanded(Demand {
                    reason,
                    focus: Focus::None,
                    hosts_estimate: None,
                    tail,
                    waited_ms: 0,
                }))
            }
            Start => match self.on(Observation::PrepareAsked) {
                Decision::Run { trigger, .. } => self.on(Observation::Ordered { trigger, leaf: String::new() }),
                _ => return Some("held".into()),
            },
            Finish => self.on(Observation::Finished(job, Ok(Prepared::example().into()))),
            Fail(failure) => {
                self.on(Observation::Progress(job, Progress::Failed(Route::CompactionTrigger, failure)));
                self.on(Observation::Finished(job, Err(failure)))
            }
            Note(progress) => self.on(Observation::Progress(job, progress)),
            Append => self.compacted(Some(self.offered.clone())),
            Foreign => self.compacted(None),
            Overtake => self.on(Observation::Overtaken(job)),
            Abort => self.on(Observation::RunEnded { aborted: true }),
            Settle => self.on(Observation::RunEnded { aborted: false }),
            Move => self.on(Observation::Moved),
            Account(key) => {
                self.on(Observation::Sender { reader: Reader::new(&self.facts.model, Some(key)), took_ms: 0 })
            }
            Seconds(seconds) => {
                self.facts.now += 1000 * seconds;
                self.situate()
            }
            Refused(advice, item) => {
                self.on(Observation::TurnRefused { failure: DOWN.with(advice), item: item.map(Into::into) })
            }
            TurnStarts => self.on(Observation::TurnStarting { slowest_ms: 0 }),
            TurnFails(advice) => self.on(Observation::TurnTroubled(Some(DOWN.with(advice)))),
            Server(url, price) => {
                let model = &mut self.facts.model;
                (model.base_url, model.cost.input, model.api) = (url.into(), price, String::new());
                self.situate()
            }
            Overruled(by) => self.on(Observation::Overruled { by, answered: true }),
            Pause(paused) => self.on(Observation::Paused(paused)),
            Undo(tokens) => self.on(Observation::Amended { restored: Some(tokens) }),
            Restart => {
                self.schedule = Schedule::default();
                self.situate()
            }
            Leave => self.on(Observation::Leaving),
            Priced => {
                let cost = Prices { input: 8.0, output: 8.0, cache_read: 0.4, ..Prices::default() };
                (self.facts.model.cost, self.facts.model.cache_ms) = (cost, Some(300_000));
                self.situate()
            }
            Warm => {
                self.facts.cache = Some(CacheUse { model: self.facts.model.key(), at: self.facts.now, cached: true });
                self.situate()
            }
            Wake => self.on(Observation::Woken),
            Prompt => self.on(Observation::Prompting),
            Routes => {
                let name = |rung: &Rung| format!("{}{}", rung.route, rung.piece.map_or("", |_| "/pieces"));
                return Some(self.schedule.rungs(Trigger::Ahead).0.iter().map(name).collect::<Vec<_>>().join("+"));
            }
        };
        Some(match decision {
            Decision::Nothing => return None,
            Decision::Commit(compaction) => {
                self.offered = compaction.details["id"].as_str().unwrap().into();
                "Commit".into()
            }
            Decision::Overlap(overlap) if overlap.settle_ms.is_some() => "GiveWay".into(),
            Decision::Overlap(overlap) => overlap.patience_ms.map_or("Beside", |_| "Watched").into(),
            Decision::Run { need, .. } => format!("Run/{need:?}"),
            Decision::RetryWithout(note) => format!("Without/{}", note.refused.unwrap_or("reasoning".into())),
            other => format!("{other:?}").split([' ', '(']).next().unwrap().into(),
        })
    }
}

/// Each decision, bill, stored result and alarm.
fn run(steps: &[Step]) -> String {
    let model =
        Model { api: "openai-codex-responses".into(), context_window: 100_000, max_tokens: 60_000, ..Model::default() };
    let settings = serde_json::json!({ "preemptive-compaction": { "maxOutputCap": true } });
    let mut script =
        Script { facts: Facts { model, settings, mode: Mode::Rpc, ..Facts::default() }, ..Script::default() };
    script.situate();
    let mut said = Vec::new();
    for step in steps {
        said.extend(script.step(*step));
        let effects = script.schedule.take_effects();
        for effect in &effects {
            script.facts.notes.extend(if let Effect::Note(note) = effect { Some(note.clone()) } else { None });
        }
        said.extend(effects.iter().filter_map(|effect| match effect {
            Effect::Bill(..) => Some("bill".into()),
            Effect::Keep { .. } => Some("keep".into()),
            Effect::Wake { after_ms } => Some(format!("wake/{}", after_ms / 1000)),
            _ => None,
        }));
    }
    said.join(" ")
}

const DOWN: Failure =
    Failure { code: Code::RemoteHttpError, status: Some(503), advice: Advice::Retry, retry_after: None };
const QUOTA: Failure = Failure { advice: Advice::OutOfQuota, retry_after: Some(Duration::from_secs(600_000)), ..DOWN };

#[test]
fn a_job_is_prepared_committed_awaited_or_discarded() {
    let spend = Note(Progress::Spent(Usage { input: 1, ..Usage::default() }));
    let cases: [(&[Step], &str); 12] = [
        (&[Reply(19_000), Between, Reply(21_000), Between, Reply(41_000), Between], "Prepare AskChain"),
        (&[Reply(21_000), Start, Start, Ask(Reason::Boundary)], "Begin held Cancel"),
        (
            &[Reply(41_000), Start, spend, Finish, Ask(Reason::Boundary), Append, Ask(Reason::Boundary)],
            "Begin Commit Cancel",
        ),
        (&[Reply(41_000), Start, spend, Finish, Ask(Reason::Boundary), Foreign], "Begin Commit bill"),
        (&[Reply(83_000), Start, Ask(Reason::Threshold), Reply(84_000), Ask(Reason::Threshold)], "Begin Cancel Wait"),
        (&[Reply(30_000), Ask(Reason::Manual), Ask(Reason::Overflow)], "Run/Optional Run/MustFit"),
        (&[Reply(30_000), Start, spend, Abort, Finish, Ask(Reason::Boundary)], "Begin bill Cancel"),
        (&[Reply(30_000), Start, Finish, Abort, Ask(Reason::Manual)], "Begin Commit"),
        (&[Reply(30_000), Start, Move, spend], "Begin bill"),
        (&[Start, Overtake, Start, Overtake, Start, Overtake, Start, Foreign, Start], "Begin Begin Begin held Begin"),
        (&[Refused(Advice::DropReasoning, Some("item")); 2], "Without/reasoning Without/item"),
        (
            &[Refused(Advice::Retry, Some("item")), Refused(Advice::Shrink, None), Ask(Reason::Overflow)],
            "RetryCompacted Run/MustShedTail",
        ),
    ];
    for (steps, expected) in cases {
        assert_eq!(run(steps), expected);
    }
}

#[test]
fn the_turn_comes_first() {
    let (remote, gateway, local) =
        (Server("https://a.example", 1.0), Server("http://[::1]", 1.0), Server("http://[::1]", 0.0));
    let (more, next_job) = (Reply(35_000), [Start, TurnStarts]);
    let cases: [(Step, &[Step], &str); 8] = [
        (remote, &[TurnFails(Advice::Retry), more], "Beside held Beside"),
        (remote, &[TurnFails(Advice::Busy), more], "Beside GiveWay Begin GiveWay"),
        (remote, &[TurnFails(Advice::Busy), more, Seconds(3601)], "Beside GiveWay Begin Beside"),
        (remote, &[TurnFails(Advice::Busy); 3], "Beside GiveWay GiveWay Begin Beside"),
        (gateway, &[TurnFails(Advice::Shrink), more], "Watched held Watched"),
        (gateway, &[TurnFails(Advice::Retry), more, Seconds(3601)], "Watched GiveWay Begin GiveWay"),
        (local, &[more, Between], "GiveWay Begin GiveWay"),
        (local, &[Reply(41_000)], "GiveWay Begin Watched"),
    ];
    for (server, steps, expected) in cases {
        let steps = [&[server, Reply(30_000)], &next_job[..], steps, &next_job].concat();
        assert_eq!(run(&steps), format!("Begin {expected}"));
    }
}

#[test]
fn nothing_is_prepared_while_another_extension_wins() {
    let won = [Reply(30_000), Overruled(LastWord::Compaction), Start, Ask(Reason::Manual)];
    assert_eq!(run(&[&won[..], &[Overruled(LastWord::Nothing), Start]].concat()), "held LeaveToHost Insist Begin");
}

#[test]
fn each_pause_belongs_to_its_cause_and_ends_with_it() {
    const ALL: &str = "compaction_trigger+summary+transcript";
    let fitted = Note(Progress::Fitted(Route::CompactionTrigger, 9000));
    let cases: [(&[Step], &str); 13] = [
        (&[Fail(DOWN)], "summary+transcript"),
        (&[Fail(DOWN), Seconds(31)], ALL),
        (&[Fail(DOWN), Foreign], ALL),
        (&[Fail(DOWN), Move], ALL),
        (&[Fail(DOWN.with(Advice::Unsupported)), Move, Seconds(9000)], "summary+transcript"),
        (&[Fail(QUOTA), Reply(31_000), Seconds(9000), Foreign, Move], ""),
        (&[Fail(QUOTA), Account("another")], ALL),
        (&[Fail(QUOTA), Account("another"), Account("first")], ""),
        (&[Fail(QUOTA), Settle], ""),
        (&[Fail(QUOTA), Settle, Reply(31_000)], ALL),
        (&[Fail(QUOTA), Seconds(301), Reply(31_000)], ALL),
        (&[fitted], "compaction_trigger/pieces+summary+transcript"),
        (&[fitted, Seconds(3601)], ALL),
    ];
    for (number, (steps, expected)) in cases.into_iter().enumerate() {
        let steps = [&[Account("first"), Reply(30_000), Start], steps, &[Routes]].concat();
        assert_eq!(run(&steps), format!("Begin {expected}"), "case {number}");
    }
}

#[test]
fn the_user_can_put_compaction_off_until_the_limit() {
    let cases: [(&[Step], &str); 12] = [
        (&[Pause(true), Reply(41_000), Between, Start, Ask(Reason::Threshold)], "held Cancel"),
        (&[Pause(true), Reply(41_000), Ask(Reason::Manual)], "Run/Optional"),
        (&[Pause(true), Reply(84_000), Ask(Reason::Threshold)], "Run/MustFit"),
        (&[Reply(41_000), Start, Pause(true), Finish, Pause(false), Ask(Reason::Boundary)], "Begin Cancel"),
        (
            &[Reply(41_000), Start, Finish, Pause(true), Ask(Reason::Boundary), Ask(Reason::Manual)],
            "Begin Cancel Commit",
        ),
        (&[Pause(true), Foreign, Restart, Reply(41_000), Between], ""),
        (&[Pause(true), Pause(false), Restart, Reply(41_000), Between], "AskChain"),
        (&[Undo(44_000), Restart, Reply(54_000), Between, Start, Reply(55_000), Between], "held AskChain"),
        (&[Undo(44_000), Pause(false), Restart, Reply(44_000), Between], "AskChain"),
        (&[Undo(80_000), Foreign, Reply(41_000), Between], "AskChain"),
        (&[Leave], "Run/Optional"),
        (&[Reply(30_000), Start, Fail(QUOTA), Leave], "Begin"),
    ];
    for (number, (steps, expected)) in cases.into_iter().enumerate() {
        assert_eq!(run(steps), expected, "case {number}");
    }
}

#[test]
fn a_user_who_is_away_comes_back_to_a_small_context_only_if_the_cache_is_gone() {
    let spend = Note(Progress::Spent(Usage { input: 1, ..Usage::default() }));
    let cases: [(&[Step], &str); 12] = [
        (&[Reply(30_000), Settle], ""),
        (&[Pause(true), Reply(45_000), Settle, Seconds(285), Wake], ""),
        (&[Reply(45_000), Seconds(5), Settle], "wake/280"),
        (&[Reply(45_000), Seconds(270), Warm, Seconds(15), Wake], "wake/270"),
        (&[Reply(45_000), Seconds(301), Wake, Settle], ""),
        (&[Reply(45_000), Seconds(285), Wake, Routes], "Prepare compaction_trigger+summary"),
        (&[Reply(45_000), Seconds(285), Wake, Start, spend, Finish, Move], "Prepare Begin bill keep"),
        (&[Reply(30_000), Start, Finish, Seconds(299), Prompt], "Begin"),
        (&[Reply(30_000), Seconds(99), Start, Finish, Seconds(299), Prompt], "Begin"),
        (&[Reply(30_000), Start, Finish, Seconds(300), Prompt], "Begin AskChain"),
        (&[Reply(41_000), Prompt, Start, Prompt, Finish, Prompt], "Begin AskChain"),
        (&[Reply(45_000), Start, Finish, Seconds(285), Wake, Reply(70_000), Wake, Start], "Begin Prepare Begin"),
    ];
    for (number, (steps, expected)) in cases.into_iter().enumerate() {
        assert_eq!(run(&[&[Priced, Warm], steps].concat()), expected, "case {number}");
    }
}
