//! The files that a command reads and writes, with the care that root needs in directories of others.

mod destination;
mod entry;
mod folder;
pub mod input;
mod inputs;
mod socket;

pub use destination::{Destination, is_closed_pipe};
pub use folder::Folder;
pub use inputs::Inputs;
pub use socket::bind_for_caller;
