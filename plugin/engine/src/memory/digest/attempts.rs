//! The commands that were run, and the failures that nothing has answered yet.

use super::shell;
use crate::memory::excerpt::brief;
use crate::transcript::message::Call;
use crate::transcript::sent::Sent;
use serde::{Deserialize, Serialize};

const MAX_COMMANDS: usize = 15;
const MAX_ERRORS: usize = 5;
const ACTION_BYTES: usize = 200;
/// A failure is often fixed without a retry in the same words. So it is taken as dealt with at this age, in calls,
const MAX_AGE: u32 = 120;
/// or at this one, if files were changed meanwhile.
const MAX_AGE_IF_CHANGED: u32 = 40;
/// The agent's closing reply counts for this many calls.
pub const REPLY_AGE: u32 = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempt {
    pub action: String,
    pub outcome: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed_since: bool,
    age: u32,
    /// The steps that have not succeeded since. A stored attempt has only its `action` to go by.
    #[serde(skip)]
    unanswered: Vec<String>,
}

/// Newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    pub commands: Vec<Attempt>,
    pub errors: Vec<Attempt>,
}

/// A call in a few words.
pub fn action(call: &Call) -> String {
    match call.command() {
        Some(command) => {
            let script = command[..command.floor_char_boundary(8 * ACTION_BYTES)].replace("\\\n", " ");
            let lines = script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
            brief(&lines.collect::<Vec<_>>().join("; "), ACTION_BYTES)
        }
        None => brief(&format!("{} {}", call.name, call.path().unwrap_or_default()), ACTION_BYTES),
    }
}

fn note(list: &mut Vec<Attempt>, attempt: Attempt, most: usize) {
    list.retain(|other| other.action != attempt.action && other.unanswered != attempt.unanswered);
    list.insert(0, attempt);
    list.truncate(most);
}

impl Attempts {
    pub fn resume(&mut self) {
        for attempt in self.commands.iter_mut().chain(&mut self.errors) {
            attempt.unanswered = shell::steps(&attempt.action);
        }
    }

    pub fn keep_sent(&mut self, sent: &Sent) {
        for list in [&mut self.commands, &mut self.errors] {
            list.retain(|attempt| sent.shows(&attempt.action) && sent.shows(&attempt.outcome));
        }
    }

    /// `steps` are those of the call's command.
    pub fn ran(&mut self, call: &Call, mut steps: Vec<String>, output: &str, failed: bool) {
        steps.retain(|step| !shell::is_lookup(step));
        if steps.is_empty() {
            return;
        }
        // A pipe into `tail` hides the exit code.
        let is_piped = call.command().is_some_and(|command| command.contains(" | "));
        let complaint = (failed || is_piped).then(|| shell::complaint(output)).flatten();
        let said = brief(complaint.unwrap_or_else(|| shell::last_line(output)), 200);
        let interrupted = failed && output.trim_end().ends_with("Command aborted");
        let outcome = match (failed, complaint) {
            _ if interrupted => "interrupted".into(),
            (true, _) if said.is_empty() => "failed, with no output".into(),
            (true, _) => format!("failed: {said}"),
            (false, Some(_)) => format!("printed: {said}"),
            (false, None) if said.is_empty() => "ok".into(),
            (false, None) => format!("ok: {}", brief(&said, 100)),
        };
        let attempt = Attempt { action: action(call), outcome, unanswered: steps, ..Attempt::default() };
        if !failed && complaint.is_none() {
            self.succeeded(&attempt);
        } else if !interrupted && !said.is_empty() {
            note(&mut self.errors, attempt.clone(), MAX_ERRORS);
        }
        note(&mut self.commands, attempt, MAX_COMMANDS);
    }

    /// Any call but a command.
    pub fn called(&mut self, call: &Call, output: &str, failed: bool) {
        let action = action(call);
        let attempt = Attempt { unanswered: vec![action.clone()], action, ..Attempt::default() };
        if failed && !call.name.eq_ignore_ascii_case("read") {
            note(
                &mut self.errors,
                Attempt { outcome: format!("failed: {}", brief(output, 200)), ..attempt },
                MAX_ERRORS,
            );
        } else if !failed {
            self.succeeded(&attempt);
        }
        if let Some(path) = call.path().filter(|_| !failed && call.changes_a_file()) {
            self.errors.retain(|error| {
                error
                    .action
                    .split_once(' ')
                    .is_none_or(|(tool, rest)| !(rest == path && matches!(tool, "edit" | "write")))
            });
            self.errors.iter_mut().for_each(|error| error.changed_since = true);
        }
    }

    fn succeeded(&mut self, success: &Attempt) {
        for error in &mut self.errors {
            error.unanswered.retain(|step| !success.unanswered.contains(step));
        }
        let (answered, open) = std::mem::take(&mut self.errors)
            .into_iter()
            .partition::<Vec<_>, _>(|error| error.unanswered.is_empty() || error.action == success.action);
        self.errors = open;
        self.commands.retain(|command| !answered.iter().any(|error| error.action == command.action));
    }

    pub fn age(&mut self, calls: u32) {
        self.errors.retain_mut(|error| {
            error.age = error.age.saturating_add(calls);
            error.age < if error.changed_since { MAX_AGE_IF_CHANGED } else { MAX_AGE }
        });
    }
}
