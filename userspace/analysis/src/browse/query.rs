//! Chooses, orders and compares the rows of a report.

use super::rows::{self, Grouping, Measure, Row};
use lockscope_model::Space;
use lockscope_model::report::{Durations, Report};
use lockscope_model::units::per_second;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Total,
    Count,
    Mean,
    P99,
    Max,
    Name,
    /// The size of the change from the baseline, in either direction.
    Change,
}

#[derive(Default)]
pub struct Query {
    pub grouping: Grouping,
    pub measure: Measure,
    pub order: Order,
    pub reversed: bool,
    pub space: Option<Space>,
    pub idle: bool,
    pub filter: String,
    pub baseline: Option<Report>,
}

impl Query {
    /// The rows in their order, and how many more the filter hides.
    pub fn answer(&self, report: &Report) -> (Vec<Row>, usize) {
        let mut rows = self.rows_of(report);
        if let Some(baseline) = &self.baseline {
            compare(&mut rows, self.rows_of(baseline));
        }
        let (count, whole) =
            (rows.len(), rows.iter().map(|row| row.rate).sum::<f64>().max(f64::MIN_POSITIVE));
        let filter = self.filter.trim().to_lowercase();
        rows.retain(|row| filter.is_empty() || row.matches(&filter));
        self.sort(&mut rows);
        let mut running_share = 0.0;
        for row in &mut rows {
            row.share = row.rate / whole;
            running_share += row.share;
            row.running_share = running_share;
        }
        let hidden = count - rows.len();
        (rows, hidden)
    }

    /// Those for which the rows have a figure.
    pub fn orders(&self) -> impl Iterator<Item = Order> {
        use Order::*;
        [Total, Count, Mean, P99, Max, Name, Change].into_iter().filter(|order| match order {
            Total | Name => true,
            Count | Mean => self.grouping != Grouping::Holder,
            P99 | Max => self.grouping.has_timings(),
            Change => self.baseline.is_some(),
        })
    }

    fn rows_of(&self, report: &Report) -> Vec<Row> {
        let locks = report.all_locks().filter(|lock| lock.role.is_ranked() != self.idle);
        let locks = locks.filter(|lock| self.space.is_none_or(|space| lock.space == space));
        let mut rows = rows::build(locks, self.grouping, self.measure);
        rows.iter_mut()
            .for_each(|row| row.rate = per_second(row.times.total_ns, report.duration_ns).unwrap_or(0.0));
        rows
    }

    fn sort(&self, rows: &mut [Row]) {
        let weight = |row: &Row| match self.order {
            Order::Total => Some(row.times.total_ns),
            Order::Count => row.times.count,
            Order::Mean => row.times.mean_ns,
            Order::P99 => row.times.p99_ns,
            Order::Max => row.times.max_ns,
            Order::Name => None,
            Order::Change => row.before.map(|(before, _)| (row.rate - before).abs() as u64),
        };
        rows.sort_unstable_by(|a, b| {
            let by_name = || (&a.name, &a.detail, a.key).cmp(&(&b.name, &b.detail, b.key));
            weight(b).cmp(&weight(a)).then_with(by_name)
        });
        if self.reversed {
            rows.reverse();
        }
    }
}

fn compare(rows: &mut Vec<Row>, baseline: Vec<Row>) {
    let figure = |old: &Row| (old.rate, old.times.sampled);
    let mut baseline: FxHashMap<_, _> = baseline.into_iter().map(|old| (old.key, old)).collect();
    for row in &mut *rows {
        row.before = Some(baseline.remove(&row.key).as_ref().map(figure).unwrap_or_default());
    }
    // What has vanished is the best news of all, so it keeps its row.
    rows.extend(baseline.into_values().map(|old| {
        let times = Durations { count: old.times.count.map(|_| 0), ..Durations::default() };
        Row { before: Some(figure(&old)), rate: 0.0, times, mean_hold: None, utilization: None, ..old }
    }));
}
