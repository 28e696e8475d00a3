//! Reads the mappings of new processes at once, however busy the capture thread is.

use crate::Error;
use lockscope_probe::{Newcomers, pid_of};
use lockscope_symbols::{SpaceId, Symbolizer};
use std::io::PipeWriter;
use std::os::fd::AsFd;

/// Its thread ends when this is dropped.
pub(super) struct Scouting {
    _keep_running: PipeWriter,
}

impl Scouting {
    pub fn start(newcomers: Newcomers, symbols: &Symbolizer) -> Result<Self, Error> {
        let (stop, keep_running) = std::io::pipe().map_err(Error::Thread)?;
        let scout = symbols.scout();
        let visit = move |layout| scout.visit(SpaceId(layout), pid_of(layout));
        // If it fails, the capture thread still reads the mappings, only later.
        let thread = std::thread::Builder::new().name("scout".into());
        thread.spawn(move || newcomers.each(stop.as_fd(), visit)).map_err(Error::Thread)?;
        Ok(Self { _keep_running: keep_running })
    }
}
