//! Each primitive of each library, seen from a thread that is blocked on it.

use super::*;

/// Thread, kind, access, whether the owner is known, and the lock's name.
const GLIBC: &str = "
    on_barrier    barrier    exclusive  -      finish_line
    on_condvar    condvar    exclusive  -      queue_ready
    on_join       join       exclusive  -      join@on_join
    on_malloc     mutex      exclusive  -      malloc arena
    on_mutex      mutex      exclusive  owner  plain_lock
    on_pi         mutex      exclusive  owner  pi_lock
    on_read       rwlock     read       owner  table_lock
    on_readers    rwlock     write      -      read_held_lock
    on_recursive  mutex      exclusive  owner  recursive_lock
    on_retake     mutex      exclusive  owner  retaken_lock
    on_robust     mutex      exclusive  owner  robust_lock
    on_semaphore  semaphore  exclusive  -      tickets
    on_shared     mutex      exclusive  owner  *shared_lock
    on_stdio      mutex      exclusive  -      stdio stream
    on_timed      mutex      exclusive  owner  timed_lock
    on_unknown    futex      exclusive  -      unknown_word
    on_write      rwlock     write      owner  table_lock";

const MUSL: &str = "
    on_barrier    barrier    exclusive  -      barrier@on_barrier
    on_condvar    condvar    exclusive  -      condvar@on_condvar
    on_join       join       exclusive  -      join@on_join
    on_mutex      mutex      exclusive  -      plain_lock
    on_pi         mutex      exclusive  owner  pi_lock
    on_read       rwlock     read       -      table_lock
    on_readers    rwlock     write      -      read_held_lock
    on_recursive  mutex      exclusive  owner  recursive_lock
    on_retake     mutex      exclusive  -      retaken_lock
    on_robust     mutex      exclusive  owner  robust_lock
    on_semaphore  semaphore  exclusive  -      tickets
    on_shared     mutex      exclusive  -      *shared_lock
    on_timed      mutex      exclusive  -      timed_lock
    on_unknown    futex      exclusive  -      unknown_word
    on_write      rwlock     write      -      table_lock";

const CPP: &str = "
    on_absl       mutex    exclusive  -      store::index
    on_absl_cond  condvar  exclusive  -      condvar@store::on_absl_cond
    on_absl_when  condvar  exclusive  -      condvar@store::on_absl_when
    on_condvar    condvar  exclusive  -      store::queue_ready
    on_future     condvar  exclusive  -      condvar@store::on_future
    on_mutex      mutex    exclusive  owner  store::cache.shards[].mutex store::cache.shards[2].mutex of 4
    on_read       rwlock   read       owner  store::catalog
    on_write      rwlock   write      owner  store::catalog";

const RUST: &str = "
    on_channel      park     exclusive  -  park@kinds_rust::on_channel
    on_condvar      condvar  exclusive  -  kinds_rust::READY
    on_lot_condvar  condvar  exclusive  -  condvar@kinds_rust::on_lot_condvar
    on_lot_mutex    mutex    exclusive  -  kinds_rust::LOT_MUTEX
    on_lot_read     rwlock   read       -  kinds_rust::LOT_RWLOCK
    on_lot_write    rwlock   write      -  kinds_rust::LOT_RWLOCK
    on_mutex        mutex    exclusive  -  kinds_rust::SHARDS[] kinds_rust::SHARDS[2] of 4
    on_read         rwlock   read       -  kinds_rust::CATALOG
    on_write        rwlock   write      -  kinds_rust::CATALOG";

fn rows(table: &str) -> Vec<String> {
    table.trim().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn describe(name: &str, count: usize, mut symbolizer: Symbolizer) -> Vec<(String, Seen)> {
    let parked = Parked::start(&program(name));
    let (pid, sleepers) = (parked.0.id(), parked.sleepers(count));
    symbolizer.refresh(SPACE, pid).unwrap();
    let memory = std::fs::File::open(format!("/proc/{pid}/mem")).unwrap();
    let rows = sleepers.iter().map(|(thread, sleeper)| {
        let seen = sleeper.look(&mut symbolizer);
        let holder = seen.wait.owner.map(|field| {
            let mut word = [0; 4];
            memory.read_exact_at(&mut word, field.address).unwrap();
            u32::from_ne_bytes(word) & field.mask
        });
        let owner = match holder {
            None | Some(0) => "-",
            Some(tid) if tid == pid => "owner",
            Some(_) => "wrong",
        };
        let mut row =
            format!("{thread} {} {} {owner} {}", seen.wait.kind, seen.wait.access, seen.lock.identity.name);
        if let (Some(instance), Some(members)) = (&seen.lock.instance, seen.lock.members) {
            row += &format!(" {instance} of {members}");
        }
        let functions: Vec<_> = seen.stack.frames().iter().map(|frame| &*frame.function).collect();
        println!("{row}\n    {functions:?}");
        (row, seen)
    });
    rows.collect()
}

#[track_caller]
fn check(name: &str, table: &str) {
    let expected = rows(table);
    for symbolizer in [bare_symbolizer(&[]), Symbolizer::new(&Options::default())] {
        let found = describe(name, expected.len(), symbolizer);
        assert_eq!(found.iter().map(|(row, _)| row.as_str()).collect::<Vec<_>>(), expected);
        for (row, seen) in &found {
            // Nothing marks the C library's own functions in a static program.
            let prints = name == "kinds-static" && row.starts_with("on_stdio");
            let caller = if prints { Some("malloc_stats") } else { row.split(' ').next() };
            assert_eq!(seen.stack.caller_name().rsplit("::").next(), caller);
            assert!(seen.lock.identity.id_stable, "{row}");
        }
        let address =
            |thread| found.iter().find(|(row, _)| row.starts_with(thread)).unwrap().1.wait.lock_address;
        assert_eq!(address("on_read "), address("on_write "));
    }
}

#[test]
fn glibc() {
    check("kinds", GLIBC);
}

#[test]
fn glibc_linked_statically() {
    check("kinds-static", GLIBC);
}

#[test]
fn glibc_with_clang_and_lld() {
    check("kinds-lld", GLIBC);
}

#[test]
fn glibc_without_debug_data() {
    check("kinds-nodebug", GLIBC);
}

#[test]
fn musl() {
    check("kinds-musl", MUSL);
}

#[test]
fn musl_linked_statically() {
    check("kinds-musl-static", MUSL);
}

#[test]
fn cpp_and_abseil() {
    check("kinds-cpp", CPP);
}

#[test]
fn rust_and_parking_lot() {
    check("kinds-rust", RUST);
}

#[test]
fn a_stripped_program_keeps_its_kinds_and_gets_unstable_names() {
    let expected = rows(GLIBC);
    let found = describe("kinds-stripped", expected.len(), bare_symbolizer(&[]));
    for ((row, seen), expected) in found.iter().zip(&expected) {
        assert!(row.split(' ').take(4).eq(expected.split(' ').take(4)), "{row}");
        assert!(seen.stack.caller_name().starts_with("kinds-stripped+0x"), "{row}");
        if seen.wait.class_hint.is_none() {
            assert!(row.contains("kinds-stripped+0x") && !seen.lock.identity.id_stable, "{row}");
        }
    }
}

#[test]
fn stripped_rust_never_files_contention_as_idle() {
    let expected = rows(RUST);
    let found = describe("kinds-rust-stripped", expected.len(), bare_symbolizer(&[]));
    for ((row, seen), expected) in found.iter().zip(&expected) {
        let contention = expected.contains(" mutex ") || expected.contains(" rwlock ");
        let never = if contention { lockscope_model::Role::Idle } else { lockscope_model::Role::Contention };
        assert_ne!(seen.wait.role, never, "{row}");
        if row.starts_with("on_mutex") || row.starts_with("on_channel") {
            assert!(row.split(' ').take(2).eq(expected.split(' ').take(2)), "{row}");
        }
    }
    let callers: std::collections::BTreeSet<_> =
        found.iter().map(|(_, seen)| seen.stack.caller_name()).collect();
    assert_eq!(callers.len(), expected.len());
}
