//! One event's way through the modules. The rules of the chain are written here and nowhere else.

use crate::library::{Call, Hook, Module, RawStep};
use crate::{Plugins, printable};
use forefold_abi::events::Verdict;
use forefold_abi::json::{self, Loose};
use forefold_abi::table::*;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::collections::{HashMap, VecDeque};

const MAX_REASON_CHARS: usize = 200;

#[derive(Debug)]
pub enum Step {
    /// Only from a `next` that may not wait.
    Pending,
    /// Answer with `reply`, unless `id` is 0.
    Ask {
        id: u64,
        ask: Box<RawValue>,
    },
    /// One line to report. The chain goes on.
    Failure(String),
    /// `null` is undefined.
    Done(Value),
    Cancelled,
}

/// Pulled like a single call: `next`, `reply` and `cancel` may come from different threads.
pub struct Run {
    hook: Hook,
    input: Vec<u8>,
    over_opaque: bool,
    /// A `message` event, which lets the host skip `turn_end` only if no module needs it.
    is_poll: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Module>,
    current: Option<(Module, Call)>,
    result: Value,
    turn_end_needed: bool,
    /// Whether any module has answered, and whether any has failed.
    answered: bool,
    failed: bool,
    cancelled: bool,
    last_ask: u64,
    asks: HashMap<u64, (Call, u64)>,
}

impl Plugins {
    /// `input` is the JSON of an `Input`.
    pub fn start(&self, input: Vec<u8>) -> serde_json::Result<Run> {
        #[derive(Deserialize)]
        struct Peek {
            event: Kind,
            session: Session,
        }
        #[derive(Deserialize)]
        struct Kind {
            r#type: String,
        }
        #[derive(Deserialize)]
        struct Session {
            compaction: Option<forefold_abi::events::Boundary>,
        }
        let Peek { event, session } = json::parse(&input)?;
        Ok(Run {
            hook: Hook::for_event(&event.r#type),
            input,
            over_opaque: session.compaction.is_some_and(|boundary| boundary.opaque),
            is_poll: event.r#type == "message",
            state: State { waiting: self.modules.iter().cloned().collect(), ..State::default() }.into(),
        })
    }
}

impl Run {
    pub fn next(&self, wait: bool) -> Step {
        loop {
            let call = match self.current_call() {
                Ok(call) => call,
                Err(end) => return end,
            };
            // Unlocked, so that `reply` and `cancel` can reach a call that blocks.
            let RawStep { status, ask, data } = call.next(wait);
            let state = &mut *self.state.lock();
            let outcome = match (status, data) {
                _ if state.cancelled => return Step::Cancelled,
                (_, None) => Err("sent more than the size limit".into()),
                (FOREFOLD_PENDING, _) if !wait => return Step::Pending,
                (FOREFOLD_ASK, Some(data)) => match json::parse(&data) {
                    Ok(json) => return Step::Ask { id: state.register(call, ask), ask: json },
                    Err(_) => Err("sent an ask that is not JSON".into()),
                },
                (FOREFOLD_DONE, Some(data)) => self.result(&data),
                (FOREFOLD_FAILED, Some(data)) => {
                    Err(String::from_utf8_lossy(&data).chars().take(MAX_REASON_CHARS).collect())
                }
                (status, _) => Err(format!("returned the unexpected status {status}")),
            };
            if let Some(failure) = self.conclude(state, outcome) {
                return Step::Failure(failure);
            }
        }
    }

    /// Starts the next module's call if none is under way.
    fn current_call(&self) -> Result<Call, Step> {
        let state = &mut *self.state.lock();
        while !state.cancelled {
            if let Some((_, call)) = state.current {
                return Ok(call);
            }
            let Some(module) = state.waiting.pop_front() else {
                return Err(Step::Done(self.last_word(state)));
            };
            state.turn_end_needed |= module.has(Hook::TurnEnd) && !module.has(self.hook);
            state.current = module.start(self.hook, Some(&self.input)).map(|call| (module, call));
        }
        Err(Step::Cancelled)
    }

    fn last_word(&self, state: &mut State) -> Value {
        match self.hook {
            // "Undefined" has the host summarise unfiltered history, so only a module may say it.
            Hook::SessionBeforeCompact if state.failed && !state.answered => {
                serde_json::json!(Verdict { failed: true, ..Verdict::CANCEL })
            }
            _ if self.is_poll && state.turn_end_needed => Value::Null,
            _ => state.result.take(),
        }
    }

    fn result(&self, data: &[u8]) -> Result<Value, String> {
        let result =
            if data.is_empty() { Value::Null } else { json::parse(data).map_err(|_| "its result is not JSON")? };
        if self.hook != Hook::SessionBeforeCompact || result.is_null() {
            return Ok(result);
        }
        let compaction = &result["compaction"];
        match Verdict::deserialize(&result) {
            Ok(Verdict { cancel: true, .. }) => Ok(serde_json::json!(Verdict::CANCEL)),
            Ok(Verdict { compaction: None, .. }) => Ok(Value::Null),
            // Read as "keep nothing", a forgotten field would drop the tail.
            Ok(_) if compaction.text("summary").trim().is_empty() || compaction.get("firstKeptEntryId").is_none() => {
                Err("its compaction lacks a summary or a firstKeptEntryId".into())
            }
            Ok(verdict) => Ok(serde_json::json!(verdict)),
            Err(_) => Err("its result is not a verdict".into()),
        }
    }

    /// The last defined result wins, a cancel stops the chain, and a failure is skipped unless history is at stake.
    fn conclude(&self, state: &mut State, outcome: Result<Value, String>) -> Option<String> {
        let (module, call) = state.current.take()?;
        call.cancel();
        let deciding = self.hook == Hook::SessionBeforeCompact;
        *(if outcome.is_ok() { &mut state.answered } else { &mut state.failed }) = true;
        let (result, failure) = match outcome {
            Ok(result) => (result, None),
            Err(why) if deciding && self.over_opaque => (
                serde_json::json!(Verdict::CANCEL),
                Some(format!("{why}. Compaction is cancelled to keep the encrypted checkpoint")),
            ),
            Err(why) => (Value::Null, Some(why)),
        };
        state.turn_end_needed |= module.has(Hook::TurnEnd) && result["skipTurnEnd"] != true;
        if deciding && result["cancel"] == true {
            state.waiting.clear();
        }
        if !result.is_null() {
            state.result = result;
        }
        failure.map(|why| printable(&format!("the module {} failed: {why}", module.id)))
    }

    pub fn reply(&self, id: u64, answer: &[u8]) -> bool {
        let asker = self.state.lock().asks.remove(&id);
        asker.is_some_and(|(call, ask)| call.reply(ask, answer))
    }

    pub fn cancel(&self) {
        let mut state = self.state.lock();
        state.cancelled = true;
        state.current.take().inspect(|(_, call)| call.cancel());
    }

    /// Runs to the end on this thread, for hosts that can answer every ask on the spot.
    pub fn finish(&self, mut answer: impl FnMut(&RawValue) -> Vec<u8>, mut report: impl FnMut(String)) -> Value {
        let mut wait = false;
        loop {
            match self.next(std::mem::take(&mut wait)) {
                Step::Pending => wait = true,
                Step::Ask { id, ask } => drop(self.reply(id, &answer(&ask))),
                Step::Failure(line) => report(line),
                Step::Done(result) => return result,
                Step::Cancelled => return Value::Null,
            }
        }
    }
}

impl State {
    /// Modules number their asks independently, so a late answer could otherwise reach the wrong one.
    fn register(&mut self, call: Call, ask: u64) -> u64 {
        if ask == 0 {
            return 0;
        }
        self.last_ask += 1;
        self.asks.insert(self.last_ask, (call, ask));
        self.last_ask
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.cancel();
    }
}
