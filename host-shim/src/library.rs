//! Loads one library, checks its table, and wraps its functions. All of the host's `unsafe` is here.

#![allow(unsafe_code)]

use abi_stable::library::{LibraryError, ROOT_MODULE_LOADER_NAME, lib_header_from_path};
use forefold_abi::layout::RootRef;
use forefold_abi::table::*;
use object::{Object, ObjectSegment};
use std::ffi::CStr;
use std::path::{Path, PathBuf};

const ENTRY: &str = "forefold_plugin";
const MAX_MODULES: usize = 64;
const MAX_ID_BYTES: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("is not a shared library, or is damaged; remove it or copy it again")]
    NotALibrary,
    #[error("does not export the symbol {ENTRY}; it is not a Forefold plugin")]
    MissingSymbol,
    #[error("cannot be loaded: {0}")]
    Loader(String),
    #[error("has ABI version {0}, but this host has {FOREFOLD_ABI_VERSION}; rebuild it against this header")]
    Version(String),
    #[error("has a table of {0} bytes, but this host needs {size}; its layout is wrong", size = size_of::<ForefoldPlugin>())]
    Size(u32),
    #[error("has a table whose layout differs from this host's; rebuild it against this forefold-abi")]
    Layout,
    #[error("has an invalid table: {0}")]
    Table(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hook {
    SessionBeforeCompact,
    TurnEnd,
    AgentSettled,
    Event,
}

impl Hook {
    pub const ALL: [Self; 4] = [Self::SessionBeforeCompact, Self::TurnEnd, Self::AgentSettled, Self::Event];

    pub fn for_event(name: &str) -> Self {
        match name {
            "session_before_compact" => Self::SessionBeforeCompact,
            "turn_end" => Self::TurnEnd,
            "agent_settled" => Self::AgentSettled,
            _ => Self::Event,
        }
    }
}

#[derive(Clone)]
pub struct Module {
    pub id: String,
    pub file: PathBuf,
    hooks: &'static ForefoldModule,
    functions: Functions,
}

#[derive(Clone, Copy)]
struct Functions {
    next: unsafe extern "C" fn(u64, bool) -> ForefoldStep,
    reply: unsafe extern "C" fn(u64, u64, *const u8, usize) -> bool,
    cancel: unsafe extern "C" fn(u64),
    release: unsafe extern "C" fn(*mut u8, usize),
}

/// A handle, which need not be live: the ABI makes every function safe on a stale one.
#[derive(Clone, Copy)]
pub struct Call {
    pub handle: u64,
    functions: Functions,
}

pub struct RawStep {
    pub status: u32,
    pub ask: u64,
    /// `None` if it was over the size limit.
    pub data: Option<Vec<u8>>,
}

impl Module {
    fn hook(&self, hook: Hook) -> Option<unsafe extern "C" fn(*const u8, usize) -> u64> {
        match hook {
            Hook::SessionBeforeCompact => self.hooks.session_before_compact,
            Hook::TurnEnd => self.hooks.turn_end,
            Hook::AgentSettled => self.hooks.agent_settled,
            Hook::Event => self.hooks.event,
        }
    }

    pub fn has(&self, hook: Hook) -> bool {
        self.hook(hook).is_some()
    }

    /// `None` if the module lacks the hook. An `input` of `None` passes a null pointer.
    pub fn start(&self, hook: Hook, input: Option<&[u8]>) -> Option<Call> {
        let (data, len) = input.map_or((std::ptr::null(), 0), |input| (input.as_ptr(), input.len()));
        // SAFETY: the input outlives the hook, which only borrows it.
        Some(self.call(unsafe { self.hook(hook)?(data, len) }))
    }

    pub fn call(&self, handle: u64) -> Call {
        Call { handle, functions: self.functions }
    }
}

impl Call {
    pub fn next(&self, wait: bool) -> RawStep {
        // SAFETY: `next` accepts any handle.
        let ForefoldStep { status, ask, data, len } = unsafe { (self.functions.next)(self.handle, wait) };
        if data.is_null() {
            return RawStep { status, ask, data: Some(Vec::new()) };
        }
        // SAFETY: a step's data is `len` readable bytes until it is released.
        let copy =
            (len <= FOREFOLD_MAX_MESSAGE_BYTES).then(|| unsafe { std::slice::from_raw_parts(data, len) }.to_vec());
        // SAFETY: released once, and not used again.
        unsafe { (self.functions.release)(data, len) };
        RawStep { status, ask, data: copy }
    }

    pub fn reply(&self, ask: u64, answer: &[u8]) -> bool {
        // SAFETY: the answer outlives `reply`, which only borrows it.
        unsafe { (self.functions.reply)(self.handle, ask, answer.as_ptr(), answer.len()) }
    }

    pub fn cancel(&self) {
        // SAFETY: `cancel` accepts any handle.
        unsafe { (self.functions.cancel)(self.handle) }
    }
}

/// Reads the file's headers. The system loader would crash on a truncated file, and would run a stranger's
/// initialisers before we could see that it is no plugin. Returns true if it has a Rust root module.
fn inspect(path: &Path) -> Result<bool, LoadError> {
    let length = path.metadata().ok().filter(|found| found.is_file()).ok_or(LoadError::NotALibrary)?.len();
    let cache = object::ReadCache::new(std::fs::File::open(path)?);
    let file = object::File::parse(&cache).map_err(|_| LoadError::NotALibrary)?;
    if file.segments().map(|segment| segment.file_range()).any(|(start, size)| start.saturating_add(size) > length) {
        return Err(LoadError::NotALibrary);
    }
    let exports = file.exports().map_err(|_| LoadError::NotALibrary)?;
    // Mach-O puts an underscore before every name.
    let has = |name: &str| {
        exports.iter().any(|export| [name, &format!("_{name}")].map(str::as_bytes).contains(&export.name()))
    };
    if has(ENTRY) { Ok(has(ROOT_MODULE_LOADER_NAME)) } else { Err(LoadError::MissingSymbol) }
}

fn check_layout(path: &Path) -> Result<(), LoadError> {
    // Not `load_from_file`, which returns the first library that it ever loaded. The errors run to pages.
    match lib_header_from_path(path).and_then(|header| header.init_root_module::<RootRef>()) {
        Ok(_) => Ok(()),
        Err(LibraryError::IncompatibleVersionNumber { actual_version, .. }) => {
            Err(LoadError::Version(actual_version.to_string()))
        }
        Err(_) => Err(LoadError::Layout),
    }
}

fn open(path: &Path) -> Result<&'static ForefoldPlugin, LoadError> {
    let is_rust = inspect(path)?;
    let describe = |error: libloading::Error| {
        LoadError::Loader(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
    };
    // SAFETY: putting a library in a plugin directory is the user's decision to run its code. It is never unloaded.
    let library = Box::leak(Box::new(unsafe { libloading::Library::new(path) }.map_err(describe)?));
    if is_rust {
        check_layout(path)?;
    }
    // SAFETY: the header fixes this symbol's signature.
    let table = unsafe { library.get::<extern "C" fn() -> *const ForefoldPlugin>(ENTRY) }.map_err(describe)?();
    if table.is_null() || !table.is_aligned() {
        return Err(LoadError::Table("it is null"));
    }
    // SAFETY: every version of the table starts with these two fields.
    match unsafe { table.cast::<[u32; 2]>().read() } {
        [FOREFOLD_ABI_VERSION, size] if size as usize >= size_of::<ForefoldPlugin>() => {
            // SAFETY: version and size match, and the table lives as long as the process.
            Ok(unsafe { &*table })
        }
        [FOREFOLD_ABI_VERSION, size] => Err(LoadError::Size(size)),
        [version, _] => Err(LoadError::Version(version.to_string())),
    }
}

/// The library's modules, in their order.
pub fn load(path: &Path) -> Result<Vec<Module>, LoadError> {
    // A bare file name would be sought on the system's library path.
    let table = open(&std::path::absolute(path)?)?;
    let (Some(next), Some(reply), Some(cancel), Some(release)) = (table.next, table.reply, table.cancel, table.release)
    else {
        return Err(LoadError::Table("next, reply, cancel or release is null"));
    };
    if table.modules.is_null() || !(1..=MAX_MODULES).contains(&table.module_count) {
        return Err(LoadError::Table("it must have 1 to 64 modules"));
    }
    let mut modules: Vec<Module> = Vec::new();
    // SAFETY: the table points to that many modules.
    for hooks in unsafe { std::slice::from_raw_parts(table.modules, table.module_count) } {
        // SAFETY: an id that is not null ends with NUL.
        let id = if hooks.id.is_null() { c"" } else { unsafe { CStr::from_ptr(hooks.id) } }.to_string_lossy();
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.".contains(c);
        if !(1..=MAX_ID_BYTES).contains(&id.len()) || !id.chars().all(allowed) {
            return Err(LoadError::Table("a module id must be 1 to 64 of a-z, 0-9, '-', '_' and '.'"));
        } else if modules.iter().any(|module| module.id == id) {
            return Err(LoadError::Table("it declares a module id twice"));
        }
        modules.push(Module {
            id: id.into(),
            file: path.into(),
            hooks,
            functions: Functions { next, reply, cancel, release },
        });
    }
    Ok(modules)
}
