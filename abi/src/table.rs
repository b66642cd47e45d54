//! The C table. `include/forefold.h` is generated from this file, comments included.

#![allow(unsafe_code)]

use abi_stable::StableAbi;
use std::ffi::c_char;

/// Changes only if the table stops being compatible. New events and fields do not change it.
pub const FOREFOLD_ABI_VERSION: u32 = 1;
/// The largest input, reply or output. Larger ones are refused unread.
pub const FOREFOLD_MAX_MESSAGE_BYTES: usize = 134217728;

/// Nothing to report yet. Call `next` again, with `wait` true. Never returned when `wait` is true.
pub const FOREFOLD_PENDING: u32 = 0;
/// `data` is a JSON request to the host. Unless `ask` is 0, answer it with `reply`. Then call `next` again.
pub const FOREFOLD_ASK: u32 = 1;
/// The call is over. `data` is its JSON result; `null` or no data means undefined.
pub const FOREFOLD_DONE: u32 = 2;
/// The call is over. `data` is one line of UTF-8 that says why.
pub const FOREFOLD_FAILED: u32 = 3;
/// The handle is unknown, finished or cancelled.
pub const FOREFOLD_STALE: u32 = 4;

/// One step of a call. The plugin owns `data`; unless it is null, the host passes it to `release` once.
#[repr(C)]
#[derive(StableAbi)]
pub struct ForefoldStep {
    pub status: u32,
    pub ask: u64,
    pub data: *mut u8,
    pub len: usize,
}

/// A module: an id and its hooks, any of which may be null.
///
/// A hook starts a call and returns its handle, never 0. It borrows `input` (JSON) only until it returns, does not
/// block, and may be called on any thread. Bad input is reported by the call's first step, as `FOREFOLD_FAILED`.
#[repr(C)]
#[derive(StableAbi)]
pub struct ForefoldModule {
    /// 1 to 64 characters of `a-z`, `0-9`, `-`, `_` and `.`, ended by NUL. Unique among loaded modules.
    pub id: *const c_char,
    pub session_before_compact: Option<unsafe extern "C" fn(input: *const u8, len: usize) -> u64>,
    pub turn_end: Option<unsafe extern "C" fn(input: *const u8, len: usize) -> u64>,
    pub agent_settled: Option<unsafe extern "C" fn(input: *const u8, len: usize) -> u64>,
    /// Every other event. An event that the module does not know has an undefined result.
    pub event: Option<unsafe extern "C" fn(input: *const u8, len: usize) -> u64>,
}

/// What `forefold_plugin` returns. It and all that it points to stay valid and unchanged for the life of the process.
///
/// No function here is null, unwinds or calls into the host. Each may be called on any thread.
#[repr(C)]
#[derive(StableAbi)]
pub struct ForefoldPlugin {
    /// `FOREFOLD_ABI_VERSION`.
    pub abi_version: u32,
    /// `sizeof(ForefoldPlugin)`.
    pub size: u32,
    /// 1 to 64 modules, in the order in which they run.
    pub modules: *const ForefoldModule,
    pub module_count: usize,
    /// Advances a call. With `wait` false it does quick work only. With `wait` true it blocks until there is a step
    /// to report. One thread at a time for each call.
    pub next: Option<unsafe extern "C" fn(call: u64, wait: bool) -> ForefoldStep>,
    /// Answers an ask with JSON, borrowed until this returns; `null` means that the host cannot. May be called while
    /// `next` blocks. Returns false if nothing awaited the answer.
    pub reply: Option<unsafe extern "C" fn(call: u64, ask: u64, answer: *const u8, len: usize) -> bool>,
    /// Ends a call at any step, and makes a blocked `next` return `FOREFOLD_STALE`. Harmless on a stale handle.
    pub cancel: Option<unsafe extern "C" fn(call: u64)>,
    /// Frees the `data` of a step.
    pub release: Option<unsafe extern "C" fn(data: *mut u8, len: usize)>,
}

// SAFETY: the contract above makes both tables immutable and their functions callable on any thread.
unsafe impl Sync for ForefoldModule {}
// SAFETY: as above.
unsafe impl Sync for ForefoldPlugin {}
