//! Any compaction entry can be read, and what was read can be rendered.

#![no_main]

use forefold_engine::{checkpoint::prior::Prior, memory::Budget};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(entry) = forefold_abi::json::parse(data) {
        Prior::read(&entry, &[]).checkpoint.summary(Budget::new(8000 + data.len() as u64, 8000));
    }
});
