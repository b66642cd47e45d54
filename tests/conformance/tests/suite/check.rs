//! `forefold check` covers null, malformed and oversized input, stale handles, cancels and concurrent sessions.

use crate::{BUILT, Folder, rust_library};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

/// The exit code, and each failed check with its reason.
fn check(library: &Path) -> (Option<i32>, String) {
    let output = Command::new(BUILT.join("forefold")).args(["check", "--json"]).arg(library).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let failed = report["checks"].as_array().unwrap().iter().filter(|check| check["ok"] == false);
    (output.status.code(), failed.map(|check| format!("{} {}\n", check["name"], check["reason"])).collect())
}

#[test]
fn our_plugin_the_kit_and_the_c_example_conform() {
    let folder = Folder::new();
    let example = folder.compile("abi/examples/plugin.c", "example", &[]);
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
