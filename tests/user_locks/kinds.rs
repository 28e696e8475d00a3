//! Each kind of lock is contention, and each way to wait for work is idle.

use crate::*;
use lockscope_testkit::find;

#[test]
fn glibc() {
    check_c(&run("kinds"), " on_malloc on_stdio");
}

#[test]
fn musl() {
    check_c(&run("kinds-musl"), "");
}

#[test]
fn cpp_and_abseil() {
    let traced = run("kinds-cpp");
    check_roles(
        &traced,
        "on_mutex on_read on_write on_absl",
        "on_condvar on_future on_absl_when on_absl_cond",
    );
    check_rwlock(&traced, "store::catalog", ["on_read", "on_write"]);
    assert_eq!(traced.lock("store::index")["holders"][0]["function"], "store::release_all");
    find(&traced.lock("store::cache.shards[].mutex")["instances"], "name", "store::cache.shards[2].mutex");
}

#[test]
fn rust_and_parking_lot() {
    let traced = run("kinds-rust");
    check_roles(
        &traced,
        "on_mutex on_read on_write on_lot_mutex on_lot_read on_lot_write",
        "on_condvar on_lot_condvar on_channel",
    );
    check_rwlock(&traced, "kinds_rust::CATALOG", ["on_read", "on_write"]);
    check_rwlock(&traced, "kinds_rust::LOT_RWLOCK", ["on_lot_read", "on_lot_write"]);
}
