//! What lockscope does to the kernel, and what `doctor` advises.

use crate::has;
use lockscope_testkit::{
    KillOnDrop, blind_spots, column, json_of, known_program, lockscope, lockscope_path, number, succeed,
    text, trace,
};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

/// The links that a trace has had for each tracepoint and program, while storms of spins came and went.
fn links_during_storms(flags: &[&str]) -> BTreeMap<[String; 2], BTreeSet<String>> {
    let storm = format!("{} storm 1000", known_program("bench", "loops").display());
    let mut stat = lockscope();
    stat.arg("stat").args(flags).args(["--", "sh", "-c", &format!("{storm}; sleep 4; {storm}")]);
    let mut stat = KillOnDrop(stat.stdout(Stdio::null()).spawn().unwrap());
    let mut links = BTreeMap::<_, BTreeSet<_>>::new();
    while stat.0.try_wait().unwrap().is_none() {
        for file in std::fs::read_dir(format!("/proc/{}/fdinfo", stat.0.id())).into_iter().flatten().flatten()
        {
            let info = std::fs::read_to_string(file.path()).unwrap_or_default();
            let field = |name| info.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()));
            if let [Some(tracepoint), Some(program), Some(link)] =
                ["tp_name:", "prog_id:", "link_id:"].map(field)
            {
                links.entry([tracepoint, program]).or_default().insert(link);
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(stat.0.wait().unwrap().success());
    links
}

#[test]
fn no_program_is_attached_twice_and_spin_unlocks_are_patched_only_on_request() {
    for flags in [&[][..], &["--kernel-releases"]] {
        let links = links_during_storms(flags);
        let uses = |wanted| links.keys().any(|[tracepoint, _]| tracepoint == wanted);
        assert!(uses("contention_begin") && links.values().all(|ids| ids.len() == 1), "{links:?}");
        assert_eq!(uses("contended_release"), !flags.is_empty() && has("contended-release"));
    }
}

#[test]
fn where_user_reads_take_a_lock_there_is_no_timer_and_stacks_are_whole() {
    let report = |without| {
        let mut stat = lockscope();
        stat.env("LOCKSCOPE_WITHOUT", without).args(["stat", "--format", "json", "--", "sh", "-c"]);
        let ledger = known_program("user", "ledger");
        json_of(stat.arg(format!("{} steady 2 300 1000 100 >/dev/null", ledger.display())))
    };
    let (plain, guarded) = (report(""), report("lockless-user-reads"));
    let [plain_lock, lock] =
        [&plain, &guarded].map(|it| lockscope_testkit::find(&it["locks"], "name", "ledger_lock"));
    let frames =
        |lock: &serde_json::Value| column(&lock["callers"][0]["stacks"][0]["stack"], "function").join(" ");
    assert_eq!(frames(lock), frames(plain_lock));
    assert!(number(&lock["wait"]["total_ns"]) > 0.0 && number(&lock["holders"][0]["blamed_ns"]) > 0.0);
    assert!(lock["hold"].is_null() && !plain_lock["hold"].is_null(), "{lock}");
    assert!(blind_spots(&guarded).any(|spot| spot.contains("could hang if an interrupt read")));
}

#[test]
fn a_stack_is_not_read_past_its_end() {
    let traced = trace(&[], known_program("hostile", "below_device"), &[]);
    assert_eq!(lockscope_testkit::waiting_callers(traced.lock("device_lock")), ["wait_deep_down"]);
    assert_eq!(traced.truth()["device_kib_read"], 0);
}

#[test]
fn doctor_tells_a_user_without_privileges_the_fix_and_no_other() {
    assert!(text(&succeed(lockscope().arg("doctor")).stdout).contains("lockscope can trace"));
    // Through a descriptor, because that user may not enter the build directory.
    let mut doctor = Command::new("/proc/self/fd/0");
    doctor.stdin(std::fs::File::open(lockscope_path()).unwrap());
    let output = doctor.arg("doctor").uid(65534).gid(65534).current_dir("/").output().unwrap();
    let advice = text(&output.stdout);
    assert_eq!(output.status.code(), Some(2));
    assert!(advice.contains("with sudo") && !advice.contains("Linux 6.1 or later"), "{advice}");
}

#[test]
fn doctor_advises_no_kernel_on_which_lockscope_cannot_run() {
    let doctor = json_of(lockscope().args(["doctor", "--format", "json"]));
    let fixes = column(&doctor["capabilities"], "fix").join(" ");
    let versions = fixes.split("Linux ").skip(1).map(|rest| {
        let mut numbers = rest.split(['.', ' ']).map(|digits| digits.parse::<u32>().unwrap());
        (numbers.next().unwrap(), numbers.next().unwrap())
    });
    assert_eq!(versions.min(), Some((6, 1)), "{fixes}");
}
