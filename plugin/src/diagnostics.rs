//! The operation log. A row has only codes and numbers, so it cannot hold history, URLs or credentials.

use forefold_abi::events::Usage;
use forefold_engine::compact::{Prepared, ports::Progress};
use forefold_engine::prices;
use forefold_engine::reasons::{Code, Failure, Trigger};
use forefold_engine::route::Route;
use forefold_engine::settings::Settings;
use forefold_engine::text::fingerprint;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const MAX_LOG_BYTES: u64 = 1024 * 1024;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Cancelled,
    /// A result was made. The host may or may not have committed it.
    Prepared,
    /// A result was made by a lower rung.
    Fallback,
    Failure,
}

/// Which limit a `remote_timeout` ran into.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Stage,
    Total,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub operation: String,
    /// A one-way hash of the session's id.
    pub session: String,
    pub started_at: u64,
    pub trigger: Trigger,
    /// The last one tried.
    pub route: Option<Route>,
    pub outcome: Outcome,
    pub code: Option<Code>,
    pub status: Option<u16>,
    pub scope: Scope,
    pub folds: u32,
    pub attempts: u32,
    pub elapsed_ms: u64,
    pub stage_timeout_ms: u64,
    pub request_timeout_ms: u64,
    pub request_bytes: usize,
    pub response_bytes: usize,
    pub usage: Usage,
}

fn session_hash(session_id: &str) -> String {
    fingerprint(&[session_id])[..16].into()
}

fn log_path(agent_dir: &Path) -> PathBuf {
    agent_dir.join("forefold").join("operations.log")
}

impl Row {
    pub fn begin(session_id: &str, trigger: Trigger, settings: &Settings, now: u64) -> Self {
        Self {
            operation: uuid::Uuid::new_v4().to_string(),
            session: session_hash(session_id),
            started_at: now,
            trigger,
            stage_timeout_ms: settings.stage_timeout_ms,
            request_timeout_ms: settings.request_timeout_ms,
            ..Self::default()
        }
    }

    pub fn note(&mut self, progress: Progress) {
        match progress {
            Progress::Trying(route) => self.route = Some(route),
            Progress::Requesting => self.attempts += 1,
            Progress::Sent { bytes } => self.request_bytes += bytes,
            Progress::Received { bytes } => self.response_bytes += bytes,
            Progress::Spent(usage) => self.usage = prices::sum(self.usage, usage),
            Progress::Folded => self.folds += 1,
            Progress::OutOfTime => self.scope = Scope::Total,
            _ => {}
        }
    }

    pub fn finish(&mut self, result: &Result<Prepared, Failure>) {
        let (outcome, failure) = match result.as_ref().map(Prepared::failure) {
            Ok(None) => (Outcome::Prepared, None),
            Ok(failure) => (Outcome::Fallback, failure),
            Err(failure) => (Outcome::Failure, Some(*failure)),
        };
        (self.outcome, self.code, self.status) = (outcome, failure.map(|f| f.code), failure.and_then(|f| f.status));
    }
}

pub fn append(agent_dir: &Path, row: &Row) -> io::Result<()> {
    let path = &log_path(agent_dir);
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("not a regular file"));
    }
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.create(true).read(true).append(true).open(path)?;
    // The system drops the lock with its holder, so none is ever stale.
    file.try_lock()?;
    let line = serde_json::to_string(row)? + "\n";
    if file.metadata()?.len() + line.len() as u64 > MAX_LOG_BYTES {
        fs::rename(path, path.with_extension("log.1"))?;
        file = options.open(path)?;
    }
    file.write_all(line.as_bytes())
}

/// A session's most recent operation.
pub fn last(agent_dir: &Path, session_id: &str) -> Option<Row> {
    let (log, session) = (fs::read_to_string(log_path(agent_dir)).ok()?, session_hash(session_id));
    log.lines().rev().filter_map(|line| serde_json::from_str::<Row>(line).ok()).find(|row| row.session == session)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn the_log_is_private_bounded_and_never_follows_a_link() {
        let dir = tempfile::tempdir().unwrap();
        let path = log_path(dir.path());
        (0..6000).for_each(|_| append(dir.path(), &Row::default()).unwrap());
        let files: Vec<_> =
            fs::read_dir(path.parent().unwrap()).unwrap().map(|file| file.unwrap().metadata().unwrap()).collect();
        assert_eq!(files.len(), 2);
        assert!(files.iter().all(|file| file.len() <= MAX_LOG_BYTES && file.permissions().mode() & 0o077 == 0));
        fs::remove_file(&path).and_then(|()| symlink(path.with_extension("log.1"), &path)).unwrap();
        assert!(append(dir.path(), &Row::default()).is_err());
    }
}
