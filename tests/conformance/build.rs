//! Compiles the C fixtures. Doing so here lets the suite run on a machine that has no compiler for itself.

use std::path::Path;

/// The flag of each variant of c/variant.c.
const VARIANTS: [&str; 15] = [
    "-DCRASH_ON_NULL",
    "-DID=0",
    "-DID=\"\\033[2J\"",
    "-DID=\"from-b\"",
    "-DID=\"from-m\"",
    "-DID=\"from-z\"",
    "-DID=\"good\"",
    "-DID=\"preemptive-compaction\"",
    "-DID=\"remote-compaction\"",
    "-DKEEPS_A_STRANGER",
    "-DNEXT=0",
    "-DNO_SYMBOL",
    "-DSIZE=24",
    "-DSTATUS=FOREFOLD_PENDING",
    "-DVERSION=2",
];

fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let compiler = cc::Build::new().include("../../abi/include").warnings(false).opt_level(0).get_compiler();
    let variants = VARIANTS.map(|flag| ("c/variant.c", flag));
    let mut table = String::new();
    for (number, (source, flag)) in variants.into_iter().chain([("../../abi/examples/plugin.c", "")]).enumerate() {
        let library = Path::new(&out).join(format!("fixture{number}"));
        let mut command = compiler.to_command();
        command.args(["-shared", source]).args(flag.split_whitespace()).arg("-o").arg(&library);
        assert!(command.status().unwrap().success(), "cannot compile {source} {flag}");
        table += &format!("({flag:?}, include_bytes!({library:?})),");
        println!("cargo::rerun-if-changed={source}");
    }
    println!("cargo::rerun-if-changed=../../abi/include");
    std::fs::write(Path::new(&out).join("fixtures.rs"), format!("&[{table}]")).unwrap();
}
