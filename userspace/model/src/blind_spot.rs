//! What a trace could not see. A caveat is a blind spot that limits a detail, but hides no waiting.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use std::fmt;
use strum::{IntoStaticStr, VariantNames};

const CAVEAT_MARK: &str = "Caveat: ";

/// A new one needs a variant here, an arm in `describe`, and its code in `docs/reports.md`.
///
/// The name of a variant is its code. Scripts rely on it, and recordings and baselines store it with the
/// names of its fields, so none of these may change once it is released.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantNames,
)]
#[serde(tag = "code", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum BlindSpot {
    // The trace as a whole.
    CutShort,
    OtherUsers,
    NoTimer {
        cause: String,
        lacks_sys_admin: bool,
    },
    CpuHotplug {
        cpu: usize,
    },
    SampledWaits {
        budget: String,
    },
    TracedInWindows {
        budget: String,
    },
    LateLook,

    // Unmodified programs.
    StaticAndStripped {
        file: String,
    },
    NoUnwindTables {
        file: String,
    },
    UnknownBuild {
        file: String,
        function: String,
        waits: String,
    },
    UnreadableFile {
        file: String,
    },
    ApproximateBlame {
        lock: String,
    },
    UncertainRetries,
    ReusedAddress,
    NoUserSpinning,
    NoHeapLockNames,

    // Go, Java and Python.
    UnknownRuntime {
        file: String,
        cause: String,
    },
    VirtualThreads,
    GoroutineTime,
    GoChannels,

    // Databases.
    UnknownPostgresql {
        file: String,
        cause: String,
    },

    // The probe header.
    HeaderNotTraced {
        file: String,
        cause: String,
        lacks_sys_admin: bool,
    },
    HeaderFoundLate {
        file: String,
    },
    HeaderTimedAll {
        file: String,
    },
    SampledHolds {
        lock: String,
        can_time_all: bool,
    },
    SampledTrylocks {
        lock: String,
    },

    // Kernel locks.
    KernelProgramsRefused {
        cause: Option<String>,
    },
    KernelAddressesHidden,
    NoContentionTracepoints,
    NoSpinlockWaits,
    NoFirstSpinlockWaiter,
    TooManyKernelFunctions,
    LockDebugging,
    NoFentry {
        cause: Option<String>,
        shows_contended_holds: bool,
    },
    NoContendedRelease,
    NoSpinlockHolds,
    HoldsFromFirstWait {
        lock: String,
    },
    NoKernelVariables,

    // File locks.
    NoFileLockTracepoints,

    // What happened after the trace.
    UnexplainedSleep {
        row: Option<String>,
    },
    IncompleteRecording {
        notice: String,
    },
    Filtered {
        flags: String,
        matched: bool,
        left_out: String,
    },
    // From a file of release 0.1.0, which stored only the sentence, with a mark before a caveat.
    #[serde(untagged)]
    Uncoded(String),
}

struct Description {
    text: String,
    hides_waiting: bool,
}

fn blind(text: impl Into<String>) -> Description {
    Description { text: text.into(), hides_waiting: true }
}

fn caveat(text: impl Into<String>) -> Description {
    Description { text: text.into(), hides_waiting: false }
}

impl BlindSpot {
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// False for a caveat.
    pub fn hides_waiting(&self) -> bool {
        self.describe().hides_waiting
    }

    /// False for a caveat that holds for every trace on a machine, and changes no figure.
    pub fn bears_on_comparisons(&self) -> bool {
        !matches!(self, Self::NoKernelVariables | Self::NoHeapLockNames)
    }

    /// As it is displayed, but without the mark of a caveat.
    pub fn text(&self) -> String {
        self.describe().text
    }

    /// Whether the two are the same gap, though perhaps of another file, lock or CPU.
    pub fn is_like(&self, other: &Self) -> bool {
        if matches!(self, Self::Uncoded(_)) { self == other } else { self.code() == other.code() }
    }

    fn describe(&self) -> Description {
        let sentence_if = |applies: &bool, sentence| if *applies { sentence } else { "" };
        let because = |cause: &Option<String>| cause.as_ref().map_or(String::new(), |it| format!(" ({it})"));
        // Debian asks for it while perf_event_paranoid is over 2, and some kernels do for any uprobe.
        let sys_admin = " Some kernels need CAP_SYS_ADMIN for that; `lockscope doctor` has the fix.";
        match self {
            Self::CutShort => blind(
                "The trace ended with the first process, but processes that it started are still running. \
                 Give --duration to go on tracing them.",
            ),
            Self::OtherUsers => blind(
                "The locks and functions of other users' processes have no names, and their waits are \
                 unclassified: reading them needs CAP_SYS_PTRACE.",
            ),
            Self::NoTimer { cause, lacks_sys_admin } => blind(format!(
                "No timer samples ({cause}), so holds and spinning of unmodified programs are not measured.{}",
                sentence_if(lacks_sys_admin, sys_admin)
            )),
            Self::CpuHotplug { cpu } => blind(format!(
                "CPU {cpu} went offline or came online and missed timer samples, so sampled holds and \
                 spinning may be too low."
            )),
            Self::SampledWaits { budget } => caveat(format!(
                "the shorter waits of busy locks were sampled, for an overhead budget of {budget}. \
                 `--overhead off` records every wait."
            )),
            Self::TracedInWindows { budget } => caveat(format!(
                "busy locks and sleeps were followed only in short windows, for an overhead budget of {budget}. \
                 Their totals are scaled up, and their longest waits may be missing, but for stalls of 0.15 s \
                 or more. A larger `--overhead` narrows the intervals."
            )),
            Self::LateLook => caveat(
                "lockscope did not always look at the sleeping threads often enough for the trigger, so a stall of a \
                 busy lock may have been missed. A trigger under 55 ms needs `--overhead off`."
                    .to_owned(),
            ),

            Self::StaticAndStripped { file } => blind(format!(
                "{file} is both static and stripped, so its futex waits are unclassified and its heap locks \
                 share rows. Give its symbols with --debug-dir."
            )),
            Self::NoUnwindTables { file } => {
                blind(format!("{file} has no unwind tables, so stacks end there and callers are unknown."))
            }
            Self::UnknownBuild { file, function, waits } => blind(format!(
                "{file} is a version or build whose function {function} was not found, so waits for {waits} \
                 are not recognised, and may be filed as idle."
            )),
            Self::UnreadableFile { file } => caveat(format!(
                "{file} could not be read as a 64-bit ELF file, so its functions and locks have no names."
            )),
            Self::ApproximateBlame { lock } => caveat(format!(
                "threads wait for {lock} on words of their own, so its blame is approximate if it is several \
                 locks."
            )),
            Self::UncertainRetries => caveat(
                "for some locks, a retry could not always be told from a new wait. Their counts, means, \
                 percentiles and longest waits are estimates; their total wait does not depend on it.",
            ),
            Self::ReusedAddress => caveat(
                "some locks took turns at one address, so their lists of holders and threads are incomplete.",
            ),
            Self::NoUserSpinning => blind(
                "Spinning in unmodified programs, and the CPU time that their locks burn outside futex calls, are \
                 charged to no lock: lockscope reads only the machine code of x86-64. Use the probe header for them.",
            ),
            Self::NoHeapLockNames => caveat(
                "locks on the heap are named after a function that takes them, not after their type or pointer: \
                 lockscope reads only the machine code of x86-64.",
            ),

            Self::UnknownRuntime { file, cause } => blind(format!(
                "The locks of the language runtime in {file} are not read ({cause}), so waits for them are \
                 invisible, pass for idle or have no names. Use the language's own profiler for them."
            )),
            Self::VirtualThreads => blind(
                "The JVM runs virtual threads. One that waits for a lock mostly leaves its carrier thread, and \
                 such waits are invisible. Use Java Flight Recorder for them.",
            ),
            Self::GoChannels => caveat(
                "waits for Go's channels and sync.Cond count as idle, and are not timed. That includes those for \
                 a pool that is built on them, such as that of database/sql.",
            ),
            Self::GoroutineTime => caveat(
                "a goroutine that waits leaves its thread to others, so its waiting is no part of thread time, \
                 and as a share of that can pass 100%. Divided by the trace's length, it is the mean number that wait.",
            ),

            Self::UnknownPostgresql { file, cause } => blind(format!(
                "The wait events of {file} are not read ({cause}), so its lock waits pass for idle or have no \
                 names. Sample pg_stat_activity for them."
            )),

            Self::HeaderNotTraced { file, cause, lacks_sys_admin } => blind(format!(
                "The probe header in {file} is not traced ({cause}).{}",
                sentence_if(lacks_sys_admin, sys_admin)
            )),
            Self::HeaderFoundLate { file } => caveat(format!(
                "the probe header in {file} was found while that code ran, so its first moments are missing."
            )),
            Self::HeaderTimedAll { file } => caveat(format!(
                "the probe header in {file} timed every acquisition, which slows a lock whose holds are \
                 under a microsecond."
            )),
            Self::SampledHolds { lock, can_time_all } => caveat(format!(
                "{lock} is too busy to time every hold, so its rare long holds are missed.{}",
                sentence_if(can_time_all, " `--overhead off` times them all, but slows the lock.")
            )),
            Self::SampledTrylocks { lock } => {
                caveat(format!("the failed trylocks of {lock} are estimated from a sample."))
            }

            Self::KernelProgramsRefused { cause } => blind(format!(
                "Kernel locks are not traced: the kernel refused their programs{}.",
                because(cause)
            )),
            Self::KernelAddressesHidden => blind(
                "Kernel locks are not traced: the kernel hides its addresses without CAP_SYSLOG, or if \
                 kptr_restrict is 2.",
            ),
            Self::NoContentionTracepoints => {
                blind("Waits for kernel locks are invisible: the contention tracepoints are absent.")
            }
            Self::NoSpinlockWaits => blind(
                "Waits for kernel spinlocks are invisible: a guest without paravirtual spinlocks never queues.",
            ),
            Self::NoFirstSpinlockWaiter => blind(
                "The first waiter for a kernel spinlock is invisible, so a fight between two CPUs barely shows.",
            ),
            Self::TooManyKernelFunctions => {
                blind("--wrapper and -f match too many kernel functions, so some are ignored.")
            }
            Self::LockDebugging => {
                caveat("This kernel debugs its locks, so it reports every acquisition of a mutex as a wait.")
            }
            Self::NoFentry { cause, shows_contended_holds } => caveat(format!(
                "Exact holds of kernel locks (-H) are not measured: fentry programs are refused{}.{}",
                because(cause),
                sentence_if(
                    shows_contended_holds,
                    " Only holds that were contended at both ends are shown, which is a biased sample."
                )
            )),
            Self::NoContendedRelease => caveat(
                "--kernel-releases does nothing, so holders of kernel locks come from wake-ups, owner fields \
                 and previous acquirers.",
            ),
            Self::NoSpinlockHolds => {
                caveat("Holds of kernel spinlocks are not measured: this kernel inlines their unlocking.")
            }
            Self::HoldsFromFirstWait { lock } => {
                caveat(format!("Holds of {lock} are timed only from its first wait on."))
            }
            Self::NoKernelVariables => caveat(
                "Static kernel locks are named after a function that takes them: kallsyms lists no variables.",
            ),

            Self::NoFileLockTracepoints => blind(
                "Sleeps between tries for a file lock, as SQLite's, are not seen as waits, and file locks have no \
                 holders: the filelock tracepoints are not traced.",
            ),

            Self::UnexplainedSleep { row } => blind(format!(
                "Much of the target's sleep is unexplained{}, and may be waiting for locks. `lockscope stat` shows \
                 its stacks; file them with --idle or --not-idle.",
                because(row)
            )),
            Self::IncompleteRecording { notice } => blind(notice),
            Self::Filtered { flags, matched, left_out } => {
                let unmatched = if *matched { "" } else { ", which matched nothing" };
                blind(format!("filters leave out everything but {flags}{unmatched}; {left_out}"))
            }
            Self::Uncoded(stored) => stored.strip_prefix(CAVEAT_MARK).map_or_else(|| blind(stored), caveat),
        }
    }
}

impl fmt::Display for BlindSpot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { text, hides_waiting } = self.describe();
        write!(out, "{}{text}", if hides_waiting { "" } else { CAVEAT_MARK })
    }
}

// The two fields under which JSON gives blind spots to scripts.
#[derive(Serialize, JsonSchema)]
pub struct Listed {
    /// A sentence each. One that hides no waiting starts with `Caveat: `.
    blind_spots: Vec<String>,
    /// The stable code of each blind spot, in the same order.
    blind_spot_codes: Vec<&'static str>,
}

/// For `#[serde(flatten, serialize_with)]`.
pub fn list<S: Serializer>(spots: &[BlindSpot], to: S) -> Result<S::Ok, S::Error> {
    let blind_spots = spots.iter().map(BlindSpot::to_string).collect();
    Listed { blind_spots, blind_spot_codes: spots.iter().map(BlindSpot::code).collect() }.serialize(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_sentence_keeps_its_words_and_whether_it_hides_waiting() {
        for (sentence, hides_waiting) in [("Caveat: names are missing.", false), ("Go is invisible.", true)] {
            let spot = BlindSpot::Uncoded(sentence.to_owned());
            assert_eq!((spot.to_string().as_str(), spot.hides_waiting()), (sentence, hides_waiting));
        }
    }

    #[test]
    fn the_manual_lists_every_code() {
        let manual = include_str!("../../../docs/reports.md");
        for code in BlindSpot::VARIANTS {
            assert!(manual.contains(&format!("`{code}`")), "{code}");
        }
    }
}
