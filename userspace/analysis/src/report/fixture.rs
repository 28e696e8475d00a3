//! Measurements made by hand: one second of a target with four threads on two busy CPUs.

use super::{Options, build};
use lockscope_model::report::Report;
use lockscope_model::{
    Access, Activity, HoldSource, HolderState, Instance, LockIdentity, LockKind, LockStats, Machine,
    Occupancy, Role, Site, Snapshot, Space, Stack, ThreadWait, Timing, TraceInfo, WaitSource, Waiter,
};
use std::sync::Arc;

pub const US: u64 = 1_000;
pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1_000 * MS;

pub fn timing(count: u64, each_ns: u64) -> Timing {
    let mut timing = Timing::default();
    timing.record(each_ns, count);
    Timing { sampled: false, ..timing }
}

pub fn site(functions: &[&str], access: Access, wait: Timing) -> Site {
    Site { wait, ..Site::new(Stack::of_functions(functions), access) }
}

/// A user mutex for which four threads wait in `worker`.
pub fn mutex(name: &str, count: u64, each_ns: u64) -> LockStats {
    let thread =
        |tid| ThreadWait { pid: 1, waiter: Waiter::thread(tid, "t"), count, total_ns: count * each_ns / 4 };
    LockStats {
        sites: vec![site(&["worker"], Access::Exclusive, timing(count, each_ns))],
        threads: (1..=4).map(thread).collect(),
        ..LockStats::new(
            Arc::new(LockIdentity::named(Space::User, LockKind::Mutex, name)),
            WaitSource::Scheduler,
        )
    }
}

pub fn with_role(mut lock: LockStats, role: Role) -> LockStats {
    Arc::make_mut(&mut lock.identity).role = role;
    lock
}

pub fn activity(state: HolderState, function: &str, ms: u64) -> Activity {
    Activity { state, stack: Stack::of_functions(&[function]), syscall: None, inner_lock: None, ns: ms * MS }
}

/// The lock is held for as long as the activities last.
pub fn sampled(lock: LockStats, activities: Vec<Activity>) -> LockStats {
    let held_ns = activities.iter().map(|activity| activity.ns).sum();
    let occupancy = Some(Occupancy { held_ns, observed_ns: SECOND, activities });
    LockStats { hold_source: Some(HoldSource::OwnerSamples), occupancy, ..lock }
}

pub fn timed(mut lock: LockStats, source: HoldSource, count: u64, each_ns: u64) -> LockStats {
    lock.sites[0].hold = Some(timing(count, each_ns));
    LockStats { hold_source: Some(source), ..lock }
}

/// Divides a lock's waits among members, by percent.
pub fn class(lock: LockStats, members: Option<u32>, percents: &[u64]) -> LockStats {
    let all = lock.wait();
    let member = |(index, percent): (usize, &u64)| Instance {
        name: format!("member[{index}]").into(),
        wait: timing(all.count * percent / 100, all.max_ns),
        held_ns: None,
    };
    LockStats { members, instances: percents.iter().enumerate().map(member).collect(), ..lock }
}

pub fn snapshot(locks: Vec<LockStats>) -> Snapshot {
    Snapshot {
        duration_ns: SECOND,
        locks,
        thread_time_ns: Some(4 * SECOND),
        cpu_time_ns: Some(2 * SECOND),
        lock_cpu_ns: Some(MS),
        asleep: Some(Default::default()),
        cpu_supply: Some(Default::default()),
        ..Snapshot::default()
    }
}

pub fn info(target_arguments: &[&str]) -> TraceInfo {
    TraceInfo {
        target_arguments: target_arguments.iter().map(|&word| word.to_owned()).collect(),
        machine: Machine { cpus: 2, ..Machine::default() },
        ..TraceInfo::default()
    }
}

pub fn report_of(snapshot: &Snapshot) -> Report {
    build(&info(&["--", "server"]), snapshot, &Options::default())
}

pub fn report(locks: Vec<LockStats>) -> Report {
    report_of(&snapshot(locks))
}
