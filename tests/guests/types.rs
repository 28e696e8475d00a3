//! Each type of lock, against what the module `known_locks` measured.

use crate::assert_between;
use crate::guest::Guest;
use lockscope_testkit::{column, number};
use serde_json::Value;

pub fn every_type_of_lock_has_its_name_kind_and_time(guest: &Guest) {
    let traced = guest.traced("types");
    let truth = traced.truth();
    let is_rt = traced.report["machine"]["kernel"].as_str().unwrap().contains("-rt-");
    // Elsewhere that needs Linux 6.13.
    let finds_slabs = traced.report["machine"]["architecture"] == "x86_64";
    let in_slab = if finds_slabs { "shmem_inode_info.vfs_inode.i_rwsem" } else { "rwsem@await_slab" };
    for (caller, name, kind) in [
        ("await_asleep", "plain_mutex", "mutex"),
        ("await_running", "ledger.shards[].lock", "mutex"),
        ("await_heap", "mutex@await_heap", "mutex"),
        ("await_driver", "mutex@await_driver", "mutex"),
        ("await_slab", in_slab, "rwsem"),
        ("await_priority", "priority_mutex", if is_rt { "mutex" } else { "rtmutex" }),
        ("await_counted", "counted_semaphore", "semaphore"),
        ("await_abandoned", "abandoned_semaphore", "semaphore"),
        ("await_reader", "read_rwsem", "rwsem"),
        ("await_writer", "write_rwsem", "rwsem"),
        ("await_table", "table_rwlock", "rwlock"),
        ("await_freeze", "freeze_rwsem", "percpu-rwsem"),
    ] {
        let lock = traced.lock(name);
        assert_eq!((&lock["kind"], &lock["space"]), (&kind.into(), &"kernel".into()), "{name}");
        assert_eq!(column(&lock["callers"], "function"), [caller]);
        assert_eq!(lock["wait"]["count"], truth["rounds"], "{name}");
        let bounds = &truth[caller];
        assert_between(
            name,
            number(&bounds["least_ns"]),
            &lock["wait"]["total_ns"],
            number(&bounds["most_ns"]),
        );
    }
    let mode = |name, mode: &str| &traced.lock(name)["modes"][mode];
    assert_eq!(mode("read_rwsem", "read")["count"], truth["rounds"]);
    assert_eq!(mode("write_rwsem", "write")["count"], truth["rounds"]);
    // On PREEMPT_RT no event divides spinning from sleeping.
    if is_rt {
        assert_eq!(*mode("plain_mutex", "asleep_ns"), Value::Null);
    } else {
        let (held_ns, most) = (number(&truth["await_asleep"]["held_ns"]), &truth["await_asleep"]["most_ns"]);
        assert_between("asleep", held_ns, mode("plain_mutex", "asleep_ns"), number(most));
    }
    assert_eq!(column(&traced.lock("ledger.shards[].lock")["instances"], "name"), ["ledger.shards[2].lock"]);
    assert!(column(&traced.report["locks"], "name").iter().all(|name| !name.starts_with("0x")));
}

pub fn naming_a_lock_follows_no_pointer_beside_it(guest: &Guest) {
    let traced = guest.traced("types");
    assert_eq!(column(&traced.lock("mutex@await_driver")["callers"], "function"), ["await_driver"]);
    assert_eq!(traced.truth()["device_pages_read"], 0);
}

pub fn a_holder_outside_the_target_is_named(guest: &Guest) {
    let traced = guest.traced("types");
    for (name, function) in [
        ("plain_mutex", "hold_asleep"),
        ("priority_mutex", "hold_priority"),
        ("counted_semaphore", "hold_counted"),
        ("read_rwsem", "hold_reader"),
        ("write_rwsem", "hold_writer"),
    ] {
        let lock = traced.lock(name);
        let holder = &lock["holders"][0];
        assert_eq!((&holder["function"], &holder["source"]), (&function.into(), &"waker".into()));
        assert!(column(&holder["processes"], "name").iter().all(|name| *name == "known_holder"));
        let held_ns = number(&traced.truth()[function.replace("hold_", "await_")]["held_ns"]);
        assert_between(function, held_ns, &holder["blamed_ns"], number(&lock["wait"]["total_ns"]));
    }
    let timed_out = column(&traced.lock("abandoned_semaphore")["holders"], "function");
    assert!(timed_out.iter().all(|function| function.starts_with("hold_")), "{timed_out:?}");
    let spun_on = &traced.lock("ledger.shards[].lock")["holders"][0];
    assert_eq!(spun_on["processes"][0]["name"], "known_holder");
}

pub fn a_reader_of_smaps_is_blamed_for_mmap_lock(guest: &Guest) {
    let traced = guest.traced("types");
    let holders = traced.lock("mmap_lock")["holders"].as_array().unwrap();
    assert!(
        holders.iter().any(|holder| column(&holder["processes"], "name").contains(&"snoop")),
        "{holders:?}"
    );
}
