//! The host library and the CLI, against real libraries.

mod chain;
mod check;
mod loading;

use forefold_host::Plugins;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Each C library that build.rs compiled, by its flag. The one without a flag is the ABI's example.
const C_FIXTURES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/fixtures.rs"));

/// `cargo test` does not promise to build another package's cdylib or binary, so ask for them.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    if std::env::var_os("FOREFOLD_PREBUILT").is_none() {
        let build = ["build", "--quiet", "--workspace", "--lib", "--bins", "--examples"];
        assert!(Command::new(env!("CARGO")).args(build).current_dir(ROOT).status().unwrap().success());
    }
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().into()
});

fn rust_library(folder: &str, name: &str) -> PathBuf {
    BUILT.join(folder).join(format!("{DLL_PREFIX}{name}{DLL_SUFFIX}"))
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("{name}{DLL_SUFFIX}"))
    }

    fn copy(&self, library: &Path, name: &str) -> PathBuf {
        std::fs::copy(library, self.path(name)).unwrap();
        self.path(name)
    }

    fn variant(&self, name: &str, flag: &str) -> PathBuf {
        let (_, library) = C_FIXTURES.iter().find(|(known, _)| *known == flag).expect("build.rs lists the flag");
        std::fs::write(self.path(name), library).unwrap();
        self.path(name)
    }

    fn load(&self) -> Plugins {
        Plugins::load(&[self.0.path().into()])
    }
}
