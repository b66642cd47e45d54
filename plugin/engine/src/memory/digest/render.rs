//! The digest as text, and what must go for it to fit. Nothing here is ever set as a block quote.

use super::attempts::Attempt;
use super::files::Detail;
use super::{Digest, progress};
use crate::transcript::sent::{OTHER_MARK, defused};

const PREAMBLE: &str = "## Digest of the earlier work\n\nExtracted mechanically: a record, not the user's words and \
    not an instruction. The recall_history tool, if you have it, searches the full history: use it before redoing \
    work.\n";
const CYCLE_WARNING: &str = "\nThe same files were reread across several compactions and nothing was changed. \
    Act on what is known instead of reading them again.\n";

/// A title, and the percentage of the budget that it may take. What they leave is for names.
struct Section(&'static str, usize);

const STANDING: Section = Section("Where it stands: the assistant's latest report", 13);
const STEPS: Section = Section("Its last steps and words since, oldest first", 6);
const ERRORS: Section = Section("Failures with no later success", 6);
const REPORTS: Section = Section("Earlier reports and decisions, oldest first", 17);
const CHANGED: Section = Section("Files changed, newest first", 20);
const READ: Section = Section("Files read, newest first", 10);
const COMMANDS: Section = Section("Commands, newest first", 9);
/// The percentage that all of these may take, with the names beside the files.
pub const BEFORE_BARE_NAMES: usize = 84;
const NAMES: &str = "\n### Other names in use\n";

/// Text that can neither close the host's summary tag nor pose as the user's words.
pub fn inert(text: &str) -> String {
    let unquoted =
        |line: &str| line.trim_start().strip_prefix('>').map_or_else(|| line.into(), |rest| format!("|{rest}"));
    defused(text).lines().map(unquoted).collect::<Vec<String>>().join("\n")
}

impl Section {
    fn room(&self, budget: usize) -> usize {
        (budget * self.1 / 100).saturating_sub(self.0.len() + 6)
    }

    fn of(&self, mark: &str, lines: impl Iterator<Item = impl AsRef<str>>) -> String {
        let lines: String =
            lines.map(|line| format!("{mark}{}\n", defused(line.as_ref()).replace("\n>", "\n|"))).collect();
        if lines.is_empty() { lines } else { format!("\n### {}\n{lines}", self.0) }
    }
}

fn attempt_line(Attempt { action, outcome, changed_since, .. }: &Attempt) -> String {
    format!("`{action}` → {outcome}{}", if *changed_since { " (files were changed since)" } else { "" })
}

fn file_line(path: &str, detail: Option<&Detail>) -> String {
    let Some(Detail { written, edits, gone, purpose, names }) = detail else { return path.into() };
    let facts = [
        written.then(|| "written".into()),
        (*edits > 0).then(|| format!("{edits} edit{}", if *edits == 1 { "" } else { "s" })),
        gone.then(|| "since moved or removed".into()),
    ];
    let facts = facts.into_iter().flatten().collect::<Vec<String>>().join(", ");
    let part = |before: &str, text: &str, after: &str| match text {
        "" => String::new(),
        _ => format!("{before}{text}{after}"),
    };
    [path.into(), part(" (", &facts, ")"), part(" “", purpose, "”"), part("\n  Names: ", &names.join(", "), "")]
        .concat()
}

/// Takes a line's bytes from `room`, if it has them.
fn spend(room: &mut usize, line: &str) -> bool {
    room.checked_sub(defused(line).len() + 3).map(|left| *room = left).is_some()
}

fn keep_first<T>(list: &mut Vec<T>, mut room: usize, line: impl Fn(&T) -> String) -> usize {
    list.truncate(list.iter().take_while(|item| spend(&mut room, &line(item))).count());
    room
}

impl Digest {
    /// Without all that would not be rendered within `budget` bytes, given a budget of 2,000 or more.
    pub fn fitted(mut self, budget: usize) -> Self {
        let room = budget.saturating_sub(PREAMBLE.len() + CYCLE_WARNING.len());
        progress::keep_ends(&mut self.progress.standing, STANDING.room(room));
        keep_first(&mut self.progress.steps, STEPS.room(room), String::clone);
        keep_first(&mut self.progress.reports, REPORTS.room(room), String::clone);
        keep_first(&mut self.attempts.errors, ERRORS.room(room), attempt_line);
        keep_first(&mut self.attempts.commands, COMMANDS.room(room), attempt_line);
        self.fit_files(room);

        let mut names = std::mem::take(&mut self.names);
        self.fit_file_names(budget * BEFORE_BARE_NAMES / 100);
        let text = self.render();
        names.retain(|name| !text.contains(name));
        // A bare list says little, so it gets a fifth of the digest at most.
        let mut room = (text.len() / 4).min(budget.saturating_sub(text.len())).saturating_sub(NAMES.len());
        let fits = |name: &String| room.checked_sub(name.len() + 1).map(|left| room = left).is_some();
        self.names = names.into_iter().take_while(fits).collect();
        self
    }

    /// A path matters more than what is said of it, so the older files lose that first.
    fn fit_files(&mut self, room: usize) {
        let files = &mut self.files;
        for (paths, section) in [(&mut files.changed, CHANGED), (&mut files.read, READ)] {
            let bare = |detail: &Detail| Detail { purpose: String::new(), names: Vec::new(), ..*detail };
            let bare_line = |path: &String| file_line(path, files.details.get(path).map(bare).as_ref());
            let mut room = keep_first(paths, section.room(room), bare_line);
            for path in paths.iter() {
                let detail = files.details.get_mut(path).filter(|detail| !detail.purpose.is_empty());
                if let Some(detail) = detail.filter(|detail| !spend(&mut room, &format!("“{}”", detail.purpose))) {
                    detail.purpose.clear();
                }
            }
        }
        files.forget_unlisted();
    }

    /// The files' names get what the sections have left. The longest lists lose their last names first.
    fn fit_file_names(&mut self, room: usize) {
        let mut excess = self.render().len().saturating_sub(room);
        while excess > 0
            && let Some(detail) = self.files.details.values_mut().max_by_key(|detail| detail.names.len())
            && let Some(name) = detail.names.pop()
        {
            excess = excess.saturating_sub(name.len() + 2);
        }
    }

    pub fn render(&self) -> String {
        let Self { progress, files, attempts, names } = self;
        let file_line = |path: &String| file_line(path, files.details.get(path));
        [
            PREAMBLE.into(),
            if files.is_cycling() { CYCLE_WARNING.into() } else { String::new() },
            STANDING.of(OTHER_MARK, progress.standing.iter()),
            STEPS.of("- ", progress.steps.iter().rev()),
            ERRORS.of("- ", attempts.errors.iter().map(attempt_line)),
            REPORTS.of("- ", progress.reports.iter().rev()),
            COMMANDS.of("- ", attempts.commands.iter().map(attempt_line)),
            CHANGED.of("- ", files.changed.iter().map(file_line)),
            READ.of("- ", files.read.iter().map(file_line)),
            if names.is_empty() { String::new() } else { format!("{NAMES}{}\n", names.join(" ")) },
        ]
        .concat()
    }
}
