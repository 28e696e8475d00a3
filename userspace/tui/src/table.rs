//! The state of the lock table: what it asks for, and which row is selected.

use lockscope_analysis::browse::{Grouping, Key, Measure, Order, Query, Row};
use lockscope_model::Space;
use lockscope_model::report::Report;

#[derive(Default)]
pub struct Table {
    pub query: Query,
    pub search: String,
    pub rows: Vec<Row>,
    pub hidden: usize,
    pub selected: usize,
    pub first_shown: usize,
    /// The row that the selection stays with when ranks change. Without one it stays at the top.
    followed: Option<Key>,
}

impl Table {
    pub fn rebuild(&mut self, report: &Report) {
        if !self.query.orders().any(|order| order == self.query.order) {
            self.query.order = Order::Total;
        }
        (self.rows, self.hidden) = self.query.answer(report);
        let followed = self.followed.and_then(|key| self.rows.iter().position(|row| row.key == key));
        self.selected = followed.unwrap_or(self.selected).min(self.rows.len().saturating_sub(1));
    }

    pub fn next_order(&mut self) {
        let next = self.query.orders().skip_while(|&order| order != self.query.order).nth(1);
        (self.query.order, self.query.reversed) = (next.unwrap_or_default(), false);
        self.select(0);
    }

    pub fn next_grouping(&mut self) {
        let cycle = [Grouping::Lock, Grouping::Site, Grouping::Caller, Grouping::Holder, Grouping::Thread];
        let next = cycle.into_iter().skip_while(|&grouping| grouping != self.query.grouping).nth(1);
        self.query.grouping = next.unwrap_or_default();
        if !self.query.grouping.has_timings() {
            self.query.measure = Measure::Wait;
        }
        self.select(0);
    }

    pub fn next_measure(&mut self) {
        self.query.measure = if self.query.measure == Measure::Wait { Measure::Hold } else { Measure::Wait };
        if !self.query.grouping.has_timings() {
            self.query.grouping = Grouping::Lock;
        }
    }

    pub fn next_space(&mut self) {
        self.query.space = match self.query.space {
            None => Some(Space::User),
            Some(Space::User) => Some(Space::Kernel),
            Some(Space::Kernel) => None,
        };
    }

    pub fn select(&mut self, index: usize) {
        self.selected = index.min(self.rows.len().saturating_sub(1));
        self.followed = self.selection().filter(|_| self.selected > 0).map(|row| row.key);
    }

    pub fn selection(&self) -> Option<&Row> {
        self.rows.get(self.selected)
    }

    /// Selects the first match of the search from row `start` on, going round at the end.
    pub fn find_from(&mut self, start: usize) -> bool {
        let wanted = self.search.trim().to_lowercase();
        let count = self.rows.len();
        let mut indices = (start..start + count).map(|index| index % count);
        let Some(found) = indices.find(|&index| self.rows[index].matches(&wanted)) else {
            return false;
        };
        self.selected = found;
        self.followed = Some(self.rows[found].key);
        true
    }

    /// Scrolls as little as it takes to show the selection in `height` rows.
    pub fn scroll_into_view(&mut self, height: usize) {
        let lowest = (self.selected + 1).saturating_sub(height.max(1));
        let highest = self.selected.min(self.rows.len().saturating_sub(height));
        self.first_shown = self.first_shown.min(highest).max(lowest);
    }
}
