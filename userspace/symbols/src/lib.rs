//! Turns addresses into functions, lock names and unwound stacks.

mod cache;
mod classify;
mod code;
mod debug;
mod elf;
mod fingerprints;
mod frames;
mod go;
mod image;
pub mod kernel;
mod lock_code;
mod locks;
mod maps;
mod memory;
mod names;
mod primitives;
mod probes;
mod products;
mod program;
mod read_ahead;
mod rename;
mod scout;
mod space;
mod symbolizer;
mod unwind;
mod wrappers;
mod x86;

pub use classify::{FutexCall, FutexWait, OwnerField};
pub use go::{GoProbes, GoProgram, ParkedGoroutine};
pub use lock_code::LockInstruction;
pub use locks::{LockUse, NamedLock, NamedLocks};
pub use maps::{Region, read_regions};
pub use memory::{Memory, ProcessMemory, little_endian};
pub use probes::{ProbeSite, probe_sites};
pub use program::Program;
pub use rename::Renamer;
pub use scout::Scout;
pub use space::SpaceId;
pub use symbolizer::{Options, Symbolizer};
pub use unwind::{Registers, UnwindRule, Unwound};
pub use wrappers::Wrappers;

#[cfg(test)]
mod tests;

/// Whether it can follow a lock through a function's registers, and find the loops that spin.
pub const READS_MACHINE_CODE: bool = cfg!(target_arch = "x86_64");
