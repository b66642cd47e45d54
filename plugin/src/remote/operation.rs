//! One compaction's dealings with the provider: what its routes send with, and the record of it.

use super::failure::{Advice, Code, Failure};
use super::http::Body;
use super::witness::Witness;
use super::{cost, job, stream};
use crate::checkpoint::binding::named_account;
use crate::diagnostics::{Record, Scope};
use crate::session::Cx;
use crate::settings::STAGE_TIMEOUT_MS;
use forefold_abi::asks::{Ask, Endpoint};
use forefold_abi::events::{Model, ProviderError, Usage};
use serde_json::Value;
use std::time::Duration;
use tokio::time::timeout;

pub struct Operation<'a> {
    pub cx: &'a Cx<'a>,
    pub witness: &'a Witness,
    pub record: &'a Record<'a>,
    pub job: u64,
    pub focus: Option<&'a str>,
    /// A summary to merge that the witness does not show.
    pub unseen_summary: Option<&'a str>,
}

impl Operation<'_> {
    pub fn model(&self) -> &Model {
        &self.cx.facts.model
    }

    pub fn silence(&self) -> Duration {
        Duration::from_millis(self.cx.settings().number(&STAGE_TIMEOUT_MS))
    }

    pub fn spend(&self, usage: Usage) {
        self.record.update(|row| row.usage = cost::sum(row.usage, usage));
        job::spend(self.cx, self.job, usage);
    }

    /// Where the host would send the witness now, with a fresh token. `path` is how that URL is expected to end.
    pub async fn endpoint(&self, path: &str) -> Result<Endpoint, Failure> {
        let ask = self.cx.ask::<Endpoint>(Ask::Endpoint { payload: self.witness.fields.clone() });
        let endpoint = timeout(self.silence(), ask).await.map_err(|_| Code::AuthenticationTimeout)?;
        let endpoint = endpoint.ok_or(Code::AuthenticationFailed)?;
        if self.witness.pointer.is_none() || !endpoint.url.split('?').next().is_some_and(|url| url.ends_with(path)) {
            return Err(Failure::from(Code::PayloadRejected).with(Advice::Ignored));
        }
        let token = endpoint.headers.get("authorization").and_then(|value| value.strip_prefix("Bearer "));
        match [token, self.witness.credential.as_deref()].map(|token| named_account(token?)) {
            [Some(now), Some(then)] if now != then => Err(Code::StateDivergence.into()),
            _ => Ok(endpoint),
        }
    }

    /// The body of a successful response.
    pub async fn post(&self, endpoint: Endpoint, payload: Value) -> Result<Body, Failure> {
        let json = serde_json::to_vec(&payload).map_err(|_| Code::PayloadRejected)?;
        drop(payload);
        self.record.update(|row| (row.request_bytes, row.scope) = (row.request_bytes + json.len(), Scope::Stage));
        let sending = self.cx.transport.post(endpoint, json);
        let response = timeout(self.silence(), sending).await.map_err(|_| Code::RemoteTimeout)??;
        let body = stream::bounded(response.body, self.silence(), self.record.response_counter());
        if (200..300).contains(&response.status) {
            return Ok(body);
        }
        let body = String::from_utf8_lossy(&stream::collect(body).await.unwrap_or_default()).into_owned();
        let error = ProviderError { status: Some(response.status), headers: response.headers, body, overflow: false };
        Err(Failure::of(&error, self.cx.now()))
    }

    /// Posts to the Responses API and returns the stream's output items.
    pub async fn respond(&self, endpoint: Endpoint, payload: Value) -> Result<Vec<Value>, Failure> {
        let body = self.post(endpoint, payload).await?;
        let bill = |response: &Value| self.spend(cost::of_response(self.model(), &self.witness.fields, response));
        stream::responses(body, self.cx.now(), bill).await
    }
}
