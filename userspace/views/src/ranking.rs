//! The top of a report in text: the most costly locks, with their callers and holders.

use crate::cell::Cell;
use crate::notes::{LINE_COLUMNS, comment, filtering, utilization};
use crate::table::{Align, Table};
use crate::units::{duration, marked, ratio, share};
use crate::{text, time};
use lockscope_model::generics::shortened;
use lockscope_model::report::{Durations, Lock, Report, WeightedStack};
use lockscope_model::{LockKind, Stack, StatementSide};
use std::io::{self, Write};

const CALLERS_RANKED: usize = 3;
const USER_CALLERS_RANKED: usize = 2;
const STALLS_RANKED: usize = 3;
const STATEMENTS_RANKED: usize = 2;
const STATEMENT_INDENT: usize = 21;
/// A lock with less of the cost is ranked without its callers.
const DETAILED_SHARE: f64 = 0.05;

/// Where the time went, and then the first `rows` locks.
pub(crate) fn write_ranking(report: &Report, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    if let Some((warning, stacks)) = time::unexplained(report).split_first() {
        comment(out, warning)?;
        stacks.iter().try_for_each(|stack| comment(out, &format!("- {stack}")))?;
        writeln!(out, "#")?;
    }
    write_locks(report, rows, out)?;
    write_stalls(report, out)?;
    time::summary(report).iter().try_for_each(|summary| writeln!(out, "#\n# {summary}"))
}

fn write_stalls(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let Some(long_waits) = report.long_waits.filter(|_| !report.stalls.is_empty()) else { return Ok(()) };
    let shown = &report.stalls[..report.stalls.len().min(STALLS_RANKED)];
    writeln!(out, "#")?;
    comment(
        out,
        &format!("The longest stalls, {} of {}. {}", shown.len(), long_waits.stalls, long_waits.sentence()),
    )?;
    shown.iter().try_for_each(|stall| comment(out, &format!("- {}", shortened(&stall.text))))
}

fn headline(report: &Report) -> String {
    let (waited_ns, burnt_ns) = (report.wait_ns(), report.burnt_ns());
    let mut line = format!(
        "# {} of waiting for locks in {}{}\n",
        marked(duration(waited_ns), report.is_sampled()),
        duration(report.duration_ns),
        report.extent(waited_ns).map(|extent| format!(", {extent}")).unwrap_or_default(),
    );
    if burnt_ns > 0 {
        let of_cpu = report.cpu_time_ns.and_then(|all_ns| ratio(burnt_ns, all_ns));
        let of_cpu = of_cpu.map(|part| format!(", {} of CPU time", share(part))).unwrap_or_default();
        line += &format!("# ~{} of CPU time in taking and releasing them{of_cpu}\n", duration(burnt_ns));
    }
    line
}

/// It has a column for CPU time only where a lock has burnt some.
struct Ranking {
    table: Table,
    all_ns: u64,
    has_cpu: bool,
}

impl Ranking {
    fn new(report: &Report) -> Self {
        let has_cpu = report.burnt_ns() > 0;
        let figures = ["Wait", "Waits", "Mean", "p99", "Max"].into_iter().chain(has_cpu.then_some("CPU"));
        let headings = figures.chain(["Share", "Held"]).map(|name| (name, Align::Right));
        Self {
            table: Table::new(headings.chain([("Lock and callers", Align::Left)])),
            all_ns: report.cost_ns(),
            has_cpu,
        }
    }

    fn row(&mut self, wait: &Durations, cpu_ns: Option<u64>, held: Cell, name: &str) {
        let cpu = self.has_cpu.then(|| Cell::cpu(cpu_ns));
        let part = Cell::share(wait.total_ns.saturating_add(cpu_ns.unwrap_or(0)), self.all_ns);
        self.table.row(Cell::figures(wait).chain(cpu).chain([part, held, shortened(name).into()]));
    }

    /// For a part of a lock's waiting that has only a total.
    fn total(&mut self, ns: u64, sampled: bool, name: &str) {
        let blanks = std::iter::repeat_n(Cell::default(), 4 + usize::from(self.has_cpu));
        let rest = [Cell::share(ns, self.all_ns), Cell::default(), format!("  {}", shortened(name)).into()];
        self.table.row([Cell::time(ns).sampled(sampled)].into_iter().chain(blanks).chain(rest));
    }

    fn is_detailed(&self, lock: &Lock) -> bool {
        ratio(lock.cost_ns(), self.all_ns) >= Some(DETAILED_SHARE)
    }

    fn add(&mut self, lock: &Lock) {
        self.row(
            &lock.wait,
            lock.cpu_ns,
            utilization(lock),
            &format!("{} ({} {})", lock.label, lock.space, lock.kind),
        );
        if !self.is_detailed(lock) {
            return;
        }
        for caller in lock.callers.iter().filter(|caller| caller.cost_ns() > 0).take(CALLERS_RANKED) {
            let place = caller.chief_stack().map_or(caller.function.to_string(), Stack::caller_place);
            self.row(&caller.wait, caller.cpu_ns, Cell::default(), &format!("  {place}"));
        }
        for caller in lock.user_callers.iter().take(USER_CALLERS_RANKED) {
            self.total(caller.wait_ns, true, &format!("from {}", place(&caller.stacks)));
        }
        // One outside the target has no function.
        let process = lock.holders_among_processes().first();
        let shows_unknown = process.is_none() && lock.kind != LockKind::File;
        let holder =
            lock.holders.first().filter(|it| shows_unknown || *it.function != *Stack::UNKNOWN_CALLER);
        if let Some(holder) = holder {
            self.total(holder.blamed_ns, lock.wait.sampled, &format!("held by {}", place(&holder.stacks)));
        }
        if let Some(chief) = process {
            self.total(chief.blamed_ns, lock.wait.sampled, &format!("held by process {}", chief.process));
        }
        if let Some(ns) = lock.mostly_runnable().and(lock.modes.runnable_ns) {
            self.total(ns, lock.wait.sampled, "woken, and waiting for a CPU");
        }
    }
}

pub(crate) fn place(stacks: &[WeightedStack]) -> String {
    stacks.first().map_or(Stack::UNKNOWN_CALLER.to_owned(), |top| top.stack.caller_place())
}

/// In the report's order, kernel and user together.
fn write_locks(report: &Report, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    match (filtering(report), report.cost_ns()) {
        (None, 0) => {
            return writeln!(out, "# No waiting for a lock was seen in {}.", duration(report.duration_ns));
        }
        (Some(sentence), 0) => return comment(out, &sentence),
        (Some(sentence), _) => comment(out, &sentence)?,
        (None, _) => {}
    }
    writeln!(out, "{}#", headline(report))?;
    let mut ranking = Ranking::new(report);
    report.costly().take(rows).for_each(|lock| ranking.add(lock));
    ranking.table.to_string().lines().try_for_each(|line| writeln!(out, "# {line}"))?;
    if let more @ 1.. = report.costly().count().saturating_sub(rows) {
        writeln!(out, "# and {more} more")?;
    }
    let mut detailed = report.costly().take(rows).filter(|lock| ranking.is_detailed(lock));
    detailed.try_for_each(|lock| write_statements(lock, out))
}

fn write_statements(lock: &Lock, out: &mut dyn Write) -> io::Result<()> {
    if !lock.statements.is_empty() {
        writeln!(out, "#\n# Statements of {}", text::safe(&lock.name))?;
    }
    let shown = [StatementSide::Waiting, StatementSide::Blocking]
        .map(|side| lock.statements_on(side).take(STATEMENTS_RANKED));
    for statement in shown.into_iter().flatten() {
        let time = marked(duration(statement.ns), lock.wait.sampled);
        let mut label = format!("{time:>9}  {}", statement.side);
        for line in text::wrap(&statement.text, LINE_COLUMNS - STATEMENT_INDENT - 2) {
            writeln!(out, "# {:STATEMENT_INDENT$}{line}", std::mem::take(&mut label))?;
        }
    }
    Ok(())
}
