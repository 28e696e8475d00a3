//! Reads the mappings of new processes at once, however busy the capture thread is.

use crate::Error;
use lockscope_probe::{Newcomers, pid_of};
use lockscope_symbols::{Mappings, SpaceId, Symbolizer};
use std::io::PipeWriter;
use std::os::fd::AsFd;
use std::sync::mpsc::{self, Receiver};

/// Its thread ends when this is dropped.
pub(super) struct Scouting {
    found: Receiver<(u64, Mappings)>,
    _keep_running: PipeWriter,
}

impl Scouting {
    pub fn start(newcomers: Newcomers, symbols: &Symbolizer) -> Result<Self, Error> {
        let (stop, keep_running) = std::io::pipe().map_err(Error::Thread)?;
        let (report, found) = mpsc::channel();
        let scout = symbols.scout();
        let visit =
            move |layout| _ = scout.read(pid_of(layout)).map(|mappings| report.send((layout, mappings)));
        // If it fails, the capture thread still reads the mappings, only later.
        let thread = std::thread::Builder::new().name("scout".into());
        thread.spawn(move || newcomers.each(stop.as_fd(), visit)).map_err(Error::Thread)?;
        Ok(Self { found, _keep_running: keep_running })
    }

    pub fn hand_over(&self, symbols: &mut Symbolizer) {
        for (layout, mappings) in self.found.try_iter() {
            symbols.adopt(SpaceId(layout), mappings);
        }
    }
}
