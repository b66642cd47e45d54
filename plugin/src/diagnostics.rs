//! The operation log. A row has only codes and numbers, so it cannot hold history, URLs or credentials.

use crate::remote::assemble::Prepared;
use crate::remote::failure::{Code, Failure};
use crate::remote::routes::Route;
use crate::session::Cx;
use crate::settings::{REQUEST_TIMEOUT_MS, STAGE_TIMEOUT_MS};
use crate::text::fingerprint;
use forefold_abi::events::Usage;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_LOG_BYTES: u64 = 1024 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    #[default]
    Ahead,
    Manual,
    Threshold,
    Overflow,
    Recovery,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
#[derive(Clone, Copy, Default, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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

/// Writes its row when dropped, so that a cancelled operation leaves one too.
pub struct Record<'a> {
    cx: &'a Cx<'a>,
    row: Arc<Mutex<Row>>,
}

fn session_hash(cx: &Cx) -> String {
    fingerprint(&[&cx.facts.id])[..16].into()
}

fn log_path(cx: &Cx) -> Option<PathBuf> {
    Some(cx.agent_dir()?.join("forefold").join("operations.log"))
}

impl<'a> Record<'a> {
    pub fn begin(cx: &'a Cx<'a>, trigger: Trigger) -> Self {
        let row = Row {
            operation: uuid::Uuid::new_v4().to_string(),
            session: session_hash(cx),
            started_at: cx.now(),
            trigger,
            stage_timeout_ms: cx.settings().number(&STAGE_TIMEOUT_MS),
            request_timeout_ms: cx.settings().number(&REQUEST_TIMEOUT_MS),
            ..Row::default()
        };
        Self { cx, row: Arc::new(row.into()) }
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Row) -> T) -> T {
        change(&mut self.row.lock())
    }

    pub fn response_counter(&self) -> impl FnMut(usize) + Send + 'static {
        let row = self.row.clone();
        move |bytes| row.lock().response_bytes += bytes
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.cx.now() - self.row.lock().started_at
    }

    pub fn finish(&self, result: &Result<Prepared, Failure>) {
        let (outcome, failure) = match result {
            Ok(Prepared { failure: None, .. }) => (Outcome::Prepared, None),
            Ok(prepared) => (Outcome::Fallback, prepared.failure),
            Err(failure) => (Outcome::Failure, Some(*failure)),
        };
        let row = &mut *self.row.lock();
        (row.outcome, row.code, row.status) = (outcome, failure.map(|f| f.code), failure.and_then(|f| f.status));
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let elapsed_ms = self.elapsed_ms();
        let row = Row { elapsed_ms, ..self.row.lock().clone() };
        // A log that cannot be written must not cost a compaction.
        log_path(self.cx).and_then(|path| append(&path, &row).ok());
        self.cx.state().last_operation = Some(row);
    }
}

fn append(path: &Path, row: &Row) -> io::Result<()> {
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

/// This session's most recent operation, even from before a restart.
pub fn last(cx: &Cx) -> Option<Row> {
    let logged = || {
        let (log, session) = (fs::read_to_string(log_path(cx)?).ok()?, session_hash(cx));
        log.lines().rev().filter_map(|line| serde_json::from_str::<Row>(line).ok()).find(|row| row.session == session)
    };
    let remembered = cx.state().last_operation.clone();
    remembered.or_else(logged)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::os::unix::fs::{PermissionsExt, symlink};

    #[test]
    fn the_log_is_private_bounded_and_never_follows_a_link() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("operations.log");
        (0..6000).for_each(|_| append(&path, &Row::default()).unwrap());
        let files: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().metadata().unwrap()).collect();
        assert_eq!(files.len(), 2);
        assert!(files.iter().all(|file| file.len() <= MAX_LOG_BYTES && file.permissions().mode() & 0o077 == 0));
        symlink(&path, dir.path().join("link")).unwrap();
        assert!(append(&dir.path().join("link"), &Row::default()).is_err());
    }
}
