//! Runs the target that `FUZZ_TARGET` names under libFuzzer, and first puts its seeds in `FUZZ_CORPUS`.
#![no_main]

use lockscope_fuzz::{TARGETS, Target};
use std::path::Path;
use std::sync::LazyLock;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("set FUZZ_TARGET to one of {:?}", TARGETS.map(|target| target.name));
        std::process::exit(2)
    })
});

fn plant_seeds() {
    let Some(corpus) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).expect("a writable corpus");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| {
    (TARGET.check)(bytes);
});
