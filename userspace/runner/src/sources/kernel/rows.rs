//! The rows of the kernel source, as typed values.

use lockscope_model::{Access, BlameSource, HoldSource, LockKind};
use lockscope_probe::{Measure, abi};

/// A lock, or all the locks at one place in one kind of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KernelLock {
    /// An address, the id of a `kernel_group_event`, or for a wait queue its number from 1.
    pub group: u64,
    /// As the tracepoint gives it. On `PREEMPT_RT`, a stack may know better.
    pub kind: LockKind,
}

/// An instance is the lock's address, or for an `mmap_lock` the id of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum KernelMeasure {
    Wait(Access),
    /// The part so far of a wait that has not ended, which no thread row has yet.
    OpenWait {
        access: Access,
        instance: u64,
        tid: u32,
    },
    Hold(Access, HoldSource),
    /// Its part is the thinned waiting that sampled blame stands for.
    Thread {
        instance: u64,
        tid: u32,
    },
    Blame {
        pid: u32,
        source: BlameSource,
        /// Then it is yet to be fitted to the waits that it stands for.
        sampled: bool,
    },
    /// What the waiters that sample releases waited with nobody to blame.
    Unblamed,
    MemberHold {
        instance: u64,
    },
    /// Its stack is the waiter's in user space.
    Origin,
}

fn kind(raw: u32) -> Option<LockKind> {
    use abi::kernel_kind as k;
    Some(match abi::kernel_kind(raw) {
        k::KERNEL_SPINLOCK => LockKind::Spinlock,
        k::KERNEL_RWLOCK => LockKind::Rwlock,
        k::KERNEL_MUTEX => LockKind::Mutex,
        k::KERNEL_RWSEM | k::KERNEL_RT_RWBASE => LockKind::Rwsem,
        k::KERNEL_PERCPU_RWSEM => LockKind::PercpuRwsem,
        k::KERNEL_SEMAPHORE => LockKind::Semaphore,
        k::KERNEL_RT_MUTEX => LockKind::RtMutex,
        k::KERNEL_WAIT_QUEUE => LockKind::WaitQueue,
        _ => return None,
    })
}

fn blame(pid: u32, raw: u32) -> Option<KernelMeasure> {
    use abi::kernel_blame as b;
    let source = match abi::kernel_blame(raw & !b::KERNEL_BLAME_SAMPLED.0) {
        b::KERNEL_BLAME_RELEASE => BlameSource::ContendedRelease,
        b::KERNEL_BLAME_WAKER => BlameSource::Waker,
        b::KERNEL_BLAME_ACQUIRER => BlameSource::PreviousAcquirer,
        b::KERNEL_BLAME_OWNER => BlameSource::OwnerField,
        b::KERNEL_BLAME_NOBODY => return Some(KernelMeasure::Unblamed),
        _ => return None,
    };
    Some(KernelMeasure::Blame { pid, source, sampled: raw & b::KERNEL_BLAME_SAMPLED.0 != 0 })
}

impl KernelMeasure {
    pub fn decode(raw: Measure) -> Option<(KernelLock, Self)> {
        use abi::kernel_metric as m;
        let (Measure { aux, detail: instance, access: in_access, .. }, access) = (raw, raw.access());
        let (raw_kind, measure) = match m(raw.metric) {
            m::METRIC_KERNEL_WAIT => (aux, Self::Wait(access)),
            m::METRIC_KERNEL_OPEN_WAIT => (aux & 0xff, Self::OpenWait { access, instance, tid: aux >> 8 }),
            m::METRIC_KERNEL_HOLD => (aux, Self::Hold(access, HoldSource::Fentry)),
            m::METRIC_KERNEL_CONTENDED_HOLD => (aux, Self::Hold(access, HoldSource::ContendedRelease)),
            m::METRIC_KERNEL_THREAD => (in_access, Self::Thread { instance, tid: aux }),
            m::METRIC_KERNEL_BLAME => (in_access, blame(raw.detail as u32, aux)?),
            m::METRIC_KERNEL_MEMBER_HOLD => (in_access, Self::MemberHold { instance }),
            m::METRIC_KERNEL_ORIGIN => (in_access, Self::Origin),
            _ => return None,
        };
        Some((KernelLock { group: raw.lock, kind: kind(raw_kind)? }, measure))
    }

    pub fn is_wait(self) -> bool {
        matches!(self, Self::Wait(_) | Self::OpenWait { .. })
    }

    /// A wait or a hold, whose stack is the one that took the lock.
    pub fn is_use(self) -> bool {
        self.is_wait() || matches!(self, Self::Hold(..))
    }
}
