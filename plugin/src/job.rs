//! Carries out the jobs that the schedule orders, and tells it and the log how they go.

use crate::call::Call;
use crate::diagnostics::{self, Row, Running};
use crate::kept;
use forefold_abi::asks::Ask;
use forefold_abi::events::{Mode, Usage, WitnessRef};
use forefold_engine::compact::order::{Basis, Order};
use forefold_engine::compact::ports::{Observer, Progress};
use forefold_engine::compact::{self, Ports, Prepared};
use forefold_engine::reasons::{Code, Failure};
use forefold_engine::schedule::{Decision, JobId, Observation, Tail};
use forefold_engine::transcript::branch;
use forefold_engine::wire::witness::Witness;
use parking_lot::Mutex;

/// The witness, if it is of this model and of a context that still stands, and the estimated tokens since.
pub async fn witness<'a>(call: &'a Call<'_>) -> Option<(&'a WitnessRef, u64)> {
    let witness = call.facts.own_witness()?;
    let since = branch::tail_after(&call.host, &witness.leaf_id, &[]).await?;
    Some((witness, since.iter().map(|entry| entry.size.tokens()).sum()))
}

/// The entries since the job's witness. The schedule is told if the branch has moved on from that.
pub async fn tail(call: &Call<'_>, pending_edits: &[String]) -> Option<Tail> {
    kept::restore(call).await;
    let (job, leaf) = call.session.schedule.lock().job_leaf()?;
    let entries = branch::tail_after(&call.host, &leaf, pending_edits).await;
    if entries.is_none() {
        call.observe(Observation::Overtaken(job));
    }
    Some(Tail { job, entries: entries? })
}

/// The `prepare` event.
pub async fn prepare(call: &Call<'_>) {
    tail(call, &[]).await;
    let Decision::Run { trigger, need } = call.observe(Observation::PrepareAsked) else { return };
    let Some((witness, _)) = witness(call).await.filter(|(witness, _)| witness.error.is_none()) else { return };
    let basis = if call.facts.mode == Mode::Offline { Basis::Offline } else { Basis::Accepted };
    let order = Order { trigger, need, basis, leaf: witness.leaf_id.clone(), ..Order::default() };
    let Some(job) = Attendance::begin(call, &order) else { return };
    call.host.tell(Ask::Status { text: Some("Forefold: compacting ahead".into()), interruptible: false });
    // The schedule has already said whatever a failure calls for.
    job.run(order).await.ok();
}

/// A call's stake in a job. If the host cancels the call, an unfinished job ends with it.
pub struct Attendance<'a> {
    call: &'a Call<'a>,
    job: JobId,
}

impl<'a> Attendance<'a> {
    /// Claims the session's job. `None` if another has it.
    pub fn begin(call: &'a Call<'a>, order: &Order) -> Option<Self> {
        match call.observe(Observation::Ordered { trigger: order.trigger, leaf: order.leaf.clone() }) {
            Decision::Begin(job) => Some(Self { call, job }),
            _ => None,
        }
    }

    pub async fn wait(call: &'a Call<'a>, job: JobId) {
        let _attendance = Self { call, job };
        call.session.end_of(job).await;
    }

    pub async fn run(self, order: Order) -> Result<(), Failure> {
        let Self { call, job } = self;
        call.host.leave_thread().await;
        let record = Record::begin(call, &order, Some(job));
        let result = tokio::select! {
            biased;
            () = call.session.end_of(job) => {
                let is_same_model = call.session.schedule.lock().situation().model.key() == call.facts.model.key();
                let code = if is_same_model { Code::PreparationBranchChanged } else { Code::PreparationModelChanged };
                record.row.lock().code = Some(code);
                return Err(code.into());
            }
            result = record.compact(order) => result,
        };
        let outcome = result.as_ref().map(drop).map_err(|failure| *failure);
        call.observe(Observation::Finished(job, result.map(Box::new)));
        outcome
    }
}

impl Drop for Attendance<'_> {
    fn drop(&mut self) {
        self.call.session.observe(Observation::Abandoned(self.job), self.call.now());
    }
}

/// One compaction's row of the log. It is written when dropped, so that a cancelled one leaves a row too.
pub struct Record<'a> {
    call: &'a Call<'a>,
    /// `None` for an export, whose result is not for this session.
    job: Option<JobId>,
    row: Mutex<Row>,
    running: Option<Running>,
}

impl<'a> Record<'a> {
    pub fn begin(call: &'a Call<'a>, order: &Order, job: Option<JobId>) -> Self {
        let row = Row::begin(&call.facts.id, order.trigger, &call.settings(), call.now());
        let running = call.agent_dir().and_then(|agent_dir| Running::begin(agent_dir, &row).ok());
        Self { call, job, row: row.into(), running }
    }

    pub async fn compact(&self, order: Order) -> Result<Prepared, Failure> {
        let call = self.call;
        let order = Order { notes: call.facts.notes.clone(), ..order };
        let terms = call.session.schedule.lock().terms(order.trigger);
        let witness = if order.is_offline() { Ok(Witness::default()) } else { call.host.witness().await };
        let ports = Ports { session: &call.host, provider: call, observer: self };
        let result = async { compact::run(&order, &terms, witness?, ports).await }.await;
        self.finish(result.as_ref().map(Prepared::failure).map_err(|failure| *failure));
        result
    }

    /// A success may name the failure of a better way.
    pub fn finish(&self, result: Result<Option<Failure>, Failure>) {
        self.row.lock().finish(result);
    }

    /// Reports the usage of work outside any job, which no compaction entry will carry.
    pub fn bill(&self) {
        let (model, usage) = (self.call.facts.model.clone(), self.usage());
        if usage != Usage::default() {
            self.call.host.tell(Ask::Usage { provider: model.provider, model: model.id, usage });
        }
    }

    pub fn usage(&self) -> Usage {
        self.row.lock().usage
    }
}

impl Observer for Record<'_> {
    fn note(&self, progress: Progress) {
        let mut row = self.row.lock();
        let stage = row.stage;
        row.note(progress);
        row.elapsed_ms = self.call.now() - row.started_at;
        self.running.as_ref().filter(|_| row.stage != stage).map(|running| running.update(&row));
        drop(row);
        self.job.map(|job| self.call.observe(Observation::Progress(job, progress)));
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let mut row = std::mem::take(self.row.get_mut());
        row.elapsed_ms = self.call.now() - row.started_at;
        // A log that cannot be written must not cost a compaction.
        self.call.agent_dir().map(|agent_dir| diagnostics::append(agent_dir, &row));
        *self.call.session.last_operation.lock() = Some(row);
    }
}
