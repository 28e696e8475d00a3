//! Work-stealing pools with little to do, whose workers wake each other.

use rayon::prelude::*;
use std::time::{Duration, Instant};

const WORKERS: usize = 8;
const TASKS: usize = 8;
const ROUNDS: usize = 100;
const GAP: Duration = Duration::from_millis(10);

fn compute() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(100) {}
}

fn rayon() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(WORKERS).build().unwrap();
    for _ in 0..ROUNDS {
        std::thread::sleep(GAP);
        pool.install(|| (0..TASKS).into_par_iter().for_each(|_| compute()));
    }
}

/// Its work comes from a timer, so no thread outside the pool ever wakes a worker.
fn tokio() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(WORKERS).enable_time().build().unwrap();
    let rounds = runtime.spawn(async {
        for _ in 0..ROUNDS {
            tokio::time::sleep(GAP).await;
            let tasks: Vec<_> = (0..TASKS).map(|_| tokio::spawn(async { compute() })).collect();
            for task in tasks {
                task.await.unwrap();
            }
        }
    });
    runtime.block_on(rounds).unwrap();
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("rayon") => rayon(),
        Some("tokio") => tokio(),
        _ => std::process::exit(2),
    }
}
