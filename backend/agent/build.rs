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
    let link = |input: &Path, options: &str, output: &Path| {
        let mut link = Command::new(env::var("RUSTC_LINKER").unwrap_or_else(|_| "cc".into()));
        link.args(["-shared", "-s", "-nostdlib", "-Wl,--gc-sections,-z,noexecstack,-z,now"]);
        link.args(options.split(' ')).arg(input).args(["-lgcc", "-o"]).arg(output);
        link
    };
    // Not linking libc leaves its symbols without versions, so that the library also loads in a
    // container with an older glibc. Before 2.34, dlopen is in libdl.
    let whole = "-uMPI_Init -Wl,-Bsymbolic,--version-script=preload/exports.map \
        -Wl,--no-as-needed,-l:libdl.so.2";
    // The alias has no code: see `ALIAS` in preload/shared/loader.rs.
    let empty = "-Wl,--auxiliary=$ORIGIN/liblaunchwatch-here.so -x assembler";
    let alias = archive.with_file_name("alias.so");
    for mut command in
        [compile, link(&archive, whole, &library), link(Path::new("/dev/null"), empty, &alias)]
    {
        assert!(command.status().is_ok_and(|status| status.success()), "failed: {command:?}");
    }
    let mut digest = DefaultHasher::new();
    digest.write(&fs::read(library).expect("the library was linked"));
    println!("cargo::rustc-env=PRELOAD_DIGEST={:016x}", digest.finish());
}
