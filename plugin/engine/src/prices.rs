//! A provider's usage, priced as Pi prices it.

use forefold_abi::events::{Cost, Model, Usage};
use forefold_abi::json::Loose;
use forefold_abi::pricing::Tokens;
use serde_json::Value;

fn service_factor(model: &Model, requested: &str, served: &str) -> f64 {
    let codex = model.api == "openai-codex-responses";
    // The ChatGPT backend reports "default" whatever it served.
    let tier = if served.is_empty() || (codex && served == "default") { requested } else { served };
    match tier {
        _ if !codex && model.api != "openai-responses" => 1.0,
        "flex" => 0.5,
        "fast" if codex => 1.0,
        "priority" | "fast" if model.id == "gpt-5.5" => 2.5,
        "priority" | "fast" => 2.0,
        _ => 1.0,
    }
}

/// The usage of a Responses `response` object.
pub fn of_response(model: &Model, request: &Value, response: &Value) -> Usage {
    let usage = &response["usage"];
    let details = &usage["input_tokens_details"];
    let (cache_read, cache_write) = (details.count("cached_tokens"), details.count("cache_write_tokens"));
    let input = usage.count("input_tokens").saturating_sub(cache_read + cache_write);
    let tokens = Tokens { input, output: usage.count("output_tokens"), cache_read, cache_write, long_write: 0 };
    model.cost.charge(tokens, service_factor(model, request.text("service_tier"), response.text("service_tier")))
}

/// An Anthropic `usage` object. A compaction's tokens are in its iterations, each priced by itself.
pub fn of_anthropic(model: &Model, usage: &Value) -> Usage {
    let parts = Some(usage.list("iterations")).filter(|parts| !parts.is_empty()).unwrap_or(std::slice::from_ref(usage));
    let tokens = |part: &Value| Tokens {
        input: part.count("input_tokens"),
        output: part.count("output_tokens"),
        cache_read: part.count("cache_read_input_tokens"),
        cache_write: part.count("cache_creation_input_tokens"),
        long_write: part["cache_creation"].count("ephemeral_1h_input_tokens"),
    };
    parts.iter().map(|part| model.cost.charge(tokens(part), 1.0)).fold(Usage::default(), sum)
}

pub fn sum(a: Usage, b: Usage) -> Usage {
    Usage {
        input: a.input + b.input,
        output: a.output + b.output,
        cache_read: a.cache_read + b.cache_read,
        cache_write: a.cache_write + b.cache_write,
        total_tokens: a.total_tokens + b.total_tokens,
        cost: Cost {
            input: a.cost.input + b.cost.input,
            output: a.cost.output + b.cost.output,
            cache_read: a.cost.cache_read + b.cost.cache_read,
            cache_write: a.cost.cache_write + b.cost.cache_write,
            total: a.cost.total + b.cost.total,
        },
    }
}
