//! Any compaction entry can be read, and what was read can be rendered.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(entry) = forefold_abi::json::parse(data) {
        forefold::checkpoint::Prior::read(&entry, &[]).checkpoint.summary(2000 + data.len());
    }
});
