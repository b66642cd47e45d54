//! `forefold check` covers null, malformed and oversized input, stale handles, cancels and concurrent sessions.

use crate::{BUILT, Folder, rust_library};
use serde_json::Value;
use std::env::consts::EXE_SUFFIX;
use std::path::Path;
use std::process::Command;

fn report(library: &Path) -> (Option<i32>, Value) {
    let cli = BUILT.join(format!("forefold{EXE_SUFFIX}"));
    let emulator = std::env::var("FOREFOLD_EMULATOR").ok().filter(|name| !name.is_empty());
    let mut command = Command::new(emulator.as_ref().map_or(cli.as_os_str(), |name| name.as_ref()));
    if let Some(emulator) = &emulator {
        command.arg(&cli).args(["check", "--under", emulator]);
    } else {
        command.arg("check");
    }
    let output = command.arg("--json").arg(library).output().unwrap();
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

/// The exit code, and each failed check with its reason.
fn check(library: &Path) -> (Option<i32>, String) {
    let (code, report) = report(library);
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    (code, failed.map(|check| format!("{} {}\n", check["name"], check["reason"])).collect())
}

#[test]
fn our_plugin_the_kit_and_the_c_example_conform() {
    let folder = Folder::new();
    let example = folder.variant("example", "");
    for library in [rust_library("", "forefold"), rust_library("examples", "scripted"), example] {
        assert_eq!(check(&library), (Some(0), String::new()));
    }
}

#[test]
fn defects_and_crashes_are_findings() {
    let (code, failed) = check(&Folder::new().variant("bad", "-DCRASH_ON_NULL"));
    assert_eq!(code, Some(3));
    for finding in ["it crashed", "oversized input", "stale handles", "cancelled at every step", "share a handle"] {
        assert!(failed.contains(finding), "{finding} is not in {failed}");
    }
}

#[test]
fn our_plugin_compacts_the_sample_session() {
    let (_, report) = report(&rust_library("", "forefold"));
    assert_eq!(report["checks"][1]["notes"][0], "remote-compaction compacted the sample session");
}

#[test]
fn a_compaction_that_keeps_an_unknown_entry_is_a_finding() {
    let (_, failed) = check(&Folder::new().variant("bad", "-DKEEPS_A_STRANGER"));
    assert!(failed.contains("firstKeptEntryId is not an entry"), "{failed}");
}
