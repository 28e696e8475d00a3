use crate::{of_kind, play, raised, silent};
use lockscope_testkit::{assert_times, unless_the_host_intrudes};

#[test]
fn readers_stall_behind_a_slow_writer_but_not_a_slow_reader() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "waiters slow-writer");
        raised(&report, "readers-stalled", &["routes_lock", "rebuild_routes"]);
        let is_explained = of_kind(&report, "contended").all(|finding| finding["lock"] != "routes_lock");
        assert_times(is_explained, "no cause stands out for routes_lock");
        let report = play(&[], "waiters slow-reader");
        raised(&report, "contended", &["routes_lock", "rebuild_routes"]);
        silent(&report, "readers-stalled");
    });
}

#[test]
fn a_spinlock_burns_cpu() {
    unless_the_host_intrudes(|| {
        raised(&play(&[], "probed spinlock"), "spinning", &["counter"]);
    });
}

#[test]
fn a_stall_is_rare_only_if_it_is_not_the_rule() {
    unless_the_host_intrudes(|| {
        let report = play(&[], "waiters rare-stall --ms 1000");
        raised(&report, "rare-long-wait", &["index_lock", "behind rehash"]);
        // Every wait of this lock is long, so none is the exception.
        let report = play(&[], "waiters lone-stall --ms 1000");
        raised(&report, "contended", &["index_lock", "look_up", "behind rehash"]);
        silent(&report, "rare-long-wait");
        silent(&play(&[], "waiters steady-stalls"), "rare-long-wait");
    });
}

#[test]
fn locks_are_cleared_only_when_every_wait_is_understood() {
    unless_the_host_intrudes(|| {
        raised(&play(&[], "waiters condition"), "no-contention", &["of thread time"]);
        let report = play(&[], "waiters bare-futex");
        raised(&report, "not-ruled-out", &["bare_word"]);
        silent(&report, "no-contention");
    });
}
