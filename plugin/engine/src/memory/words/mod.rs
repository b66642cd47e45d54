//! The standing words: what the user typed, pinned and chose, and the skills in use. No model ever rewrites them.

mod fit;
mod layout;
mod pastes;
mod questions;
mod request;
mod skills;

use super::effort::Effort;
use super::excerpt::marked_size;
use super::pins::{self, Pin};
use crate::transcript::message::{Call, Message, Speaker, is_question_tool};
use crate::transcript::{screen::Carried, sent::Sent};
use request::{Context, Request};
use serde::{Deserialize, Serialize};
use skills::Skill;
use std::ops::Range;

/// What the first release put among the requests where it had dropped some.
const OLD_OMISSION: &str = "[…other requests omitted…]";
const HIDDEN_PATH: &str = "(path hidden)";
/// The current request is sought among this many of the newest.
const RECENT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Words {
    pub pins: Vec<Pin>,
    /// The one used last comes last.
    skills: Vec<Skill>,
    /// Oldest first.
    requests: Vec<Request>,
    /// Prose has had to go, now or earlier.
    pub left_out: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Stored {
    requests: Vec<String>,
    request_contexts: Vec<Context>,
    pins: Vec<Pin>,
    skills: Vec<Skill>,
    words_left_out: bool,
}

impl From<Stored> for Words {
    fn from(stored: Stored) -> Self {
        let left_out = stored.words_left_out || stored.requests.iter().any(|text| text == OLD_OMISSION);
        let contexts = stored.request_contexts.into_iter().chain(std::iter::repeat_with(Context::default));
        let requests = stored.requests.into_iter().zip(contexts).map(|(text, context)| Request { text, context });
        let requests = requests.filter(|request| !matches!(request.text.trim(), "" | OLD_OMISSION)).collect();
        Self { pins: stored.pins, skills: stored.skills, requests, left_out }
    }
}

impl From<Words> for Stored {
    fn from(Words { pins, skills, requests, left_out }: Words) -> Self {
        let (requests, request_contexts) =
            requests.into_iter().map(|Request { text, context }| (text, context)).unzip();
        Self { requests, request_contexts, pins, skills, words_left_out: left_out }
    }
}

impl Words {
    pub fn of_requests(requests: Vec<String>) -> Self {
        Stored { requests, ..Stored::default() }.into()
    }

    /// The requests that set the work in hand. Any after them are asides.
    fn current(&self) -> Range<usize> {
        let requests = &self.requests;
        let oldest = requests.len().saturating_sub(RECENT);
        let worked_before = |end: usize| (oldest..end).rfind(|at| requests[*at].context.worked);
        let Some(newest) = requests.len().checked_sub(1) else { return 0..0 };
        let last = worked_before(requests.len()).filter(|_| !requests[newest].context.open).unwrap_or(newest);
        let is_go_ahead = |at: usize| {
            let Request { text, context } = &requests[at];
            let is_routine = !text.trim().contains(' ') || requests[..at].iter().any(|earlier| earlier.text == *text);
            questions::is_bare(text) && is_routine && !questions::asks(&context.question)
        };
        // A message that steers unfinished work, or only says to go on, belongs with the one before it.
        let belongs_with = |at: &usize| match at.checked_sub(1).filter(|before| *before >= oldest) {
            Some(before) if requests[before].context.open => Some(before),
            _ => worked_before(*at).filter(|_| is_go_ahead(*at)),
        };
        let first = std::iter::successors(Some(last), belongs_with).last().unwrap_or(last);
        first..last + 1
    }
}

impl Carried for Words {
    fn keep_sent(&mut self, sent: &Sent) {
        self.pins.iter_mut().for_each(|pin| pin.text.keep_sent(sent));
        self.pins.retain(|pin| !pin.text.trim().is_empty());
        for skill in &mut self.skills {
            skill.text.keep_sent(sent);
            if !sent.shows(&skill.path) {
                skill.path = HIDDEN_PATH.into();
            }
        }
        self.skills.retain(|skill| skill.path != HIDDEN_PATH || !skill.text.trim().is_empty());
        for request in &mut self.requests {
            request.text.keep_sent(sent);
            if !sent.shows(&request.context.question) {
                let label = sent.words(&request.label().unwrap_or_default());
                request.context.question = label.strip_prefix(request.question_prefix()).unwrap_or_default().into();
            }
        }
        self.requests.retain(|request| !request.text.trim().is_empty());
    }
}

/// Extends the standing words with later messages.
pub struct Collector {
    words: Words,
    /// The end of the assistant's last text, until the user speaks or a tool is called.
    reply: String,
    /// Since the user last spoke.
    effort: Effort,
}

impl Collector {
    /// `reply` is the closing reply that the earlier messages ended on, if they did.
    pub fn new(words: Words, reply: String) -> Self {
        Self { words, reply, effort: Effort::default() }
    }

    /// `call` is the one that the message is the result of.
    pub fn add(&mut self, message: &Message, call: Option<&Call>) {
        let Message { entry, speaker, text, calls } = message;
        match speaker {
            Speaker::User if !text.trim().is_empty() => self.typed(entry, text),
            Speaker::Pin { .. } => pins::apply(&mut self.words.pins, message),
            Speaker::Assistant => self.replied(text, calls),
            Speaker::Tool { name, failed: false, .. } if !text.trim().is_empty() => {
                let question = call.map_or_else(|| is_question_tool(name).then(String::new), questions::put_by);
                match (question, call) {
                    (Some(question), _) => self.answered(entry, text, question),
                    (None, Some(call)) => self.used(call, text),
                    (None, None) => {}
                }
            }
            _ => {}
        }
    }

    fn typed(&mut self, entry: &str, text: &str) {
        let reply = std::mem::take(&mut self.reply);
        let (text, question) = match skills::invoked(text) {
            Some((skill, typed)) => {
                self.load(skill);
                (typed, String::new())
            }
            None => (text.into(), questions::answered_by(text, &reply)),
        };
        let context = Context { entry: entry.into(), question, open: true, ..Context::default() };
        self.words.requests.push(Request { text, context });
        self.effort = Effort::default();
    }

    fn answered(&mut self, entry: &str, text: &str, question: String) {
        let context = Context { entry: entry.into(), question, by_tool: true, open: true, ..Context::default() };
        self.words.requests.push(Request { text: text.into(), context });
    }

    fn replied(&mut self, text: &str, calls: &[Call]) {
        let closes = calls.is_empty() && !text.trim().is_empty();
        // A question beside a call can be answered by a message that steers the run.
        self.reply = if closes || questions::asks(text) { questions::closing(text).into() } else { String::new() };
        self.effort.add(calls);
        if let Some(Request { context, .. }) = self.words.requests.last_mut() {
            context.worked |= self.effort.is_work();
            context.open = !closes;
        }
    }

    fn used(&mut self, call: &Call, output: &str) {
        let skills = &mut self.words.skills;
        if let Some(path) = skills::read_by(call) {
            let is_part = !call.arguments["offset"].is_null() || !call.arguments["limit"].is_null();
            match skills.iter_mut().find(|skill| skill.path == path && is_part) {
                Some(skill) if skill.text.contains(output) => {}
                Some(skill) => skill.text.extend(["\n", output]),
                None => self.load(Skill { path, text: output.into(), invoked: false }),
            }
        } else if call.changes_a_file() {
            // The agent is writing that skill, not following it.
            skills.retain(|skill| skill.invoked || Some(&*skill.path) != call.path());
        }
    }

    fn load(&mut self, mut skill: Skill) {
        let skills = &mut self.words.skills;
        if let Some(at) = skills.iter().position(|known| known.path == skill.path) {
            skill.invoked |= skills.remove(at).invoked;
        }
        skills.push(skill);
    }

    /// Within about `budget` bytes. Pins count towards it, but never give way.
    pub fn finish(self, budget: usize) -> Words {
        let mut words = self.words;
        let pinned: usize = words.pins.iter().map(|pin| marked_size(&pin.text)).sum();
        words.left_out |= fit::fit(&mut words.requests, &mut words.skills, budget - pinned.min(budget / 2));
        words
    }
}
