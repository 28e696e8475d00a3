//! Plain types shared by every stage; no I/O.
//!
//! A [`Snapshot`] is one named interval of a trace. Snapshots merge, and a [`report::Report`] is the
//! ranked, flattened view of a merged one. Throughout, `None` means "not measured", never zero.

mod address;
mod answer;
pub mod blind_spot;
pub mod diff;
mod figures;
mod gain;
pub mod generics;
mod histogram;
mod lock;
mod loss;
pub mod merge;
mod named;
pub mod pattern;
pub mod places;
mod profile;
pub mod report;
mod scale;
mod single_wait;
mod snapshot;
mod span;
mod stack;
mod stall;
pub mod subject;
pub mod sums;
pub mod timeline;
mod timing;
pub mod trials;
pub mod units;
mod waiter;

pub use address::code_address_mask;
pub use answer::{Answer, Outlook};
pub use blind_spot::BlindSpot;
pub use gain::{Gain, Limit, NoGain};
pub use histogram::Histogram;
pub use lock::{
    Access, Activity, Blame, BlameSource, HoldSource, HolderState, Instance, LockId, LockIdentity, LockKind,
    LockStats, Occupancy, OpenWait, Phases, Process, Role, Site, Space, Statement, StatementSide, ThreadWait,
    WaitSource,
};
pub use loss::Loss;
pub use profile::Profile;
pub use scale::Scale;
pub use single_wait::{Conduct, LongHold, SingleWait, WakeUp, overlap_ns};
pub use snapshot::{Alias, Asleep, CpuSupply, Lost, Machine, Snapshot, TraceInfo};
pub use span::Span;
pub use stack::{FileAddress, Frame, Module, Stack, Text};
pub use stall::{Link, LongWaits, Root, Stall};
pub use sums::add_measured;
pub use timing::Timing;
pub use waiter::{Waiter, WaiterId, WaiterKind};
