//! Diagnoses: pure functions over a report.

mod advice;

pub use advice::{Advice, AdviceError};

use lockscope_model::TraceInfo;
use lockscope_model::report::{Finding, Lock, Report};

/// The findings of a report, by the time at stake.
pub fn diagnose(_report: &Report, _info: &TraceInfo, _advice: &[Advice]) -> Vec<Finding> {
    Vec::new()
}

pub(crate) fn work_queue_reason(_lock: &Lock) -> Option<String> {
    None
}
