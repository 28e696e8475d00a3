//! Compiles the BPF programs into one object, and generates its skeleton.

mod compile;

use libbpf_cargo::SkeletonBuilder;
use libbpf_rs::btf::types::{Struct, Var};
use libbpf_rs::btf::{Btf, BtfType, ReferencesType};
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn clang() -> Result<String, Box<dyn Error>> {
    let runs = |name: &String| Command::new(name).arg("--version").output().is_ok();
    let found = env::var("CLANG").into_iter().chain(["clang-19".into(), "clang".into()]).find(runs);
    Ok(found.ok_or("the BPF programs need clang: install it, or set CLANG to its path")?)
}

/// Marks as `Plain` the structures that the `exported_*` variables list.
fn plain_types(object: &Path) -> Result<String, Box<dyn Error>> {
    let btf = Btf::from_path(object)?;
    let lists = btf.type_by_kind::<Var<'_>>();
    let lists =
        lists.filter(|list| list.name().is_some_and(|name| name.to_string_lossy().starts_with("exported_")));
    let lists = lists.filter_map(|list| Struct::try_from(list.referenced_type()).ok());
    let members = lists.flat_map(|list| list.iter().map(|member| member.ty).collect::<Vec<_>>());
    let structures = members.filter_map(|id| Struct::try_from(btf.type_by_id::<BtfType<'_>>(id)?).ok());
    let names = structures.filter_map(|structure| structure.name()?.to_str());
    Ok(names.map(|name| format!("unsafe impl crate::Plain for types::{name} {{}}\n")).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    let bpf = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../bpf");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (clang, object) = (clang()?, out.join("lockscope.bpf.o"));
    println!("cargo::rerun-if-changed={}", bpf.display());
    println!("cargo::rerun-if-env-changed=CLANG");
    println!("cargo::rustc-env=BPF_CLANG={clang}");

    let flags = compile::flags(&bpf, &compile::sources(&bpf)?);
    SkeletonBuilder::new()
        .source(bpf.join("engine.bpf.c"))
        .obj(&object)
        .clang(&clang)
        .clang_args(flags)
        .build()?;
    SkeletonBuilder::new().obj(&object).generate(out.join("skeleton.rs"))?;
    Ok(fs::write(out.join("plain.rs"), plain_types(&object)?)?)
}
