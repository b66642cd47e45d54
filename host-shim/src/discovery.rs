//! Finds plugins, puts them in order, and rejects duplicates.

use crate::library::{self, Module};
use crate::printable;
use serde_json::{Value, json};
use std::env::consts::{DLL_EXTENSION, DLL_PREFIX, DLL_SUFFIX};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The modules of the Forefold package. It is known by these, whatever its file is called.
const PACKAGE: [&str; 2] = ["remote-compaction", "preemptive-compaction"];

pub struct Rejected {
    pub file: PathBuf,
    /// One line, which names the file.
    pub reason: String,
}

#[derive(Default)]
pub struct Plugins {
    pub modules: Vec<Module>,
    pub rejected: Vec<Rejected>,
}

impl Plugins {
    /// The package comes first. Others follow by directory, then by the bytes of their file names.
    pub fn load(directories: &[PathBuf]) -> Self {
        let mut plugins = Self::default();
        let mut libraries = Vec::new();
        for (rank, directory) in directories.iter().enumerate() {
            for file in plugins.list(directory) {
                match library::load(&file) {
                    Ok(modules) => libraries.push((rank, file, modules)),
                    Err(error) => plugins.reject(&file, error),
                }
            }
        }
        let package_name = format!("{DLL_PREFIX}forefold{DLL_SUFFIX}");
        libraries.sort_by_cached_key(|(rank, file, modules)| {
            let is_package = modules.iter().map(|module| &module.id).eq(PACKAGE);
            (!is_package, *rank, !(is_package && file.ends_with(&package_name)), file.clone())
        });
        for (_, file, modules) in libraries {
            match plugins.modules.iter().find(|taken| modules.iter().any(|module| module.id == taken.id)) {
                None => plugins.modules.extend(modules),
                Some(Module { id, file: owner, .. }) => {
                    let reason = format!("duplicates the module {id} of {}; remove one of the two", owner.display());
                    plugins.reject(&file, reason);
                }
            }
        }
        plugins.rejected.sort_by(|a, b| a.file.cmp(&b.file));
        plugins
    }

    fn list(&mut self, directory: &Path) -> Vec<PathBuf> {
        match std::fs::read_dir(directory) {
            Ok(files) => {
                let files = files.flatten().map(|file| file.path());
                files.filter(|file| file.extension().is_some_and(|extension| extension == DLL_EXTENSION)).collect()
            }
            Err(error) => {
                if error.kind() != ErrorKind::NotFound {
                    self.reject(directory, format!("cannot be listed: {error}"));
                }
                Vec::new()
            }
        }
    }

    fn reject(&mut self, file: &Path, why: impl std::fmt::Display) {
        self.rejected.push(Rejected { file: file.into(), reason: printable(&format!("{} {why}", file.display())) });
    }

    pub fn report(&self) -> Value {
        let loaded = |module: &Module| json!({ "id": module.id, "file": module.file.to_string_lossy() });
        let rejected =
            |Rejected { file, reason }: &Rejected| json!({ "file": file.to_string_lossy(), "reason": reason });
        let (loaded, rejected): (Value, Value) =
            (self.modules.iter().map(loaded).collect(), self.rejected.iter().map(rejected).collect());
        json!({ "loaded": loaded, "rejected": rejected })
    }
}
