//! The session's provider, reached through the host's converters and credentials, and our own HTTP client.

use crate::call::Call;
use forefold_abi::asks::{Ask, Carried, Completion, Endpoint, Sending};
use forefold_engine::compact::ports::{Pending, Provider, Response};
use futures_util::FutureExt;
use serde_json::Value;
use std::collections::BTreeMap;

impl Provider for Call<'_> {
    fn now(&self) -> u64 {
        Call::now(self)
    }

    fn endpoint(&self, payload: Value) -> Pending<'_, Endpoint> {
        self.host.demand(Ask::Endpoint { payload }).boxed()
    }

    fn post(&self, endpoint: Endpoint, json: Vec<u8>) -> Pending<'_, Response> {
        self.transport.post(endpoint, json)
    }

    fn render(&self, messages: Vec<Value>) -> Pending<'_, Vec<Value>> {
        self.host.demand(Ask::Render { messages }).boxed()
    }

    fn carry(&self, items: Vec<Value>, set: BTreeMap<String, u64>, sending: Sending) -> Pending<'_, Carried> {
        self.host.demand(Ask::Carry { items, set, sending }).boxed()
    }

    fn complete(&self, completion: Completion, sending: Sending) -> Pending<'_, Carried> {
        self.host.demand(Ask::Complete { completion, sending }).boxed()
    }
}
