//! Fixed data for the tests.

use crate::{App, Background, Update};
use lockscope_analysis::browse::History;
use lockscope_analysis::report::Options;
use lockscope_analysis::trials::live::{Plan, Step, Variant, Work};
use lockscope_model::*;

pub const SECOND: u64 = 1_000_000_000;
pub const SUBLISTS: [u64; 7] = [1, 2, 4, 8, 16, 32, 64];

pub fn info(target: &str) -> TraceInfo {
    let machine = Machine { hostname: "db1".into(), kernel: "6.12".into(), cpus: 2, ..Machine::default() };
    TraceInfo {
        target: target.into(),
        machine: Machine { cpu_model: "EPYC".into(), ..machine },
        ..TraceInfo::default()
    }
}

/// `count` durations with a mean of `ns`: a half, one and one and a half times it.
fn timing(count: u64, ns: u64) -> Timing {
    let mut timing = Timing::default();
    for (ns, count) in [(ns / 2, count / 4), (ns, count / 2), (ns * 3 / 2, count / 4)] {
        timing.record(ns, count);
    }
    Timing { sampled: false, ..timing }
}

fn site(caller: &str, waits: u64, ns: u64) -> Site {
    let stack = Stack::of_functions(&[caller, "serve_request", "start_thread"]);
    Site { wait: timing(waits, ns), ..Site::new(stack, Access::Exclusive) }
}

pub fn lock(space: Space, kind: LockKind, name: &str, caller: &str, waits: u64, ns: u64) -> LockStats {
    let source = if space == Space::Kernel { WaitSource::Tracepoint } else { WaitSource::Scheduler };
    let lock = LockStats::new(LockIdentity::named(space, kind, name).into(), source);
    LockStats { sites: vec![site(caller, waits, ns)], ..lock }
}

pub fn interval(second: u64, locks: Vec<LockStats>) -> Snapshot {
    Snapshot {
        start_ns: second * SECOND,
        duration_ns: SECOND,
        locks,
        overhead_cpu_ns: Some(SECOND / 125),
        thread_time_ns: Some(4 * SECOND),
        cpu_time_ns: Some(SECOND),
        cpu_supply: Some(lockscope_model::CpuSupply { free_ns: SECOND, others_ns: 0 }),
        asleep: Some(lockscope_model::Asleep { idle_ns: 2 * SECOND, io_ns: SECOND / 10, in_rows_ns: 0 }),
        ..Snapshot::default()
    }
}

/// One second of a server whose `ledger_lock` waits `load` times 100 ms.
pub fn bank(second: u64, load: u64) -> Snapshot {
    let mut ledger = lock(Space::User, LockKind::Mutex, "ledger_lock", "post_entry", 800 * load, 100_000);
    ledger.sites.push(site("read_balance", 400 * load, 50_000));
    ledger.processes.push(Process { pid: 70, name: "bank".into() });
    let stack = Stack::of_functions(&["write_journal", "start_thread"]);
    ledger.holders.push(Blame {
        stack,
        process: None,
        source: BlameSource::Waker,
        blamed_ns: 90_000_000 * load,
    });
    let thread = ThreadWait {
        pid: 70,
        waiter: Waiter::thread(71, "teller"),
        count: 1200 * load,
        total_ns: 100_000_000 * load,
    };
    ledger.threads.push(thread);

    let mut shards = lock(Space::User, LockKind::Mutex, "accounts[].mutex", "post_entry", 8_000, 5_000);
    let shard = |(index, waits)| Instance {
        name: format!("accounts[{index}].mutex").into(),
        wait: timing(waits, 5_000),
        held_ns: None,
    };
    (shards.instances, shards.members) = ([(5, 4_800), (2, 2_400), (12, 800)].map(shard).into(), Some(16));

    let mmap = lock(Space::Kernel, LockKind::Rwsem, "mmap_lock", "do_user_addr_fault", 20, 1_000_000);
    let mut queue = lock(Space::User, LockKind::Condvar, "requests_ready", "next_request", 4, 200_000_000);
    queue.identity = LockIdentity { role: Role::Idle, ..(*queue.identity).clone() }.into();
    interval(second, vec![ledger, shards, mmap, queue])
}

pub fn live_bank(loads: &[u64]) -> App {
    let mut app = App::live(info("./bank --tellers 4"), Options::default());
    loads.iter().zip(0..).for_each(|(&load, second)| app.update(Update::Interval(bank(second, load), None)));
    app
}

pub fn recorded_bank(loads: &[u64]) -> App {
    let mut history = History::default();
    loads.iter().zip(0..).for_each(|(&load, second)| history.push(bank(second, load), None));
    App::replay(info("./bank --tellers 4"), Options::default(), history)
}

pub fn plan() -> Plan {
    let variants = SUBLISTS.map(|count| Variant { label: count.to_string(), baseline: 0 }).into();
    Plan {
        title: "Split one hot list".into(),
        knob: "sublists".into(),
        variants,
        has_throughput: true,
        metrics: Vec::new(),
    }
}

/// One second of a cache that waits 800 ms with one sublist, and in proportion less with more.
pub fn cache(second: u64, variant: usize, ops_per_s: f64) -> Snapshot {
    let waits = 400_000 / SUBLISTS[variant];
    let mut list = lock(Space::User, LockKind::Mutex, "arc_mfu[]", "add_reference", waits, 1_200);
    list.sites.push(site("remove_reference", waits, 800));
    list.sites.iter_mut().for_each(|site| site.hold = Some(timing(ops_per_s as u64, 40)));
    (list.wait_source, list.hold_source) = (WaitSource::ProbeHeader, Some(HoldSource::ProbeHeader));
    interval(second, vec![list, lock(Space::User, LockKind::Mutex, "arc_hash[]", "lookup", 400, 2_000)])
}

/// A demo after some rounds, whose throughput is `ops_per_s(variant, round)`.
pub fn demo(rounds: usize, ops_per_s: impl Fn(usize, usize) -> f64) -> App {
    let background = Background {
        summary: "Every thread reads cached blocks, and each hit takes the list lock twice.".into(),
        source: "A paper".into(),
        table: [["CPUs", "32"], ["one list", "3036"]].map(|row| row.map(String::from).into()).into(),
        lesson: "Order costs.".into(),
    };
    let mut app = App::live(info("arc"), Options::default()).with_experiment(plan(), background);
    for second in 0..rounds * SUBLISTS.len() {
        let (round, variant) = (second / SUBLISTS.len(), second % SUBLISTS.len());
        let ops = ops_per_s(variant, round);
        let work = Work { ops_per_s: Some(ops), hit_ratio: Some(1.0), metrics: Vec::new() };
        app.update(Update::Applied(Some(variant)));
        let step = Step { variant, round: Some(round), work };
        app.update(Update::Interval(cache(second as u64, variant, ops), Some(step)));
    }
    app
}

/// Rises from 4 to 8 million operations a second, with 2% of noise.
pub fn rising(variant: usize, round: usize) -> f64 {
    [4.0e6, 5.0e6, 6.2e6, 7.1e6, 7.6e6, 8.0e6, 7.9e6][variant] * noise(variant, round)
}

pub fn noise(variant: usize, round: usize) -> f64 {
    [1.0, 1.02, 0.98][(variant + round) % 3]
}
