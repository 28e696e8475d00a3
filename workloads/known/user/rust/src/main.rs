//! Blocks one thread on each primitive of the standard library and parking_lot. Prints how long each waited,
//! and how often it slept.

use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::time::{Duration, Instant};

static SHARDS: [Mutex<u64>; 4] = [const { Mutex::new(0) }; 4];
static CATALOG: RwLock<u64> = RwLock::new(0);
static RELEASED: Mutex<bool> = Mutex::new(false);
static READY: Condvar = Condvar::new();
static LOT_MUTEX: parking_lot::Mutex<u64> = parking_lot::Mutex::new(0);
static LOT_RWLOCK: parking_lot::RwLock<u64> = parking_lot::RwLock::new(0);
static LOT_RELEASED: parking_lot::Mutex<bool> = parking_lot::Mutex::new(false);
static LOT_READY: parking_lot::Condvar = parking_lot::Condvar::new();
static SENDER: Mutex<Option<mpsc::Sender<()>>> = Mutex::new(None);

macro_rules! waiters {
    ($($name:ident $body:block)+) => {
        $(#[inline(never)] fn $name() $body)+
        const WAITERS: &[(&str, fn())] = &[$((stringify!($name), $name)),+];
    };
}

waiters! {
    on_mutex { *SHARDS[2].lock().unwrap() += 1 }
    on_read { assert!(*CATALOG.read().unwrap() < 2) }
    on_write { *CATALOG.write().unwrap() += 1 }
    on_condvar { drop(READY.wait_while(RELEASED.lock().unwrap(), |released| !*released)) }
    on_lot_mutex { *LOT_MUTEX.lock() += 1 }
    on_lot_read { assert!(*LOT_RWLOCK.read() < 2) }
    on_lot_write { *LOT_RWLOCK.write() += 1 }
    on_lot_condvar { LOT_READY.wait_while(&mut LOT_RELEASED.lock(), |released| !*released) }
    on_channel {
        let (sender, receiver) = mpsc::channel();
        *SENDER.lock().unwrap() = Some(sender);
        assert!(receiver.recv().is_err());
    }
}

#[inline(never)]
fn release_all<T>(guards: T) {
    drop(guards);
    *RELEASED.lock().unwrap() = true;
    READY.notify_one();
    *LOT_RELEASED.lock() = true;
    LOT_READY.notify_one();
    while SENDER.lock().unwrap().take().is_none() {
        std::thread::yield_now();
    }
}

/// How often this thread has gone to sleep.
fn sleeps() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    count.unwrap().trim().parse().unwrap()
}

fn main() {
    let guards = (SHARDS[2].lock(), CATALOG.write(), LOT_MUTEX.lock(), LOT_RWLOCK.write());
    let start = |&(name, wait): &(&'static str, fn())| {
        let timed = move || {
            let (earlier_sleeps, start) = (sleeps(), Instant::now());
            wait();
            let (ns, sleeps) = (start.elapsed().as_nanos(), sleeps() - earlier_sleeps);
            format!(r#""{name}": {{"ns": {ns}, "sleeps": {sleeps}}}"#)
        };
        std::thread::Builder::new().name(name.into()).spawn(timed).unwrap()
    };
    let threads: Vec<_> = WAITERS.iter().map(start).collect();
    // With any argument, until standard input ends, so that a test can look at the blocked threads.
    match std::env::args().nth(1) {
        Some(_) => drop(std::io::read_to_string(std::io::stdin())),
        None => std::thread::sleep(Duration::from_millis(200)),
    }
    release_all(guards);
    let waits: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    println!("{{{}}}", waits.join(","));
}
