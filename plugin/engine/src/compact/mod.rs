//! How to compact: plan, fold, merge, validate.

pub mod amend;
#[cfg(test)]
mod examples;
mod fold;
pub mod handover;
pub mod kept;
mod ladder;
mod merge;
mod operation;
pub mod order;
mod plan;
pub mod ports;
pub mod routes;
mod source;
mod tail;
pub mod trial;
mod validate;

pub use ports::Ports;
pub use validate::{Amendment, Offer, Prepared};

use crate::reasons::{Code, Failure};
use crate::wire::witness::Witness;
use ladder::Gains;
use order::{Order, Terms};
use ports::Progress;
use source::Source;

pub async fn run(order: &Order, terms: &Terms, witness: Witness, ports: Ports<'_>) -> Result<Prepared, Failure> {
    let source = Source::load(ports.session, order, terms, witness).await?;
    ports.observer.note(Progress::Floor(plan::floor(&source, order, terms)));
    let plan = plan::plan(&source, order, terms)?;
    let gains = ladder::climb(&plan, &source, order, terms, ports.provider, ports.observer).await;
    let finish = async |gains: Gains, cut: usize| {
        let account = source.account(ports.session, cut, terms.budget()).await.ok_or(Code::LocalCompactionFailed)?;
        validate::validate(merge::merge(&source, account, gains, terms)?, &source, cut, order, terms)
    };
    let mut cause = gains.failure.unwrap_or(Code::PayloadRejected.into());
    if let Some(route) = gains.route {
        match finish(gains, plan.cut).await {
            Ok(prepared) => return Ok(prepared),
            Err(failure) => cause = failure,
        }
        ports.observer.note(Progress::Failed(route, cause));
    }
    let cut = plan.digest_cut.ok_or(cause)?;
    finish(Gains { failure: Some(cause).filter(|_| !order.is_offline()), ..Gains::default() }, cut).await
}
