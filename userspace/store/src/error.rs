//! Why a recording cannot be opened at all.

use crate::layout::FORMAT_VERSION;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is not a lockscope recording; make one with `lockscope record -o FILE`")]
    NotARecording,
    #[error(
        "lockscope {writer} wrote it in format version {version}, and this lockscope reads up to version \
         {FORMAT_VERSION}; use lockscope {writer} or later"
    )]
    NewerVersion { version: u32, writer: String },
    #[error("its header is cut short or damaged, so nothing can be read; copy the file again")]
    DamagedHeader,
}
