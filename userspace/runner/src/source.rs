//! What a source of waits is, to the engine.

use crate::capture::{Capture, Rows, Shape, Trace};
use crate::executable::Executable;
use crate::join::Join;
use crate::{Error, TraceOptions};
use lockscope_model::Snapshot;
use lockscope_probe::{Features, Measure, ProcessChange, Row, abi};
use lockscope_symbols::kernel::KernelSymbols;

/// What a source goes by as it chooses its programs.
pub(crate) struct Setup<'a> {
    pub options: &'a TraceOptions,
    pub features: &'a Features,
    pub kernel_symbols: &'a KernelSymbols,
    /// The kernel has refused the first choice, for this reason. Choose nothing that a trace can do without.
    pub refusal: Option<String>,
}

#[derive(Clone, Copy)]
pub(crate) enum News<'a> {
    /// One of the source's own, on its way to the tally.
    Row(&'a Row, Option<&'a Trace>),
    /// One of the source's own, which begins with its number.
    Event(&'a [u8]),
    Process {
        space: u64,
        change: ProcessChange,
        at: u64,
    },
    ModuleLoaded,
    /// The target's threads are about to be visited for the first time.
    Starting,
    /// Those that have stalled outside a window are about to be found.
    Looking,
    /// They are being visited in a drain. What the source's own programs record now is in this interval.
    Visiting,
    /// The target's threads have been visited, as they are at the start and in each drain.
    Walked {
        at: u64,
    },
}

pub(crate) trait Source {
    /// Rows and events go to the source whose number they bear.
    fn number(&self) -> abi::source_number;

    /// Starts the source's own programs. It may follow `detach`, for a new trace.
    fn attach(&mut self, capture: &mut Capture<'_>) -> Result<(), Error>;

    fn detach(&mut self);

    fn shape_of(&self, measure: Measure) -> Shape;

    /// Whether the waiters in such rows are goroutines, and not threads.
    fn has_goroutines(&self, _measure: Measure) -> bool {
        false
    }

    /// The place to steer the programs. Events wait meanwhile, so nothing slow may be done.
    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>);

    /// Whether each exec of this program must be noticed at once. It is asked after the source has noticed one. If no
    /// source says so, later ones come late, and without their `program`.
    fn prepares_for(&self, _program: &Executable) -> bool {
        false
    }

    /// Does what `notice` had to put off. While this gives true, it is called again every few milliseconds.
    fn catch_up(&mut self, _capture: &mut Capture<'_>) -> bool {
        false
    }

    /// Takes counters that must end with the interval, and cannot wait for the naming.
    fn close_interval(&mut self, _capture: &mut Capture<'_>, _snapshot: &mut Snapshot) {}

    /// Turns an interval's rows into locks, and states the source's losses and blind spots. Rows that it gives
    /// back, as their lock has no name yet, come once more with the next interval.
    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows;
}
