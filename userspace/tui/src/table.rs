//! What the lock table shows: grouping, order, filter, baseline and selection.

use crate::rows::{self, Figures, Grouping, Key, Measure, Row};
use lockscope_model::Space;
use lockscope_model::report::Report;
use lockscope_views::units::per_second;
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

impl Order {
    const ALL: [Self; 7] =
        [Self::Total, Self::Count, Self::Mean, Self::P99, Self::Max, Self::Name, Self::Change];
}

pub struct Entry {
    pub row: Row,
    /// Nanoseconds per second, now and in the baseline.
    pub rate: f64,
    pub baseline_rate: Option<f64>,
    pub baseline_sampled: bool,
    /// Of all rows' time, those that the filter hides included.
    pub share: f64,
    pub running_share: f64,
}

#[derive(Default)]
pub struct Table {
    pub grouping: Grouping,
    pub measure: Measure,
    pub order: Order,
    pub reversed: bool,
    pub space: Option<Space>,
    pub idle: bool,
    pub filter: String,
    pub search: String,
    pub baseline: Option<Report>,
    pub entries: Vec<Entry>,
    pub hidden: usize,
    pub selected: usize,
    pub first_shown: usize,
    /// The row that the selection stays with when ranks change. Without one it stays at the top.
    followed: Option<Key>,
}

impl Table {
    pub fn rebuild(&mut self, report: &Report) {
        if !self.orders().any(|order| order == self.order) {
            self.order = Order::Total;
        }
        let mut entries = self.entries_of(report);
        let total = entries.iter().map(|entry| entry.rate).sum::<f64>().max(f64::MIN_POSITIVE);
        let all = entries.len();
        let filter = self.filter.trim().to_lowercase();
        entries.retain(|entry| filter.is_empty() || matches(&entry.row, &filter));
        self.hidden = all - entries.len();
        self.sort(&mut entries);
        let mut running_share = 0.0;
        for entry in &mut entries {
            entry.share = entry.rate / total;
            running_share += entry.share;
            entry.running_share = running_share;
        }
        let followed = self.followed.and_then(|key| entries.iter().position(|entry| entry.row.key == key));
        self.selected = followed.unwrap_or(self.selected).min(entries.len().saturating_sub(1));
        self.entries = entries;
    }

    fn rows_of(&self, report: &Report) -> impl Iterator<Item = (Row, f64)> + use<> {
        let locks = if self.idle { &report.idle } else { &report.locks };
        let locks = locks.iter().filter(|lock| self.space.is_none_or(|space| lock.space == space));
        let duration_ns = report.duration_ns;
        rows::build(locks, self.grouping, self.measure).into_iter().map(move |row| {
            let rate = per_second(row.figures.total_ns, duration_ns).unwrap_or(0.0);
            (row, rate)
        })
    }

    fn entries_of(&self, report: &Report) -> Vec<Entry> {
        let entry = |row, rate, baseline_rate, baseline_sampled| Entry {
            row,
            rate,
            baseline_rate,
            baseline_sampled,
            share: 0.0,
            running_share: 0.0,
        };
        let rows = self.rows_of(report);
        let Some(baseline) = &self.baseline else {
            return rows.map(|(row, rate)| entry(row, rate, None, false)).collect();
        };
        let mut before: FxHashMap<_, _> = self.rows_of(baseline).map(|old| (old.0.key, old)).collect();
        let with_baseline = rows.map(|(row, rate)| match before.remove(&row.key) {
            Some((old, old_rate)) => entry(row, rate, Some(old_rate), old.figures.sampled),
            None => entry(row, rate, Some(0.0), false),
        });
        let mut entries: Vec<Entry> = with_baseline.collect();
        // What has vanished is the best news of all, so it keeps its row.
        entries.extend(before.into_values().map(|(old, rate)| {
            let Figures { count, sampled, .. } = old.figures;
            let figures = Figures { count: count.map(|_| 0), ..Figures::default() };
            entry(Row { figures, mean_hold: None, utilization: None, ..old }, 0.0, Some(rate), sampled)
        }));
        entries
    }

    fn sort(&self, entries: &mut [Entry]) {
        let weight = |entry: &Entry| match self.order {
            Order::Total => Some(entry.row.figures.total_ns),
            Order::Count => entry.row.figures.count,
            Order::Mean => entry.row.figures.mean_ns,
            Order::P99 => entry.row.figures.p99_ns,
            Order::Max => entry.row.figures.max_ns,
            Order::Name => None,
            Order::Change => entry.baseline_rate.map(|before| (entry.rate - before).abs() as u64),
        };
        entries.sort_unstable_by(|a, b| {
            let by_name =
                || (&a.row.name, &a.row.detail, a.row.key).cmp(&(&b.row.name, &b.row.detail, b.row.key));
            weight(b).cmp(&weight(a)).then_with(by_name)
        });
        if self.reversed {
            entries.reverse();
        }
    }

    fn orders(&self) -> impl Iterator<Item = Order> {
        Order::ALL.into_iter().filter(|order| match order {
            Order::Total | Order::Name => true,
            Order::Count | Order::Mean => self.grouping != Grouping::Holder,
            Order::P99 | Order::Max => self.grouping.has_timings(),
            Order::Change => self.baseline.is_some(),
        })
    }

    pub fn next_order(&mut self) {
        let next = self.orders().skip_while(|&order| order != self.order).nth(1);
        (self.order, self.reversed) = (next.unwrap_or_default(), false);
        self.select(0);
    }

    pub fn next_grouping(&mut self) {
        self.grouping = Grouping::ALL[(self.grouping as usize + 1) % Grouping::ALL.len()];
        if !self.grouping.has_timings() {
            self.measure = Measure::Wait;
        }
        self.select(0);
    }

    pub fn next_measure(&mut self) {
        self.measure = if self.measure == Measure::Wait { Measure::Hold } else { Measure::Wait };
        if !self.grouping.has_timings() {
            self.grouping = Grouping::Lock;
        }
    }

    pub fn next_space(&mut self) {
        self.space = match self.space {
            None => Some(Space::User),
            Some(Space::User) => Some(Space::Kernel),
            Some(Space::Kernel) => None,
        };
    }

    pub fn select(&mut self, index: usize) {
        self.selected = index.min(self.entries.len().saturating_sub(1));
        self.followed = self.selection().filter(|_| self.selected > 0).map(|row| row.key);
    }

    pub fn selection(&self) -> Option<&Row> {
        self.entries.get(self.selected).map(|entry| &entry.row)
    }

    /// Selects the first match of the search from row `start` on, going round at the end.
    pub fn find_from(&mut self, start: usize) -> bool {
        let wanted = self.search.trim().to_lowercase();
        let count = self.entries.len();
        let mut indices = (start..start + count).map(|index| index % count);
        let Some(found) = indices.find(|&index| matches(&self.entries[index].row, &wanted)) else {
            return false;
        };
        self.selected = found;
        self.followed = Some(self.entries[found].row.key);
        true
    }

    /// Scrolls as little as it takes to show the selection in `height` rows.
    pub fn scroll_into_view(&mut self, height: usize) {
        let lowest = (self.selected + 1).saturating_sub(height.max(1));
        let highest = self.selected.min(self.entries.len().saturating_sub(height));
        self.first_shown = self.first_shown.min(highest).max(lowest);
    }
}

fn matches(row: &Row, lower_case: &str) -> bool {
    [&row.name, &row.detail, row.kind.as_str()].iter().any(|text| text.to_lowercase().contains(lower_case))
}
