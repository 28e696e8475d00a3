//! Compares two reports, lock by lock and caller by caller.

use itertools::Itertools;
use lockscope_model::Stack;
use lockscope_model::diff::{CallerChange, Change, Diff, LockChange, Presence, Rates, Run, SCHEMA_VERSION};
use lockscope_model::report::{Caller, Durations, Lock, Report};
use lockscope_model::units::{change, duration, events, per_second, ratio, share};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const NO_SIGNIFICANCE: &str = "Two single runs carry no statistical significance: any of these changes may be \
    noise. `lockscope check` repeats both sides and gives a verdict.";
/// A lock is named in the summary if it changed by this share of the larger run's waiting.
const NOTABLE_SHARE: f64 = 0.05;

/// Each side is the name of a file and its report.
pub fn compare(before: (&str, &Report), after: (&str, &Report)) -> Diff {
    let durations = [before.1.duration_ns, after.1.duration_ns];
    let pairs = paired(&before.1.locks, &after.1.locks);
    let mut locks: Vec<LockChange> = pairs.iter().filter_map(|&pair| lock_change(pair, durations)).collect();
    locks.sort_by_key(|lock| Reverse(lock.change.size()));
    let warnings = warnings([before.1, after.1], &pairs);
    let unmatched =
        match [before.1, after.1].map(|report| report.filter.as_ref().filter(|filter| !filter.matched)) {
            [Some(filter), Some(_)] => {
                Some(format!("The filter {} matched nothing on either side.", filter.flags))
            }
            _ => None,
        };
    let (before, after) = (run(before), run(after));
    let summary = unmatched.map_or_else(|| summary(&before, &after, &locks), |sentence| vec![sentence]);
    Diff { schema: SCHEMA_VERSION, summary, before, after, locks, warnings }
}

/// The earlier report, in which each lock has the id of its partner in the later one.
pub fn with_ids_of(after: &Report, before: &Report) -> Report {
    let pairs = paired(&before.locks, &after.locks);
    let ids: BTreeMap<_, _> = pairs.iter().filter_map(|[old, new]| Some(((*old)?.id, (*new)?.id))).collect();
    let mut report = before.clone();
    report.locks.iter_mut().for_each(|lock| lock.id = ids.get(&lock.id).copied().unwrap_or(lock.id));
    report
}

fn ns_per_second(ns: u64, duration_ns: u64) -> u64 {
    per_second(ns, duration_ns).unwrap_or(0.0).round() as u64
}

fn run((file, report): (&str, &Report)) -> Run {
    Run {
        file: file.to_owned(),
        target: report.target.clone(),
        subject: lockscope_model::subject::named(report).unwrap_or_else(|| report.target.clone()),
        machine: report.machine.clone(),
        started_unix_ns: report.started_unix_ns,
        duration_ns: report.duration_ns,
        wait_ns_per_s: ns_per_second(report.wait_ns(), report.duration_ns),
        lost: report.lost.clone(),
        blind_spots: report.blind_spots.clone(),
    }
}

type Pair<'a, T> = [Option<&'a T>; 2];

/// What two locks must share to be one; null for a lock that cannot be matched this way.
type Key = fn(&Lock) -> Option<BTreeSet<String>>;

/// An unstable id changes with a rebuild, and that of a heap class (`…@…`) with the callers that were seen.
fn by_callers(lock: &Lock, callers: usize) -> Option<BTreeSet<String>> {
    let names = lock.callers.iter().map(|caller| caller.function.to_string());
    let mut key: BTreeSet<_> = names.filter(|name| name != Stack::UNKNOWN_CALLER).take(callers).collect();
    let id_may_change = !lock.id_stable || lock.name.contains('@');
    (id_may_change && !key.is_empty() && key.insert(lock.kind.to_string())).then_some(key)
}

/// By id; then by name, by all callers and by the top caller, where those are unique on both sides.
fn paired<'a>(before: &'a [Lock], after: &'a [Lock]) -> Vec<Pair<'a, Lock>> {
    let keys: [Key; 4] = [
        |lock| Some([lock.id.to_string()].into()),
        |lock| Some([lock.name.to_string(), lock.kind.to_string(), lock.space.to_string()].into()),
        |lock| by_callers(lock, usize::MAX),
        |lock| by_callers(lock, 1),
    ];
    let mut pairs = Vec::new();
    let mut left: [Vec<&Lock>; 2] = [before.iter().collect(), after.iter().collect()];
    for key in keys {
        let mut groups: BTreeMap<_, [Vec<&Lock>; 2]> = BTreeMap::new();
        for (side, locks) in std::mem::take(&mut left).into_iter().enumerate() {
            locks.into_iter().for_each(|lock| groups.entry(key(lock)).or_default()[side].push(lock));
        }
        for (key, [old, new]) in groups {
            if let (Some(_), [old], [new]) = (key, &old[..], &new[..]) {
                pairs.push([Some(*old), Some(*new)]);
            } else {
                left[0].extend(old);
                left[1].extend(new);
            }
        }
    }
    pairs.extend(left[0].iter().map(|&lock| [Some(lock), None]));
    pairs.extend(left[1].iter().map(|&lock| [None, Some(lock)]));
    pairs
}

fn changed(sides: [Option<(&Durations, Option<&Durations>)>; 2], durations: [u64; 2]) -> Change {
    let [before, after] = [0, 1].map(|side| {
        sides[side].map(|(wait, hold)| Rates {
            wait_ns_per_s: ns_per_second(wait.total_ns, durations[side]),
            waits_per_s: wait.count.and_then(|count| per_second(count, durations[side])),
            mean_ns: wait.mean_ns,
            p99_ns: wait.p99_ns,
            hold_mean_ns: hold.and_then(|hold| hold.mean_ns),
            sampled: wait.sampled,
        })
    });
    let presence = match (&before, &after) {
        (None, _) => Presence::Appeared,
        (_, None) => Presence::Vanished,
        _ => Presence::Both,
    };
    let rate = |rates: &Option<Rates>| {
        rates.as_ref().map_or(0, |rates| rates.wait_ns_per_s.min(i64::MAX as u64) as i64)
    };
    Change { presence, change_ns_per_s: rate(&after) - rate(&before), before, after }
}

fn lock_change(pair: Pair<Lock>, durations: [u64; 2]) -> Option<LockChange> {
    let mut by_function: BTreeMap<_, Pair<Caller>> = BTreeMap::new();
    for (side, lock) in pair.iter().enumerate() {
        for caller in lock.iter().flat_map(|lock| &lock.callers) {
            by_function.entry(&caller.function).or_default()[side] = Some(caller);
        }
    }
    let callers = by_function.into_iter().map(|(function, callers)| CallerChange {
        function: function.clone(),
        change: changed(
            callers.map(|caller| caller.map(|caller| (&caller.wait, caller.hold.as_ref()))),
            durations,
        ),
    });
    let callers = callers.sorted_by_key(|caller| Reverse(caller.change.size())).collect();
    let times = pair.map(|lock| lock.map(|lock| (&lock.wait, lock.hold.as_ref().map(|hold| &hold.times))));
    let &Lock { id, ref name, space, kind, .. } = pair[1].or(pair[0])?;
    Some(LockChange { id, name: name.clone(), space, kind, change: changed(times, durations), callers })
}

fn summary(before: &Run, after: &Run, locks: &[LockChange]) -> Vec<String> {
    let (from, to) = (before.wait_ns_per_s, after.wait_ns_per_s);
    let relative = ratio(to, from).map_or_else(String::new, |ratio| format!(" ({})", change(ratio - 1.0)));
    let mut lines =
        vec![format!("Waiting went from {} to {} a second{relative}.", duration(from), duration(to))];
    let notable =
        || locks.iter().filter(|lock| ratio(lock.change.size(), from.max(to)) >= Some(NOTABLE_SHARE));
    let most = |sign| notable().find(|lock| lock.change.change_ns_per_s.signum() == sign);
    let [fell, rose] =
        [most(-1), most(1)].map(|lock| lock.map(|lock| (&lock.name, duration(lock.change.size()))));
    lines.extend(match (fell, rose) {
        (Some((fell, less)), Some((rose, more))) => {
            Some(format!("It moved from {fell} ({less} a second less) to {rose} ({more} more)."))
        }
        (Some((fell, less)), None) => Some(format!("It fell most at {fell}, by {less} a second.")),
        (None, Some((rose, more))) => Some(format!("It rose most at {rose}, by {more} a second.")),
        (None, None) => None,
    });
    lines
}

fn warnings(reports: [&Report; 2], pairs: &[Pair<Lock>]) -> Vec<String> {
    let mut warnings = vec![NO_SIGNIFICANCE.to_owned()];
    let [old, new] = reports.map(|report| {
        let machine = &report.machine;
        format!("{} x {}, Linux {}", machine.cpus, machine.cpu_model, machine.kernel)
    });
    if old != new {
        warnings.push(format!("The machines differ: {old} before, and {new} after."));
    }
    let idle = reports.map(|report| report.unranked().map(|lock| &lock.id).collect::<BTreeSet<_>>());
    for pair in pairs {
        match *pair {
            [Some(old), Some(new)] if old.wait_source != new.wait_source => warnings.push(format!(
                "{} was measured in two ways: by {} before, and by {} after.",
                new.name, old.wait_source, new.wait_source
            )),
            [Some(lock), None] | [None, Some(lock)] if idle.iter().any(|ids| ids.contains(&lock.id)) => {
                warnings.push(format!(
                    "{} counts as idle in one of the runs; --not-idle compares it.",
                    lock.name
                ));
            }
            _ => {}
        }
    }
    for (side, report) in ["Before", "After"].into_iter().zip(reports) {
        if report.lost.total > 0 || report.lost.wait_share > 0.0 {
            let (events, waiting) = (events(report.lost.total), share(report.lost.wait_share));
            warnings
                .push(format!("{side}: {events} lost, and {waiting} of the waiting was dropped or merged."));
        }
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::fixture::{MS, SECOND, mutex, report_of, snapshot};
    use lockscope_model::Snapshot;

    /// Each lock is a name, whether its id is stable, its caller and its milliseconds of waiting.
    fn report(seconds: u64, locks: &[(&str, bool, &str, u64)]) -> Report {
        let lock = |&(name, id_stable, caller, ms): &(&str, bool, &str, u64)| {
            let mut lock = mutex(name, 1, ms * MS);
            std::sync::Arc::make_mut(&mut lock.identity).id_stable = id_stable;
            lock.sites[0].stack = Stack::of_functions(&[caller]);
            lock
        };
        report_of(&Snapshot { duration_ns: seconds * SECOND, ..snapshot(locks.iter().map(lock).collect()) })
    }

    fn changes(before: &Report, after: &Report) -> Vec<(String, Presence, i64)> {
        let brief = |LockChange { name, change, .. }| {
            (name.to_string(), change.presence, change.change_ns_per_s / 1_000_000)
        };
        compare(("a", before), ("b", after)).locks.into_iter().map(brief).collect()
    }

    #[test]
    fn a_run_of_a_pid_is_named_by_its_program() {
        let mut run = Report { target: "pid 70".into(), ..report(1, &[("a", true, "f", 200)]) };
        run.locks[0].processes = vec![lockscope_model::Process { pid: 70, name: "mariadbd".into() }];
        assert_eq!(compare(("a", &run), ("b", &run)).before.subject, "mariadbd (pid 70)");
    }

    #[test]
    fn runs_of_different_lengths_compare_as_rates() {
        let before = report(2, &[("same", true, "f", 200), ("old", true, "g", 800)]);
        let after = report(10, &[("same", true, "f", 1000), ("new", true, "g", 3000)]);
        let expected = [
            ("old", Presence::Vanished, -400),
            ("new", Presence::Appeared, 300),
            ("same", Presence::Both, 0),
        ];
        assert_eq!(
            changes(&before, &after),
            expected.map(|(name, presence, ms)| (name.to_owned(), presence, ms))
        );
        let summary = compare(("a", &before), ("b", &after)).summary;
        assert_eq!(summary[0], "Waiting went from 500 ms to 400 ms a second (-20.0%).");
        assert_eq!(summary[1], "It moved from old (400 ms a second less) to new (300 ms more).");
    }

    #[test]
    fn an_unstable_id_is_matched_by_callers_only_where_they_are_unique() {
        let before = report(1, &[("a+0x10", false, "f", 100)]);
        assert_eq!(
            changes(&before, &report(1, &[("a+0x20", false, "f", 150)])),
            [("a+0x20".to_owned(), Presence::Both, 50)]
        );
        let two = report(1, &[("a+0x20", false, "f", 150), ("a+0x30", false, "f", 1)]);
        assert!(changes(&before, &two).iter().all(|change| change.1 != Presence::Both));
    }
}
