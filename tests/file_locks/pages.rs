//! Locked pages, and pages that are only being read.

use crate::{Folder, run, total_wait};
use lockscope_testkit::{
    assert_leads, assert_time_within, assert_times, column, known_program, number, trace,
    unless_the_host_intrudes,
};

#[test]
fn each_sleep_in_a_fault_on_a_shared_page_is_a_wait_for_its_lock() {
    unless_the_host_intrudes(|| {
        let folder = Folder::new();
        let traced =
            trace(&["--overhead", "off"], known_program("files", "pages"), &["shared", &folder.file("page")]);
        let (lock, truth) = (traced.lock("folio_lock"), traced.truth());
        assert_eq!(lock["space"], "kernel");
        assert_time_within("waits", number(&lock["wait"]["count"]), number(&truth["waits"]), 0.02);
        // The program times whole faults, in which it may also be preempted, as by the next waiter that it wakes.
        let part_of_faults = total_wait(lock) / number(&truth["wait_ns"]);
        assert_times((0.25..=1.0).contains(&part_of_faults), part_of_faults);
        let frames = column(&lock["callers"][0]["stacks"][0]["stack"], "function");
        assert!(frames.contains(&"shmem_fault"), "{frames:?}");
        assert!(!lock["callers"][0]["function"].as_str().unwrap().contains("folio_lock"));
        assert_leads(&traced.report["findings"], "kind", "locked-page");
    });
}

#[test]
fn waiting_for_a_page_to_be_read_is_io() {
    unless_the_host_intrudes(|| {
        let on_disk = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let time = &run("pages", &["cold", on_disk.path().to_str().unwrap()]).report["time"];
        assert_times(number(&time["io_ns"]) > 4.0 * number(&time["lock_ns"]), time);
    });
}
