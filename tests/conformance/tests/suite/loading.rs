use crate::{Folder, rust_library};
use forefold_host::Plugins;

fn ids(plugins: &Plugins) -> Vec<&str> {
    plugins.modules.iter().map(|module| module.id.as_str()).collect()
}

#[test]
fn the_package_comes_first_and_the_rest_by_name() {
    let folder = Folder::new();
    for name in ["m", "Z", "b"] {
        folder.variant(name, &format!("-DID=\"from-{}\"", name.to_lowercase()));
    }
    folder.copy(&rust_library("examples", "scripted"), "k");
    folder.copy(&rust_library("", "forefold"), "zzz");
    std::fs::write(folder.0.path().join("README.md"), "not a library, and not named like one").unwrap();
    let plugins = folder.load();
    assert_eq!(
        ids(&plugins),
        ["remote-compaction", "preemptive-compaction", "from-z", "from-b", "a", "b", "c", "from-m"]
    );
    assert!(plugins.rejected.is_empty());
}

#[test]
fn duplicates_are_rejected_whatever_their_names() {
    let folder = Folder::new();
    let package = folder.copy(&rust_library("", "forefold"), &format!("{}forefold", std::env::consts::DLL_PREFIX));
    let duplicates = [
        folder.variant("a", "-DID=\"preemptive-compaction\""),
        folder.copy(&package, "b"),
        folder.variant("z", "-DID=\"remote-compaction\""),
    ];
    let plugins = folder.load();
    assert_eq!(ids(&plugins), ["remote-compaction", "preemptive-compaction"]);
    assert!(plugins.modules.iter().all(|module| module.file == package));
    assert_eq!(plugins.rejected.len(), duplicates.len());
    for (rejected, file) in plugins.rejected.iter().zip(&duplicates) {
        assert!(
            [file, &package].iter().all(|path| rejected.reason.contains(path.to_str().unwrap())),
            "{}",
            rejected.reason
        );
    }
}

#[test]
fn each_bad_file_gets_one_line_and_the_rest_still_load() {
    let folder = Folder::new();
    let whole = std::fs::read(folder.variant("good", "-DID=\"good\"")).unwrap();
    let write = |name, bytes: &[u8]| std::fs::write(folder.path(name), bytes).map(|()| folder.path(name)).unwrap();
    std::fs::create_dir(folder.path("folder")).unwrap();
    let cases = [
        (folder.copy(&rust_library("examples", "wrong_layout"), "layout"), "layout differs"),
        (folder.variant("size", "-DSIZE=24"), "table of 24 bytes"),
        (folder.variant("abi-version", "-DVERSION=2"), "ABI version 2"),
        (folder.variant("symbol", "-DNO_SYMBOL"), "symbol forefold_plugin"),
        (folder.variant("null", "-DNEXT=0"), "is null"),
        (folder.variant("id", "-DID=\"\\033[2J\""), "module id"),
        (folder.variant("no-id", "-DID=0"), "module id"),
        (write(if cfg!(windows) { "text" } else { "text\n" }, b"hello"), "not a shared library"),
        (write("empty", b""), "not a shared library"),
        (write("truncated", &whole[..whole.len() / 3]), "not a shared library"),
        (folder.path("folder"), "not a shared library"),
    ];
    let plugins = folder.load();
    assert_eq!(ids(&plugins), ["good"]);
    for (file, expected) in cases {
        let reason = &plugins.rejected.iter().find(|rejected| rejected.file == file).unwrap().reason;
        assert!(reason.contains(expected) && !reason.contains('\n') && reason.len() < 250, "{reason}");
    }
}
