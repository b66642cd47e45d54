//! A Rust plugin whose table has the right names, version and size, and a field of another type.

#![allow(unsafe_code, non_camel_case_types)]

use abi_stable::{StableAbi, library::RootModule, prefix_type::PrefixTypeTrait, sabi_types::VersionStrings};

#[repr(C)]
#[derive(StableAbi)]
pub struct ForefoldPlugin {
    abi_version: u32,
    size: u32,
    modules: [usize; 6],
}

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
    const VERSION_STRINGS: VersionStrings = forefold_abi::layout::RootRef::VERSION_STRINGS;
}

static PLUGIN: ForefoldPlugin =
    ForefoldPlugin { abi_version: 1, size: size_of::<ForefoldPlugin>() as u32, modules: [1; 6] };

#[unsafe(no_mangle)]
pub extern "C" fn forefold_plugin() -> *const ForefoldPlugin {
    &PLUGIN
}

#[abi_stable::export_root_module]
fn root() -> RootRef {
    Root { plugin: &PLUGIN }.leak_into_prefix()
}
