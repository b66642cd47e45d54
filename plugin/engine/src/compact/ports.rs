//! What a compaction needs from outside the engine.

use crate::reasons::Failure;
use crate::route::Route;
use crate::transcript::branch::Branch;
use crate::wire::stream::Body;
use forefold_abi::asks::{Carried, Completion, Endpoint, Sending};
use forefold_abi::events::Usage;
use futures_util::future::BoxFuture;
use serde_json::Value;
use std::collections::BTreeMap;

pub type Pending<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// The world, as far as a compaction sees it.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    pub session: &'a dyn Branch,
    pub provider: &'a dyn Provider,
    pub observer: &'a dyn Observer,
}

pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Body<'static>,
}

/// The provider of the witness, reached as the session reaches it.
pub trait Provider: Sync {
    /// Milliseconds since 1970, by which its deadlines are read.
    fn now(&self) -> u64;
    /// Where this payload would go now, with a fresh token.
    fn endpoint(&self, payload: Value) -> Pending<'_, Endpoint>;
    fn post(&self, endpoint: Endpoint, json: Vec<u8>) -> Pending<'_, Response>;
    /// These Pi messages as items of the witness's wire format.
    fn render(&self, messages: Vec<Value>) -> Pending<'_, Vec<Value>>;
    /// Has the host send the witness with this conversation, where a number stands for that item of its own.
    fn carry(&self, items: Vec<Value>, set: BTreeMap<String, u64>, sending: Sending) -> Pending<'_, Carried>;
    fn complete(&self, completion: Completion, sending: Sending) -> Pending<'_, Carried>;
}

/// Told as it happens, since a compaction may be cancelled at any point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// The real tokens that no compaction would free.
    Floor(u64),
    Trying(Route),
    Requesting,
    Sent {
        bytes: usize,
    },
    Received {
        bytes: usize,
    },
    Spent(Usage),
    Folded,
    /// The route refused a request that an ordinary turn was allowed, and took pieces of this size.
    Fitted(Route, u64),
    /// The model summarised a transcript where it would not summarise the repeated request.
    NeedsTranscript,
    Succeeded(Route),
    Failed(Route, Failure),
    OutOfTime,
}

pub trait Observer: Sync {
    fn note(&self, progress: Progress);
}
