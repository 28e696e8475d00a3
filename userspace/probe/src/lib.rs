//! Loads and drains the BPF programs.

mod error;
mod events;
pub mod kernel;
mod load;
mod newcomers;
mod perf_event;
mod probes;
mod ring;
mod rows;
mod timer;

#[allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/lockscope.skel.rs"));
}

pub use error::Error;
pub use events::{Event, ProcessChange, Registers, Sample, UserStack, WaitEnd};
pub use load::{Config, Scope, Storage};
pub use newcomers::Newcomers;
pub use perf_event::{try_timer, try_uprobes};
pub use probes::{Counters, HeaderProbe, Ledger, Probes, Spending, Thinning, UnwindStep, Walk, WatchedLock};
pub use rows::{FutexKey, HolderKey, Key, Measure, Row, SleepCause};
pub use timer::Pace;

use skeleton::types as abi;

pub const MAX_USER_FRAMES: usize = abi::limits::MAX_USER_FRAMES.0 as usize;
pub const MAX_STACK_BYTES: usize = abi::limits::MAX_STACK_BYTES.0 as usize;
pub const THINNING_WINDOW_NS: u64 = 1 << abi::limits::THINNING_WINDOW_BITS.0;
pub const WATCHED_LOCKS: usize = abi::limits::WATCHED_LOCKS.0 as usize;

/// The process id in the key of an address space, or of a layout.
pub fn pid_of(space: u64) -> u32 {
    space as u32
}

/// Whether a stack id names one event's stack only.
pub fn is_used_once(stack: u64) -> bool {
    stack & u64::from(abi::stack_id_bits::STACK_USED_ONCE.0) != 0
}

/// The clock of the BPF programs.
pub fn monotonic_ns() -> u64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now().map(std::time::Duration::from);
    now.map_or(0, |now| now.as_nanos() as u64)
}

/// A type of `abi.h`.
///
/// # Safety
/// It must consist of integers only, with no padding, so that any bytes are a value and the reverse.
unsafe trait Plain: Copy {
    fn read(bytes: &[u8]) -> Option<Self> {
        // SAFETY: the length is checked, the read is unaligned, and any bytes are a valid value.
        (bytes.len() >= size_of::<Self>()).then(|| unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the type has no padding, so all of its bytes are initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! plain {
    ($($type:ty),+ $(,)?) => {
        // SAFETY: `abi.h` builds these from fixed-width integers and names every unused byte.
        $(unsafe impl Plain for $type {})+
    };
}

plain!(
    u16,
    u64,
    abi::class_event,
    abi::code_address,
    abi::ledger_choice,
    abi::kernel_group_event,
    abi::kernel_stack_event,
    abi::process_event,
    abi::row_key,
    abi::sample,
    abi::sleep_cause,
    abi::sum,
    abi::timing,
    abi::unwind_rule,
    abi::user_stack_event,
    abi::wait_site,
    abi::watch_list,
);

/// Text from a fixed buffer that the target filled.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}
