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

/// `cargo test` does not promise to build another package's cdylib or binary, so ask for them.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = ["build", "--quiet", "--workspace", "--lib", "--bins", "--examples"];
    assert!(Command::new(env!("CARGO")).args(build).current_dir(ROOT).status().unwrap().success());
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug")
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

    fn compile(&self, source: &str, name: &str, flags: &[&str]) -> PathBuf {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Iabi/include", source, "-o"]).arg(self.path(name)).args(flags).current_dir(ROOT);
        assert!(cc.status().unwrap().success());
        self.path(name)
    }

    fn variant(&self, name: &str, flag: &str) -> PathBuf {
        self.compile("tests/conformance/c/variant.c", name, &[flag])
    }

    fn load(&self) -> Plugins {
        Plugins::load(&[self.0.path().into()])
    }
}
