//! What a route has to work with. It holds only the witness and screened text, so a route can send nothing else.

use super::order::Terms;
use super::ports::{Observer, Progress, Provider};
use crate::checkpoint::binding::named_account;
use crate::prices;
use crate::reasons::{Advice, Code, Failure};
use crate::transcript::screen::Screened;
use crate::wire::stream::{self, Body};
use crate::wire::{items, witness::Witness};
use forefold_abi::asks::{Endpoint, Sending};
use forefold_abi::events::{Model, ProviderError, Usage};
use serde_json::Value;
use std::time::Duration;
use tokio::time::timeout;

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub witness: &'a Witness,
    pub model: &'a Model,
    pub silence: Duration,
    pub focus: Option<&'a Screened>,
    /// A summary to merge that the witness does not show.
    pub unseen_summary: Option<&'a Screened>,
    pub provider: &'a dyn Provider,
    pub observer: &'a dyn Observer,
}

/// An item of a request that is made from the witness.
#[derive(Clone)]
pub enum Item {
    Witnessed(usize),
    New(Value),
}

/// What one request came to.
pub struct Piece {
    /// The provider's own result, as a wire item.
    pub item: Option<Screened<Value>>,
    pub text: Option<Screened>,
}

impl<'a> Operation<'a> {
    /// For one question about the witness.
    pub fn plain(
        witness: &'a Witness,
        terms: &'a Terms,
        provider: &'a dyn Provider,
        observer: &'a dyn Observer,
    ) -> Self {
        let silence = Duration::from_millis(terms.settings.stage_timeout_ms);
        Self { witness, model: &terms.model, silence, focus: None, unseen_summary: None, provider, observer }
    }
}

impl Operation<'_> {
    pub fn value<'a>(&'a self, item: &'a Item) -> &'a Value {
        match item {
            Item::Witnessed(at) => &self.witness.items[*at],
            Item::New(value) => value,
        }
    }

    pub fn values(&self, request: &[Item]) -> Vec<Value> {
        request.iter().map(|item| self.value(item).clone()).collect()
    }

    pub fn weigh(&self, request: &[Item]) -> u64 {
        items::weigh_all(request.iter().map(|item| self.value(item)))
    }

    pub fn spend(&self, usage: Usage) {
        self.observer.note(Progress::Spent(usage));
    }

    pub fn sending(&self) -> Sending {
        // Copilot bills a request that the user began as one more prompt.
        let initiator = (self.model.provider == "github-copilot").then(|| ("X-Initiator".into(), "agent".into()));
        let silence_ms = self.silence.as_millis() as u64;
        Sending { silence_ms, max_bytes: stream::MAX_BODY_BYTES, headers: initiator.into_iter().collect() }
    }

    /// Where the host would send the witness now, with a fresh token. `path` is how that URL is expected to end.
    pub async fn endpoint(&self, path: &str) -> Result<Endpoint, Failure> {
        let asking = self.provider.endpoint(self.witness.fields.clone());
        let mut endpoint = timeout(self.silence, asking).await.map_err(|_| Code::AuthenticationTimeout)??;
        if self.witness.pointer.is_none() || !endpoint.url.split('?').next().is_some_and(|url| url.ends_with(path)) {
            return Err(Failure::from(Code::PayloadRejected).with(Advice::Ignored));
        }
        endpoint.headers.extend(self.sending().headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)));
        let token = endpoint.headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "));
        match [token, self.witness.credential.as_deref()].map(|token| named_account(token?)) {
            [Some(now), Some(then)] if now != then => Err(Code::StateDivergence.into()),
            _ => Ok(endpoint),
        }
    }

    /// The body of a successful response.
    pub async fn post(&self, endpoint: Endpoint, payload: Value) -> Result<Body<'_>, Failure> {
        let json = serde_json::to_vec(&payload).map_err(|_| Code::PayloadRejected)?;
        drop(payload);
        self.observer.note(Progress::Sent { bytes: json.len() });
        let response =
            timeout(self.silence, self.provider.post(endpoint, json)).await.map_err(|_| Code::RemoteTimeout)??;
        let body =
            stream::bounded(response.body, self.silence, |bytes| self.observer.note(Progress::Received { bytes }));
        if (200..300).contains(&response.status) {
            return Ok(body);
        }
        let body = String::from_utf8_lossy(&stream::collect(body).await.unwrap_or_default()).into_owned();
        let error = ProviderError { status: Some(response.status), headers: response.headers, body, overflow: false };
        Err(Failure::of_provider(&error, self.provider.now()))
    }

    /// Posts to the Responses API and returns the stream's output items.
    pub async fn respond(&self, endpoint: Endpoint, payload: Value) -> Result<Screened<Vec<Value>>, Failure> {
        let body = self.post(endpoint, payload).await?;
        let bill = |response: &Value| self.spend(prices::of_response(self.model, &self.witness.fields, response));
        stream::responses(body, self.provider.now(), bill).await.map(Screened::answered)
    }
}

impl Piece {
    /// The one opaque item of a Responses output.
    pub fn of_output(output: Screened<Vec<Value>>) -> Result<Self, Failure> {
        Ok(Self { item: Some(output.map(|output| stream::only_opaque_item(&output)).transpose()?), text: None })
    }
}
