//! The ledger, for the screen.

use crate::call::Call;
use forefold_abi::entries::Outline;
use forefold_engine::ledger::Ledger;

pub async fn ledger(call: &Call<'_>, branch: &[Outline]) -> Option<Ledger> {
    let threshold = call.session.schedule.lock().situation().threshold.clone();
    let mut ledger = Ledger::read(&call.host, branch, &call.facts.model, &threshold).await?;
    ledger.add_job(call.session.schedule.lock().unbilled());
    Some(ledger)
}

/// A paragraph to append, or nothing on a model without prices.
pub fn totals(Ledger { spent, compacting, saved, .. }: &Ledger) -> String {
    if *spent == 0.0 {
        return String::new();
    }
    let outcome = if *saved <= -0.005 { "Lost" } else { "Saved" };
    format!(
        "\n\nSpent      ${spent:.2}, of which ${compacting:.2} on compacting\n\
         {outcome:<10} about ${:.2} against Pi alone (an estimate)",
        saved.abs()
    )
}
