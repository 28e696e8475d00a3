//! What is known about one lock, or one class of locks, over an interval.

use crate::named::named_enum;
use crate::report::WeightedStack;
use crate::sums::{add_measured, total};
use crate::{FileAddress, SingleWait, Stack, Text, Timing, Waiter, WaiterId};
use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use std::sync::Arc;

/// The same across runs and address randomisation and, when stable, across rebuilds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LockId(pub u64);

impl LockId {
    /// FNV-1a over the parts. Stored baselines hold these ids, so the function may never change.
    pub fn of(space: Space, parts: &[&str]) -> Self {
        let bytes = [space.as_str()].into_iter().chain(parts.iter().copied());
        let bytes = bytes.flat_map(|part| part.bytes().chain([0]));
        Self(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0000_0100_0000_01b3)
        }))
    }
}

impl std::fmt::Display for LockId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Serialize for LockId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

named_enum!(Space {
    Kernel = "kernel",
    User = "user",
});

named_enum!(LockKind {
    Spinlock = "spinlock",
    Mutex = "mutex",
    Rwlock = "rwlock",
    Rwsem = "rwsem",
    PercpuRwsem = "percpu-rwsem",
    RtMutex = "rtmutex",
    Semaphore = "semaphore",
    Range = "range",
    /// A kernel lock built on a wait queue.
    WaitQueue = "waitqueue",
    Condvar = "condvar",
    Join = "join",
    Barrier = "barrier",
    Park = "park",
    /// A futex wait whose stack does not tell what it is.
    Futex = "futex",
    /// Of a whole file or a part of it. The lock's name is the path.
    File = "file",
    /// What a database holds until a transaction ends, such as a row.
    Transaction = "transaction",
    /// A wait that the program names itself, and that is no lock.
    Event = "event",
    /// A read of a pipe or an eventfd, or any input that the program writes itself.
    Pipe = "pipe",
    /// Any other sleep, by its system call.
    Sleep = "sleep",
});

named_enum!(
    /// Whether waiting here is lost time.
    Role {
        Contention = "contention",
        Idle = "idle",
        /// A way of waiting that locks use, but so do idle threads.
        Unclassified = "unclassified",
        Io = "io",
        /// Nothing tells what this sleep is for.
        Unexplained = "unexplained",
    }
);

impl Role {
    /// Whether reports list it among the locks.
    pub fn is_ranked(self) -> bool {
        matches!(self, Self::Contention | Self::Unclassified)
    }
}

named_enum!(Access {
    Exclusive = "exclusive",
    Read = "read",
    Write = "write",
});

named_enum!(WaitSource {
    ProbeHeader = "probe-header",
    Scheduler = "scheduler",
    /// Only in recordings of version 1: sleeps and calls that never slept, mixed.
    Syscall = "syscall",
    Tracepoint = "tracepoint",
    /// Timer samples of spinning: a total, with no count and no distribution.
    Timer = "timer",
    /// Probes in Go's runtime. The waiters are goroutines, so their waiting is no thread time.
    Goroutines = "goroutines",
});

named_enum!(HoldSource {
    ProbeHeader = "probe-header",
    Fentry = "fentry",
    /// Only holds that were contended at both ends: biased, and no basis for a utilisation.
    ContendedRelease = "contended-release",
    /// The lock's owner field, read by a timer and at context switches.
    OwnerSamples = "owner-samples",
});

impl HoldSource {
    pub fn sees_every_hold(self) -> bool {
        matches!(self, Self::ProbeHeader | Self::Fentry)
    }
}

named_enum!(BlameSource {
    Waker = "waker",
    ContendedRelease = "contended-release",
    OwnerField = "owner-field",
    PreviousAcquirer = "previous-acquirer",
    /// A waker that only passed on an event or a timeout. It is told apart only where no lock is known.
    Event = "event",
});

named_enum!(
    /// What a thread was doing while it held a lock.
    HolderState {
        Running = "running",
        Preempted = "preempted",
        /// In a timed sleep, disk I/O or any sleep that is none of the below.
        Asleep = "asleep",
        /// In a read, poll or accept on a socket, pipe or terminal.
        AwaitingInput = "awaiting-input",
        /// The same, after it has sent something with the lock held.
        AwaitingReply = "awaiting-reply",
        /// In a futex wait: for another lock, or for a condition.
        AwaitingLock = "awaiting-lock",
    }
);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LockIdentity {
    pub id: LockId,
    pub id_stable: bool,
    pub name: Text,
    pub space: Space,
    pub kind: LockKind,
    pub role: Role,
    /// Where a static lock lies, so that a debug file can name it later. Other locks need only a name.
    pub address: Option<FileAddress>,
}

impl LockIdentity {
    /// A contended lock with a stable id that rests on its name alone.
    pub fn named(space: Space, kind: LockKind, name: &str) -> Self {
        let id = LockId::of(space, &[name]);
        Self { id, id_stable: true, name: name.into(), space, kind, role: Role::Contention, address: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
pub struct Process {
    /// In the profiler's PID namespace; 0 for a process outside it.
    pub pid: u32,
    pub name: Text,
}

/// `sqlite3 (pid 7)`.
impl std::fmt::Display for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.pid {
            0 => write!(f, "{} (no pid in this namespace)", self.name),
            pid => write!(f, "{} (pid {pid})", self.name),
        }
    }
}

/// How waiting time divides. A part is null where the source cannot see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phases {
    pub spinning_ns: Option<u64>,
    pub asleep_ns: Option<u64>,
    /// Woken, but waiting for a CPU.
    pub runnable_ns: Option<u64>,
}

/// The waits and holds of one stack in one access mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub stack: Stack,
    pub access: Access,
    pub wait: Timing,
    pub phases: Phases,
    /// Its count is the number of acquisitions, unless the source is `ContendedRelease`.
    pub hold: Option<Timing>,
    pub failed_trylocks: Option<u64>,
    /// Futex calls that returned without sleeping. They are no part of `wait`.
    pub calls_without_sleep: Option<u64>,
    /// What timer samples found in lock functions and futex calls. It is no part of `wait` either.
    pub cpu_ns: Option<u64>,
}

impl Site {
    pub fn new(stack: Stack, access: Access) -> Self {
        let (wait, phases, hold, failed_trylocks, calls_without_sleep, cpu_ns) = Default::default();
        Self { stack, access, wait, phases, hold, failed_trylocks, calls_without_sleep, cpu_ns }
    }

    /// What ranks it: its waiting, and the CPU time that it burns.
    pub fn cost_ns(&self) -> u64 {
        self.wait.total_ns.saturating_add(self.cpu_ns.unwrap_or(0))
    }

    /// The figures of several sites together, with no stack.
    pub fn sum<'a>(sites: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::new(Stack::default(), Access::Exclusive);
        sites.into_iter().for_each(|site| sum.merge(site));
        sum
    }

    pub fn merge(&mut self, other: &Self) {
        self.wait.merge(&other.wait);
        self.phases.spinning_ns = add_measured(self.phases.spinning_ns, other.phases.spinning_ns);
        self.phases.asleep_ns = add_measured(self.phases.asleep_ns, other.phases.asleep_ns);
        self.phases.runnable_ns = add_measured(self.phases.runnable_ns, other.phases.runnable_ns);
        if let Some(hold) = &other.hold {
            self.hold.get_or_insert_default().merge(hold);
        }
        self.failed_trylocks = add_measured(self.failed_trylocks, other.failed_trylocks);
        self.calls_without_sleep = add_measured(self.calls_without_sleep, other.calls_without_sleep);
        self.cpu_ns = add_measured(self.cpu_ns, other.cpu_ns);
    }
}

/// One member of a class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub name: Text,
    pub wait: Timing,
    /// Time held exclusively, where holds are timed.
    pub held_ns: Option<u64>,
}

/// Waiting charged to the stack that held, and then released, the lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blame {
    pub stack: Stack,
    pub process: Option<Process>,
    pub source: BlameSource,
    pub blamed_ns: u64,
}

named_enum!(StatementSide {
    Waiting = "waiting",
    Blocking = "blocking",
});

/// The waiting that a database's statement did, or caused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Statement {
    pub side: StatementSide,
    /// Without literals. For the holder of a lock that lasts until a transaction ends, that transaction so far.
    pub text: Text,
    pub ns: u64,
}

/// Time that holders spent in one state at one stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Activity {
    pub state: HolderState,
    /// The system call that the holder slept in.
    pub syscall: Option<Text>,
    /// The id of the lock that the holder waited for.
    #[schemars(with = "Option<String>")]
    pub inner_lock: Option<LockId>,
    pub ns: u64,
    pub stack: Stack,
}

/// How busy the lock was. For a class, the times are those of the interval's busiest member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    pub held_ns: u64,
    /// The time over which `held_ns` was measured.
    pub observed_ns: u64,
    /// Over all watched members. Empty where the source does not see inside a hold.
    pub activities: Vec<Activity>,
}

/// All the waiting of one waiter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Thread")]
pub struct ThreadWait {
    pub pid: u32,
    #[serde(flatten)]
    pub waiter: Waiter,
    pub count: u64,
    pub total_ns: u64,
}

/// A wait that still went on when the interval ended, or when its thread was killed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Open")]
pub struct OpenWait {
    pub pid: u32,
    #[serde(flatten)]
    pub waiter: Waiter,
    /// The member of the class that it waits for.
    pub instance: Text,
    /// So far, and never longer than the trace.
    pub waited_ns: u64,
    pub began_before_trace: bool,
    pub killed: bool,
    /// Null where the lock does not record its owner.
    #[serde(rename = "owner_tid", serialize_with = "number_of")]
    #[schemars(with = "Option<u64>")]
    pub owner: Option<WaiterId>,
    pub stack: Stack,
}

fn number_of<S: Serializer>(owner: &Option<WaiterId>, to: S) -> Result<S::Ok, S::Error> {
    owner.map(|owner| owner.number).serialize(to)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockStats {
    pub identity: Arc<LockIdentity>,
    pub wait_source: WaitSource,
    pub hold_source: Option<HoldSource>,
    pub processes: Vec<Process>,
    /// The lock's totals are the sums over these.
    pub sites: Vec<Site>,
    /// Empty for a lock that is no class.
    pub instances: Vec<Instance>,
    /// The size of the class, where it is known; `instances` has only the members that were seen.
    pub members: Option<u32>,
    pub holders: Vec<Blame>,
    /// The waiting that each thread has ended, where that may tell a lock from a wait for work. Thread 0 has the
    /// wake-ups that only passed on an event.
    pub wakers: Vec<ThreadWait>,
    pub occupancy: Option<Occupancy>,
    pub threads: Vec<ThreadWait>,
    pub worst: Vec<SingleWait>,
    /// The waits of at least `Snapshot::long_wait_ns`, within a limit, in no order.
    pub long_waits: Vec<SingleWait>,
    pub open: Vec<OpenWait>,
    pub statements: Vec<Statement>,
    /// For a kernel lock: a sample of its waiting, by the user stack that had entered the kernel.
    pub origins: Vec<WeightedStack>,
    /// Waits that gave up at their deadline.
    pub timeouts: Option<u64>,
}

impl LockStats {
    pub fn new(identity: Arc<LockIdentity>, wait_source: WaitSource) -> Self {
        Self {
            identity,
            wait_source,
            hold_source: None,
            processes: Vec::new(),
            sites: Vec::new(),
            instances: Vec::new(),
            members: None,
            holders: Vec::new(),
            wakers: Vec::new(),
            occupancy: None,
            threads: Vec::new(),
            worst: Vec::new(),
            long_waits: Vec::new(),
            open: Vec::new(),
            statements: Vec::new(),
            origins: Vec::new(),
            timeouts: None,
        }
    }

    pub fn wait(&self) -> Timing {
        self.sites.iter().map(|site| &site.wait).sum()
    }

    /// The long waits that are kept. Those among its worst are, whatever the limits have left of the rest.
    pub fn kept_waits(&self, threshold_ns: u64) -> impl Iterator<Item = &SingleWait> {
        let is_listed = |it: &SingleWait| {
            self.long_waits.iter().any(|long| long.at_ns == it.at_ns && long.waiter == it.waiter)
        };
        let waits = self.long_waits.iter().chain(self.worst.iter().filter(move |wait| !is_listed(wait)));
        waits.filter(move |wait| wait.wait_ns >= threshold_ns)
    }

    pub fn wait_ns(&self) -> u64 {
        total(self.sites.iter().map(|site| site.wait.total_ns))
    }

    pub fn cost_ns(&self) -> u64 {
        total(self.sites.iter().map(Site::cost_ns))
    }

    pub fn hold(&self) -> Option<Timing> {
        Site::sum(&self.sites).hold
    }
}
