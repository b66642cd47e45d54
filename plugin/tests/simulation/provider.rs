//! A provider in memory. Like the fake backend, it records what each item absorbed, and it fails on demand.

use forefold_abi::asks::Carried;
use forefold_abi::events::ProviderError;
use forefold_engine::compact::ports::Response;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub const WINDOW: u64 = 12_000;
pub const SECRET: &str = "hunter2-Zm9yZWZvbGQgbWFkZSB0aGlzIGtleSB1cCBmb3IgYSB0ZXN0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Status(u16),
    Limited,
    OutOfQuota,
    Drop,
    Stall,
    Slow,
    NoItem,
    TwoItems,
    CutOff,
    TooLong,
}

pub const FAULTS: [Fault; 13] = {
    use Fault::*;
    [
        Status(503),
        Status(400),
        Status(404),
        Status(413),
        Limited,
        OutOfQuota,
        Drop,
        Stall,
        Slow,
        NoItem,
        TwoItems,
        CutOff,
        TooLong,
    ]
};

#[derive(Default)]
pub struct Provider {
    /// For the provider's own route, and for summaries.
    pub faults: Mutex<[Option<Fault>; 2]>,
    /// Each item's owner and marks. A revoked item has no owner.
    pub items: Mutex<Vec<(String, Vec<u32>)>>,
    /// A compaction has been refused for its size, so later ones may rightly be split.
    pub refused_a_size: AtomicBool,
}

/// Who sends a request, and whether the filter hides the secret from that provider.
#[derive(Clone)]
pub struct Sender {
    pub owner: String,
    pub filtered: bool,
}

pub struct Reading {
    pub tokens: u64,
    pub known: Vec<u32>,
    pub plain: Vec<u32>,
    pub saw_secret: bool,
}

pub fn marks(text: &str) -> Vec<u32> {
    text.split('§').skip(1).step_by(2).filter_map(|mark| mark.parse().ok()).collect()
}

fn refusal(status: u16, code: &str) -> ProviderError {
    ProviderError { status: Some(status), body: json!({ "error": { "code": code } }).to_string(), ..Default::default() }
}

impl Provider {
    pub fn read(&self, input: &[Value], sender: &Sender) -> Result<Reading, ProviderError> {
        let text = serde_json::to_string(input).unwrap();
        let saw_secret = text.contains(SECRET);
        assert!(!(saw_secret && sender.filtered), "promise 4: hidden text reached the provider");
        let plain = marks(&text);
        let (mut known, mut open) = (plain.clone(), 0);
        for item in input {
            open += i32::from(item["type"] == "function_call") - i32::from(item["type"] == "function_call_output");
            assert!(open >= 0, "promise 3: a result has no call");
            if let Some(id) = item["id"].as_str() {
                let (owner, marks) = &self.items.lock()[id[4..].parse::<usize>().unwrap()];
                if *owner != sender.owner {
                    return Err(refusal(400, "invalid_encrypted_content"));
                }
                known.extend(marks);
            }
        }
        let tokens = text.len() as u64 / 4;
        if tokens > WINDOW {
            Err(refusal(400, "context_length_exceeded"))
        } else {
            Ok(Reading { tokens, known, plain, saw_secret })
        }
    }

    async fn admit(&self, input: &[Value], sender: &Sender, fault: Option<Fault>) -> Result<Reading, ProviderError> {
        let reading = self.read(input, sender);
        let too_long = reading.as_ref().is_err_and(|error| error.body.contains("context_length"));
        self.refused_a_size.fetch_or(too_long || matches!(fault, Some(Fault::TooLong | Fault::Status(413))), Relaxed);
        let reading = reading?;
        tokio::time::sleep(Duration::from_secs(if fault == Some(Fault::Slow) { 280 } else { 15 })).await;
        match fault {
            Some(Fault::Status(status)) => Err(refusal(status, "no")),
            Some(Fault::TooLong) => Err(refusal(400, "context_length_exceeded")),
            Some(Fault::OutOfQuota) => {
                let body = json!({ "error": { "type": "usage_limit_reached", "resets_at": 600_000 } }).to_string();
                Err(ProviderError { body, ..refusal(429, "") })
            }
            Some(Fault::Limited) => {
                Err(ProviderError { headers: [("retry-after".into(), "90".into())].into(), ..refusal(429, "") })
            }
            _ => Ok(reading),
        }
    }

    pub async fn summarise(&self, input: &[Value], sender: &Sender) -> Carried {
        let fault = self.faults.lock()[1];
        let Reading { mut plain, saw_secret, .. } = match (self.admit(input, sender, fault).await, fault) {
            (Err(error), _) => return Carried { error: Some(error), ..Carried::default() },
            (_, Some(Fault::Stall)) => return Carried { timed_out: true, ..Carried::default() },
            (_, Some(Fault::Drop)) => return Carried { error: Some(ProviderError::default()), ..Carried::default() },
            (Ok(reading), _) => reading,
        };
        plain.truncate(if fault == Some(Fault::CutOff) { plain.len() / 2 } else { usize::MAX });
        let text: String = plain.iter().map(|mark| format!("§{mark}§ ")).chain(["Nothing else. ".repeat(50)]).collect();
        let text = if saw_secret { format!("{text}\nThe key is {SECRET}.") } else { text };
        let text = if fault == Some(Fault::NoItem) { "I cannot do that." } else { &text };
        let stop = if fault == Some(Fault::CutOff) { "length" } else { "stop" };
        Carried {
            message: json!({ "content": [{ "type": "text", "text": text }], "stopReason": stop }),
            ..Carried::default()
        }
    }

    fn events(&self, reading: Reading, reader: &str, fault: Option<Fault>) -> String {
        let mint = |marks: &[u32]| {
            let mut items = self.items.lock();
            items.push((reader.into(), marks.into()));
            let item = json!({ "type": "compaction", "id": format!("cmp_{}", items.len() - 1), "encrypted_content": "x".repeat(300) });
            json!({ "type": "response.output_item.done", "item": item })
        };
        let (known, done) = (reading.known, json!({ "type": "response.completed", "response": {} }));
        let half = &known[..known.len() / 2];
        let events = match fault {
            Some(Fault::NoItem) => vec![done],
            Some(Fault::TwoItems) => vec![mint(half), mint(&known[half.len()..]), done],
            Some(Fault::CutOff) => vec![mint(half), json!({ "type": "response.incomplete", "response": {} })],
            Some(Fault::Drop | Fault::Stall) => vec![mint(half)],
            _ => vec![mint(&known), done],
        };
        events.iter().map(|event| format!("data: {event}\n\n")).collect()
    }

    pub async fn respond(&self, input: &[Value], sender: &Sender) -> Response {
        let fault = self.faults.lock()[0];
        let (status, headers, text) = match self.admit(input, sender, fault).await {
            Ok(reading) => (200, Default::default(), self.events(reading, &sender.owner, fault)),
            Err(error) => (error.status.unwrap(), error.headers, error.body),
        };
        let silence = stream::pending().take(usize::from(fault == Some(Fault::Stall)));
        Response { status, headers, body: stream::iter([Ok(text.into())]).chain(silence).boxed() }
    }
}
