//! Writes a made-up recording to standard output: `synthetic SECONDS LOCKS`.
//!
//! Every lock is contended in every snapshot, from two call sites with 12 frames each, and has a holder,
//! two threads and a longest wait. Each site has 16 waits a second, spread over a factor of 16.

use lockscope_model::*;
use lockscope_store::Writer;
use std::error::Error;

const SECOND: u64 = 1_000_000_000;

fn stack(caller: String) -> Stack {
    let outer = (1..12).map(|depth| Frame::named(&format!("server::layer{depth}::handle")));
    Stack::new([Frame::named(&caller)].into_iter().chain(outer).collect(), Some(0))
}

fn lock(number: u64) -> LockStats {
    let identity = LockIdentity::named(Space::User, LockKind::Mutex, &format!("table{number}_lock"));
    let [reader, writer] = ["read", "write"].map(|verb| stack(format!("table{number}_{verb}")));
    let process = Process { pid: 1, name: "server".into() };
    LockStats {
        processes: vec![process.clone()],
        sites: [&reader, &writer].map(|stack| Site::new(stack.clone(), Access::Exclusive)).into(),
        holders: vec![Blame {
            stack: writer.clone(),
            process: Some(process),
            source: BlameSource::Waker,
            blamed_ns: 0,
        }],
        threads: [2, 3]
            .map(|tid| ThreadWait { pid: 1, waiter: Waiter::thread(tid, "worker"), count: 16, total_ns: 0 })
            .into(),
        worst: vec![SingleWait {
            waiter: Waiter::thread(2, "worker"),
            stack: reader,
            holder_stack: Some(writer),
            ..SingleWait::default()
        }],
        ..LockStats::new(identity.into(), WaitSource::Scheduler)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse()).collect::<Result<Vec<u64>, _>>()?;
    let [seconds, locks] = numbers[..] else { return Err("usage: synthetic SECONDS LOCKS".into()) };
    let mut state = 1u64;
    let mut random_timing = || {
        let mut timing = Timing::default();
        for _ in 0..16 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            timing.record(4_096 + (state >> 32) % 61_440, 1);
        }
        timing
    };
    // Far more than the compressor can see at once, and quicker than making each afresh.
    let timings: Vec<Timing> = (0..100_003).map(|_| random_timing()).collect();
    let mut timings = timings.iter().cycle();

    let mut writer = Writer::new(std::io::stdout().lock(), &TraceInfo::default())?;
    let mut snapshot =
        Snapshot { duration_ns: SECOND, locks: (0..locks).map(lock).collect(), ..Snapshot::default() };
    for _ in 0..seconds {
        for lock in &mut snapshot.locks {
            for ((site, thread), wait) in lock.sites.iter_mut().zip(&mut lock.threads).zip(&mut timings) {
                (site.wait, site.phases.asleep_ns, thread.total_ns) =
                    (wait.clone(), Some(wait.total_ns), wait.total_ns);
            }
            lock.holders[0].blamed_ns = lock.wait_ns();
            (lock.worst[0].at_ns, lock.worst[0].wait_ns) = (snapshot.start_ns, lock.sites[0].wait.max_ns);
        }
        writer.append(&snapshot)?;
        snapshot.start_ns += SECOND;
    }
    drop(writer.finish()?);
    Ok(())
}
