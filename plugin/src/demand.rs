//! Answers the host when it wants a compaction, or is about to end a run on an error.

use crate::call::Call;
use crate::cold_start;
use crate::job::{self, Attendance};
use forefold_abi::events::{Reason, Retry, Verdict};
use forefold_engine::checkpoint::prior::Prior;
use forefold_engine::compact::order::{Basis, Need, Order};
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::schedule::{Decision, Demand, Focus, Observation};
use forefold_engine::transcript::screen::Screened;

pub struct Request {
    pub reason: Reason,
    pub focus: Option<String>,
    pub hosts_estimate: Option<u64>,
    /// Targets of context edits that will be appended along with the result.
    pub edits: Vec<String>,
}

impl Request {
    fn kind_of_focus(&self) -> Focus {
        match self.focus.as_deref().map(str::trim) {
            None => Focus::None,
            Some(text) if text.starts_with("__") && text.split(' ').next().is_some_and(|word| word.ends_with("__")) => {
                Focus::Marker
            }
            Some(_) => Focus::Subject,
        }
    }

    async fn demand(&self, call: &Call<'_>, waited_ms: u64) -> Demand {
        let Self { reason, hosts_estimate, .. } = *self;
        Demand {
            reason,
            focus: self.kind_of_focus(),
            hosts_estimate,
            waited_ms,
            tail: job::tail(call, &self.edits).await,
        }
    }
}

/// `None` leaves it to the host. Every failure cancels instead, since the host's summary passes no filter.
pub async fn answer(call: &Call<'_>, request: Request) -> Option<Verdict> {
    let mut decision = call.observe(Observation::Demanded(request.demand(call, 0).await));
    if matches!(decision, Decision::Wait(_) | Decision::Run { .. }) {
        call.host.leave_thread().await;
        decision = tokio::select! {
            decision = keep_agent_waiting(call, &request, decision) => decision,
            never = call.host.show_progress("waiting for compaction", false) => match never {},
        };
    }
    match decision {
        Decision::LeaveToHost => None,
        Decision::Commit(compaction) => Some(Verdict { compaction: Some(*compaction), ..Verdict::default() }),
        _ => Some(Verdict::CANCEL),
    }
}

async fn keep_agent_waiting(call: &Call<'_>, request: &Request, mut decision: Decision) -> Decision {
    while let Decision::Wait(job) = decision {
        Attendance::wait(call, job).await;
        decision = call.observe(Observation::Demanded(request.demand(call, call.elapsed_ms()).await));
    }
    let Decision::Run { trigger, need } = decision else { return decision };
    let focus = request
        .focus
        .clone()
        .filter(|_| request.kind_of_focus() == Focus::Subject)
        .map(Screened::addressed_to_provider);
    let failure = match run(call, Order { trigger, need, focus, ..Order::default() }).await {
        Err(failure) => failure,
        Ok(()) => match call.observe(Observation::Awaited(request.demand(call, call.elapsed_ms()).await)) {
            Decision::Cancel => Code::NothingToFree.into(),
            decision => return decision,
        },
    };
    explain(call, trigger, failure);
    Decision::Cancel
}

async fn run(call: &Call<'_>, mut order: Order) -> Result<(), Failure> {
    let mut rendered = None;
    if let Some((witness, followed_by)) = job::witness(call).await.filter(|_| !cold_start::is_offline(call)) {
        (order.leaf, order.followed_by) = (witness.leaf_id.clone(), followed_by);
        order.basis = witness
            .error
            .as_ref()
            .map_or(Basis::Accepted, |error| Basis::Refused(Failure::of_provider(error, call.now())));
        if let Some(refusal) = order.basis.too_large() {
            order.need = order.need.max(if refusal.is_by_bytes() { Need::MustShedTail } else { Need::MustFit });
        }
    } else {
        cold_start::consent(call, order.trigger).await?;
        rendered = cold_start::render(call, &mut order).await?;
    }
    Attendance::begin(call, &order).ok_or(Code::PreparationBranchChanged)?.run(order).await?;
    let unchanged = cold_start::check_unchanged(call.host, rendered).await;
    unchanged.inspect_err(|_| drop(call.observe(Observation::Moved)))
}

fn explain(call: &Call, trigger: Trigger, failure: Failure) {
    let advice = match failure.code {
        // The next ordinary request will be the witness.
        Code::CanonicalConsentRequired | Code::NothingToFree if trigger == Trigger::Threshold => return,
        Code::CanonicalConsentRequired => " Send a message first, or set allowCanonicalHistory.",
        Code::CanonicalConsentDenied | Code::LoadoutMismatch => " Send a message first, then compact.",
        Code::NothingToFree => " Too little can be freed.",
        _ => "",
    };
    let opaque = call.facts.compaction.as_ref().is_some_and(|boundary| boundary.opaque);
    let kept = if opaque { " The encrypted checkpoint is kept." } else { "" };
    let text = format!("compaction cancelled {failure}.{kept}{advice}");
    if trigger == Trigger::Manual { call.host.warn(&text) } else { call.warn_once(&text) }
}

/// Revives a run that the host is about to end, if its request was too large or held ciphertext that was refused.
pub async fn retry_turn(call: &Call<'_>) -> Option<Retry> {
    let facts = &call.facts;
    let failure = Failure::of_provider(facts.witness.as_ref()?.error.as_ref()?, call.now());
    let prior = Prior::load(&call.host, facts.compaction.as_ref(), &facts.notes).await?;
    let item = call.session.schedule.lock().sender().and_then(|reader| prior.refusal(reader));
    match call.observe(Observation::TurnRefused { failure, item }) {
        Decision::RetryWithout(note) => Some(Retry { compaction: None, note: Some(note) }),
        Decision::RetryCompacted => {
            let request = Request { reason: Reason::Overflow, focus: None, hosts_estimate: None, edits: Vec::new() };
            Some(Retry { compaction: Some(answer(call, request).await?.compaction?), note: None })
        }
        _ => None,
    }
}
