//! What kernels and processors that no guest has would make of the programs.

#[path = "../compile.rs"]
mod compile;

use libbpf_rs::{ObjectBuilder, PrintLevel};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

static LOG: Mutex<String> = Mutex::new(String::new());

/// The verifier's account of every path through the programs that always run.
fn verifier_log() -> String {
    let mut open = ObjectBuilder::default().open_file(concat!(env!("OUT_DIR"), "/lockscope.bpf.o")).unwrap();
    for mut program in open.progs_mut() {
        let is_wanted =
            ["on_switch", "on_waking", "on_timer", "on_fork", "on_exec", "on_exit", "on_wait_end"];
        program.set_autoload(is_wanted.iter().any(|name| program.name() == *name));
        program.set_log_level(2);
    }
    libbpf_rs::set_print(Some((PrintLevel::Debug, |_, message| LOG.lock().unwrap().push_str(&message))));
    open.load().unwrap();
    std::mem::take(&mut LOG.lock().unwrap())
}

/// Linux 6.2 and 6.3 refuse a load that paths reach with pointers of different trust.
#[test]
fn no_load_reads_from_two_kinds_of_kernel_pointer() {
    let log = verifier_log();
    let mut registers = BTreeMap::new();
    let mut loads = BTreeMap::<_, BTreeSet<_>>::new();
    for (program, paths) in log.split("BEGIN PROG LOAD LOG").enumerate() {
        for line in paths.lines() {
            // As in `812: (79) r1 = *(u64 *)(r2 +296)  ; R1=scalar() R2=trusted_ptr_task_struct()`.
            let instruction = line.split(';').next().unwrap().trim();
            if let Some((_, source)) =
                instruction.split_once(" *)(r").filter(|_| instruction.contains(" = *("))
            {
                let held: Option<&&str> = registers.get(source.split(' ').next().unwrap());
                let trust = held.and_then(|kind| Some(kind.split_once("ptr_")?.0));
                loads.entry((program, instruction)).or_default().extend(trust);
            }
            let states = line.split(' ').filter_map(|word| word.strip_prefix('R')?.split_once('='));
            registers.extend(states.map(|(number, kind)| (number.trim_end_matches("_w"), kind)));
        }
    }
    assert!(loads.values().filter(|kinds| !kinds.is_empty()).count() > 20, "the log was not understood");
    loads.retain(|_, kinds| kinds.len() > 1);
    assert!(loads.is_empty(), "{loads:#?}");
}

#[test]
fn on_arm64_a_word_is_published_and_observed_with_a_fence() {
    let source = "#include \"ordering.h\"
        long word;
        void publish(void) { PUBLISH(word, 1); }
        void observe(void) { OBSERVE(word); }";
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("order.c"), source).unwrap();
    let mut clang = Command::new(env!("BPF_CLANG"));
    clang.args([
        "-target",
        "bpf",
        "-mcpu=v3",
        "-O2",
        "-D__TARGET_ARCH_arm64",
        "-S",
        "-o",
        "-",
        "order.c",
        "-I",
    ]);
    let output =
        clang.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../bpf/shared")).current_dir(&directory).output();
    let assembly = String::from_utf8(output.unwrap().stdout).unwrap();
    // The kernel orders only those atomic operations that return a value.
    assert!(assembly.contains("= xchg_64(") && assembly.contains("= cmpxchg_64("), "{assembly}");
}

/// A source that needs another fails here.
#[test]
fn each_source_compiles_without_the_others_for_each_processor() {
    let bpf = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../bpf"));
    let headers = tempfile::tempdir().unwrap();
    std::fs::create_dir(headers.path().join("bpf")).unwrap();
    for (name, text) in libbpf_rs::libbpf_sys::API_HEADERS {
        std::fs::write(headers.path().join("bpf").join(name), text).unwrap();
    }
    let sources = compile::sources(bpf).unwrap();
    assert!(!sources.is_empty());
    for source in sources.chunks(1) {
        for processor in ["-D__TARGET_ARCH_x86", "-D__TARGET_ARCH_arm64"] {
            let mut clang = Command::new(env!("BPF_CLANG"));
            clang
                .args(["-target", "bpf", "-O2", "-g", processor, "-o", "/dev/null", "-I"])
                .arg(headers.path());
            let built = clang
                .args(compile::flags(bpf, source))
                .arg("-c")
                .arg(bpf.join("engine.bpf.c"))
                .output()
                .unwrap();
            assert!(built.status.success(), "{source:?}: {}", String::from_utf8_lossy(&built.stderr));
        }
    }
}
