//! Keeps the committed C header and TypeScript types equal to the Rust ones. `FOREFOLD_BLESS=1` rewrites them.

use crate::{asks, entries, events};
use std::path::Path;
use ts_rs::TS;

fn assert_current(relative: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(relative);
    if std::env::var_os("FOREFOLD_BLESS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    let committed = std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    assert!(committed == expected, "{relative} is stale: run FOREFOLD_BLESS=1 cargo test -p forefold-abi");
}

#[test]
fn header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/table.rs"));
    let mut header = Vec::new();
    builder.generate().unwrap().write(&mut header);
    assert_current("include/forefold.h", &String::from_utf8(header).unwrap());
}

#[test]
fn typescript_is_current() {
    let config = ts_rs::Config::new().with_large_int("number");
    let mut text = String::from("// Generated from the forefold-abi crate. Do not edit.\n");
    macro_rules! declare {
        ($($module:ident::{$($name:ident),+}),+) => {$($(
            let docs = <$module::$name>::docs().unwrap_or_default();
            text += &format!("\n{docs}export {}\n", <$module::$name>::decl(&config));
        )+)+};
    }
    declare!(
        events::{Input, Facts, Mode, Model, Prices, Boundary, CacheUse, WitnessRef, ProviderError, Note, Event, Reason},
        events::{Verdict, Compaction, Usage, Cost, Watch, Overlap, LastWord, Replay, Retry, Export, Recall},
        asks::{Ask, Sending, Unanswered, Cannot, Level, Outcome, WitnessPage, Loadout, Endpoint, Carried},
        events::{Suggestion},
        asks::{About},
        entries::{Outline, Size}
    );
    let text: String = text.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    assert_current("../host-shim/pi/generated.ts", &text);
}
