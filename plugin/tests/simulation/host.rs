//! A host in memory that behaves as Pi and its adapter do, and fails on demand.

use crate::branch::{Branch, Request, user_item};
use crate::provider::{Provider, SECRET};
use forefold::{World, host::HostLink, http::Transport, session::Sessions};
use forefold_abi::asks::{Ask, Endpoint, Level, Outcome};
use forefold_abi::entries::Outline;
use forefold_abi::events::*;
use forefold_abi::json::Loose;
use forefold_engine::compact::ports::{Pending, Response};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::Instant;

pub struct Pi {
    pub branch: Mutex<Branch>,
    pub provider: Provider,
    pub sessions: Mutex<Arc<Sessions>>,
    pub background: Mutex<JoinSet<Value>>,
    /// While set, one in ten asks goes unanswered, and one in ten calls of a module fails.
    pub trouble: Mutex<Option<fastrand::Rng>>,
    started: Instant,
}

/// The host as one call sees it.
struct Call {
    pi: Arc<Pi>,
    witness: Option<Arc<Request>>,
    /// It is a background job that has not yet sent anything.
    starts_ahead: Mutex<bool>,
    /// The user takes this long to close what the call shows.
    lingers: Duration,
    shown: Mutex<String>,
}

impl Pi {
    pub fn new() -> Arc<Self> {
        let (branch, provider, sessions, background, trouble) = Default::default();
        Arc::new(Self { branch, provider, sessions, background, trouble, started: Instant::now() })
    }

    fn stumbles(&self) -> bool {
        self.trouble.lock().as_mut().is_some_and(|random| random.u8(..10) == 0)
    }

    fn facts(&self) -> Facts {
        let branch = self.branch.lock();
        let at = branch.entries.iter().rposition(|(outline, _)| outline.kind == "compaction");
        let boundary = |(outline, entry): &(Outline, Value)| Boundary {
            entry_id: outline.id.to_string(),
            checkpoint_id: entry["details"]["id"].as_str().map(Into::into),
            opaque: !entry["details"].list("opaque").is_empty(),
        };
        let notes = branch.entries[at.unwrap_or(0)..]
            .iter()
            .filter_map(|(_, entry)| serde_json::from_value(entry.get("note")?.clone()).ok());
        Facts {
            mode: Mode::Rpc,
            now: self.started.elapsed().as_millis() as u64,
            model: branch.model(),
            settings: json!({ "compaction": { "reserveTokens": 3000 }, "preemptive-compaction": { "thresholdTokens": 7000 } }),
            compaction: at.map(|at| boundary(&branch.entries[at])),
            notes: notes.collect(),
            witness: branch.witness.as_ref().map(|(witness, _)| witness.clone()),
            ..Facts::default()
        }
    }

    /// Inputs cross as JSON, with counts as some gateways report them.
    fn begin(self: &Arc<Self>, event: Event) -> (Call, Input) {
        let witness = self.branch.lock().witness.as_ref().map(|(_, request)| request.clone());
        let (starts_ahead, (lingers, shown)) = (matches!(event, Event::Prepare).into(), Default::default());
        let mut input = json!(Input { event, session: self.facts() });
        if let Some(reported) = input["event"]["reported"].as_f64() {
            input["event"]["reported"] = (reported + 0.25).into();
        }
        let input = serde_json::from_value(input).expect("promise 4: a module fails on what real servers send");
        (Call { pi: self.clone(), witness, starts_ahead, lingers, shown }, input)
    }

    pub fn emit(self: &Arc<Self>, event: Event) -> BoxFuture<'static, Value> {
        let (pi, sessions) = (self.clone(), self.sessions.lock().clone());
        let chain = async move {
            // A host states the facts as it takes the call's first step.
            let (call, input) = pi.begin(event);
            let world = World { sessions: &sessions, host: &call, transport: &call };
            let how = match (call.pi.stumbles(), &input.event) {
                (false, _) => forefold::remote(input.clone(), world).await,
                (true, Event::SessionBeforeCompact { .. }) => json!(Verdict::CANCEL),
                (true, _) => Value::Null,
            };
            if how.is_null() && !call.pi.stumbles() { forefold::preemptive(input, world).await } else { how }
        };
        chain.boxed()
    }

    /// What `/forefold` shows.
    pub async fn status(self: &Arc<Self>) -> String {
        let ((call, input), sessions) =
            (self.begin(Event::Command { args: String::new(), idle: true }), self.sessions.lock().clone());
        let trouble = self.trouble.lock().take();
        // It yields while it reads a long branch, but nothing else may run meanwhile.
        let mut shown = Box::pin(forefold::remote(input, World { sessions: &sessions, host: &call, transport: &call }));
        (0..1000).find_map(|_| (&mut shown).now_or_never()).unwrap();
        drop(shown);
        *self.trouble.lock() = trouble;
        call.shown.into_inner()
    }

    /// A command that stays open while the session goes on. Closing it must change nothing.
    pub async fn linger(self: Arc<Self>, lingers: Duration) -> Value {
        let ((call, input), sessions) =
            (self.begin(Event::Command { args: String::new(), idle: true }), self.sessions.lock().clone());
        let call = Call { lingers, ..call };
        let world = World { sessions: &sessions, host: &call, transport: &call };
        forefold::remote(input.clone(), world).await;
        let before = self.status().await;
        forefold::preemptive(input, world).await;
        assert_eq!(self.status().await, before, "an old call changed the session's state");
        Value::Null
    }

    /// Runs the chain, and commits its result if told to.
    pub async fn compact(self: &Arc<Self>, reason: Reason, focus: Option<String>, commit: bool) -> Outcome {
        let verdict = self.emit(Event::SessionBeforeCompact { reason, focus, tokens: None, edits: None }).await;
        let verdict: Verdict = serde_json::from_value(verdict).expect("promise 4: the host's own summary would run");
        let Some(compaction) = verdict.compaction else { return Outcome::Cancel };
        if commit {
            self.branch.lock().commit(compaction);
        }
        Outcome::Compaction
    }
}

impl Call {
    fn request(&self) -> &Request {
        self.witness.as_ref().unwrap()
    }

    async fn answer(&self, ask: &Ask) -> Value {
        let pi = &self.pi;
        match ask {
            Ask::Outline { leaf, until, limit } => {
                let branch = pi.branch.lock();
                let outlines = branch.entries.iter().rev().map(|(outline, _)| outline);
                let page: Vec<_> = outlines
                    .skip_while(|entry| leaf.as_ref().is_some_and(|leaf| *leaf != entry.id))
                    .take(*limit)
                    .collect();
                let last =
                    page.iter().position(|entry| entry.kind == "compaction" || Some(&*entry.id) == until.as_deref());
                json!(page[..last.map_or(page.len(), |last| last + 1)])
            }
            Ask::Entries { ids, .. } => ids.iter().map(|id| pi.branch.lock().entry(id)).collect(),
            Ask::Witness { .. } => {
                let (credential, Request { items, displaced_summary, .. }) =
                    (pi.branch.lock().credential(), self.request());
                let fields = json!({ "input": [] });
                json!({
                    "fields": fields, "pointer": "/input", "credential": credential, "items": items,
                    "displacedSummary": displaced_summary,
                })
            }
            Ask::Ancestor { .. } => Value::Null,
            Ask::Endpoint { .. } => json!({ "url": "/responses" }),
            Ask::Render { messages } => json!([user_item(messages.last().unwrap()["content"][0].text("text"))]),
            Ask::Carry { items, .. } => {
                let witnessed =
                    |item: &Value| item.as_u64().map_or(item, |at| &self.request().items[at as usize]).clone();
                json!(
                    pi.provider
                        .summarise(&items.iter().map(witnessed).collect::<Vec<_>>(), &self.request().sender)
                        .await
                )
            }
            Ask::Complete { completion, .. } => {
                json!(pi.provider.summarise(&[user_item(&completion.text)], &self.request().sender).await)
            }
            Ask::Compact { commit } => json!(pi.compact(Reason::Boundary, None, *commit).await),
            other => panic!("promise 4: {other:?} was asked without consent"),
        }
    }
}

impl HostLink for Call {
    fn tell(&self, ask: &Ask) {
        match ask {
            Ask::Prepare => {
                let job = self.pi.emit(Event::Prepare);
                self.pi.background.lock().spawn(job);
            }
            Ask::Notify { text, level } => {
                assert!(!text.contains('§') && !text.contains(SECRET), "promise 4: {text}");
                self.shown.lock().extend((*level == Level::Info).then_some(text.as_str()));
            }
            _ => {}
        }
    }

    fn ask(&self, ask: &Ask) -> BoxFuture<'_, Vec<u8>> {
        let ask = ask.clone();
        let answer = async move {
            // A call can be cancelled only where it waits.
            if matches!(ask, Ask::Entries { ref ids, .. } if ids.len() > 10) {
                tokio::task::yield_now().await;
            }
            if self.pi.stumbles() { Value::Null } else { self.answer(&ask).await }
        };
        answer.map(|answer| answer.to_string().into_bytes()).boxed()
    }

    fn leave_host_thread(&self) -> BoxFuture<'_, ()> {
        if self.lingers.is_zero() { async {}.boxed() } else { tokio::time::sleep(self.lingers).boxed() }
    }
}

impl Transport for Call {
    fn post(&self, _: Endpoint, json: Vec<u8>) -> Pending<'_, Response> {
        let respond = async move {
            let (payload, Request { items, sender, .. }) =
                (serde_json::from_slice::<Value>(&json).unwrap(), self.request());
            if std::mem::take(&mut *self.starts_ahead.lock()) && !self.pi.provider.refused_a_size.load(Relaxed) {
                assert!(
                    payload.list("input").starts_with(items),
                    "a job was split without cause, and missed the cache"
                );
            }
            Ok(self.pi.provider.respond(payload.list("input"), sender).await)
        };
        respond.boxed()
    }
}
