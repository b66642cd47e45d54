//! A turn, a compaction and a replay of a made-up conversation, by the same code as a session's.

use crate::call::Call;
use crate::job::Record;
use forefold_abi::asks::Ask;
use forefold_abi::events::{Replay, Usage};
use forefold_engine::checkpoint::{binding::Reader, prior::Prior, replay};
use forefold_engine::compact::order::Order;
use forefold_engine::compact::ports::Provider;
use forefold_engine::compact::trial::{self, Sample};
use forefold_engine::compact::{self, Offer, Ports};
use forefold_engine::reasons::{Failure, Trigger};
use forefold_engine::text::grouped;
use forefold_engine::wire::witness::Witness;
use serde_json::{Value, json};

const STEPS: [&str; 4] = ["Turn", "Compaction", "Cache", "Replay"];

/// Bills the check however it ends.
struct Billed<'a>(Record<'a>);

impl Drop for Billed<'_> {
    fn drop(&mut self) {
        self.0.bill();
    }
}

/// What each step came to, up to the first that failed.
pub async fn check(call: &Call<'_>, provider: &dyn Provider) -> Vec<(&'static str, String)> {
    let sample = Sample::new(&call.facts.model, call.now());
    let order = Order { trigger: Trigger::Doctor, leaf: sample.leaf(), ..Order::default() };
    let Billed(record) = &Billed(Record::begin(call, &order, None));
    let mut findings = Vec::new();
    let result = take_steps(call, &sample, &order, provider, record, &mut findings).await;
    record.finish(result);
    findings.extend(result.err().map(|failure| format!("FAILED {failure}")));
    let cost = format!("{} tokens, ${:.4}", grouped(record.usage().total_tokens), record.usage().cost.total);
    STEPS.into_iter().zip(findings).chain([("Cost", cost)]).collect()
}

async fn take_steps(
    call: &Call<'_>,
    sample: &Sample,
    order: &Order,
    provider: &dyn Provider,
    record: &Record<'_>,
    findings: &mut Vec<String>,
) -> Result<Option<Failure>, Failure> {
    let ports = Ports { session: sample, provider, observer: record };
    let witness = render(call, sample.conversation(), Replay::default()).await?;
    // The route may depend on the credential, which is known only now.
    let terms = call.session.schedule.lock().terms(order.trigger);
    trial::turn(&witness, &terms, ports).await?;
    findings.push("ok".into());

    let (reader, before) = (Reader::new(&terms.model, witness.credential.as_deref()), record.usage());
    let started_at = call.now();
    let prepared = compact::run(order, &terms, witness, ports).await?;
    let made = prepared.compaction(Offer::default());
    let prior = Prior::read(&json!({ "summary": made.summary, "details": made.details }), &[]);
    let (method, seconds) = (&prior.checkpoint.method, (call.now() - started_at) as f64 / 1000.0);
    findings.push(match prepared.failure() {
        None => format!("ok, by {method} in {seconds:.1} s"),
        Some(failure) => format!("FELL BACK to {method} after {failure}"),
    });
    findings.push(cache_hit(before, record.usage()));

    let replayed =
        render(call, Sample::question(&made.summary), replay::plan(&prior, &terms.model, &reader, None)).await?;
    let is_known = sample.is_answered_by(&trial::turn(&replayed, &terms, ports).await?);
    findings.push(if is_known { "ok, the planted fact came back" } else { "FAILED: the planted fact was lost" }.into());
    Ok(prepared.failure())
}

async fn render(call: &Call<'_>, messages: Vec<Value>, replay: Replay) -> Result<Witness, Failure> {
    call.host.demand::<bool>(Ask::RenderSample { messages, replay }).await?;
    call.host.witness().await
}

fn cache_hit(before: Usage, after: Usage) -> String {
    let input = |usage: Usage| usage.input + usage.cache_read + usage.cache_write;
    match (100 * (after.cache_read - before.cache_read)).checked_div(input(after) - input(before)) {
        None => "unknown: the provider reports no usage".into(),
        Some(percent @ 50..) => format!("ok, {percent}% of the compaction's input was read from it"),
        Some(percent) => format!("MISSED: {percent}% of the compaction's input was read from it"),
    }
}
