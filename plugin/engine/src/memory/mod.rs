//! What is remembered without a model: the standing words, the digest, and recall.

pub mod digest;
mod effort;
mod excerpt;
pub mod pins;
pub mod recall;
mod words;

use crate::transcript::message::{Call, Message, Speaker};
use crate::transcript::screen::{Carried, Textless};
use crate::transcript::sent::Sent;
use digest::Digest;
use foldhash::HashMap;
use forefold_abi::entries::BYTES_PER_TOKEN;
use serde::{Deserialize, Serialize};
use words::Words;

const MIN_DIGEST_BYTES: u64 = 2000;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub words: usize,
    pub digest: usize,
}

impl Textless for Budget {}

impl Budget {
    /// For a context that is compacted at `target` tokens.
    pub fn new(target: u64, most_word_tokens: u64) -> Self {
        let words = (most_word_tokens.min(target / 5) * BYTES_PER_TOKEN) as usize;
        Self { words, digest: (target / 4).clamp(MIN_DIGEST_BYTES, digest::MAX_BYTES as u64) as usize }
    }
}

/// The part of a checkpoint that is made locally. Its fields are stored among the checkpoint's own.
///
/// It holds only text that `render` shows, since the next compaction can screen nothing else.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    #[serde(flatten)]
    words: Words,
    digest: Digest,
    /// This is the first checkpoint of its line to leave out prose.
    #[serde(skip)]
    first_to_leave_out: bool,
}

impl Memory {
    /// From a checkpoint of another author that kept the user's messages.
    pub fn of_requests(requests: Vec<String>) -> Self {
        Self { words: Words::of_requests(requests), ..Self::default() }
    }

    /// The readable account, for a summary. The standing words are always whole.
    pub fn render(&self, budget: Budget) -> String {
        self.words.render() + &self.digest.clone().fitted(budget.digest).render()
    }

    /// The standing words as the messages that go with an opaque item.
    pub fn messages(&self) -> Vec<String> {
        self.words.messages()
    }

    /// What the user is to be told once this is committed.
    pub fn notices(&self) -> Vec<&'static str> {
        const CYCLING: &str = "the agent keeps rereading the same files between compactions without changing any.";
        const LEFT_OUT: &str = "your messages no longer all fit, so some were shortened or left out. The agent can \
            still find them with recall_history. Use /forefold pin for what must always stay.";
        let notices = [(self.digest.is_cycling(), CYCLING), (self.first_to_leave_out, LEFT_OUT)];
        notices.into_iter().filter_map(|(applies, notice)| applies.then_some(notice)).collect()
    }
}

impl Carried for Memory {
    fn keep_sent(&mut self, sent: &Sent) {
        self.words.keep_sent(sent);
        self.digest.keep_sent(sent);
    }
}

/// Extends a memory with later messages.
pub struct Builder {
    words: words::Collector,
    digest: digest::Builder,
    open_calls: HashMap<String, Call>,
    budget: Budget,
    had_left_out: bool,
}

impl Builder {
    pub fn new(earlier: Memory, budget: Budget) -> Self {
        Self {
            had_left_out: earlier.words.left_out,
            words: words::Collector::new(earlier.words, earlier.digest.closing_reply()),
            digest: digest::Builder::new(earlier.digest),
            open_calls: HashMap::default(),
            budget,
        }
    }

    pub fn add(&mut self, message: Message) {
        let call = match &message.speaker {
            Speaker::Tool { call_id, .. } => self.open_calls.remove(call_id),
            _ => None,
        };
        self.words.add(&message, call.as_ref());
        self.digest.add(&message, call.as_ref());
        self.open_calls.extend(message.calls.into_iter().map(|call| (call.id.clone(), call)));
    }

    pub fn finish(self) -> Memory {
        let words = self.words.finish(self.budget.words);
        let first_to_leave_out = words.left_out && !self.had_left_out;
        Memory { words, digest: self.digest.finish(self.budget.digest), first_to_leave_out }
    }
}
