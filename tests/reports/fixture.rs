//! A made-up trace with one lock of each source. `recordings/v1.lsr` holds it, so it may never change.

use lockscope_model::*;
use std::sync::Arc;

pub const SECOND: u64 = 1_000_000_000;
pub const SECONDS: u64 = 12;

pub fn info() -> TraceInfo {
    let (hostname, kernel, architecture, cpu_model) = ("db-7", "6.12.0", "x86_64", "Example CPU");
    let [hostname, kernel, architecture, cpu_model] =
        [hostname, kernel, architecture, cpu_model].map(String::from);
    TraceInfo {
        target: "ledgerd --threads 8".to_owned(),
        target_arguments: ["--", "ledgerd", "--threads", "8"].map(String::from).into(),
        machine: Machine { hostname, kernel, architecture, cpu_model, cpus: 8 },
        started_unix_ns: 1_767_225_600 * SECOND,
        lockscope_version: "0.1.0".to_owned(),
        settings: [("timer_hz".to_owned(), "4000".to_owned())].into(),
    }
}

fn address(offset: u64) -> Option<FileAddress> {
    let module = Module { path: "/usr/sbin/ledgerd".into(), build_id: Some("0123456789abcdef".into()) };
    Some(FileAddress { module: module.into(), offset })
}

/// `wrapper`, then `caller+offset`, then the outer functions.
fn stack(wrapper: &str, caller: &str, offset: u64, outer: &[&str]) -> Stack {
    let kernel = wrapper.starts_with("down_");
    let frame = |(name, offset): (&str, u64)| Frame {
        function_offset: Some(offset),
        file: (!kernel).then(|| "ledger.c".into()),
        line: (!kernel).then_some(offset as u32),
        kernel,
        address: address(0x1000 * name.len() as u64 + offset).filter(|_| !kernel),
        ..Frame::named(name)
    };
    let frames =
        [(wrapper, 0x10), (caller, offset)].into_iter().chain(outer.iter().map(|name| (*name, 0x30)));
    Stack::new(frames.map(frame).collect(), Some(1))
}

/// Durations of 1 to 8 times `unit_ns`, the middle ones most often, each standing for `weight`.
fn timing(unit_ns: u64, repeats: u64, weight: u64) -> Timing {
    let mut timing = Timing::default();
    for step in [1, 2, 2, 3, 3, 3, 4, 4, 5, 8] {
        (0..repeats).for_each(|repeat| timing.record(step * unit_ns + repeat * unit_ns / repeats, weight));
    }
    timing
}

fn site(stack: Stack, access: Access, wait: Timing) -> Site {
    Site { wait, ..Site::new(stack, access) }
}

fn lock(space: Space, kind: LockKind, name: &str, source: WaitSource, sites: Vec<Site>) -> LockStats {
    let processes = vec![Process { pid: 4100, name: "ledgerd".into() }];
    LockStats { sites, processes, ..LockStats::new(LockIdentity::named(space, kind, name).into(), source) }
}

/// Few but long waits, from the scheduler, with a holder and owner samples.
fn ledger(second: u64) -> LockStats {
    let waiter = stack("pthread_mutex_lock", "post_entry", 0x2a, &["serve", "worker"]);
    let holder = stack("pthread_mutex_unlock", "checkpoint", 0x91, &["janitor"]);
    let load = if (5..8).contains(&second) { 6 } else { 2 };
    let sites = [
        (waiter.clone(), timing(4_000_000, load, 1)),
        (stack("pthread_mutex_lock", "post_entry", 0x77, &["serve", "worker"]), timing(1_000_000, 1, 1)),
        (
            stack("pthread_mutex_lock", "balance<int, long>", 0x1c, &["serve", "worker"]),
            timing(500_000, 3, 1),
        ),
    ];
    let sites = sites.map(|(stack, wait)| {
        let runnable_ns = wait.total_ns / 10;
        let phases = Phases {
            spinning_ns: None,
            asleep_ns: Some(wait.total_ns - runnable_ns),
            runnable_ns: Some(runnable_ns),
        };
        Site { phases, ..site(stack, Access::Exclusive, wait) }
    });
    let mut lock = lock(Space::User, LockKind::Mutex, "ledger_lock", WaitSource::Scheduler, sites.into());
    lock.identity = Arc::new(LockIdentity { address: address(0x40_040), ..(*lock.identity).clone() });
    let wait = lock.wait();
    let process = lock.processes.first().cloned();
    lock.holders = vec![Blame {
        stack: holder.clone(),
        process,
        source: BlameSource::Waker,
        blamed_ns: wait.total_ns / 10 * 9,
    }];
    let (state, syscall) = (HolderState::Asleep, Some("fsync".into()));
    let activities =
        vec![Activity { state, stack: holder.clone(), syscall, inner_lock: None, ns: SECOND / 4 }];
    lock.occupancy = Some(Occupancy { held_ns: SECOND / 4, observed_ns: SECOND, activities });
    lock.hold_source = Some(HoldSource::OwnerSamples);
    let waiting = Waiter::thread(4101 + second as u32 % 2, "worker");
    lock.threads =
        vec![ThreadWait { pid: 4100, waiter: waiting.clone(), count: wait.count, total_ns: wait.total_ns }];
    let at_ns = second * SECOND + 1000;
    lock.worst = vec![SingleWait {
        at_ns,
        wait_ns: wait.max_ns,
        waiter: waiting,
        stack: waiter,
        holder_stack: Some(holder),
        ..SingleWait::default()
    }];
    lock
}

/// Many short waits of a class, sampled through the probe header, with holds and failed trylocks.
fn shards(second: u64) -> LockStats {
    let sites = [("cache_get", 40 + second), ("cache_put", 12)].map(|(caller, repeats)| Site {
        hold: Some(timing(200, repeats, 320)),
        failed_trylocks: Some(repeats * 10),
        ..site(
            stack("shard_unlock", caller, 0x44, &["serve", "worker"]),
            Access::Exclusive,
            timing(900, repeats, 32),
        )
    });
    let mut lock =
        lock(Space::User, LockKind::Mutex, "cache.shards[].mutex", WaitSource::ProbeHeader, sites.into());
    let (wait, held_ns) = (lock.wait(), lock.hold().unwrap().total_ns);
    let member = |(index, sixteenths): (usize, u64)| Instance {
        name: format!("cache.shards[{index}].mutex").into(),
        wait: Timing {
            count: wait.count * sixteenths / 16,
            total_ns: wait.total_ns * sixteenths / 16,
            sampled: true,
            ..Timing::default()
        },
        held_ns: Some(held_ns * sixteenths / 16),
    };
    lock.instances = [2, 1, 1, 7, 1, 2, 1, 1].into_iter().enumerate().map(member).collect();
    LockStats { members: Some(8), hold_source: Some(HoldSource::ProbeHeader), ..lock }
}

fn others(second: u64) -> [LockStats; 3] {
    let mmap = vec![
        site(
            stack("down_read", "do_user_addr_fault", 0x1b0, &["exc_page_fault"]),
            Access::Read,
            timing(30_000, 20, 1),
        ),
        site(
            stack("down_write", "vm_mmap_pgoff", 0x88, &["do_syscall_64"]),
            Access::Write,
            timing(90_000, 2 + second % 3, 1),
        ),
    ];
    let spun = Timing { total_ns: 9_000_000, sampled: true, ..Timing::default() };
    let spin =
        vec![site(stack("pthread_spin_lock", "count_request", 0x12, &["worker"]), Access::Exclusive, spun)];
    let idle = vec![site(
        stack("pthread_cond_wait", "next_job", 0x55, &["worker"]),
        Access::Exclusive,
        timing(50_000_000, 1, 1),
    )];
    let mut idle = lock(Space::User, LockKind::Condvar, "jobs_ready", WaitSource::Scheduler, idle);
    idle.identity = Arc::new(LockIdentity { role: Role::Idle, ..(*idle.identity).clone() });
    [
        lock(Space::Kernel, LockKind::Rwsem, "mmap_lock", WaitSource::Tracepoint, mmap),
        lock(Space::User, LockKind::Spinlock, "stats_lock", WaitSource::Timer, spin),
        idle,
    ]
}

pub fn snapshots() -> Vec<Snapshot> {
    let snapshot = |second| {
        let mut lost = Lost::default();
        if second == 6 {
            lost.count_named("ring_full", 17);
            lost.dropped_wait_ns = 20_000_000;
        }
        Snapshot {
            cpu_supply: Some(lockscope_model::CpuSupply { free_ns: SECOND, others_ns: 0 }),
            start_ns: second * SECOND,
            duration_ns: SECOND,
            locks: [ledger(second), shards(second)].into_iter().chain(others(second)).collect(),
            aliases: Vec::new(),
            lost,
            blind_spots: [BlindSpot::Uncoded("futex calls that never sleep are not counted".to_owned())]
                .into(),
            overhead_cpu_ns: Some(12_000_000),
            thread_time_ns: Some(8 * SECOND),
            cpu_time_ns: Some(5 * SECOND),
            long_wait_ns: None,
            lock_cpu_ns: Some(70_000_000),
            asleep: Some(lockscope_model::Asleep { idle_ns: SECOND, io_ns: SECOND / 4, in_rows_ns: 0 }),
        }
    };
    (0..SECONDS).map(snapshot).collect()
}

/// Half as long, after a fix: the ledger's waiting has mostly moved to a new lock.
pub fn after_a_fix() -> Vec<Snapshot> {
    let mut snapshots = snapshots();
    snapshots.truncate(SECONDS as usize / 2);
    for snapshot in &mut snapshots {
        snapshot.locks[0].sites.remove(0);
        snapshot.locks.retain(|lock| &*lock.identity.name != "stats_lock");
        let sites = vec![site(
            stack("pthread_mutex_lock", "append", 0x20, &["post_entry"]),
            Access::Exclusive,
            timing(800_000, 4, 1),
        )];
        snapshot.locks.push(lock(Space::User, LockKind::Mutex, "journal_lock", WaitSource::Scheduler, sites));
    }
    snapshots
}

/// The ledger alone, with `name` for every lock, member, function, file, thread, process and remark.
pub fn named_all(name: &str) -> Vec<Snapshot> {
    let stack =
        Stack::new(vec![Frame { file: Some(name.into()), line: Some(1), ..Frame::named(name) }; 2], Some(0));
    let mut snapshots = snapshots();
    for snapshot in &mut snapshots {
        snapshot.locks.truncate(1);
        snapshot.blind_spots.insert(BlindSpot::UnreadableFile { file: name.to_owned() });
        snapshot.lost.count_named(name, 1);
        let lock = &mut snapshot.locks[0];
        lock.identity = LockIdentity::named(Space::User, LockKind::Mutex, name).into();
        lock.sites.iter_mut().for_each(|site| site.stack = stack.clone());
        (lock.instances, lock.members) =
            (vec![Instance { name: name.into(), wait: lock.wait(), held_ns: None }], Some(2));
        (lock.holders[0].stack, lock.worst[0].stack) = (stack.clone(), stack.clone());
        [lock.processes[0].name, lock.threads[0].waiter.name, lock.worst[0].waiter.name] =
            [name; 3].map(Text::from);
    }
    snapshots
}
