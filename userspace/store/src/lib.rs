//! Reads and writes recordings.
//!
//! A recording is a preamble and a series of checksummed chunks (`chunk`): the facts of the trace, one
//! chunk for each snapshot, and an end mark. Names and stacks are written once in each segment of
//! snapshots (`codec`), so damage costs at most the rest of one segment, and memory stays flat.
//! Each full segment is followed by its sum, which spares a report most of the decoding.

mod chunk;
mod codec;
mod error;
mod layout;
mod reader;
#[cfg(test)]
mod tests;
mod window;
mod writer;

pub use error::Error;
pub use layout::FORMAT_VERSION;
pub use reader::Reader;
pub use window::Window;
pub use writer::Writer;
