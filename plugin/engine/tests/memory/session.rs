//! A session in memory, which can be written, compacted and searched.

use forefold_abi::entries::{Outline, Size};
use forefold_abi::events::Recall;
use forefold_abi::json::Loose;
use forefold_engine::memory::{Budget, Builder, Memory, recall};
use forefold_engine::transcript::branch::Branch;
use forefold_engine::transcript::message::{Message, PinMessage};
use forefold_engine::transcript::{screen::Screen, sent::Sent};
use forefold_engine::wire::items::{each_leaf, text_of, user_message};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};

pub const ROOMY: Budget = Budget { words: 160_000, digest: 32_000 };

#[derive(Clone, Default)]
pub struct Session {
    pub entries: Vec<Value>,
    /// Sets its ids apart from another session's.
    pub prefix: &'static str,
    pub memory: Memory,
    /// The entries before this are in `memory`.
    compacted: usize,
}

impl Session {
    pub fn push(&mut self, mut entry: Value) -> String {
        let id = format!("{}{}", self.prefix, self.entries.len());
        entry["parentId"] = self.entries.last().map_or(Value::Null, |last| last["id"].clone());
        entry["id"] = id.as_str().into();
        self.entries.push(entry);
        id
    }

    fn message(&mut self, message: Value) -> String {
        self.push(json!({ "type": "message", "timestamp": "2026-03-04T05:06:07.000Z", "message": message }))
    }

    pub fn user(&mut self, text: &str) -> String {
        self.message(json!({ "role": "user", "content": text }))
    }

    pub fn reply(&mut self, text: &str) -> String {
        self.message(json!({ "role": "assistant", "content": [{ "type": "text", "text": text }] }))
    }

    pub fn add(&mut self, messages: impl IntoIterator<Item = PinMessage>) {
        for mut entry in messages.into_iter().map(|message| json!(message)) {
            entry["type"] = "custom_message".into();
            self.push(entry);
        }
    }

    /// Returns the id of the result.
    pub fn call(&mut self, remark: &str, name: &str, arguments: Value, result: Result<&str, &str>) -> String {
        let id = format!("call{}", self.entries.len());
        let call = json!({ "type": "toolCall", "id": id, "name": name, "arguments": arguments });
        self.message(json!({ "role": "assistant", "content": [{ "type": "text", "text": remark }, call] }));
        let (Ok(output) | Err(output)) = result;
        let failed = result.is_err();
        self.message(
            json!({ "role": "toolResult", "toolCallId": id, "toolName": name, "content": output, "isError": failed }),
        )
    }

    pub fn run(&mut self, command: &str, result: Result<&str, &str>) -> String {
        self.call("", "bash", json!({ "command": command }), result)
    }

    pub fn edit(&mut self, path: &str) {
        self.call("", "edit", json!({ "path": path }), Ok("Edited."));
    }

    /// Compacts the new entries, from a request in which every text has passed `filter`. Returns the summary.
    pub fn compact_through(&mut self, budget: Budget, filter: impl Fn(&str) -> String) -> String {
        let new = &self.entries[self.compacted..];
        let mut request = vec![user_message(&filter(&self.memory.render(budget)))];
        for Message { text, calls, .. } in
            new.iter().cloned().filter_map(Message::of).filter(|message| !message.calls.is_empty())
        {
            let mut texts = vec![filter(&text)];
            calls.iter().for_each(|call| each_leaf(&call.arguments, &mut |text| texts.push(text.into())));
            request.push(json!({ "role": "assistant", "content": texts }));
        }
        for entry in new {
            let message = entry.get("message").unwrap_or(entry);
            let role = message["role"].as_str().unwrap_or("user");
            request.push(json!({ "role": role, "content": filter(&text_of(&message["content"])) }));
        }
        let screen = Screen::Witnessed(Sent::of_items(&request));
        // As after a restart.
        let stored: Memory = serde_json::from_value(json!(self.memory)).unwrap();
        let mut builder = Builder::new(screen.carried(stored).into_inner(), budget);
        new.iter()
            .cloned()
            .filter_map(Message::of)
            .for_each(|message| builder.add(screen.message(message).0.into_inner()));
        (self.memory, self.compacted) = (builder.finish(), self.entries.len());
        self.memory.render(budget)
    }

    pub fn compact(&mut self, budget: Budget) -> String {
        self.compact_through(budget, str::to_string)
    }

    /// Puts all entries out of context. With `recorded`, the checkpoint says that the provider saw them.
    pub fn close(&mut self, recorded: bool) {
        let seen = json!({ "first": self.entries[0]["id"], "last": self.entries.last().unwrap()["id"] });
        let details = if recorded { json!({ "kind": "forefold", "seen": seen }) } else { Value::Null };
        self.push(json!({ "type": "compaction", "details": details }));
    }

    pub async fn recall(&self, request: Value) -> String {
        recall_in(&[self], &mut recall::Index::default(), false, request).await
    }
}

pub async fn recall_in(lineage: &[&dyn Branch], index: &mut recall::Index, consented: bool, request: Value) -> String {
    recall::answer(lineage, index, consented, &serde_json::from_value::<Recall>(request).unwrap()).await
}

impl Branch for Session {
    fn outline(
        &self,
        leaf: Option<String>,
        until: Option<String>,
        limit: usize,
    ) -> BoxFuture<'_, Option<Vec<Outline>>> {
        let from_leaf =
            self.entries.iter().rev().skip_while(|entry| leaf.as_ref().is_some_and(|leaf| entry["id"] != **leaf));
        let mut page = Vec::new();
        for entry in from_leaf.take(limit) {
            page.push(Outline {
                id: entry.text("id").into(),
                parent_id: entry["parentId"].as_str().map(Into::into),
                kind: entry["message"]["role"].as_str().unwrap_or(entry.text("type")).into(),
                size: Size { bytes: 1000, images: 0 },
                target: None,
            });
            if until.as_deref() == Some(entry.text("id")) || entry["type"] == "compaction" {
                break;
            }
        }
        async { Some(page) }.boxed()
    }

    fn entries(&self, ids: Vec<String>, _verbatim: bool) -> BoxFuture<'_, Vec<u8>> {
        let place = |id: &String| id.trim_start_matches(char::is_alphabetic).parse::<usize>().unwrap();
        let found: Vec<_> = ids.iter().map(|id| &self.entries[place(id)]).collect();
        async move { serde_json::to_vec(&found).unwrap() }.boxed()
    }
}
