//! Measurements, as the kernel's tables and the ring bring them.

use crate::{Error, Plain, abi, text};
use libbpf_rs::libbpf_sys;
use lockscope_model::{Access, Span, Text, Timing};
use std::os::fd::{AsRawFd, BorrowedFd};

/// What a row measures. The source's `abi.h` says what the fields hold for each metric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Measure {
    pub metric: u32,
    pub lock: u64,
    pub detail: u64,
    pub aux: u32,
    pub access: u32,
}

impl Measure {
    pub fn access(self) -> Access {
        match abi::access(self.access) {
            abi::access::ACCESS_READ => Access::Read,
            abi::access::ACCESS_WRITE => Access::Write,
            _ => Access::Exclusive,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    /// One process image, or 0 for the kernel.
    pub space: u64,
    /// 0 for none, or for one that was lost.
    pub stack: u64,
    pub measure: Measure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitEnd {
    Ended,
    Open,
    /// Its thread was killed.
    Abandoned,
}

/// What only a row of one measurement has.
#[derive(Clone, Copy, Debug)]
pub struct Single {
    /// Null for what is no wait.
    pub end: Option<WaitEnd>,
    pub started_at: u64,
    pub ns: u64,
    pub began_before_trace: bool,
    pub holder_stack: u64,
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub key: Key,
    /// What no other row has brought. A wait that has not ended brings time, but no count.
    pub timing: Timing,
    /// A part of the total, which the metric defines.
    pub part_ns: u64,
    pub span: Span,
    /// Sleeps of which it is not certain whether they began a wait or were retries.
    pub guesses: u64,
    pub thread: Text,
    pub single: Option<Single>,
}

fn key_of(raw: &abi::row_key) -> Key {
    let &abi::row_key { space, lock, stack, detail, aux, metric, access } = raw;
    Key { space, stack, measure: Measure { metric: metric.into(), lock, detail, aux, access: access.into() } }
}

impl Row {
    pub(crate) fn of_sum(key: &abi::row_key, sum: &abi::sum) -> Self {
        let &abi::sum { count, total_ns, max_ns, part_ns, first_at, last_at, .. } = sum;
        Self {
            key: key_of(key),
            timing: Timing { count, total_ns, max_ns, sampled: sum.sampled != 0, ..Timing::default() },
            part_ns,
            span: Span { first_at, last_at },
            guesses: sum.guesses.into(),
            thread: text(&sum.thread).into(),
            single: None,
        }
    }

    pub(crate) fn of_timing(key: &abi::row_key, timing: &abi::timing) -> Self {
        let mut row = Self::of_sum(key, &timing.sum);
        row.timing.min_ns = timing.min_ns;
        if timing.in_round_groups_ns.iter().any(|&ns| ns > 0) {
            row.timing.in_round_groups_ns = timing.in_round_groups_ns.into();
        }
        for (bucket, &count) in timing.buckets.iter().enumerate() {
            row.timing.histogram.add_to_bucket(bucket as u8, count.into());
        }
        row
    }

    pub(crate) fn of_sample(sample: &abi::sample) -> Self {
        use abi::sample_flags as f;
        let has = |flag: f| u32::from(sample.flags) & flag.0 != 0;
        let end = has(f::SAMPLE_IS_WAIT).then(|| match (has(f::SAMPLE_OPEN), has(f::SAMPLE_ABANDONED)) {
            (_, true) => WaitEnd::Abandoned,
            (true, _) => WaitEnd::Open,
            _ => WaitEnd::Ended,
        });
        let &abi::sample { started_at, ns, holder_stack, pid, tid, .. } = sample;
        let began_before_trace = has(f::SAMPLE_BEGAN_BEFORE_TRACE);
        let mut row = Self {
            key: key_of(&sample.key),
            span: Span { first_at: started_at, last_at: started_at + end.map_or(0, |_| ns) },
            thread: text(&sample.thread).into(),
            single: Some(Single { end, started_at, ns, began_before_trace, holder_stack, pid, tid }),
            ..Self::default()
        };
        if !has(f::SAMPLE_COUNTED) {
            let weight = sample.weight.into();
            if matches!(end, None | Some(WaitEnd::Ended)) {
                row.timing.record(ns, weight);
            }
            row.timing.sampled |= has(f::SAMPLE_THINNED);
            row.timing.total_ns = sample.new_ns.saturating_mul(weight);
            if sample.round_group > 0 {
                let part_ns = |group| if group == sample.round_group { row.timing.total_ns } else { 0 };
                row.timing.in_round_groups_ns = (1..=abi::limits::ROUND_GROUPS.0).map(part_ns).collect();
            }
            row.part_ns = sample.part_ns.saturating_mul(weight);
            row.guesses = u64::from(sample.guesses) * weight;
        }
        row
    }
}

/// Empties a table. libbpf-rs takes a short batch for the last one, so this loops on the raw call.
pub(crate) fn take_all<V: Plain>(
    table: BorrowedFd<'_>,
    mut each: impl FnMut(&abi::row_key, &V),
) -> Result<(), Error> {
    const BATCH: usize = 256;
    let mut keys = vec![0u8; BATCH * size_of::<abi::row_key>()];
    let mut values = vec![0u8; BATCH * size_of::<V>()];
    let mut position = 0u64;
    let mut from: *mut u64 = std::ptr::null_mut();
    let next = &raw mut position;
    loop {
        let mut count = BATCH as u32;
        // SAFETY: both buffers hold `count` entries of the table's sizes, and a hash table's position is
        // 4 bytes, in a variable that outlives the loop.
        let status = unsafe {
            libbpf_sys::bpf_map_lookup_and_delete_batch(
                table.as_raw_fd(),
                from.cast(),
                next.cast(),
                keys.as_mut_ptr().cast(),
                values.as_mut_ptr().cast(),
                &raw mut count,
                std::ptr::null(),
            )
        };
        if status != 0 && status != -libc::ENOENT {
            return Err(Error::failed("read a BPF table")(std::io::Error::from_raw_os_error(-status)));
        }
        let entries = keys.chunks(size_of::<abi::row_key>()).zip(values.chunks(size_of::<V>()));
        for (key, value) in entries.take(count as usize) {
            if let (Some(key), Some(value)) = (abi::row_key::read(key), V::read(value)) {
                each(&key, &value);
            }
        }
        if status != 0 {
            return Ok(());
        }
        from = next;
    }
}
