//! Made-up stalls, on top of the trace in `fixture`.

use crate::fixture::{self, SECOND};
use lockscope_model::*;

pub const MS: u64 = SECOND / 1000;
const PID: u32 = 4100;

fn thread(tid: u32) -> Waiter {
    let names = [(4101, "worker"), (4102, "worker"), (4103, "batcher"), (4104, "janitor"), (977, "agent")];
    Waiter::thread(tid, names.iter().find(|(known, _)| *known == tid).unwrap().1)
}

fn process_of(tid: u32) -> Process {
    if tid == 977 {
        Process { pid: tid, name: "agent".into() }
    } else {
        Process { pid: PID, name: "ledgerd".into() }
    }
}

fn hold(tid: u32, from_ms: u64, released_ms: u64, conduct: Conduct) -> LongHold {
    let (process, holder, from_ns, released_ns) =
        (process_of(tid), thread(tid), from_ms * MS, released_ms * MS);
    LongHold { process, holder, in_target: tid != 977, from_ns, released_ns, conduct, ..LongHold::default() }
}

/// `waker` wakes it half a millisecond before its end.
fn wait(tid: u32, ms: [u64; 2], callers: [&str; 2], hold: Option<LongHold>, waker: u32) -> SingleWait {
    let wake_up = WakeUp { at_ns: ms[1] * MS - MS / 2, process: process_of(waker), waker: thread(waker) };
    SingleWait {
        at_ns: ms[0] * MS,
        wait_ns: (ms[1] - ms[0]) * MS,
        pid: Some(PID),
        waiter: thread(tid),
        stack: Stack::of_functions(&[callers[0], "main"]),
        holder_stack: Some(Stack::of_functions(&[callers[1], "main"])),
        wake_up: hold.as_ref().map(|_| wake_up.into()),
        hold: hold.map(Box::new),
    }
}

/// Three stalls. At 5.8 s two workers wait for `ledger_lock`, whose holder waits for `mmap_lock`, which an agent
/// outside the target holds; the links lie in two snapshots. At 9.2 s a holder syncs, and at 2.1 s none is seen.
pub fn snapshots() -> Vec<Snapshot> {
    let asleep =
        |ms, call: &str| Conduct { asleep_ns: ms * MS, slept_in: Some(call.into()), ..Conduct::default() };
    let batch = Some(hold(4103, 5800, 6001, Conduct { asleep_ns: 190 * MS, ..Conduct::default() }));
    let reading = LongHold {
        syscall: Some("read".into()),
        proc_file: Some("/proc/4100/smaps".into()),
        ..hold(977, 5805, 5995, Conduct { running_ns: 190 * MS, ..Conduct::default() })
    };
    let syncing = Some(hold(4104, 9200, 9319, asleep(118, "fsync")));
    let waits = [
        ("ledger_lock", wait(4101, [5800, 6002], ["post_entry", "run_batch"], batch.clone(), 4103)),
        ("ledger_lock", wait(4102, [5850, 6003], ["post_entry", "run_batch"], batch, 4101)),
        ("mmap_lock", wait(4103, [5805, 5996], ["vm_mmap_pgoff", "m_stop"], Some(reading), 977)),
        ("ledger_lock", wait(4101, [9200, 9320], ["post_entry", "checkpoint"], syncing, 4104)),
        ("ledger_lock", wait(4102, [2100, 2160], ["post_entry", "checkpoint"], None, 4101)),
    ];
    let mut snapshots = fixture::snapshots();
    snapshots.iter_mut().for_each(|snapshot| snapshot.long_wait_ns = Some(50 * MS));
    for (name, wait) in waits {
        let locks = &mut snapshots[(wait.end_ns() / SECOND) as usize].locks;
        let lock = locks.iter_mut().find(|lock| &*lock.identity.name == name).unwrap();
        let mut site = Site::new(wait.stack.clone(), Access::Exclusive);
        site.wait.record(wait.wait_ns, 1);
        lock.sites.push(site);
        lock.worst.push(wait.clone());
        lock.long_waits.push(wait);
    }
    snapshots
}
