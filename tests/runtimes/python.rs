//! CPython: Debian's stripped build, and conda-forge's later ones.

use crate::*;
use lockscope_testkit::{NO_MICROMAMBA, conda_forge, skip, succeed, text, trace, unless_the_host_intrudes};

const GIL: &str = "Python GIL";
const LOCK: &str = "threading.Lock@shop.Store";
const RLOCK: &str = "threading.RLock@shop.Store";
const IDLE: [&str; 4] = [
    "threading.Condition@shop.start_idle_pools",
    "threading.Event@shop.start_idle_pools",
    "queue.SimpleQueue@thread._worker",
    "threading.Thread@shop.play",
];

fn check_locks(traced: &Traced) {
    for (name, truth) in [(LOCK, "Lock"), (RLOCK, "RLock")] {
        let lock = check_ledger(traced, name, truth, ["Store.put", "Store.compact"]);
        assert_eq!(source_of(find(&lock["callers"], "function", "Store.put"), ""), "with self.lock:");
    }
    check_only_locks_are_ranked(traced, &[LOCK, RLOCK], &IDLE);
}

fn check_interpreter(program: impl AsRef<OsStr>) {
    unless_the_host_intrudes(|| check_locks(&play(&mut python(&program, "ledger"))));
    unless_the_host_intrudes(|| {
        let traced = play(&mut python(&program, "convoy"));
        let gil = traced.lock(GIL);
        let waited = total_wait(assert_leads(&gil["callers"], "function", "serve"));
        assert_time_within("the convoy", waited, number(&traced.truth()["ns"]), 0.05);
        let blame = number(&find(&gil["holders"], "function", "crunch")["blamed_ns"]) / total_wait(gil);
        assert_times(blame > 0.9, format!("crunch has {blame} of the blame"));
        let finding = assert_leads(&traced.report["findings"], "kind", "gil-convoy");
        assert!(finding["remedy"].as_str().unwrap().contains("setswitchinterval"));
    });
}

fn check_offsets(headers: &Path) {
    let directory = tempfile::tempdir().unwrap();
    let (program, mut compile) = (directory.path().join("offsets"), Command::new("cc"));
    compile.arg("-I").arg(headers).arg("-I").arg(headers.join("internal")).arg("-o").arg(&program);
    succeed(compile.arg(repository().join("workloads/known/runtimes/python_offsets.c")));
    let row = text(&succeed(&mut Command::new(program)).stdout);
    let table = repository().join("userspace/runner/src/sources/runtimes/python/offsets.rs");
    assert!(std::fs::read_to_string(table).unwrap().contains(row.trim()), "{row}");
}

#[test]
fn debians_python_agrees_with_its_own_clock() {
    check_interpreter(DEBIANS_PYTHON);
}

#[test]
fn each_later_python_agrees_with_its_own_clock() {
    for version in ["3.12", "3.13", "3.14", "3.15"] {
        let Some(programs) = conda_forge("python", version) else { return skip(NO_MICROMAMBA) };
        check_interpreter(programs.join("python3"));
        check_offsets(&programs.with_file_name("include").join(format!("python{version}")));
    }
}

#[test]
fn a_stall_outside_the_windows_has_its_waiters_and_its_holder() {
    let functions = ["stalled.<locals>.work", "stalled.<locals>.stall"];
    unless_the_host_intrudes(|| check_stall(&mut python(DEBIANS_PYTHON, "stalled"), functions));
}

#[test]
fn a_bundled_threading_module_is_known_too() {
    let directory = tempfile::tempdir().unwrap();
    let original =
        succeed(Command::new(DEBIANS_PYTHON).args(["-c", "import threading; print(threading.__file__)"]));
    std::fs::copy(text(&original.stdout).trim(), directory.path().join("threading.py")).unwrap();
    unless_the_host_intrudes(|| {
        check_locks(&play(python(DEBIANS_PYTHON, "ledger").env("PYTHONPATH", directory.path())))
    });
}

#[test]
fn a_forked_worker_is_read_as_its_parent_is() {
    unless_the_host_intrudes(|| check_locks(&play(&mut python(DEBIANS_PYTHON, "forked"))));
}

#[test]
fn threads_that_all_compute_are_no_convoy() {
    let traced = play(&mut python(DEBIANS_PYTHON, "computing"));
    assert_eq!(find(&traced.report["findings"], "lock", GIL)["kind"], "gil");
    assert!(!column(&traced.report["findings"], "kind").contains(&"gil-convoy"));
}

#[test]
fn a_long_call_that_keeps_the_gil_is_one_wait() {
    unless_the_host_intrudes(|| {
        let script = repository().join("workloads/known/runtimes/gil.py");
        let traced = trace(&[], DEBIANS_PYTHON, &[script.to_str().unwrap()]);
        let (gil, ns) = (traced.lock(GIL), number(&traced.truth()["ns"]));
        assert_time_within("the GIL", total_wait(gil), ns, 0.05);
        assert_leads(&gil["callers"], "function", "nap");
        assert_leads(&gil["holders"], "function", "<module>");
        assert!(
            find(&traced.report["findings"], "lock", GIL)["remedy"].to_string().contains("multiprocessing")
        );
    });
}

#[test]
fn a_pool_that_is_built_on_a_condition_is_a_lock() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut python(DEBIANS_PYTHON, "pooled"));
        check_ledger(
            &traced,
            "threading.Condition@shop.Connections",
            "ns",
            ["Connections.take", "Connections.give"],
        );
    });
}

#[test]
fn a_thread_that_waited_before_the_trace_is_found() {
    unless_the_host_intrudes(|| {
        let traced = play(&mut python(DEBIANS_PYTHON, "stuck"));
        check_stuck(&traced, LOCK, "Store.put");
        assert_eq!(find(&traced.report["findings"], "lock", LOCK)["kind"], "stuck");
    });
}

#[test]
fn an_older_python_is_a_blind_spot() {
    let Some(programs) = conda_forge("python", "3.10") else { return skip(NO_MICROMAMBA) };
    let traced = play(&mut python(programs.join("python3"), "stuck"));
    assert!(traced.report["blind_spots"].to_string().contains("older than Python 3.11"));
    assert!(!column(&traced.report["locks"], "name").contains(&LOCK));
}
