//! What a recording stores, in which order and under which codes.
//!
//! This file, and not the model, fixes the format: the model's fields and variants may be renamed or
//! reordered freely. A new field or variant stops this file from compiling, and needs a new format version.
//! All that differs between versions is here too.

use crate::codec::{Decoded, Decoder, Encoder, Malformed, Wire, put_all, tabled};
use lockscope_model::report::WeightedStack;
use lockscope_model::*;
use std::sync::Arc;

/// Raised once a release, by any change to this file, `codec` or `chunk`. The reader keeps reading all earlier ones.
pub const FORMAT_VERSION: u32 = 2;

/// A struct is its fields, in the order given here. Those that a later version added are empty in earlier ones.
macro_rules! records {
    ($($type:ident { $($field:ident),+ $(,)? $(; since $version:literal: $added:ident)* })+) => {$(
        impl Wire for $type {
            fn put(&self, to: &mut Encoder) {
                $(self.$field.put(to);)+
                $(self.$added.put(to);)*
            }

            fn get(from: &mut Decoder) -> Decoded<Self> {
                Ok(Self {
                    $($field: Wire::get(from)?,)+
                    $($added: since($version, from)?,)*
                })
            }
        }
    )+};
}

#[inline]
fn since<T: Wire + Default>(version: u32, from: &mut Decoder) -> Decoded<T> {
    if from.version >= version { T::get(from) } else { Ok(T::default()) }
}

macro_rules! codes {
    ($($type:ident { $($variant:ident = $code:literal),+ $(,)? })+) => {$(
        impl Wire for $type {
            fn put(&self, to: &mut Encoder) {
                let code: u8 = match self { $(Self::$variant => $code),+ };
                code.put(to);
            }

            fn get(from: &mut Decoder) -> Decoded<Self> {
                match u8::get(from)? {
                    $($code => Ok(Self::$variant),)+
                    _ => Err(Malformed),
                }
            }
        }
    )+};
}

records! {
    TraceInfo { target, target_arguments, machine, started_unix_ns, lockscope_version, settings }
    Machine { hostname, kernel, architecture, cpu_model, cpus }
    Snapshot {
        start_ns, duration_ns, locks, aliases, lost, blind_spots, overhead_cpu_ns, thread_time_ns, cpu_time_ns,
        lock_cpu_ns; since 2: asleep; since 2: cpu_supply; since 2: long_wait_ns
    }
    CpuSupply { free_ns, others_ns }
    Asleep { idle_ns, io_ns, in_rows_ns }
    Alias { from, to }
    Lost { by_cause, dropped_wait_ns, merged_wait_ns }
    LockStats {
        identity, wait_source, hold_source, processes, sites, instances, members, holders, occupancy, threads,
        worst, open; since 2: wakers; since 2: statements; since 2: origins; since 2: timeouts; since 2: long_waits
    }
    LockIdentity { id, id_stable, name, space, kind, role, address }
    Process { pid, name }
    Site { stack, access, wait, phases, hold, failed_trylocks; since 2: calls_without_sleep; since 2: cpu_ns }
    WeightedStack { ns, stack }
    Timing { count, total_ns, max_ns, unfinished, sampled, histogram; since 2: min_ns; since 2: in_round_groups_ns }
    Phases { spinning_ns, asleep_ns, runnable_ns }
    Instance { name, wait, held_ns }
    Blame { stack, process, source, blamed_ns }
    Statement { side, text, ns }
    Occupancy { held_ns, observed_ns, activities }
    Activity { state, stack, syscall, inner_lock, ns }
    ThreadWait { pid, waiter, count, total_ns }
    SingleWait { at_ns, wait_ns, waiter, stack, holder_stack; since 2: pid; since 2: hold; since 2: wake_up }
    LongHold { process, holder, in_target, from_ns, released_ns, syscall, proc_file, user_stack, conduct, statements }
    Conduct { running_ns, runnable_ns, asleep_ns, slept_in, slept_once }
    WakeUp { at_ns, process, waker }
    OpenWait { pid, waiter, instance, waited_ns, began_before_trace, stack, owner; since 2: killed }
    Waiter { id, name }
    WaiterId { number; since 2: kind; since 2: numbered_by }
    Module { path, build_id }
    FileAddress { module, offset }
}

codes! {
    Space { Kernel = 0, User = 1 }
    LockKind {
        Spinlock = 0, Mutex = 1, Rwlock = 2, Rwsem = 3, PercpuRwsem = 4, RtMutex = 5, Semaphore = 6, Range = 7,
        WaitQueue = 8, Condvar = 9, Join = 10, Barrier = 11, Park = 12, Futex = 13, File = 14, Transaction = 15,
        Event = 16, Pipe = 17, Sleep = 18,
    }
    Role { Contention = 0, Idle = 1, Unclassified = 2, Io = 3, Unexplained = 4 }
    Access { Exclusive = 0, Read = 1, Write = 2 }
    WaitSource { ProbeHeader = 0, Scheduler = 1, Syscall = 2, Tracepoint = 3, Timer = 4, Goroutines = 5 }
    HoldSource { ProbeHeader = 0, Fentry = 1, ContendedRelease = 2, OwnerSamples = 3 }
    BlameSource { Waker = 0, ContendedRelease = 1, OwnerField = 2, PreviousAcquirer = 3, Event = 4 }
    HolderState { Running = 0, Preempted = 1, Asleep = 2, AwaitingInput = 3, AwaitingLock = 4, AwaitingReply = 5 }
    StatementSide { Waiting = 0, Blocking = 1 }
    WaiterKind { Thread = 0, Goroutine = 1, Session = 2, Process = 3 }
}

tabled!(Text, texts, |text, to| text.to_string().put(to), |from| String::get(from)?.into());
tabled!(Arc<Module>, modules, |module, to| Module::put(module, to), |from| Module::get(from)?.into());
tabled!(Arc<LockIdentity>, identities, |identity, to| LockIdentity::put(identity, to), |from| {
    LockIdentity::get(from)?.into()
});
tabled!(
    Frame,
    frames,
    |frame, to| {
        frame.function.put(to);
        frame.function_offset.put(to);
        frame.file.put(to);
        frame.line.put(to);
        frame.inlined.put(to);
        frame.kernel.put(to);
        frame.address.put(to);
    },
    |from| Frame {
        function: Wire::get(from)?,
        function_offset: Wire::get(from)?,
        file: Wire::get(from)?,
        line: Wire::get(from)?,
        inlined: Wire::get(from)?,
        kernel: Wire::get(from)?,
        address: Wire::get(from)?,
    }
);
tabled!(
    Stack,
    stacks,
    |stack, to| {
        put_all(stack.frames().iter(), to);
        stack.caller_index().put(to);
        stack.taker_index().put(to);
    },
    |from| Stack::new(Wire::get(from)?, Wire::get(from)?).taken_at(since(2, from)?)
);

/// Its code and fields as JSON, so that a new one needs nothing here. Version 1 has its sentence.
impl Wire for BlindSpot {
    fn put(&self, to: &mut Encoder) {
        serde_json::to_string(self).expect("its fields are plain").put(to);
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        let text = String::get(from)?;
        if from.version == 1 {
            Ok(Self::Uncoded(text))
        } else {
            serde_json::from_str(&text).map_err(|_| Malformed)
        }
    }
}

impl Wire for LockId {
    fn put(&self, to: &mut Encoder) {
        self.0.put(to);
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        u64::get(from).map(Self)
    }
}

/// The number of buckets, then the index and count of each. The indices are part of the format.
impl Wire for Histogram {
    fn put(&self, to: &mut Encoder) {
        self.buckets().count().put(to);
        for (bucket, count) in self.buckets() {
            bucket.put(to);
            count.put(to);
        }
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        let mut histogram = Self::default();
        for _ in 0..usize::get(from)? {
            histogram.add_to_bucket(u8::get(from)?, u64::get(from)?);
        }
        Ok(histogram)
    }
}
