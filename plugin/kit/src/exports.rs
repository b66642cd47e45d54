//! The functions behind the table. Every one runs under the same panic guard.

#![allow(unsafe_code)]

use crate::call::{Call, Step};
use crate::{Link, Reply};
use forefold_abi::events::Input;
use forefold_abi::table::*;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Once};

static CALLS: Mutex<BTreeMap<u64, Arc<Call>>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);
static PANIC_SITE: Mutex<String> = Mutex::new(String::new());

pub const fn module_without_hooks(id: &'static CStr) -> ForefoldModule {
    ForefoldModule { id: id.as_ptr(), session_before_compact: None, turn_end: None, agent_settled: None, event: None }
}

pub const fn table(modules: &'static [ForefoldModule]) -> ForefoldPlugin {
    ForefoldPlugin {
        abi_version: FOREFOLD_ABI_VERSION,
        size: size_of::<ForefoldPlugin>() as u32,
        modules: modules.as_ptr(),
        module_count: modules.len(),
        next: Some(next),
        reply: Some(reply),
        cancel: Some(cancel),
        release: Some(release),
    }
}

fn guard<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    // A panic's message can quote history, and the default hook would print it over the host's screen.
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        std::panic::set_hook(Box::new(|panic| {
            *PANIC_SITE.lock() = panic.location().map(ToString::to_string).unwrap_or_default();
        }));
    });
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| format!("panicked at {}", PANIC_SITE.lock()))
}

/// # Safety
/// `data` is null or points to `len` readable bytes that outlive the result.
unsafe fn borrow<'a>(data: *const u8, len: usize) -> Result<&'a [u8], String> {
    if data.is_null() {
        return Err("the input is null".into());
    }
    if len > FOREFOLD_MAX_MESSAGE_BYTES {
        return Err(format!("the input has {len} bytes; the limit is {FOREFOLD_MAX_MESSAGE_BYTES}"));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(data, len) })
}

/// # Safety
/// `input` is null or points to `len` readable bytes.
pub unsafe fn start(input: *const u8, len: usize, handler: fn(Input, Link) -> BoxFuture<'static, Reply>) -> u64 {
    let link = Link::default();
    let future = guard(|| {
        // SAFETY: the caller's promise.
        let json = unsafe { borrow(input, len) }?;
        // serde's own message would quote the offending value.
        let describe = |error: serde_json::Error| {
            format!("the input is not a valid event ({:?} error at column {})", error.classify(), error.column())
        };
        Ok(handler(Input::from_json(json).map_err(describe)?, link.clone()))
    });
    let future = future.flatten().unwrap_or_else(|reason| Box::pin(async { Err(reason) }));
    let handle = NEXT_HANDLE.fetch_add(1, Ordering::Relaxed);
    CALLS.lock().insert(handle, Arc::new(Call::new(link, future)));
    handle
}

fn find(handle: u64) -> Option<Arc<Call>> {
    CALLS.lock().get(&handle).cloned()
}

extern "C" fn next(handle: u64, wait: bool) -> ForefoldStep {
    let step = guard(|| find(handle).map_or(Step::Stale, |call| call.next(wait)));
    let step = step.unwrap_or_else(|panic| Step::Over(Err(panic)));
    if let Step::Over(_) = step {
        cancel(handle);
    }
    let (status, ask, data) = match step {
        Step::Pending => (FOREFOLD_PENDING, 0, None),
        Step::Stale => (FOREFOLD_STALE, 0, None),
        Step::Ask(id, json) => (FOREFOLD_ASK, id, Some(json)),
        Step::Over(Ok(result)) => (FOREFOLD_DONE, 0, Some(result.to_string().into_bytes())),
        Step::Over(Err(reason)) => (FOREFOLD_FAILED, 0, Some(reason.into_bytes())),
    };
    let len = data.as_ref().map_or(0, Vec::len);
    let data = data.map_or(std::ptr::null_mut(), |data| Box::into_raw(data.into_boxed_slice()).cast());
    ForefoldStep { status, ask, data, len }
}

unsafe extern "C" fn reply(handle: u64, ask: u64, answer: *const u8, len: usize) -> bool {
    // SAFETY: the header has the host lend `len` readable bytes.
    let answer = unsafe { borrow(answer, len) }.unwrap_or(b"null");
    guard(|| find(handle).is_some_and(|call| call.reply(ask, answer))).unwrap_or(false)
}

extern "C" fn cancel(handle: u64) {
    let call = CALLS.lock().remove(&handle);
    // Dropping the call runs its destructors, which may panic too.
    guard(|| call.inspect(|call| call.cancel()).is_some()).ok();
}

unsafe extern "C" fn release(data: *mut u8, len: usize) {
    if !data.is_null() {
        // SAFETY: the host returns, once, what `next` made from a boxed slice of this length.
        drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(data, len)) });
    }
}
