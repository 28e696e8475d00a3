//! Times merging and reporting, on locks with two callers, a holder and two threads each.

use lockscope_analysis::report::{Options, build};
use lockscope_model::merge::Merger;
use lockscope_model::{
    Access, Blame, BlameSource, LockIdentity, LockKind, LockStats, Site, Snapshot, Space, Stack, ThreadWait,
    TraceInfo, WaitSource,
};
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

fn interval(locks: u64) -> Snapshot {
    let lock = |n: u64| {
        let site = |function: &str| {
            let stack = Stack::of_functions(&[&format!("{function}{n}"), "main"]);
            let mut site = Site::new(stack, Access::Exclusive);
            (1..=4).for_each(|step| site.wait.record((1000 + n) << step, 1));
            site
        };
        let thread = |tid| ThreadWait { pid: 1, tid, thread: "worker".into(), count: 4, total_ns: n };
        let identity = LockIdentity::named(Space::User, LockKind::Mutex, &format!("lock{n}"));
        let stack = site("put").stack;
        LockStats {
            sites: vec![site("get"), site("put")],
            holders: vec![Blame { stack, process: None, source: BlameSource::Waker, blamed_ns: n }],
            threads: vec![thread(1), thread(2)],
            ..LockStats::new(Arc::new(identity), WaitSource::Scheduler)
        }
    };
    Snapshot { duration_ns: 1_000_000_000, locks: (0..locks).map(lock).collect(), ..Snapshot::default() }
}

fn time<T>(what: &str, work: impl Fn() -> T) {
    let once = |()| {
        let start = Instant::now();
        let _kept = black_box(work());
        start.elapsed()
    };
    let mut times = [(); 5].map(once);
    times.sort();
    println!("{what}: median {:.1?} ({:.1?} to {:.1?})", times[2], times[0], times[4]);
}

fn main() {
    let (second, wide) = (interval(1000), interval(10_000));
    time("merge 3,600 intervals of 1,000 locks", || {
        let mut merger = Merger::default();
        (0..3600).for_each(|_| merger.add(&second));
        merger.finish()
    });
    time("report 10,000 locks", || build(&TraceInfo::default(), &wide, &Options::default()));
}
