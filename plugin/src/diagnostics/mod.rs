//! The operation log: one row for each operation, however it ends.

mod private_file;
mod row;

pub use row::{Outcome, Row};

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

const MAX_LOG_BYTES: u64 = 1024 * 1024;

fn log_path(agent_dir: &Path) -> PathBuf {
    agent_dir.join("forefold").join("operations.log")
}

fn running_dir(agent_dir: &Path) -> PathBuf {
    agent_dir.join("forefold").join("running")
}

fn open_log(agent_dir: &Path) -> io::Result<File> {
    private_file::open(&log_path(agent_dir), File::options().create(true).read(true).append(true))
}

pub fn append(agent_dir: &Path, row: &Row) -> io::Result<()> {
    let mut file = open_log(agent_dir)?;
    // The system drops the lock with its holder, so none is ever stale.
    file.try_lock()?;
    let line = serde_json::to_string(row)? + "\n";
    if file.metadata()?.len() + line.len() as u64 > MAX_LOG_BYTES {
        fs::rename(log_path(agent_dir), log_path(agent_dir).with_extension("log.1"))?;
        file = open_log(agent_dir)?;
    }
    file.write_all(line.as_bytes())
}

/// Oldest first. The error says why the log is not used, and names no path.
pub fn rows(agent_dir: &Path) -> io::Result<Vec<Row>> {
    record_killed(agent_dir);
    let log = io::read_to_string(open_log(agent_dir)?)?;
    Ok(log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

/// A session's most recent operation.
pub fn last(agent_dir: &Path, session_id: &str) -> Option<Row> {
    rows(agent_dir).ok()?.into_iter().rfind(|row| row.is_of(session_id))
}

/// The row that an operation leaves if its process is killed: a file that is locked for as long as that lives.
pub struct Running {
    file: File,
    path: PathBuf,
}

impl Running {
    pub fn begin(agent_dir: &Path, row: &Row) -> io::Result<Self> {
        let path = running_dir(agent_dir).join(&row.operation);
        let running = Self { file: private_file::open(&path, File::options().create_new(true).write(true))?, path };
        running.file.lock()?;
        running.update(row).map(|()| running)
    }

    pub fn update(&self, row: &Row) -> io::Result<()> {
        let (mut file, json) = (&self.file, serde_json::to_vec(row)?);
        file.rewind().and_then(|()| file.write_all(&json)).and_then(|()| file.set_len(json.len() as u64))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

/// Moves the rows of killed operations into the log.
pub fn record_killed(agent_dir: &Path) {
    let record = |path: PathBuf| -> io::Result<()> {
        let file = private_file::open(&path, File::options().read(true))?;
        file.try_lock()?;
        // An empty one is about to be locked by its maker.
        let mut row: Row = serde_json::from_str(&io::read_to_string(&file)?)?;
        row.outcome = Outcome::Killed;
        // This fails if the operation has ended meanwhile, or another session has recorded it.
        fs::remove_file(&path).and_then(|()| append(agent_dir, &row))
    };
    fs::read_dir(running_dir(agent_dir)).into_iter().flatten().flatten().for_each(|found| drop(record(found.path())));
}

#[cfg(all(test, unix))]
mod tests {
    use super::{row::Stage, *};
    use std::os::unix::fs::{PermissionsExt, chown, symlink};

    #[test]
    fn the_log_is_private_and_bounded() {
        let dir = tempfile::tempdir().unwrap();
        let path = log_path(dir.path());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, vec![b'\n'; MAX_LOG_BYTES as usize - 2000]).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        (0..10).for_each(|_| append(dir.path(), &Row::default()).unwrap());
        let files: Vec<_> =
            fs::read_dir(path.parent().unwrap()).unwrap().map(|file| file.unwrap().metadata().unwrap()).collect();
        assert_eq!(files.len(), 2);
        assert!(files.iter().all(|file| file.len() <= MAX_LOG_BYTES && file.permissions().mode() & 0o077 == 0));
    }

    #[test]
    fn a_file_that_is_not_the_logs_own_is_neither_written_nor_read() {
        type Plant = fn(&Path, &Path) -> io::Result<()>;
        let plants: [(Plant, &str); 3] = [
            (|other, log| symlink(other, log), "it is not a regular file"),
            (|other, log| fs::hard_link(other, log), "it has other links"),
            // Only root can give a file away.
            (|other, log| fs::copy(other, log).and_then(|_| chown(log, Some(54321), None)), "it has another owner"),
        ];
        for (plant, reason) in plants {
            let dir = tempfile::tempdir().unwrap();
            let (other, log) = (dir.path().join("other"), log_path(dir.path()));
            fs::create_dir_all(log.parent().unwrap()).and_then(|()| fs::write(&other, "kept")).unwrap();
            if plant(&other, &log).is_ok() {
                assert_eq!(append(dir.path(), &Row::default()).unwrap_err().to_string(), reason);
                assert!(rows(dir.path()).is_err() && fs::read(&log).unwrap() == b"kept");
            }
        }
    }

    #[test]
    fn only_an_operation_whose_process_is_gone_counts_as_killed() {
        let dir = tempfile::tempdir().unwrap();
        let mut row = Row::default();
        (row.operation, row.stage) = ("one".into(), Stage::Receiving);
        let running = Running::begin(dir.path(), &row).unwrap();
        assert!(rows(dir.path()).unwrap().is_empty());
        running.file.unlock().unwrap();
        record_killed(dir.path());
        let logged: Vec<_> = rows(dir.path()).unwrap().iter().map(|row| (row.outcome, row.stage)).collect();
        assert!(logged == [(Outcome::Killed, Stage::Receiving)]);
    }
}
