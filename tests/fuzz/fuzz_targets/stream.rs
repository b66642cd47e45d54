//! The SSE inspector never panics, and its verdict does not depend on how the bytes are split.

#![no_main]

use forefold_engine::wire::stream;
use futures_util::{FutureExt, StreamExt};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let inspect = |size: usize| {
        let chunks: Vec<_> = data.chunks(size).map(|chunk| Ok(chunk.to_vec().into())).collect();
        let reading = stream::responses(futures_util::stream::iter(chunks).boxed(), 0, |_| {});
        let output = reading.boxed_local().now_or_never()?;
        Some(output.and_then(|output| stream::only_opaque_item(&output.into_inner())).ok())
    };
    if let (Some(whole), Some(split)) = (inspect(usize::MAX), inspect(1 + data.len() % 61)) {
        assert_eq!(whole, split);
    }
});
