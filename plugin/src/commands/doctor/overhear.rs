//! Keeps the provider's own error text, for the screen. Everywhere else it is reduced to a code at once.

use forefold_abi::asks::{Carried, Completion, Endpoint, Sending};
use forefold_engine::compact::ports::{Pending, Provider, Response};
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

/// An answer's body, and whether it is known to be an error.
type Heard = (Arc<Mutex<Vec<u8>>>, bool);

pub struct Overhearing<'a> {
    provider: &'a dyn Provider,
    heard: Mutex<Vec<Heard>>,
}

fn is_error_event(data: &&str) -> bool {
    let event: Value = serde_json::from_str(data).unwrap_or_default();
    event["type"] == "error" || event["type"] == "response.failed"
}

impl<'a> Overhearing<'a> {
    pub fn new(provider: &'a dyn Provider) -> Self {
        Self { provider, heard: Mutex::default() }
    }

    pub fn first_error(&self) -> Option<String> {
        self.heard.lock().iter().find_map(|(body, is_error)| {
            let text = String::from_utf8_lossy(&body.lock()).into_owned();
            let mut events = text.lines().filter_map(|line| line.strip_prefix("data:"));
            if *is_error { Some(text) } else { events.find(is_error_event).map(Into::into) }
        })
    }

    fn hear(&self, carried: &Carried) {
        let body = carried.error.as_ref().map(|error| Mutex::new(error.body.clone().into_bytes()));
        self.heard.lock().extend(body.map(|body| (Arc::new(body), true)));
    }
}

impl Provider for Overhearing<'_> {
    fn now(&self) -> u64 {
        self.provider.now()
    }

    fn endpoint(&self, payload: Value) -> Pending<'_, Endpoint> {
        self.provider.endpoint(payload)
    }

    fn post(&self, endpoint: Endpoint, json: Vec<u8>) -> Pending<'_, Response> {
        let tee = |response: Response| {
            let copy = Arc::<Mutex<Vec<u8>>>::default();
            self.heard.lock().push((copy.clone(), response.status >= 300));
            let body = response.body.inspect_ok(move |chunk| copy.lock().extend_from_slice(chunk)).boxed();
            Response { body, ..response }
        };
        self.provider.post(endpoint, json).map_ok(tee).boxed()
    }

    fn render(&self, messages: Vec<Value>) -> Pending<'_, Vec<Value>> {
        self.provider.render(messages)
    }

    fn carry(&self, items: Vec<Value>, set: BTreeMap<String, u64>, sending: Sending) -> Pending<'_, Carried> {
        self.provider.carry(items, set, sending).inspect_ok(|carried| self.hear(carried)).boxed()
    }

    fn complete(&self, completion: Completion, sending: Sending) -> Pending<'_, Carried> {
        self.provider.complete(completion, sending).inspect_ok(|carried| self.hear(carried)).boxed()
    }
}
