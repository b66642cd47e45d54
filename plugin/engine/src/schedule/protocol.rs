//! What the schedule is told, and what it answers.

use super::job::JobId;
use super::situation::Situation;
use super::threshold::Threshold;
use crate::checkpoint::binding::Reader;
use crate::compact::order::Need;
use crate::compact::{Prepared, kept::Kept, ports::Progress};
use crate::reasons::{Failure, Trigger};
use crate::route::Route;
use forefold_abi::asks::Outcome;
use forefold_abi::entries::{Outline, Size};
use forefold_abi::events::{Compaction, LastWord, Model, Note, Overlap, Reason, Usage, Watch};

pub enum Observation {
    /// How things stand as an event begins. It must be fresh: an old one would look like a change of branch.
    Situation(Box<Situation>),
    /// Requests now go out as this reader, after a checkpoint that took this long to make.
    Sender {
        reader: Reader,
        took_ms: u64,
    },
    /// An earlier session learned this of the model's endpoint.
    Recalled(Lesson),
    /// An ordinary request is about to go out while a job may be running.
    TurnStarting {
        slowest_ms: u64,
    },
    /// That request failed, or has been kept waiting.
    TurnTroubled(Option<Failure>),
    /// Other extensions had the last word on a compaction, after Forefold had or had not `answered`.
    Overruled {
        by: LastWord,
        answered: bool,
    },
    /// A message joined the context, after `unreported` bytes of others.
    Message {
        size: Size,
        unreported: u32,
        reply: Option<Reply>,
    },
    Lull(Lull),
    /// What came of [`Decision::AskChain`].
    ChainAnswered(Lull, Option<Outcome>),
    RunEnded {
        aborted: bool,
    },
    /// A prompt is about to start a run.
    Prompting,
    /// The time of an [`Effect::Wake`] has come, with no run under way.
    Woken,
    /// The result that the session stores in this entry is being read.
    KeptTried(String),
    /// It is still valid, and has been followed by this many estimated tokens.
    Restored {
        kept: Box<Kept>,
        prepared: Box<Prepared>,
        tail_tokens: u64,
    },
    /// The model or the branch changed, or the session is ending.
    Moved,
    /// The user is going to another model.
    Leaving,
    Paused(bool),
    /// The user has set another, in a call whose other facts may be out of date.
    Threshold(Threshold),
    /// The latest checkpoint was restated. `restored` is the context's size, if that brought history back.
    Amended {
        restored: Option<u64>,
    },
    /// The host offers a call in which to compact in the background.
    PrepareAsked,
    Demanded(Demand),
    /// The job that [`Decision::Run`] asked for has ended well.
    Awaited(Demand),
    /// The provider refused an ordinary request. `item` names the stored item in it, for a [`Note`].
    TurnRefused {
        failure: Failure,
        item: Option<String>,
    },
    /// There is a witness, ending on `leaf`, for the job that [`Decision::Run`] asked for.
    Ordered {
        trigger: Trigger,
        leaf: String,
    },
    Progress(JobId, Progress),
    Finished(JobId, Result<Box<Prepared>, Failure>),
    /// The call that ran or awaited the job was cancelled.
    Abandoned(JobId),
    /// The branch no longer continues the job's witness.
    Overtaken(JobId),
    /// Usage of work outside any job that came to nothing.
    Wasted(Usage),
}

/// What experience has shown of a model's endpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lesson {
    Lacks(Route),
    /// It cannot serve a job beside a turn.
    ServesOne,
    ServesMany,
}

/// A good reply's tokens, as the provider counted them or else as estimated.
#[derive(Clone, Copy)]
pub struct Reply {
    pub total: u64,
    pub output: u64,
}

/// A moment at which no request is in flight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lull {
    /// Between two turns of a run that will go on.
    MidRun,
    /// After a turn that must not be interrupted: the last one, or one with user input waiting.
    Undisturbed,
    Idle,
}

/// The host's request for a compaction.
pub struct Demand {
    pub reason: Reason,
    pub focus: Focus,
    pub hosts_estimate: Option<u64>,
    pub tail: Option<Tail>,
    pub waited_ms: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    None,
    Subject,
    /// A token such as `__name__`, by which another extension knows its own command.
    Marker,
}

/// The entries since a job's witness, which has just been found intact.
pub struct Tail {
    pub job: JobId,
    pub entries: Vec<Outline>,
}

#[derive(Debug)]
pub enum Decision {
    Nothing,
    Watch(Watch),
    /// Have the host start a `prepare` event.
    Prepare,
    /// Run the host's chain for a result between two turns.
    AskChain {
        commit: bool,
    },
    /// Have the host run its own compaction, and then go on with the task if `resume`.
    HostCompact {
        resume: bool,
    },
    /// Have it do so between these two turns, for the extension whose results win.
    HostCompactInPlace,
    Overlap(Overlap),
    /// Forefold's verdict is to stand against the other extensions'.
    Insist,
    /// Find a witness, and order a job.
    Run {
        trigger: Trigger,
        need: Need,
    },
    /// The ordered job is to be carried out.
    Begin(JobId),
    /// Demand again once this job has ended.
    Wait(JobId),
    Commit(Box<Compaction>),
    Cancel,
    LeaveToHost,
    /// Compact as for an overflow, and run the refused turn again.
    RetryCompacted,
    /// Append this note, and run the refused turn again.
    RetryWithout(Note),
}

#[derive(Debug)]
pub enum Effect {
    /// Add usage that no compaction entry will carry to the session's totals.
    Bill(Box<Model>, Usage),
    /// Append this to the session.
    Note(Note),
    /// Store a finished result for this model in the session.
    Keep {
        model: String,
        kept: Box<Kept>,
    },
    Wake {
        after_ms: u64,
    },
    Warn(String),
    WarnOnce(String),
    /// Have the host start a `prepare` event.
    Prepare,
    /// Let later sessions know this of the model's endpoint.
    Remember(Lesson),
}
