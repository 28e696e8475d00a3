//! Compiles every `bpf/*.bpf.c`, links the results into one object and generates its skeleton.

use libbpf_cargo::SkeletonBuilder;
use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn clang() -> Result<String, Box<dyn Error>> {
    let runs = |name: &String| Command::new(name).arg("--version").output().is_ok();
    let found = env::var("CLANG").into_iter().chain(["clang-19".into(), "clang".into()]).find(runs);
    Ok(found.ok_or("the BPF programs need clang: install it, or set CLANG to its path")?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let sources = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../bpf");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed={}", sources.display());
    println!("cargo::rerun-if-env-changed=CLANG");

    // Debian keeps <asm/types.h> in a folder that clang does not search for the BPF target.
    let multiarch = format!("/usr/include/{}-linux-gnu", env::consts::ARCH);
    let include = format!("-I{}", sources.join("include").display());
    // v3 has the atomic operations that return a value.
    let flags = ["-mcpu=v3", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", &include];
    let flags = flags.into_iter().chain(["-idirafter", &multiarch]).collect::<Vec<_>>();

    let mut files =
        fs::read_dir(&sources)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|path| path.to_string_lossy().ends_with(".bpf.c"));
    files.sort();

    let clang = clang()?;
    println!("cargo::rustc-env=BPF_CLANG={clang}");
    let linked = out.join("lockscope.bpf.o");
    let mut linker = libbpf_rs::Linker::new(&linked)?;
    for source in files {
        let object = out.join(source.with_extension("o").file_name().ok_or("a source has no name")?);
        SkeletonBuilder::new().source(&source).obj(&object).clang(&clang).clang_args(&flags).build()?;
        linker.add_file(&object)?;
    }
    linker.link()?;
    drop(linker);
    SkeletonBuilder::new().obj(&linked).generate(out.join("lockscope.skel.rs"))?;
    Ok(())
}
