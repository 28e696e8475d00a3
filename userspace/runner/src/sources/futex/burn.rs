//! The CPU time that locks burn: timer samples inside lock functions and futex calls.

use super::calls::metric;
use crate::capture::{Capture, RowKey, Rows};
use lockscope_probe::abi::{self, futex_metric as m};
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Key, Plain};
use rustc_hash::{FxHashMap, FxHashSet};

/// Samples with a stack stand in for at most as many without one.
const LARGEST_FACTOR: f64 = 2.0;

/// Tells the timer which instructions belong to lock functions.
#[derive(Default)]
pub(super) struct LockFunctions {
    /// By space and address. Only those of this interval, as the programs forget old ones.
    listed: FxHashSet<(u64, u64)>,
}

impl LockFunctions {
    /// For a sample that has only its instruction.
    pub fn notice(&mut self, sample: Key, capture: &mut Capture<'_>) {
        let (space, ip) = (sample.space, sample.measure.detail);
        if self.listed.contains(&(space, ip)) || !capture.processes.is_alive(space) {
            return;
        }
        let layout = capture.processes.layout(space);
        // A process that has never slept has sent no stack.
        capture.processes.add_layout(space, layout, &mut capture.symbols);
        if !capture.symbols.has_symbols(layout, &[ip]) {
            return;
        }
        for one in capture.symbols.lock_instructions(layout, ip).unwrap_or_default() {
            let key = abi::code_address { layout: space, address: one.address };
            let value = abi::lock_instruction {
                lock_register: one.lock_register.unwrap_or(u8::MAX),
                spins: one.spins.into(),
            };
            // Without its entry, a sample still counts in the total.
            let _ = capture.probes.skeleton.maps.lock_instructions.update(
                key.bytes(),
                value.bytes(),
                MapFlags::ANY,
            );
            self.listed.insert((space, one.address));
        }
    }

    pub fn close_interval(&mut self, rows: &Rows, capture: &mut Capture<'_>) -> Burn {
        let (mut burn, mut first_seen) = (Burn::default(), FxHashMap::<_, Vec<_>>::default());
        for (key, totals) in rows.iter().filter(|(_, totals)| !totals.carried) {
            let (layout, ns, measure) = (capture.layout(key), totals.timing.total_ns, key.measure);
            let ip = key.trace.as_ref().and_then(|trace| trace.addresses.first());
            match metric(measure) {
                m::METRIC_FUTEX_CPU => {}
                m::METRIC_SPIN if ip.is_some_and(|&ip| capture.symbols.is_plain_code(layout, ip)) => {}
                m::METRIC_CPU if capture.symbols.is_lock_code(layout, measure.detail) => {
                    if !capture.symbols.is_spinning(layout, measure.detail) {
                        burn.by_space.entry(key.space).or_default().bare_ns += ns;
                    }
                }
                m::METRIC_LOCK_CPU => {
                    burn.by_space.entry(key.space).or_default().with_stack_ns += ns;
                    let (lock, user) = ((key.space, measure.lock), (measure.aux, measure.detail));
                    let users = first_seen.entry(lock).or_default();
                    if users.iter().any(|&(thread, cpu)| thread != user.0 && cpu != user.1) {
                        burn.contended.insert(lock);
                    } else if !users.contains(&user) {
                        users.push(user);
                    }
                }
                _ => continue,
            }
            burn.total_ns += ns;
        }
        self.listed.clear();
        burn
    }
}

#[derive(Clone, Copy, Default)]
struct Samples {
    with_stack_ns: u64,
    /// From before their function was listed.
    bare_ns: u64,
}

/// What an interval's samples show together.
#[derive(Default)]
pub(super) struct Burn {
    pub total_ns: u64,
    by_space: FxHashMap<u64, Samples>,
    /// By space and address.
    contended: FxHashSet<(u64, u64)>,
}

impl Burn {
    /// Two threads were in this lock's functions, on two CPUs. A lock of one thread's own is merely taken often.
    pub fn is_contended(&self, key: &RowKey) -> bool {
        key.measure.lock != 0 && self.contended.contains(&(key.space, key.measure.lock))
    }

    /// The time that a row's samples stand for.
    pub fn estimate_ns(&self, key: &RowKey, ns: u64) -> u64 {
        let samples = self.by_space.get(&key.space).filter(|_| metric(key.measure) == m::METRIC_LOCK_CPU);
        let factor = samples.map_or(1.0, |it| 1.0 + it.bare_ns as f64 / it.with_stack_ns.max(1) as f64);
        (ns as f64 * factor.min(LARGEST_FACTOR)) as u64
    }
}
