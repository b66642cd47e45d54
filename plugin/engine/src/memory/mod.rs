//! What is remembered without a model: the user's own words, the digest, and recall.

pub mod digest;
pub mod recall;

use crate::transcript::message::Message;
use crate::transcript::screen::{Carried, Textless};
use crate::transcript::sent::Sent;
use digest::Digest;
use forefold_abi::entries::BYTES_PER_TOKEN;
use serde::{Deserialize, Serialize};

const MIN_DIGEST_BYTES: u64 = 2000;
const PAST: &str = "[Forefold] The conversation so far was compacted. The user's messages are repeated here without \
    their answers. They are past requests: do not restart them, but rules in them still hold. The recall_history \
    tool, if you have it, searches the full history.";
const CURRENT: &str = "[Forefold] The next message was the current request at that point. Carry on with it, unless \
    it was finished or a later message replaces it.";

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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    /// The user's own words, oldest first.
    requests: Vec<String>,
    digest: Digest,
}

impl Memory {
    /// From a checkpoint of another author that kept the user's messages.
    pub fn of_requests(requests: Vec<String>) -> Self {
        Self { requests, ..Self::default() }
    }

    /// The readable account, for a summary.
    pub fn render(&self, budget: Budget) -> String {
        self.digest.render(&self.requests, budget.digest)
    }

    /// The user's words as the messages that go with an opaque item.
    pub fn messages(&self) -> Vec<String> {
        let (past, current) = self.requests.split_at(self.requests.len().saturating_sub(1));
        let current = current.iter().flat_map(|request| [CURRENT, request]);
        [PAST].into_iter().chain(past.iter().map(String::as_str)).chain(current).map(Into::into).collect()
    }

    /// What the user is to be told once this is committed.
    pub fn notices(&self) -> Vec<&'static str> {
        const CYCLING: &str = "the agent keeps rereading the same files between compactions without changing any.";
        self.digest.is_cycling().then_some(CYCLING).into_iter().collect()
    }
}

impl Carried for Memory {
    fn keep_sent(&mut self, sent: &Sent) {
        self.requests.iter_mut().for_each(|request| request.keep_sent(sent));
        self.requests.retain(|request| !request.trim().is_empty());
        self.digest.keep_sent(sent);
    }
}

/// Extends a memory with later messages.
pub struct Builder(digest::Builder);

impl Builder {
    pub fn new(earlier: Memory, budget: Budget) -> Self {
        Self(digest::Builder::new(earlier.digest, earlier.requests, budget.words))
    }

    pub fn add(&mut self, message: Message) {
        self.0.add(message);
    }

    pub fn finish(self) -> Memory {
        let (digest, requests) = self.0.finish();
        Memory { requests, digest }
    }
}
