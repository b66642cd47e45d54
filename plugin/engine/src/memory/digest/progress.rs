//! Where the work stands, and how it got there, in the assistant's own words.

use crate::memory::excerpt::brief;
use crate::transcript::sent::Sent;
use serde::{Deserialize, Serialize};

const MAX_REPORTS: usize = 40;
const MAX_STEPS: usize = 8;
const GIST_BYTES: usize = 360;
const STANDING_BYTES: usize = 2600;
/// A reply this long is an analysis or a plan, even if no work came before it.
const SUBSTANTIAL_BYTES: usize = 600;
/// A remark beside a call that is this long tends to give a reason or a decision.
const REASONED_BYTES: usize = 110;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    /// The lines of the latest report.
    pub standing: Vec<String>,
    /// What was said and called since that, newest first.
    pub steps: Vec<String>,
    /// Earlier reports and decisions, newest first, on one line each.
    pub reports: Vec<String>,
    /// The assistant had the last word, and waits for the user.
    pub closed: bool,
    /// How many of `reports` are newer than `standing`.
    newer: usize,
}

fn prose_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split("```").step_by(2).flat_map(str::lines).filter(|line| line.contains(char::is_alphanumeric))
}

fn gist<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let plain = |line: &str| match line.trim_start().strip_prefix('#') {
        Some(heading) => format!("{}:", heading.trim_start_matches('#').trim_end_matches(':')),
        None => line.replace("**", ""),
    };
    brief(&lines.take(40).map(plain).collect::<Vec<_>>().join(" "), GIST_BYTES)
}

/// Leaves out the middle, since a report tends to end with what comes next.
pub fn keep_ends(lines: &mut Vec<String>, budget: usize) {
    const GAP: &str = "[…]";
    let size = |line: &String| line.len() + 3;
    if lines.iter().map(size).sum::<usize>() <= budget {
        return;
    }
    let fitting = |lines: &mut dyn Iterator<Item = &String>, mut room: usize| {
        lines.take_while(|line| room.checked_sub(size(line)).map(|left| room = left).is_some()).count()
    };
    let half = budget.saturating_sub(GAP.len() + 3) / 2;
    let (head, tail) = (fitting(&mut lines.iter(), half), fitting(&mut lines.iter().rev(), half));
    let opening = (head == 0 && half > 20).then(|| brief(&lines[0], half - 6));
    lines.splice(head..lines.len() - tail, opening.into_iter().chain([GAP.into()]));
}

impl Progress {
    pub fn keep_sent(&mut self, sent: &Sent) {
        for list in [&mut self.standing, &mut self.steps, &mut self.reports] {
            list.retain(|line| sent.shows(line));
        }
    }

    /// The reply that the user has yet to answer, if there is one.
    pub fn closing_reply(&self) -> String {
        match self.steps.first() {
            _ if !self.closed => String::new(),
            Some(reply) => reply.clone(),
            None => self.standing.join("\n"),
        }
    }

    pub fn step(&mut self, step: String) {
        self.steps.insert(0, step);
        self.steps.truncate(MAX_STEPS);
    }

    fn report(&mut self, at: usize, report: String) {
        if !report.is_empty() && !self.reports.contains(&report) {
            self.reports.insert(at.min(self.reports.len()), report);
            self.reports.truncate(MAX_REPORTS);
            self.newer = self.newer.saturating_add(1);
        }
    }

    /// Text beside a call.
    pub fn remark(&mut self, text: &str) {
        let remark = gist(prose_lines(text));
        // One that ends with a colon only announces the call.
        if remark.len() >= REASONED_BYTES && !text.trim_end().ends_with(':') {
            self.report(0, remark.clone());
        }
        if !remark.is_empty() {
            self.step(remark);
        }
    }

    /// A reply without calls. One that follows no work and says little is small talk, and replaces no report.
    pub fn reply(&mut self, text: &str, after_work: bool) {
        if !after_work && text.len() < SUBSTANTIAL_BYTES && !self.standing.is_empty() {
            return self.step(brief(text, SUBSTANTIAL_BYTES));
        }
        let line = |line: &str| {
            let indent = line.len() - line.trim_start_matches(' ').len();
            " ".repeat(indent.min(8)) + &brief(line, 600)
        };
        let mut lines: Vec<_> = match text.len() > STANDING_BYTES {
            true => prose_lines(text).map(line).collect(),
            false => text.lines().filter(|line| !line.trim().is_empty()).map(line).collect(),
        };
        keep_ends(&mut lines, STANDING_BYTES);
        let earlier = std::mem::replace(&mut self.standing, lines);
        if earlier != self.standing {
            self.report(self.newer, gist(prose_lines(&earlier.join("\n"))));
        }
        self.newer = 0;
        self.steps.clear();
    }
}
