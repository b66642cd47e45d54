//! Turns async Rust functions into a Forefold plugin: the table, the handles and the panic guard.
//!
//! ```
//! use forefold_kit::{Link, Module, Reply};
//!
//! async fn never_compact(_: forefold_abi::events::Input, _: Link) -> Reply {
//!     Ok(serde_json::json!({ "cancel": true }))
//! }
//!
//! forefold_kit::export_plugin!([forefold_kit::module!(c"never-compact", session_before_compact: never_compact)]);
//! ```

mod call;
#[doc(hidden)]
pub mod exports;
mod link;

pub use forefold_abi::table::ForefoldModule as Module;
pub use link::Link;

/// A hook's result (`null` for undefined), or one line that says why it failed.
pub type Reply = Result<serde_json::Value, String>;

/// A module: its id, then `hook: async fn(Input, Link) -> Reply` for each hook that it has.
#[macro_export]
macro_rules! module {
    ($id:literal $(, $hook:ident: $handler:expr)* $(,)?) => {{
        let mut module = $crate::exports::module_without_hooks($id);
        $(module.$hook = {
            #[allow(unsafe_code)]
            unsafe extern "C" fn hook(input: *const u8, len: usize) -> u64 {
                // SAFETY: the header has the host lend `len` readable bytes.
                unsafe { $crate::exports::start(input, len, |input, link| Box::pin($handler(input, link))) }
            }
            Some(hook)
        };)*
        module
    }};
}

/// Exports an array of modules, both as the C entry point and as the layout-checked root module.
/// The crate that uses it also depends on `abi_stable` and `forefold-abi`.
#[macro_export]
macro_rules! export_plugin {
    ($modules:expr) => {
        static FOREFOLD_MODULES: &[$crate::Module] = &$modules;
        static FOREFOLD_PLUGIN: forefold_abi::table::ForefoldPlugin = $crate::exports::table(FOREFOLD_MODULES);

        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        pub extern "C" fn forefold_plugin() -> *const forefold_abi::table::ForefoldPlugin {
            &FOREFOLD_PLUGIN
        }

        #[abi_stable::export_root_module]
        fn forefold_root() -> forefold_abi::layout::RootRef {
            abi_stable::prefix_type::PrefixTypeTrait::leak_into_prefix(forefold_abi::layout::Root {
                plugin: &FOREFOLD_PLUGIN,
            })
        }
    };
}
