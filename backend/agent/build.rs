//! Compiles the preload library, which the agent carries inside itself.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rustc-check-cfg=cfg(freestanding)");
    let given = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let archive = Path::new(&given("OUT_DIR")).join("preload.a");
    let library = archive.with_extension("so");
    let mut compile = Command::new(given("RUSTC"));
    compile
        .args(["preload/lib.rs", "--crate-name=launchwatch", "--crate-type=staticlib"])
        .args(["--edition=2024", "--cfg=freestanding", "--target", &given("TARGET")])
        .args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Ccodegen-units=1", "-o"])
        .arg(&archive);
    // Linked by hand, since rustc's own list of exports leaves no room for symbol versions.
    let mut link = Command::new(env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into()));
    link.args([
        "-shared",
        "-s",
        "-uMPI_Init",
        "-Wl,-Bsymbolic,--gc-sections,-z,noexecstack,-z,now",
    ])
    .arg("-Wl,--version-script=preload/exports.map")
    // Not linking libc leaves its symbols without versions, so that the library also loads
    // in a container with an older glibc. Before 2.34, dlopen is in libdl.
    .args(["-nostdlib", "-Wl,--no-as-needed,-l:libdl.so.2", "-lgcc", "-o"])
    .args([&library, &archive]);
    for mut command in [compile, link] {
        assert!(command.status().is_ok_and(|status| status.success()), "failed: {command:?}");
    }
    let mut digest = DefaultHasher::new();
    digest.write(&fs::read(library).expect("the library was linked"));
    println!("cargo::rustc-env=PRELOAD_DIGEST={:016x}", digest.finish());
}
