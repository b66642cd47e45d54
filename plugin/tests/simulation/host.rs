//! A host in memory that behaves as Pi and its adapter do, with a filter that hides the secret.

use crate::provider::{Provider, SECRET, WINDOW};
use forefold::session::Sessions;
use forefold::{Module, handle, host::Host};
use forefold_abi::asks::{Ask, Outcome};
use forefold_abi::entries::{self, Outline, Size};
use forefold_abi::events::*;
use forefold_abi::json::Loose;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// Provider, API, model and account. The first two share their items.
pub const READERS: [[&str; 4]; 5] = [
    ["openai-codex", "openai-codex-responses", "gpt-6-sol", "a"],
    ["openai-codex", "openai-codex-responses", "gpt-6-luna", "a"],
    ["openai-codex", "openai-codex-responses", "gpt-6-sol", "b"],
    ["openai", "openai-responses", "gpt-5.5", "a"],
    ["local", "openai-completions", "qwen", "a"],
];

#[derive(Default)]
pub struct Branch {
    pub entries: Vec<(Outline, Value)>,
    pub reader: usize,
    pub witness: Option<(WitnessRef, Arc<Vec<Value>>)>,
    ids: u32,
}

pub struct Pi {
    pub branch: Mutex<Branch>,
    pub provider: Provider,
    pub sessions: Mutex<Arc<Sessions>>,
    pub background: Mutex<JoinSet<Value>>,
    started: Instant,
}

pub fn user_item(text: &str) -> Value {
    json!({ "role": "user", "content": [{ "type": "input_text", "text": text }] })
}

impl Branch {
    pub fn append(&mut self, entry: Value, target: Option<String>) -> String {
        self.ids += 1;
        let (id, parent_id) = (format!("e{}", self.ids), self.entries.last().map(|(last, _)| last.id.clone()));
        let kind = entry["message"]["role"].as_str().unwrap_or(entry.text("type")).into();
        let bytes = entry["message"]["content"][0].text("text").len() + entry.text("summary").len();
        let size = Size { bytes: (bytes + entry["message"].list("content").len()) as u32, images: 0 };
        self.entries.push((Outline { id: (&id).into(), parent_id, kind, size, target: target.map(Into::into) }, entry));
        id
    }

    pub fn commit(&mut self, Compaction { summary, details, first_kept_entry_id, .. }: Compaction) {
        self.append(json!({ "type": "compaction", "summary": summary, "details": details }), first_kept_entry_id);
    }

    fn entry(&self, id: &str) -> Value {
        self.entries.iter().rfind(|(outline, _)| outline.id == id).map(|(_, entry)| entry.clone()).unwrap_or_default()
    }

    /// The wire items of the context, filtered.
    pub fn render(&self) -> Vec<Value> {
        let slots = entries::context(self.entries.iter().map(|(outline, _)| outline.clone()).collect());
        let edited = slots.iter().filter_map(|slot| {
            entries::edited(self.entry(&slot.entry.id), slot.edit.as_ref().map(|id| self.entry(id)).as_ref())
        });
        let items = edited.flat_map(entries::messages).filter_map(|message| {
            let text =
                message["content"][0]["text"].as_str().unwrap_or(message.text("summary")).replace(SECRET, "[hidden]");
            Some(match message.text("role") {
                "assistant" if message["stopReason"] == "error" => return None,
                "assistant" if message["stopReason"] == "toolUse" => json!({ "type": "function_call" }),
                "assistant" => json!({ "type": "message", "role": "assistant", "content": text }),
                "toolResult" => json!({ "type": "function_call_output", "output": text }),
                _ => user_item(&text),
            })
        });
        [json!({ "role": "developer", "content": "The prompt." })].into_iter().chain(items).collect()
    }

    /// Whom the provider takes the sender to be.
    pub fn owner(&self) -> String {
        self.reader.max(1).to_string()
    }

    pub fn credential(&self) -> Option<String> {
        // A token whose subject is the account.
        Some(if READERS[self.reader][3] == "a" { "e30.eyJzdWIiOiJhIn0.x" } else { "e30.eyJzdWIiOiJiIn0.x" }.into())
    }

    pub fn model(&self) -> Model {
        let [provider, api, id, _] = READERS[self.reader].map(String::from);
        Model { provider, api, id, context_window: WINDOW, max_tokens: 1000, ..Model::default() }
    }
}

/// The host as one call sees it.
struct Call {
    pi: Arc<Pi>,
    witness: Option<Arc<Vec<Value>>>,
}

impl Pi {
    pub fn new() -> Arc<Self> {
        let (branch, provider, sessions, background) = Default::default();
        Arc::new(Self { branch, provider, sessions, background, started: Instant::now() })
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

    pub fn emit(self: &Arc<Self>, event: Event) -> BoxFuture<'static, Value> {
        let call =
            Call { pi: self.clone(), witness: self.branch.lock().witness.as_ref().map(|(_, items)| items.clone()) };
        let (input, sessions) = (Input { event, session: self.facts() }, self.sessions.lock().clone());
        let chain = async move {
            let how = handle(Module::Remote, input.clone(), &sessions, &call, &call.pi.provider).await;
            if how.is_null() {
                handle(Module::Preemptive, input, &sessions, &call, &call.pi.provider).await
            } else {
                how
            }
        };
        chain.boxed()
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
                let credential = pi.branch.lock().credential();
                json!({ "fields": { "input": [] }, "pointer": "/input", "credential": credential, "items": self.witness })
            }
            Ask::Endpoint { .. } => json!({ "url": "/responses", "headers": { "reader": pi.branch.lock().owner() } }),
            Ask::Render { messages } => json!([user_item(messages.last().unwrap()["content"][0].text("text"))]),
            Ask::Carry { items, .. } => {
                let witnessed = |item: &Value| {
                    item.as_u64().map_or(item, |at| &self.witness.as_ref().unwrap()[at as usize]).clone()
                };
                let owner = pi.branch.lock().owner();
                json!(pi.provider.summarise(&items.iter().map(witnessed).collect::<Vec<_>>(), &owner).await)
            }
            Ask::Compact { commit } => json!(pi.compact(Reason::Boundary, None, *commit).await),
            other => panic!("promise 4: {other:?} was asked without consent"),
        }
    }
}

impl Host for Call {
    fn tell(&self, ask: &Ask) {
        match ask {
            Ask::Prepare => {
                let job = self.pi.emit(Event::Prepare);
                self.pi.background.lock().spawn(job);
            }
            Ask::Notify { text, .. } => assert!(!text.contains('§') && !text.contains(SECRET), "promise 4: {text}"),
            _ => {}
        }
    }

    fn ask(&self, ask: &Ask) -> BoxFuture<'_, Vec<u8>> {
        let ask = ask.clone();
        async move { self.answer(&ask).await.to_string().into_bytes() }.boxed()
    }

    fn leave_host_thread(&self) -> BoxFuture<'_, ()> {
        tokio::task::yield_now().boxed()
    }
}
