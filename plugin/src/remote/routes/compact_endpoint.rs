//! `POST /responses/compact`.

use super::Piece;
use crate::remote::wire::{self, Kind};
use crate::remote::{cost, failure::Failure, operation::Operation, stream, witness::Item};
use forefold_abi::asks::Endpoint;
use forefold_abi::json::Loose;
use serde_json::Value;

/// It refuses every other field of an ordinary request.
const FIELDS: [&str; 6] =
    ["model", "instructions", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier"];

pub async fn compact(operation: &Operation<'_>, items: &[Item]) -> Result<Piece, Failure> {
    let mut input = operation.witness.values(items);
    input.retain(|item| wire::kind(item) != Kind::Setting);
    let output = post(operation, "/responses", input).await?;
    let item = stream::only_opaque_item(&output)?;
    let echoed = output.into_iter().filter(|item| wire::kind(item) == Kind::Input);
    Ok(Piece { carry: echoed.chain([item]).collect(), text: None })
}

/// Posts beside the model's ordinary URL, which ends in `path`, and returns the output items.
pub async fn post(operation: &Operation<'_>, path: &str, input: Vec<Value>) -> Result<Vec<Value>, Failure> {
    let mut endpoint = operation.endpoint(path).await?;
    endpoint.headers.insert("accept".into(), "application/json".into());
    let (location, query) = endpoint.url.split_at(endpoint.url.find('?').unwrap_or(endpoint.url.len()));
    let url = format!("{}/responses/compact{query}", &location[..location.len() - path.len()]);
    let fields = &operation.witness.fields;
    let mut payload: Value = FIELDS.iter().filter_map(|key| Some((*key, fields.get(key)?.clone()))).collect();
    payload["input"] = input.into();
    let body = operation.post(Endpoint { url, ..endpoint }, payload).await?;
    let response = stream::parse(&stream::collect(body).await?)?;
    operation.spend(cost::of_response(operation.model(), fields, &response));
    Ok(response.list("output").to_vec())
}
