//! All the sleep that no other source knows: idle, I/O or unexplained.

use crate::Error;
use crate::capability::Capability;
use crate::capture::{Capture, RowKey, Rows, Shape};
use crate::claims::Named;
use crate::join::Join;
use crate::source::{News, Setup, Source};
use crate::system_calls;
use crate::timed_waits::TimedWaits;
use lockscope_model::{Asleep, LockIdentity, LockKind, Role, Snapshot, Space};
use lockscope_probe::abi::{sleep_sort, sleeps_counter, sleeps_metric, source_number};
use lockscope_probe::{Features, Measure, Unloaded};
use std::sync::Arc;

const SLEEPS: TimedWaits = TimedWaits(sleeps_metric::METRIC_SLEEP.0);

pub(super) struct Sleeps;

pub(super) fn load(_: &mut Unloaded<'_>, _: &Setup<'_>) -> Sleeps {
    Sleeps
}

pub(super) fn capabilities(_: &Features, _: Option<&Snapshot>) -> Vec<Capability> {
    Vec::new()
}

/// Such as `semop@take_turn`. A pipe is idle until its writers show otherwise.
fn name(key: &RowKey, capture: &mut Capture<'_>) -> Named {
    let (what, kind, role) = match (sleep_sort(key.measure.aux), key.measure.detail as i64) {
        (sleep_sort::SLEEP_PIPE, _) => ("pipe".into(), LockKind::Pipe, Role::Idle),
        (sleep_sort::SLEEP_INPUT, call) => (system_calls::name(call), LockKind::Pipe, Role::Idle),
        (sleep_sort::SLEEP_POLLING, _) => ("polling".into(), LockKind::Sleep, Role::Unexplained),
        (_, ..0) => ("fault".into(), LockKind::Sleep, Role::Unexplained),
        (_, call) => (system_calls::name(call), LockKind::Sleep, Role::Unexplained),
    };
    let stack = capture.stack(key.trace.as_ref());
    let identity = LockIdentity::named(Space::User, kind, &format!("{what}@{}", stack.caller_name()));
    let id_stable = stack.caller().is_some_and(|caller| caller.function_offset.is_some());
    Arc::new(LockIdentity { role, id_stable, ..identity }).into()
}

impl Source for Sleeps {
    fn number(&self) -> source_number {
        source_number::SOURCE_sleeps
    }

    fn attach(&mut self, _: &mut Capture<'_>) -> Result<(), Error> {
        Ok(())
    }

    fn detach(&mut self) {}

    fn shape_of(&self, measure: Measure) -> Shape {
        SLEEPS.shape_of(measure)
    }

    fn notice(&mut self, news: News<'_>, capture: &mut Capture<'_>) {
        if let News::Row(row, _) = news {
            SLEEPS.notice(row, capture);
        }
    }

    fn name(&mut self, rows: Rows, capture: &mut Capture<'_>, join: &mut Join) -> Rows {
        SLEEPS.add(rows, capture, join, name)
    }

    fn close_interval(&mut self, capture: &mut Capture<'_>, snapshot: &mut Snapshot) {
        let mut take = |counter: sleeps_counter| capture.probes.take_count(counter.0);
        snapshot.asleep = Some(Asleep {
            idle_ns: take(sleeps_counter::COUNTER_IDLE_NS),
            io_ns: take(sleeps_counter::COUNTER_IO_NS),
            in_rows_ns: take(sleeps_counter::COUNTER_SLEEP_IN_ROWS_NS),
        });
    }
}
