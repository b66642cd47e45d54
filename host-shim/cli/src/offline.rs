//! A host with a session file and no provider: it holds a branch and answers what is asked about it.

use crate::warn;
use anyhow::{Context, Result};
use foldhash::HashSet;
use forefold_abi::asks::{Ask, Level, Outcome};
use forefold_abi::entries::{Outline, Size};
use forefold_abi::events::{Boundary, Compaction, Event, Facts, Input, Mode, Reason, Verdict};
use forefold_abi::json::Loose;
use forefold_host::session_file::SessionFile;
use forefold_host::{Outlines, Plugins};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json, value::RawValue};
use std::io;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct SessionOptions {
    /// A Pi session file
    pub session: PathBuf,
    /// The model's context window; a small one gets a shorter digest
    #[arg(long, value_name = "TOKENS", default_value_t = 200_000, value_parser = clap::value_parser!(u32).range(1000..))]
    pub window: u32,
    /// About how many tokens to keep verbatim, as Pi's keepRecentTokens
    #[arg(long, value_name = "TOKENS", default_value_t = 20_000)]
    pub keep: u32,
}

/// Drawn only on a terminal.
pub fn progress(what: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%").expect("the template is valid");
    ProgressBar::new(total).with_style(style).with_message(what).with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn open(path: &Path) -> Result<SessionFile> {
    let bar = progress("Reading", path.metadata().map_or(0, |found| found.len()));
    let session = SessionFile::open(path, |read| bar.set_position(read));
    drop(bar);
    let session = session.with_context(|| format!("cannot read {}", path.display()))?;
    session.problems.iter().for_each(|problem| warn(problem));
    Ok(session)
}

pub struct Offline<'a> {
    plugins: &'a Plugins,
    file: &'a SessionFile,
    pub facts: Facts,
    pub branch: Outlines,
    /// The latest compaction made here. No earlier one is ever asked for.
    made: Option<(String, Value)>,
    warned: HashSet<String>,
    /// What the modules have had done since these were last taken.
    pub prepared: bool,
    pub committed: Option<Compaction>,
    pub wake_at: Option<u64>,
    pub failed: bool,
    /// Why an entry that was asked for could not be given.
    pub refusal: Option<io::Error>,
}

impl<'a> Offline<'a> {
    pub fn new(plugins: &'a Plugins, file: &'a SessionFile, options: &SessionOptions) -> Result<Self> {
        let mut facts = Facts { id: file.header.text("id").into(), mode: Mode::Offline, ..Facts::default() };
        let chosen = file.last(&["model_change", "assistant"])?;
        let (provider, id) = match chosen.get("message") {
            Some(reply) => (reply.text("provider"), reply.text("model")),
            None => (chosen.text("provider"), chosen.text("modelId")),
        };
        (facts.model.provider, facts.model.id) = (provider.into(), id.into());
        facts.model.context_window = options.window.into();
        facts.settings = json!({ "compaction": { "keepRecentTokens": options.keep } });
        facts.thinking_level = file.last(&["thinking_level_change"])?["thinkingLevel"].as_str().map(Into::into);
        Ok(Self {
            plugins,
            file,
            facts,
            branch: Outlines::default(),
            made: None,
            warned: HashSet::default(),
            prepared: false,
            committed: None,
            wake_at: None,
            failed: false,
            refusal: None,
        })
    }

    pub fn append(&mut self, entry: Outline) {
        if entry.kind == "compaction" {
            self.facts.compaction = Some(Boundary { entry_id: entry.id.to_string(), ..Boundary::default() });
        }
        self.branch.append(entry);
    }

    /// Runs the chain for one event.
    pub fn emit(&mut self, event: Event) -> Value {
        let input = Input { event, session: std::mem::take(&mut self.facts) };
        let run = self.plugins.start(input.to_json()).expect("the input is an event");
        self.facts = input.session;
        let answer = |ask: &RawValue| {
            Ask::from_json(ask.get().as_bytes()).ok().and_then(|ask| self.answer(ask)).unwrap_or(b"null".into())
        };
        let mut failures = Vec::new();
        let result = run.finish(answer, |line| failures.push(line));
        failures.iter().for_each(|line| warn(line));
        self.failed |= !failures.is_empty();
        result
    }

    /// Runs the `session_before_compact` chain.
    pub fn compact(&mut self, reason: Reason, tokens: Option<u64>, commit: bool) -> Outcome {
        let verdict = self.emit(Event::SessionBeforeCompact { reason, focus: None, tokens, edits: None });
        match serde_json::from_value(verdict) {
            Ok(Verdict { compaction: Some(compaction), .. }) => {
                if commit {
                    self.commit(compaction);
                }
                Outcome::Compaction
            }
            Ok(_) => Outcome::Cancel,
            Err(_) => Outcome::Undefined,
        }
    }

    fn commit(&mut self, compaction: Compaction) {
        let id = format!("made-{}", self.branch.count());
        let size = Size { bytes: compaction.summary.len() as u32, images: 0 };
        let target = Some(compaction.first_kept_entry_id.as_ref().unwrap_or(&id).into());
        self.append(Outline { id: (&id).into(), parent_id: None, kind: "compaction".into(), size, target });
        if let Some(boundary) = &mut self.facts.compaction {
            boundary.checkpoint_id = compaction.details["id"].as_str().map(Into::into);
        }
        self.made =
            Some((id, json!({ "type": "compaction", "summary": compaction.summary, "details": compaction.details })));
        self.committed = Some(compaction);
    }

    fn answer(&mut self, ask: Ask) -> Option<Vec<u8>> {
        match ask {
            Ask::Outline { leaf, until, limit } => {
                return self.branch.page(leaf.as_deref(), until.as_deref(), limit).map(Into::into);
            }
            Ask::Entries { ids, verbatim } => {
                let entry = |id: &String| match &self.made {
                    Some((made, entry)) if made == id => Ok(entry.to_string().into_bytes()),
                    // Only a new session needs an entry verbatim.
                    _ if verbatim => self.file.check_resumable(id).and_then(|()| self.file.entry_json(id)),
                    _ => self.file.entry_json(id),
                };
                let entries: io::Result<Vec<_>> = ids.iter().map(entry).collect();
                let entries = entries.map_err(|error| self.refusal = Some(error)).ok()?;
                return Some([b"[", entries.join(&b',').as_slice(), b"]"].concat());
            }
            Ask::Compact { commit } => return serde_json::to_vec(&self.compact(Reason::Boundary, None, commit)).ok(),
            Ask::Prepare => drop(self.emit(Event::Prepare)),
            Ask::Wake { after_ms } => self.wake_at = Some(self.facts.now + after_ms),
            // A module shows a status while it works.
            Ask::Status { text: Some(_), .. } => self.prepared = true,
            Ask::Notify { level: Level::Warning, text }
                if self.refusal.is_none() && self.warned.insert(text.clone()) =>
            {
                warn(text.trim_start_matches("Forefold: "))
            }
            _ => {}
        }
        None
    }
}
