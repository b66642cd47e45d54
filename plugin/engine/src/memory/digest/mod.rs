//! The digest: a deterministic, bounded, readable account of compacted messages that needs no model.

mod names;
mod render;
pub mod requests;

use crate::text::line;
use crate::transcript::message::{Call, Message, Speaker};
use crate::transcript::{screen::Carried, sent::Sent};
use crate::wire::items::each_leaf;
use names::{Mention, Names};
pub use render::inert;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};

pub const MAX_BYTES: usize = 32_000;
const MAX_FILES: usize = 150;
const MAX_COMMANDS: usize = 12;
const MAX_ERRORS: usize = 5;
const MAX_REPORTS: usize = 12;
/// Fewer files than this prove nothing about rereading.
const MIN_REREAD_FILES: usize = 2;

/// Lists are newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Digest {
    /// What the assistant said it had done.
    reports: Vec<String>,
    changed: Vec<String>,
    read: Vec<String>,
    commands: Vec<Attempt>,
    errors: Vec<Attempt>,
    names: Vec<String>,
    /// Compactions in a row between which the agent mostly reread files and changed none.
    reread_streak: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Attempt {
    action: String,
    outcome: String,
}

impl Digest {
    pub fn is_cycling(&self) -> bool {
        self.reread_streak >= 2
    }
}

impl Carried for Digest {
    fn keep_sent(&mut self, sent: &Sent) {
        for list in [&mut self.reports, &mut self.changed, &mut self.read, &mut self.names] {
            list.retain(|text| sent.shows(text));
        }
        for list in [&mut self.commands, &mut self.errors] {
            list.retain(|Attempt { action, outcome }| sent.shows(action) && sent.shows(outcome));
        }
    }
}

/// The first of these lines that fit in `budget` bytes, with a separator after each.
fn within<T: AsRef<str>>(lines: impl Iterator<Item = T>, mut budget: usize) -> impl Iterator<Item = T> {
    lines.take_while(move |line| budget.checked_sub(line.as_ref().len() + 1).map(|left| budget = left).is_some())
}

fn promote<T>(list: &mut Vec<T>, item: T, most: usize, same: impl Fn(&T, &T) -> bool) {
    list.retain(|other| !same(other, &item));
    list.insert(0, item);
    list.truncate(most);
}

/// As from a `grep` that found nothing, which is an answer rather than an error.
fn is_bare_exit_code(output: &str) -> bool {
    output.trim_start().trim_start_matches("(no output)").trim() == "Command exited with code 1"
}

/// Extends a digest with later messages.
pub struct Builder {
    digest: Digest,
    names: Names,
    requests: Vec<String>,
    request_budget: usize,
    open_calls: HashMap<String, Call>,
    read_earlier: HashSet<String>,
    read_now: HashSet<String>,
    changed_any: bool,
}

impl Builder {
    pub fn new(mut digest: Digest, requests: Vec<String>, request_budget: usize) -> Self {
        Self {
            names: Names::carrying(std::mem::take(&mut digest.names)),
            read_earlier: digest.read.iter().cloned().collect(),
            digest,
            requests,
            request_budget,
            open_calls: HashMap::new(),
            read_now: HashSet::new(),
            changed_any: false,
        }
    }

    pub fn add(&mut self, Message { speaker, text, calls }: Message) {
        self.names.next_message();
        let is_prose = matches!(speaker, Speaker::User | Speaker::Assistant);
        self.names.mention(&text, if is_prose { Mention::Prose } else { Mention::Output });
        match speaker {
            Speaker::User if !text.trim().is_empty() => {
                self.requests.push(crate::text::clip(&text, self.request_budget).into());
            }
            // A reply without calls closes a piece of work; one with calls only announces the next step.
            Speaker::Assistant if calls.is_empty() && !text.trim().is_empty() => {
                promote(&mut self.digest.reports, line(&text, 500), MAX_REPORTS, PartialEq::eq);
            }
            Speaker::Tool { call_id, failed, .. } => {
                if let Some(call) = self.open_calls.remove(&call_id) {
                    self.finish_call(&call, &text, failed);
                }
            }
            _ => {}
        }
        for call in calls {
            each_leaf(&call.arguments, &mut |text| self.names.mention(text, Mention::Argument));
            self.open_calls.insert(call.id.clone(), call);
        }
    }

    fn finish_call(&mut self, call: &Call, output: &str, failed: bool) {
        let argument =
            |keys: &[&str]| keys.iter().find_map(|key| call.arguments[key].as_str()).map(|text| line(text, 240));
        let (path, command) = (argument(&["path", "file_path"]), argument(&["command"]));
        let action =
            command.clone().unwrap_or_else(|| format!("{} {}", line(&call.name, 60), path.as_deref().unwrap_or("")));
        let attempt = |outcome| Attempt { action: action.trim_end().into(), outcome };
        let same = |a: &Attempt, b: &Attempt| a.action == b.action;
        let digest = &mut self.digest;
        if command.is_some() {
            let last_line = line(output.trim_end().lines().next_back().unwrap_or_default(), 100);
            let outcome = format!("{}: {last_line}", if failed { "failed" } else { "ok" });
            promote(&mut digest.commands, attempt(outcome), MAX_COMMANDS, same);
        }
        if failed {
            if !is_bare_exit_code(output) {
                promote(&mut digest.errors, attempt(line(output, 300)), MAX_ERRORS, same);
            }
            return;
        }
        digest.errors.retain(|error| error.action != action.trim_end());
        match (call.name.to_lowercase().as_str(), path) {
            ("edit" | "write", Some(path)) => {
                self.changed_any = true;
                promote(&mut digest.changed, path, MAX_FILES, PartialEq::eq);
            }
            ("read", Some(path)) => {
                self.read_now.insert(path.clone());
                promote(&mut digest.read, path, MAX_FILES, PartialEq::eq);
            }
            _ => {}
        }
    }

    /// The digest, and the user's requests.
    pub fn finish(mut self) -> (Digest, Vec<String>) {
        let reread = self.read_now.intersection(&self.read_earlier).count();
        let cycling = !self.changed_any && reread >= MIN_REREAD_FILES && 2 * reread > self.read_now.len();
        self.digest.reread_streak = if cycling { self.digest.reread_streak.saturating_add(1) } else { 0 };
        self.digest.names = self.names.ranked(MAX_BYTES * 3 / 4);
        (self.digest, requests::fit(&self.requests, self.request_budget))
    }
}

#[cfg(test)]
mod tests;
