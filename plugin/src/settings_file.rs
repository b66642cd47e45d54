//! Reads and rewrites `forefold.json`, and the threshold in Pi's `settings.json`.

use forefold_engine::settings::Settings;
use serde_json::{Map, Value, json};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const FILE: &str = "forefold.json";
const PREDECESSOR_FILE: &str = "pi-codex-compact.json";
const HOSTS_FILE: &str = "settings.json";
const MAX_FILE_BYTES: u64 = 64 * 1024;

/// Never fails: whatever is wrong is described, and its default applies.
pub fn load(agent_dir: &Path) -> (Settings, Vec<String>) {
    match SettingsFile::open(agent_dir) {
        Err(problem) => (Settings::default(), vec![format!("{problem}. Defaults apply.")]),
        Ok(file) => {
            let (settings, problems) = file.read();
            (settings, problems.iter().map(|problem| format!("in {}, {problem}", file.name)).collect())
        }
    }
}

/// The settings as they were on disk at one moment.
pub struct SettingsFile {
    name: &'static str,
    path: PathBuf,
    own_bytes: Option<Vec<u8>>,
    /// An object.
    values: Value,
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(length) if length as u64 > MAX_FILE_BYTES => Err(io::Error::other("it is larger than 64 KiB")),
        other => other.map(|_| Some(bytes)),
    }
}

/// Sets a nested key, or removes it along with the objects that this leaves empty.
pub fn set(holder: &mut Value, key: &[&str], value: Option<Value>) {
    let Some((first, rest)) = key.split_first() else { return *holder = value.unwrap_or(json!({})) };
    if !holder.is_object() {
        *holder = json!({});
    }
    set(&mut holder[first], rest, value);
    if holder[first] == json!({}) {
        holder.as_object_mut().map(|object| object.shift_remove(*first));
    }
}

impl SettingsFile {
    pub fn open(agent_dir: &Path) -> Result<Self, String> {
        Self::open_as(agent_dir, FILE, PREDECESSOR_FILE)
    }

    pub fn open_hosts(agent_dir: &Path) -> Result<Self, String> {
        Self::open_as(agent_dir, HOSTS_FILE, HOSTS_FILE)
    }

    fn open_as(agent_dir: &Path, own: &'static str, if_absent: &'static str) -> Result<Self, String> {
        let read = |name| read(&agent_dir.join(name)).map_err(|error| format!("cannot read {name}: {error}"));
        let own_bytes = read(own)?;
        let (name, bytes) = match &own_bytes {
            Some(bytes) => (own, bytes.clone()),
            None => (if_absent, read(if_absent)?.unwrap_or_default()),
        };
        let text = String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8 text"))?;
        let values = match text.trim_start_matches('\u{feff}') {
            blank if blank.trim().is_empty() => Map::new(),
            json => serde_json::from_str(json).map_err(|error| format!("{name} is not a JSON object: {error}"))?,
        };
        Ok(Self { name, path: agent_dir.join(own), own_bytes, values: values.into() })
    }

    pub fn settings(&self) -> Settings {
        self.read().0
    }

    fn read(&self) -> (Settings, Vec<String>) {
        self.values.as_object().map(Settings::read).unwrap_or_default()
    }

    pub fn set(&mut self, key: &[&str], value: Option<Value>) {
        set(&mut self.values, key, value);
    }

    /// Replaces the file in one step, unless it has changed since it was opened.
    pub fn save(self) -> Result<(), String> {
        let name = self.path.file_name().unwrap_or_default().display().to_string();
        self.replace().map_err(|error| format!("{name} was not saved: {error}."))
    }

    fn replace(self) -> io::Result<()> {
        // Write through a link, as made by dotfile managers, rather than over it.
        let path = self.path.canonicalize().unwrap_or(self.path);
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        writeln!(staged, "{:#}", self.values)?;
        if let Ok(existing) = path.metadata() {
            staged.as_file().set_permissions(existing.permissions())?;
        }
        staged.as_file().sync_all()?;
        if read(&path)? != self.own_bytes {
            return Err(io::Error::other("it was changed meanwhile"));
        }
        staged.persist(path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(name: &str, content: &str) -> (Settings, Vec<String>) {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(name), content).unwrap();
        super::load(dir.path())
    }

    #[test]
    fn a_bad_value_is_named_and_only_it_falls_back() {
        let (settings, problems) = load(FILE, "\u{feff}{\r\n\"maxRetries\": 9, \"stageTimeoutMs\": 2e3\r\n}\r\n");
        assert_eq!((settings.max_retries, settings.stage_timeout_ms), (2, 2000));
        let expected =
            "in forefold.json, maxRetries is 9, but must be a whole number from 0 to 2. The default applies.";
        assert_eq!(problems, [expected]);
    }

    #[test]
    fn the_predecessors_file_is_read_when_ours_is_absent() {
        assert!(!load(PREDECESSOR_FILE, r#"{"enabled":false}"#).0.enabled);
    }

    #[test]
    fn unusable_files_say_why() {
        assert!(load(FILE, "{\n\"enabled\": true,\n}").1[0].contains("trailing comma at line 3"));
        assert!(load(FILE, &" ".repeat(70_000)).1[0].contains("larger than 64 KiB"));
        assert_eq!(load(FILE, "\n").1, [""; 0]);
    }

    #[test]
    fn saving_keeps_unknown_keys_and_never_overwrites_a_concurrent_change() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(FILE);
        std::fs::write(&path, r#"{"future":[1]}"#).unwrap();
        let [mut first, second] = [(); 2].map(|()| SettingsFile::open(dir.path()).unwrap());
        first.set(&["maxRetries"], Some(0.into()));
        first.save().unwrap();
        assert!(second.save().is_err());
        let saved: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        assert_eq!(saved, json!({ "future": [1], "maxRetries": 0 }));
    }
}
