//! The digest: a deterministic, bounded, readable account of compacted work that needs no model.

mod attempts;
mod files;
mod names;
mod progress;
mod render;
mod shell;

use super::effort::Effort;
use super::excerpt::brief;
use crate::transcript::message::{Call, Message, Speaker};
use crate::transcript::{screen::Carried, sent::Sent};
use crate::wire::items::each_leaf;
use attempts::Attempts;
use files::Files;
use foldhash::HashSet;
use names::{Home, Mention, Names};
use progress::Progress;
pub use render::inert;
use serde::{Deserialize, Serialize};

pub const MAX_BYTES: usize = 32_000;
const MAX_PATH_BYTES: usize = 240;
const PURPOSE_BYTES: usize = 140;
const MAX_NAMES: usize = 700;
const NAMES_PER_FILE: usize = 70;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    #[serde(flatten)]
    progress: Progress,
    #[serde(flatten)]
    files: Files,
    #[serde(flatten)]
    attempts: Attempts,
    /// Those that belong to no listed file, best first.
    names: Vec<String>,
}

impl Digest {
    pub fn is_cycling(&self) -> bool {
        self.files.is_cycling()
    }

    pub fn closing_reply(&self) -> String {
        self.progress.closing_reply()
    }
}

impl Carried for Digest {
    fn keep_sent(&mut self, sent: &Sent) {
        self.progress.keep_sent(sent);
        self.files.keep_sent(sent);
        self.attempts.keep_sent(sent);
        self.names.retain(|name| sent.shows(name));
    }
}

fn home_of(call: &Call) -> Option<Home> {
    let path = call.path().filter(|_| call.changes_a_file() || call.name.eq_ignore_ascii_case("read"))?;
    Some(Home { path: brief(path, MAX_PATH_BYTES).into(), changed: call.changes_a_file() })
}

/// Extends a digest with later messages.
pub struct Builder {
    digest: Digest,
    names: Names,
    /// Since the last closing reply.
    effort: Effort,
    /// What the assistant said beside its latest calls.
    purpose: String,
    read_earlier: HashSet<String>,
    read_now: HashSet<String>,
    changed_any: bool,
}

impl Builder {
    pub fn new(mut digest: Digest) -> Self {
        let mut names = Names::default();
        names.carry(std::mem::take(&mut digest.names), None);
        for (path, detail) in &mut digest.files.details {
            let home = Home { path: path.as_str().into(), changed: digest.files.changed.contains(path) };
            names.carry(std::mem::take(&mut detail.names), Some(home));
        }
        digest.attempts.resume();
        Self {
            read_earlier: digest.files.paths().cloned().collect(),
            digest,
            names,
            effort: Effort::default(),
            purpose: String::new(),
            read_now: HashSet::default(),
            changed_any: false,
        }
    }

    /// `call` is the one that the message is the result of.
    pub fn add(&mut self, Message { speaker, text, calls, .. }: &Message, call: Option<&Call>) {
        self.names.next_message();
        let home = call.and_then(home_of);
        let is_prose = matches!(speaker, Speaker::User | Speaker::Assistant);
        self.names.mention(text, if is_prose { Mention::Prose } else { Mention::Output }, home.as_ref());
        match (speaker, call) {
            (Speaker::User, _) => self.digest.progress.closed = false,
            (Speaker::Assistant, _) if !calls.is_empty() => self.acted(text, calls),
            (Speaker::Assistant, _) if !text.trim().is_empty() => {
                self.digest.progress.reply(text, std::mem::take(&mut self.effort).is_work());
                self.digest.progress.closed = true;
                self.digest.attempts.age(attempts::REPLY_AGE);
            }
            (Speaker::Tool { failed, .. }, Some(call)) => self.finished(call, home, text, *failed),
            _ => {}
        }
    }

    fn acted(&mut self, remark: &str, calls: &[Call]) {
        self.effort.add(calls);
        self.digest.progress.closed = false;
        self.digest.progress.remark(remark);
        // The last sentence is the one that leads up to the call.
        let last_line = remark.trim_end().lines().next_back().unwrap_or_default();
        let after_stop = |(at, _): (usize, &str)| &last_line[at + 2..];
        let stops =
            [". ", "! "].map(|stop| last_line.rmatch_indices(stop).map(after_stop).find(|rest| rest.len() > 30));
        let lead_in = stops.into_iter().flatten().min_by_key(|rest| rest.len()).unwrap_or(last_line);
        self.purpose = brief(lead_in.trim_end_matches(':'), PURPOSE_BYTES);
        for call in calls {
            let home = home_of(call);
            each_leaf(&call.arguments, &mut |text| self.names.mention(text, Mention::Argument, home.as_ref()));
        }
    }

    fn finished(&mut self, call: &Call, home: Option<Home>, output: &str, failed: bool) {
        let Digest { progress, files, attempts, .. } = &mut self.digest;
        attempts.age(1);
        let step = format!("Called `{}`{}", attempts::action(call), if failed { ", which failed" } else { "" });
        if progress.steps.first() != Some(&step) {
            progress.step(step);
        }
        if let Some(command) = call.command() {
            let steps = shell::steps(command);
            steps
                .iter()
                .filter(|_| !failed)
                .flat_map(|step| shell::removed_by(step))
                .for_each(|path| files.remove(path));
            return attempts.ran(call, steps, output, failed);
        }
        attempts.called(call, output, failed);
        let Some(Home { path, changed }) = home.filter(|_| !failed) else { return };
        let detail = files.touch(&path, changed);
        if !changed {
            self.read_now.insert(path.to_string());
            return;
        }
        self.changed_any = true;
        match call.name.eq_ignore_ascii_case("write") {
            true => (detail.written, detail.edits) = (true, 0),
            false => detail.edits = detail.edits.saturating_add(1),
        }
        if !self.purpose.is_empty() {
            detail.purpose.clone_from(&self.purpose);
        }
    }

    pub fn finish(self, budget: usize) -> Digest {
        let mut digest = self.digest;
        digest.files.count_rereading(&self.read_earlier, &self.read_now, self.changed_any);
        let text = digest.clone().fitted(budget).render();
        let mut room = (budget * render::BEFORE_BARE_NAMES / 100).saturating_sub(text.len());
        for (name, home) in self.names.ranked(MAX_NAMES).filter(|(name, _)| !text.contains(name)) {
            let detail = home.and_then(|home| digest.files.details.get_mut(&*home.path));
            match detail.filter(|detail| detail.names.len() < NAMES_PER_FILE && name.len() + 2 <= room) {
                Some(detail) => {
                    room -= name.len() + 2;
                    detail.names.push(name);
                }
                None => digest.names.push(name),
            }
        }
        digest.fitted(budget)
    }
}
