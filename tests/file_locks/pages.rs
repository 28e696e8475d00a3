//! Locked pages, and pages that are only being read.

use crate::{Folder, finding, run};
use lockscope_testkit::{
    assert_leads, assert_time_within, assert_times, known_program, number, trace, unless_the_host_intrudes,
};

#[test]
fn each_sleep_in_a_fault_on_a_shared_page_is_a_wait_for_its_lock() {
    unless_the_host_intrudes(|| {
        let folder = Folder::new();
        let traced =
            trace(&["--overhead", "off"], known_program("files", "pages"), &["shared", &folder.file("page")]);
        let (lock, truth) = (traced.lock("folio_lock"), traced.truth());
        assert_eq!(lock["space"], "kernel");
        assert_time_within("waits", number(&lock["wait"]["count"]), number(&truth["waits"]), 0.1);
        assert_time_within("wait", number(&lock["wait"]["total_ns"]), number(&truth["wait_ns"]), 0.1);
        assert_leads(&lock["callers"], "function", "shmem_get_folio_gfp");
        finding(&traced.report, "locked-page");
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
