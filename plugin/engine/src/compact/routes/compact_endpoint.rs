//! `POST /responses/compact`.

use crate::checkpoint::replay::item_must_lead;
use crate::compact::operation::{Item, Operation, Piece};
use crate::prices;
use crate::reasons::Failure;
use crate::transcript::screen::Screened;
use crate::wire::items::{self, Kind};
use crate::wire::stream;
use forefold_abi::asks::Endpoint;
use forefold_abi::json::Loose;
use serde_json::Value;

/// It refuses every other field of an ordinary request.
const FIELDS: [&str; 6] =
    ["model", "instructions", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier"];

pub async fn compact(operation: &Operation<'_>, request: &[Item]) -> Result<Piece, Failure> {
    let mut input = operation.values(request);
    input.retain(|item| items::kind(item) != Kind::Setting);
    if item_must_lead(operation.model) {
        input.sort_by_key(|item| !items::is_opaque(item));
    }
    post(operation, "/responses", input).await
}

/// Posts beside the model's ordinary URL, which ends in `path`.
pub async fn post(operation: &Operation<'_>, path: &str, input: Vec<Value>) -> Result<Piece, Failure> {
    let mut endpoint = operation.endpoint(path).await?;
    endpoint.headers.insert("accept".into(), "application/json".into());
    let (location, query) = endpoint.url.split_at(endpoint.url.find('?').unwrap_or(endpoint.url.len()));
    let url = format!("{}/responses/compact{query}", &location[..location.len() - path.len()]);
    let fields = &operation.witness.fields;
    let mut payload: Value = FIELDS.iter().filter_map(|key| Some((*key, fields.get(key)?.clone()))).collect();
    payload["input"] = input.into();
    let body = operation.post(Endpoint { url, ..endpoint }, payload).await?;
    let response = Screened::answered(stream::json(body).await?);
    operation.spend(prices::of_response(operation.model, fields, &response));
    Piece::of_output(response.map(|response| response.list("output").to_vec()))
}
