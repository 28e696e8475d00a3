//! Waits for locked pages, as one kernel lock.

use crate::capture::{Capture, Rows};
use crate::claims::Named;
use crate::join::Join;
use crate::timed_waits::TimedWaits;
use lockscope_model::{LockIdentity, LockKind, Space};
use lockscope_probe::abi::files_metric;
use lockscope_symbols::kernel::is_interruption;
use std::sync::Arc;

pub(super) const PAGE_WAITS: TimedWaits = TimedWaits(files_metric::METRIC_PAGE_WAIT.0);

/// Tells the programs how to know a page's waiter, unless the kernel hides its addresses.
pub(super) fn prepare(capture: &mut Capture<'_>) {
    let found = capture.kernel_symbols.find_all("wake_page_function", true);
    let function = found.first().filter(|_| capture.has_kernel_stacks);
    capture.probes.globals().page_wake_function = function.map_or(0, |function| function.start);
}

pub(super) fn add(rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
    let named = Named::from(Arc::new(LockIdentity::named(Space::Kernel, LockKind::WaitQueue, "folio_lock")));
    let unnamed = PAGE_WAITS.add(rows, capture, join, |_, _| named.clone());
    if let Some(lock) = join.own.get_mut(&named.key()) {
        lock.holders.retain(|holder| !is_interruption(&holder.stack));
    }
    unnamed
}
