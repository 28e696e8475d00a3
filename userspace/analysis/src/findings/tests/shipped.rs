//! Programs as they are shipped: locks that burn CPU time, thin evidence, and code that is not the user's.

use super::*;
use lockscope_model::{Blame, BlameSource, FileAddress, Frame, Module, Process, TraceInfo};

fn burning(mut lock: LockStats, cpu_ns: u64) -> LockStats {
    lock.sites[0].cpu_ns = Some(cpu_ns);
    lock
}

#[test]
fn burnt_cpu_time_ranks_with_waiting_and_the_findings_follow() {
    let sleeper = || sampled(mutex("log", 50, 4 * MS), vec![activity(Asleep, "commit", 900)]);
    let beside = |cpu_ns| vec![sleeper(), burning(mutex("table", 0, 0), cpu_ns)];
    says(&expect(beside(900 * MS), &["burns-cpu", "sleeps-while-holding"]).text, "table burns 900 ms, 45.0%");
    expect(beside(100 * MS), &["sleeps-while-holding"]);
}

#[test]
fn a_small_burn_does_not_stand_in_for_the_cause_of_the_waiting() {
    expect(vec![burning(mutex("item", 500, 4 * MS), 300 * MS)], &["contended", "burns-cpu"]);
    expect(vec![burning(mutex("item", 100, 4 * MS), 900 * MS)], &["burns-cpu"]);
}

#[test]
fn places_in_a_kernel_class_or_in_one_variable_are_no_shards() {
    let mut of_cpus = class(busy("queue"), Some(16), &[10, 90]);
    Arc::make_mut(&mut of_cpus.identity).space = Space::Kernel;
    expect(vec![of_cpus], &["contended"]);
    expect(vec![class(busy("runtime"), None, &[5, 95])], &["too-few-shards"]);
}

#[test]
fn inner_locks_add_up_and_are_named() {
    let inner = ["slabs", "lru", "stats"].map(|name| mutex(name, 1, US));
    let awaits = |lock: &LockStats| Activity {
        inner_lock: Some(lock.identity.id),
        ..activity(AwaitingLock, "f", 170)
    };
    let outer = slow(
        inner.iter().map(awaits).chain([activity(Preempted, "f", 400), activity(Running, "f", 90)]).collect(),
    );
    let nested = expect([outer].into_iter().chain(inner).collect(), &["nested-lock"]);
    says(&nested.text, "lru (17.0%), slabs (17.0%), stats (17.0%)");
}

#[test]
fn without_a_cause_the_holders_doings_stand_in_for_a_remedy() {
    let running = ["parse", "copy", "hash"].map(|function| activity(Running, function, 30));
    let activities = [&running[..], &[activity(Preempted, "f", 10)]].concat();
    let vague = expect(vec![sampled(mutex("slow", 100, 4 * MS), activities)], &["contended"]);
    says(&vague.text, "running in copy (30.0%)");
    assert_eq!(vague.remedy, None);
}

#[test]
fn a_kernel_lock_that_the_tracer_holds_is_not_the_programs_fault() {
    let held_by = |pid| {
        let mut lock = mutex("mmap_lock", 100, 4 * MS);
        Arc::make_mut(&mut lock.identity).space = Space::Kernel;
        let (process, source) = (Some(Process { pid, name: "reader".into() }), BlameSource::Waker);
        lock.holders.push(Blame { stack: Stack::of_functions(&["m_start"]), process, source, blamed_ns: MS });
        let info = TraceInfo { settings: [("tracer_pid".into(), "7".into())].into(), ..info(&[]) };
        build(&info, &snapshot(vec![lock]), &Options::default())
    };
    assert_eq!((kinds(&held_by(7)), &held_by(7).findings[0].remedy), (vec!["tracing"], &None));
    assert_eq!(kinds(&held_by(8)), ["address-space"]);
}

/// The lock is taken in the first `file:function`, for the second.
fn reached_by(calls: [&str; 2]) -> LockStats {
    let frame = |call: &str| {
        let (path, function) = call.split_once(':').unwrap();
        let module = Arc::new(Module { path: path.into(), build_id: None });
        Frame { address: Some(FileAddress { module, offset: 64 }), ..Frame::named(function) }
    };
    let mut lock = busy("nameless");
    lock.sites[0].stack = Stack::new(calls.map(frame).into(), Some(1)).taken_at(Some(0));
    lock
}

#[test]
fn a_librarys_advice_goes_by_its_own_functions_and_fits_whoever_calls_it() {
    let remedy = |calls, kind| expect(vec![reached_by(calls)], &[kind]).remedy.unwrap();
    let time_zone = "/usr/lib/libc.so.6:localtime_r";
    says(&remedy([time_zone, "/srv/app:stamp"], "time-zone"), "Convert a time once");
    says(&remedy([time_zone, "/usr/sbin/daemon:stamp"], "time-zone"), "in the program's environment");
    let other = remedy(["/usr/lib/libc.so.6:getpwuid_r", "/srv/app:log_localtime"], "too-few-shards");
    says(&other, "belongs to libc.so.6, and is reached from log_localtime, through getpwuid_r");
    says(&remedy(["/usr/lib/libssl.so.3:SSL_CTX_add_session", "/srv/app:serve"], "too-few-shards"), "libssl");
    says(&remedy(["/usr/lib/libcrypto.so.3:EVP_MD_fetch", "/srv/app:sign"], "openssl"), "lookups once");
    says(
        &remedy(["/usr/bin/python3:collect", "/usr/bin/python3:run"], "too-few-shards"),
        "belongs to python3",
    );
}
