use std::path::{Path, PathBuf};
use std::process::Command;

const DIRECTORIES: [&str; 2] = ["core", "user"];
const PROBE_HEADER: &str = "../../bpf/include";

fn main() {
    let mut build = cc::Build::new();
    for directory in DIRECTORIES {
        println!("cargo::rerun-if-changed={directory}");
        build.include(directory).files(sources(directory));
    }
    println!("cargo::rerun-if-changed={PROBE_HEADER}/lockscope.h");
    // In every profile, because this code is what gets measured. Frames stay whole for the profiler.
    build.include(PROBE_HEADER).opt_level(2).debug(true).force_frame_pointer(true).std("gnu11");
    build.flag("-fasynchronous-unwind-tables").flag("-fno-optimize-sibling-calls");
    build.flag_if_supported("-fno-reorder-blocks-and-partition");
    build.warnings(true).extra_warnings(true).warnings_into_errors(true);

    let epochs = concurrency_kit(&build);
    build.compile("lockscope_arc_core");
    println!("cargo::rustc-link-search=native={}", epochs.display());
    println!("cargo::rustc-link-lib=static=ck");
}

fn sources(directory: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).expect("a source directory");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("a directory entry").path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    paths.sort();
    paths
}

/// Copies `libck.a` to a directory of its own, so that linking it puts no other system library first.
fn concurrency_kit(build: &cc::Build) -> PathBuf {
    let answer = Command::new(build.get_compiler().path()).arg("-print-file-name=libck.a").output();
    let answer = String::from_utf8_lossy(&answer.expect("a C compiler").stdout).into_owned();
    let library = Path::new(answer.trim());
    assert!(
        library.is_absolute(),
        "libck.a is missing: install Concurrency Kit (Debian and Ubuntu: libck-dev)"
    );
    let directory = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::copy(library, directory.join("libck.a")).expect("a copy of libck.a");
    directory
}
