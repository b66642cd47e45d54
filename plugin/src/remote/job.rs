//! A session's one compaction job, from its start to its commit or discard. Its usage is counted exactly once.

use super::assemble::Prepared;
use super::cost;
use super::failure::{Code, Failure};
use super::ladder::{self, MIN_GAIN, Order};
use crate::branch;
use crate::checkpoint::binding::Reader;
use crate::diagnostics::Record;
use crate::session::{Cx, State};
use forefold_abi::asks::Ask;
use forefold_abi::entries::Outline;
use forefold_abi::events::{Boundary, Compaction, Model, Usage};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Jobs {
    current: Option<Job>,
    last_id: u64,
    /// Spent on work that no compaction entry will carry.
    unused: Vec<(Model, Usage)>,
    boundary: Option<Boundary>,
    /// Who the ordinary requests are being sent as.
    pub reader: Option<Reader>,
    /// The piece size that fitted after a larger request was refused.
    pub fitted_size: Option<u64>,
    /// Background work is pointless until the context has this many tokens.
    pub not_before: u64,
    /// Jobs overtaken by context edits since the last commit.
    pub overtaken: u32,
}

struct Job {
    id: u64,
    leaf: String,
    model: Model,
    started_at: u64,
    spent: Usage,
    /// Fires when the job has a result or is discarded.
    over: CancellationToken,
    result: Option<Arc<Prepared>>,
    /// The context's size before and after, as last offered to the host.
    offered: (u64, u64),
}

pub enum Phase {
    Idle,
    Running { started_at: u64, over: CancellationToken },
    Ready(Arc<Prepared>),
}

impl Jobs {
    pub fn phase(&self) -> Phase {
        match &self.current {
            None => Phase::Idle,
            Some(Job { result: Some(prepared), .. }) => Phase::Ready(prepared.clone()),
            Some(job) => Phase::Running { started_at: job.started_at, over: job.over.clone() },
        }
    }

    pub fn discard(&mut self) {
        if let Some(job) = self.current.take() {
            job.over.cancel();
            self.unused.extend((job.spent != Usage::default()).then_some((job.model, job.spent)));
        }
    }

    pub fn discard_unfinished(&mut self) {
        if let Phase::Running { .. } = self.phase() {
            self.discard();
        }
    }

    /// Ends the job, leaving its usage to the caller.
    pub fn take_usage(&mut self) -> Usage {
        self.current.take().map(|job| job.spent).unwrap_or_default()
    }

    fn get(&mut self, id: u64) -> Option<&mut Job> {
        self.current.as_mut().filter(|job| job.id == id)
    }
}

pub fn spend(cx: &Cx, id: u64, usage: Usage) {
    let jobs = &mut cx.state().jobs;
    match jobs.get(id) {
        Some(job) => job.spent = cost::sum(job.spent, usage),
        None => jobs.unused.push((cx.facts.model.clone(), usage)),
    }
}

pub fn report_unused_usage(cx: &Cx) {
    for (model, usage) in std::mem::take(&mut cx.state().jobs.unused) {
        cx.host.tell(&Ask::Usage { provider: model.provider, model: model.id, usage });
    }
}

/// Only the branch shows whether an offered result was committed: a later hook may have overridden it.
pub fn settle(cx: &Cx) {
    let mut guard = cx.state();
    let State { jobs, meter, backoff, host_asked_at, .. } = &mut *guard;
    if jobs.boundary == cx.facts.compaction {
        return;
    }
    jobs.boundary.clone_from(&cx.facts.compaction);
    (jobs.not_before, jobs.overtaken, *host_asked_at) = (0, 0, None);
    backoff.compacted();
    let on_branch = jobs.boundary.as_ref().and_then(|boundary| boundary.checkpoint_id.as_ref());
    let is_ours = |job: &mut Job| job.result.as_ref().is_some_and(|result| Some(&result.checkpoint.id) == on_branch);
    let Some(Job { result: Some(prepared), offered: (before, after), .. }) = jobs.current.take_if(is_ours) else {
        meter.forget();
        return jobs.discard();
    };
    meter.committed(before, after);
    meter.floor = prepared.floor;
    drop(guard);
    prepared.notices.iter().for_each(|notice| cx.warn(notice));
}

/// Discards the job if the branch or model has moved on. Otherwise returns the entries since its witness.
pub async fn validate(cx: &Cx<'_>, pending_edits: &[String]) -> Option<Vec<Outline>> {
    let (id, leaf, model) = cx.state().jobs.current.as_ref().map(|job| (job.id, job.leaf.clone(), job.model.key()))?;
    let tail = branch::tail_after(cx, &leaf, pending_edits).await.filter(|_| model == cx.facts.model.key());
    let jobs = &mut cx.state().jobs;
    jobs.get(id)?;
    if tail.is_none() {
        jobs.overtaken += 1;
        jobs.discard();
    }
    tail
}

/// The finished result as a compaction of a context of `tokens`, provided that it is still valid and still helps.
pub async fn offer(cx: &Cx<'_>, tokens: u64, pending_edits: &[String], waited_ms: u64) -> Option<Compaction> {
    let tail = validate(cx, pending_edits).await?;
    let State { jobs, meter, .. } = &mut *cx.state();
    let job = jobs.current.as_mut()?;
    let prepared = job.result.clone()?;
    let freed = prepared.checkpoint.stats.freed_tokens;
    let tail_tokens = tail.iter().map(|entry| entry.size.tokens()).sum::<u64>() as f64 * meter.density();
    // Usage may be stale or inflated, so the result is judged on the parts that were measured.
    let kept = prepared.floor + tail_tokens as u64;
    if (freed as f64) < (freed + kept) as f64 * MIN_GAIN {
        jobs.discard();
        return None;
    }
    job.offered = (tokens.max(freed + kept), tokens.saturating_sub(freed).max(kept));
    let mut checkpoint = prepared.checkpoint.clone();
    checkpoint.stats.waited_ms = waited_ms;
    let reply = tail.into_iter().find(|entry| entry.is_message() || entry.kind == "context_edit");
    Some(Compaction {
        summary: prepared.summary.clone(),
        first_kept_entry_id: prepared.first_kept.clone().or(reply.map(|entry| entry.id.into())),
        tokens_before: job.offered.0,
        tokens_after: job.offered.1,
        details: serde_json::to_value(checkpoint).ok()?,
        usage: Some(job.spent).filter(|usage| *usage != Usage::default()),
    })
}

/// Discards an unfinished job when dropped, as when the host cancels the call that runs or awaits it.
pub struct Attendance<'a>(&'a Cx<'a>, u64);

impl<'a> Attendance<'a> {
    pub fn of_current(cx: &'a Cx<'a>) -> Self {
        Self(cx, cx.state().jobs.last_id)
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        let jobs = &mut self.0.state().jobs;
        if jobs.get(self.1).is_some() {
            jobs.discard_unfinished();
        }
    }
}

/// Keeps the footer telling how long `what` has taken.
pub async fn show_progress(cx: &Cx<'_>, what: &str, interruptible: bool) -> Infallible {
    let since = cx.elapsed_ms();
    loop {
        let text = Some(format!("Forefold: {what} ({} s)", (cx.elapsed_ms() - since) / 1000));
        cx.host.tell(&Ask::Status { text, interruptible });
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Claims the session's job at once; the future then runs it. `None` if there is one already.
pub fn start<'a>(cx: &'a Cx<'a>, order: Order) -> Option<impl Future<Output = Result<(), Failure>>> {
    let over = CancellationToken::new();
    let jobs = &mut cx.state().jobs;
    if jobs.current.is_some() {
        return None;
    }
    jobs.last_id += 1;
    let (id, leaf, model, started_at) = (jobs.last_id, order.leaf.clone(), cx.facts.model.clone(), cx.now());
    let spent = Usage::default();
    jobs.current = Some(Job { id, leaf, model, started_at, spent, over: over.clone(), result: None, offered: (0, 0) });
    let attendance = Attendance(cx, id);
    Some(async move {
        let _attendance = attendance;
        cx.host.leave_host_thread().await;
        cx.reload_settings();
        let record = Record::begin(cx, order.trigger);
        let discarded = Failure::from(Code::PreparationBranchChanged);
        let result = over.run_until_cancelled(ladder::climb(cx, id, &order, &record)).await.ok_or(discarded)?;
        record.finish(&result);
        let mut prepared = result?;
        let stats = &mut prepared.checkpoint.stats;
        (stats.took_ms, stats.requests) = (record.elapsed_ms(), record.update(|row| row.attempts));
        let State { jobs, meter, .. } = &mut *cx.state();
        if prepared.failure.is_none() {
            meter.latency_ms = stats.took_ms.max(meter.latency_ms * 3 / 4);
        }
        jobs.get(id).ok_or(discarded)?.result = Some(Arc::new(prepared));
        over.cancel();
        Ok(())
    })
}
