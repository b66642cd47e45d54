//! The table's second export: an `abi_stable` root module, whose layout a Rust host compares with its own.

#![allow(unsafe_code, non_camel_case_types)]

use crate::table::ForefoldPlugin;
use abi_stable::{StableAbi, library::RootModule, sabi_types::VersionStrings};

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = RootRef)))]
pub struct Root {
    #[sabi(last_prefix_field)]
    pub plugin: &'static ForefoldPlugin,
}

impl RootModule for RootRef {
    abi_stable::declare_root_module_statics! {RootRef}
    const BASE_NAME: &'static str = "forefold";
    const NAME: &'static str = "forefold";
    const VERSION_STRINGS: VersionStrings = abi_stable::package_version_strings!();
}
