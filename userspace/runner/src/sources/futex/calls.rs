//! The futex call that a row is about.

use crate::capture::Trace;
use lockscope_probe::Measure;
use lockscope_probe::abi::futex_metric;
use lockscope_symbols::{FutexCall, FutexWait, Symbolizer};

pub(super) fn metric(measure: Measure) -> futex_metric {
    futex_metric(measure.metric)
}

/// For a row whose key is that of a wait.
fn call(measure: Measure) -> FutexCall {
    FutexCall { address: measure.lock, op: measure.aux, value: measure.detail as u32 }
}

/// Quick enough to steer by.
pub(super) fn classify(measure: Measure, trace: &Trace, symbols: &mut Symbolizer) -> FutexWait {
    symbols.classify(trace.layout, &trace.addresses, call(measure))
}

pub(super) fn classify_fully(measure: Measure, trace: &Trace, symbols: &mut Symbolizer) -> FutexWait {
    symbols.classify_fully(trace.layout, &trace.addresses, call(measure))
}

pub(super) fn is_spinning(trace: &Trace, symbols: &mut Symbolizer) -> bool {
    trace.addresses.first().is_some_and(|&ip| symbols.is_spinning(trace.layout, ip))
}
