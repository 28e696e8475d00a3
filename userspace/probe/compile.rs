//! How clang compiles the programs. The build and the tests both include this file.

use std::path::Path;

/// The names of the files in `sources/`.
pub fn sources(bpf: &Path) -> std::io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in bpf.join("sources").read_dir()? {
        names.extend(entry?.file_name().to_string_lossy().strip_suffix(".bpf.c").map(str::to_owned));
    }
    names.sort();
    Ok(names)
}

/// For `engine.bpf.c`, with these sources.
pub fn flags(bpf: &Path, sources: &[String]) -> Vec<String> {
    let each: String = sources.iter().map(|name| format!(" x({name}, ##__VA_ARGS__)")).collect();
    // v3 has the atomic operations that return a value.
    let fixed = ["-mcpu=v3", "-fno-strict-aliasing", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter"];
    let mut flags = Vec::from(fixed.map(str::to_owned));
    flags.push(format!("-I{}", bpf.display()));
    // Debian keeps <asm/types.h> in a folder that clang does not search for the BPF target.
    flags.push(format!("-idirafter/usr/include/{}-linux-gnu", std::env::consts::ARCH));
    flags.push(format!("-DEACH_SOURCE(x, ...)={each}"));
    flags.extend(sources.iter().map(|name| format!("--include=sources/{name}.bpf.c")));
    flags
}
