//! The tables of SGI's lockmeter, with a dash wherever the source cannot know.

use crate::units::{self, UNKNOWN, or_unknown, ratio};
use crate::{Profile, notes, text};
use lockscope_model::generics::shortened;
use lockscope_model::report::{Lock, Report};
use lockscope_model::sums::total;
use lockscope_model::{Access, HoldSource, LockKind, LockStats, Site, Timing, WaitSource, add_measured};
use std::cmp::Reverse;
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Spinlocks,
    Sleeping,
    Reads,
    Writes,
}

impl Section {
    fn of(lock: &Lock, site: &Site) -> Self {
        match (site.access, lock.kind) {
            (Access::Read, _) => Self::Reads,
            (Access::Write, _) => Self::Writes,
            (_, LockKind::Spinlock) => Self::Spinlocks,
            _ => Self::Sleeping,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Spinlocks => "SPINLOCKS",
            Self::Sleeping => "SLEEPING LOCKS",
            Self::Reads => "RWLOCK READS",
            Self::Writes => "RWLOCK WRITES",
        }
    }

    /// lockmeter's further columns for readers and writers. No source measures them.
    fn unmeasured(self) -> &'static [&'static str] {
        match self {
            Self::Reads => &["MAX RDRS", "RDR BUSY PERIOD"],
            Self::Writes => &["WW"],
            _ => &[],
        }
    }
}

/// The sums behind one line.
#[derive(Default)]
struct Meter {
    wait: Timing,
    hold: Timing,
    failed_trylocks: Option<u64>,
    /// Some waits have only a total.
    uncounted_waits: bool,
    /// Some acquisitions were not seen, or their holds not timed.
    unseen_holds: bool,
}

impl Meter {
    fn of<'a>(sites: impl IntoIterator<Item = (&'a LockStats, &'a Site)>) -> Self {
        let mut meter = Self::default();
        for (stats, site) in sites {
            meter.wait.merge(&site.wait);
            site.hold.iter().for_each(|hold| meter.hold.merge(hold));
            meter.failed_trylocks = add_measured(meter.failed_trylocks, site.failed_trylocks);
            meter.uncounted_waits |= stats.wait_source == WaitSource::Timer;
            meter.unseen_holds |= !stats.hold_source.is_some_and(HoldSource::sees_every_hold);
        }
        meter
    }

    /// Holds are charged to the releasing function, which can leave a caller with more waits than holds.
    fn attempts(&self) -> Option<u64> {
        let known = !self.unseen_holds && self.wait.count <= self.hold.count;
        known.then(|| total([self.hold.count, self.failed_trylocks.unwrap_or(0)]))
    }

    fn cells(&self, utilization: Option<f64>, report: &Report) -> [String; 10] {
        let attempts = self.attempts();
        let of_attempts = |events: u64| percent(ratio(events, attempts.unwrap_or(0)));
        let hindered = total([self.wait.count, self.failed_trylocks.unwrap_or(0)]);
        let longest = |timing: &Timing| (timing.count > 0).then_some(timing.max_ns);
        let counted = |ns: Option<u64>| time(ns.filter(|_| !self.uncounted_waits));
        let cpu_ns = report.duration_ns.saturating_mul(report.machine.cpus.into());
        [
            percent(utilization),
            of_attempts(hindered),
            time(attempts.and_then(|attempts| self.hold.total_ns.checked_div(attempts))),
            time(longest(&self.hold).filter(|_| !self.unseen_holds)),
            counted(self.wait.mean_ns()),
            counted(longest(&self.wait)),
            percent(ratio(self.wait.total_ns, cpu_ns)),
            or_unknown(attempts, |attempts| units::marked(attempts.to_string(), self.hold.sampled)),
            of_attempts(attempts.unwrap_or(0).saturating_sub(hindered)),
            of_attempts(self.wait.count),
        ]
    }

    fn line(&self, section: Section, utilization: Option<f64>, report: &Report, name: &str) -> String {
        let rejected = self.failed_trylocks.and_then(|failed| ratio(failed, self.attempts()?));
        let unmeasured = section.unmeasured().iter().map(|heading| format!(" {UNKNOWN:>0$}", heading.len()));
        columns(&self.cells(utilization, report), &percent(rejected), &unmeasured.collect::<String>(), name)
    }
}

fn columns<S: std::fmt::Display>(cells: &[S; 10], rejected: &str, more: &str, name: &str) -> String {
    let [util, con, hold, hold_max, wait, wait_max, cpu, attempts, nowait, spin] = cells;
    let times = format!("{hold:>6}({hold_max:>6}) {wait:>6}({wait_max:>6})({cpu:>5})");
    format!(
        "{util:>6} {con:>5} {times} {attempts:>10} {nowait:>6} {spin:>5} {rejected:>5}{more}  {}",
        text::safe(&shortened(name))
    )
}

fn percent(share: Option<f64>) -> String {
    or_unknown(share, |share| match share * 100.0 {
        0.0 => "0%".to_owned(),
        percent @ 99.95.. => format!("{percent:.0}%"),
        percent @ 0.995.. => format!("{percent:.1}%"),
        percent => format!("{percent:.2}%"),
    })
}

fn time(ns: Option<u64>) -> String {
    or_unknown(ns, |ns| units::duration(ns).replace(' ', "").replace('µ', "u"))
}

/// Shows at most `rows` locks in each table.
pub fn write(profile: &Profile, rows: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
    let report = &profile.report;
    let (target, elapsed) = (text::safe(&report.target), units::duration(report.duration_ns));
    writeln!(
        out,
        "# {target}: {elapsed} on {} CPUs. A dash is a figure that the source cannot know.",
        report.machine.cpus
    )?;
    for section in [Section::Spinlocks, Section::Sleeping, Section::Reads, Section::Writes] {
        let in_section = profile.contended().map(|(lock, stats)| {
            let sites = stats.sites.iter().filter(|site| Section::of(lock, site) == section);
            (lock, sites.map(|site| (stats, site)).collect::<Vec<_>>())
        });
        let in_section: Vec<_> = in_section.filter(|(_, sites)| !sites.is_empty()).collect();
        if in_section.is_empty() {
            continue;
        }
        let headings = ["UTIL", "CON", "MEAN", "MAX ", "MEAN", "MAX ", "% CPU", "TOTAL", "NOWAIT", "SPIN"];
        let more: String = section.unmeasured().iter().flat_map(|heading| [" ", heading]).collect();
        writeln!(
            out,
            "\n{:<18}HOLD           WAIT\n{}\n",
            section.title(),
            columns(&headings, "RJECT", &more, "NAME")
        )?;
        let all = Meter::of(in_section.iter().flat_map(|(_, sites)| sites.iter().copied()));
        writeln!(out, "{:6}{}", "", &all.line(section, None, report, "*TOTAL*")[6..])?;
        for (lock, sites) in in_section.into_iter().take(rows.unwrap_or(usize::MAX)) {
            write_lock(report, section, lock, sites, out)?;
        }
    }
    notes::write_footer(report, out)
}

fn write_lock(
    report: &Report,
    section: Section,
    lock: &Lock,
    mut sites: Vec<(&LockStats, &Site)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let whole = Meter::of(sites.iter().copied());
    // Readers overlap, and no source sees the time with at least one of them.
    let utilization =
        lock.hold.as_ref().and_then(|hold| hold.utilization).filter(|_| section != Section::Reads);
    writeln!(out, "\n{}", whole.line(section, utilization, report, &lock.name))?;
    sites.sort_by_key(|(_, site)| site.stack.caller_name());
    let by_caller = sites.chunk_by(|a, b| a.1.stack.caller_name() == b.1.stack.caller_name());
    let mut callers: Vec<_> =
        by_caller.map(|sites| (sites[0].1.stack.caller_name(), Meter::of(sites.iter().copied()))).collect();
    callers.sort_by_key(|(_, meter)| Reverse((meter.wait.total_ns, meter.hold.total_ns)));
    for (caller, meter) in callers {
        let part = ratio(meter.hold.total_ns, whole.hold.total_ns);
        let utilization = utilization.zip(part).map(|(whole, part)| whole * part);
        writeln!(out, "{}", meter.line(section, utilization, report, &format!("  {caller}")))?;
    }
    Ok(())
}
