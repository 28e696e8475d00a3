//! Adds up an interval's waiting by statement. Text loses its literals as it arrives, and is never kept whole.

use super::holds::Release;
use super::literals::{LEFT_OUT, without_literals};
use lockscope_model::merge::OTHER;
use lockscope_model::{Statement, StatementSide, Text};
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Plain, Probes, abi};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Past this many, further statements of an interval are added up as one.
const MAX_STATEMENTS: usize = 4096;
/// Of an interval, at least so many of those that ended the most waiting are kept.
const RELEASES: usize = 512;
/// The server cuts a statement here by default, and the programs a byte later.
const CUT_AT: usize = abi::postgres_limits::STATEMENT_SIZE.0 as usize - 1;

#[derive(Default)]
pub(super) struct Statements {
    /// By the `lock` of a row.
    waiting_ns: FxHashMap<(u64, StatementSide, Text), u64>,
    /// How many found no room.
    pub merged: u64,
    pub releases: Vec<Release>,
}

/// `text` has statements that each end in a 0. With a gap, some are missing before the last.
fn shown(text: &[u8], has_gap: bool) -> String {
    let show = |raw: &[u8]| {
        let shown = without_literals(&String::from_utf8_lossy(raw));
        if raw.len() >= CUT_AT && !shown.ends_with(LEFT_OUT) { shown + LEFT_OUT } else { shown }
    };
    let mut statements: Vec<_> =
        text.split(|&byte| byte == 0).map(show).filter(|it| !it.is_empty()).collect();
    // One statement comes again as it is parsed, bound and run.
    statements.dedup();
    if has_gap {
        statements.insert(statements.len().saturating_sub(1), LEFT_OUT.to_owned());
    }
    statements.join("; ")
}

impl Statements {
    pub fn add_event(&mut self, side: StatementSide, bytes: &[u8], started_at: u64) {
        let Some(event) = abi::statements_event::read(bytes) else { return };
        let text = bytes[size_of_val(&event)..].get(..event.length as usize).unwrap_or_default();
        let text = shown(text, event.has_gap != 0);
        self.add(event.lock, side, &text, event.ns);
        if side == StatementSide::Blocking && !text.is_empty() {
            let (pid, at_ns) = (event.sender as u32, event.at.saturating_sub(started_at));
            self.add_release(Release { pid, at_ns, blamed_ns: event.ns, statements: text.into() });
        }
    }

    fn add_release(&mut self, release: Release) {
        self.releases.push(release);
        if self.releases.len() >= 2 * RELEASES {
            self.releases.select_nth_unstable_by_key(RELEASES, |release| Reverse(release.blamed_ns));
            self.releases.truncate(RELEASES);
        }
    }

    /// For a holder that has not released the lock yet.
    pub fn add_transaction_of(&mut self, holder: u32, lock: u64, ns: u64, probes: &Probes<'_>) {
        let read =
            || probes.skeleton.maps.transactions.lookup(u64::from(holder).bytes(), MapFlags::ANY).ok()?;
        // Half of one statement and half of another could show a literal as if it were none.
        let steady = read().filter(|first| read().as_ref() == Some(first));
        if let Some(transaction) = steady.and_then(|bytes| abi::transaction::read(&bytes)) {
            let text = transaction.text.get(..transaction.length as usize).unwrap_or_default();
            self.add(lock, StatementSide::Blocking, &shown(text, transaction.has_gap != 0), ns);
        }
    }

    fn add(&mut self, lock: u64, side: StatementSide, text: &str, ns: u64) {
        if text.is_empty() {
            return;
        }
        let mut key = (lock, side, text.into());
        if self.waiting_ns.len() >= MAX_STATEMENTS && !self.waiting_ns.contains_key(&key) {
            (key.2, self.merged) = (OTHER.into(), self.merged + 1);
        }
        *self.waiting_ns.entry(key).or_default() += ns;
    }

    pub fn into_rows(self) -> impl Iterator<Item = (u64, Statement)> {
        self.waiting_ns.into_iter().map(|((lock, side, text), ns)| (lock, Statement { side, text, ns }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_shows_what_is_missing_and_no_literal_runs_into_the_next_statement() {
        let long = format!("SELECT {}", "a".repeat(CUT_AT));
        let text = format!("BEGIN;\0SELECT 1\0SELECT 2\0SELECT 'cut\0SELECT 'secret'\0{long}\0COMMIT\0");
        assert_eq!(
            shown(text.as_bytes(), true),
            format!("BEGIN; SELECT ?; SELECT …; SELECT ?; {long}…; …; COMMIT")
        );
    }

    #[test]
    fn past_the_limit_the_total_stays_right() {
        let mut statements = Statements::default();
        (0..3 * MAX_STATEMENTS)
            .for_each(|table| statements.add(1, StatementSide::Waiting, &format!("TABLE t{table}"), 10));
        let times: Vec<u64> = statements.into_rows().map(|(_, statement)| statement.ns).collect();
        assert_eq!((times.len(), times.iter().sum()), (MAX_STATEMENTS + 1, 30 * MAX_STATEMENTS as u64));
    }
}
