//! Loads and drains the BPF programs. It knows no source of waits: each finds its own programs, maps and
//! types in the skeleton, which the build generates.

mod code_marks;
mod error;
mod events;
mod features;
mod hazards;
mod hypervisor;
mod load;
mod newcomers;
mod perf_event;
mod probes;
mod ring;
mod rows;
mod timer;

#[allow(unsafe_op_in_unsafe_fn, clippy::all, clippy::undocumented_unsafe_blocks)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/skeleton.rs"));
    // SAFETY: the exported structures hold only integers, and the skeleton gives any padding a field.
    include!(concat!(env!("OUT_DIR"), "/plain.rs"));
}

pub use code_marks::Marked;
pub use error::Error;
pub use events::{Event, NewProgram, ProcessChange, UserStack};
pub use features::Features;
pub use hypervisor::{Hypervisor, hypervisor};
pub use libbpf_rs as libbpf;
pub use load::{Config, Scope, Storage};
pub use newcomers::Newcomers;
pub use perf_event::{try_timer, try_uprobes};
pub use probes::{Probes, Walk, attach};
pub use rows::{Key, Measure, Row, Single, WaitEnd};
pub use skeleton::{OpenLockscopeSkel as Unloaded, types as abi};
pub use timer::Timer;

/// The source that defines this metric, event or counter.
pub fn source_of(number: u32) -> abi::source_number {
    abi::source_number(number / abi::limits::NUMBERS_PER_SOURCE.0)
}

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

/// A type that is shared with BPF.
///
/// # Safety
/// It must consist of integers only, with no padding, so that any bytes are a value and the reverse.
pub unsafe trait Plain: Copy {
    fn read(bytes: &[u8]) -> Option<Self> {
        // SAFETY: the length is checked, the read is unaligned, and any bytes are a valid value.
        (bytes.len() >= size_of::<Self>()).then(|| unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the type has no padding, so all of its bytes are initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

// SAFETY: it is an integer.
unsafe impl Plain for u16 {}
// SAFETY: it is an integer.
unsafe impl Plain for u64 {}

/// Text from a fixed buffer that the target filled.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}
