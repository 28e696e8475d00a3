//! Are locks the problem at all? "No" needs every other place where waiting could hide to be small.

use super::diagnosis::{Diagnosis, Kind};
use super::run::{Run, counted, part};
use super::waiters::STALL_NS;
use super::{burn, command, places};
use lockscope_model::report::Lock;
use lockscope_model::sums::{share, total};
use lockscope_model::{BlindSpot, Loss, Role, Space, units};

pub(super) const MORE: &str = "There may be more";

/// Something that was not ruled out, and the time that it may hide.
type Doubt = (String, u64);

/// Where locks have findings of their own, speaks only of doubts that outweigh them.
pub(super) fn verdict(run: &Run, explained: bool) -> Option<Diagnosis> {
    let waited_ns = total(run.with_role(Role::Contention).map(|lock| lock.wait.total_ns));
    let lock_cpu = lock_cpu(run, explained);
    let burns_cpu = lock_cpu.as_ref().is_some_and(|(_, ns)| *ns > 0) && uncharged(run, explained).is_none();
    let mut doubts: Vec<Doubt> =
        [unexplained(run), unclassified(run), losses(run), lock_cpu, blind_spots(run)]
            .into_iter()
            .flatten()
            .collect();
    if explained {
        doubts.retain(|(_, ns)| *ns > waited_ns.saturating_add(run.report.burnt_ns()));
    } else if run.matters(waited_ns) {
        let locks = counted(run.with_role(Role::Contention).count(), "lock");
        doubts.insert(
            0,
            (format!("{} of waiting is spread thinly over {locks}", run.cost(waited_ns)), waited_ns),
        );
    } else if doubts.is_empty() {
        let mut text = format!("Locks are not the problem: waiting for them costs {}.", run.cost(waited_ns));
        let longest =
            run.with_role(Role::Contention).filter_map(|lock| Some((lock.wait.max_ns?, &lock.label))).max();
        if let Some((ns, lock)) = longest.filter(|&(ns, _)| ns >= STALL_NS) {
            text += &format!(" The longest wait, for {lock}, took {}.", units::duration(ns));
        }
        return Some(Diagnosis::new(Kind::NoContention, 0, text));
    }
    if run.report.blind_spots.contains(&BlindSpot::CutShort) {
        doubts.push(("the trace ended while descendants of the target still ran".to_owned(), 0));
    }
    let at_stake_ns = doubts.iter().map(|(_, ns)| *ns).max()?;
    let doubts: Vec<_> = doubts.into_iter().map(|(text, _)| text).collect();
    let opening = if explained { MORE } else { "No lock stands out, but locks are not ruled out" };
    let diagnosis =
        Diagnosis::new(Kind::NotRuledOut, at_stake_ns, format!("{opening}: {}.", doubts.join("; ")));
    Some(if run.report.hidden_sleep_ns.is_some() && !run.report.unexplained.is_empty() {
        diagnosis.remedy("Read the stacks of the unexplained rows, and file each with --idle or --not-idle.")
    } else if unclassified(run).is_some() {
        diagnosis.remedy("Read the stacks of the unclassified rows, and file each with --idle or --not-idle.")
    } else if burns_cpu {
        let remedy = "Look for locks that are taken very often, or whose waits end before the thread sleeps.";
        diagnosis.remedy(remedy).command(command::stat(run.info, &["--futex-calls"]))
    } else {
        diagnosis
    })
}

fn unexplained(run: &Run) -> Option<Doubt> {
    if run.report.time.is_none() {
        return Some(("sleep outside futex calls and kernel locks was not measured".to_owned(), 0));
    }
    let ns = run.report.hidden_sleep_ns?;
    let stack = run
        .report
        .unexplained_stacks()
        .first()
        .map(|(row, stack)| format!(", most of all on {}{}", row.name, places::path(&stack.stack)));
    Some((format!("{} of sleep is unexplained{}", run.cost(ns), stack.unwrap_or_default()), ns))
}

fn unclassified(run: &Run) -> Option<Doubt> {
    let ns = total(run.with_role(Role::Unclassified).map(|lock| lock.wait.total_ns));
    let largest = run.with_role(Role::Unclassified).max_by_key(|lock| lock.wait.total_ns)?;
    let text = format!(
        "{} of waiting could be for locks or for work, most of all on {}",
        run.cost(ns),
        largest.label
    );
    run.matters(ns).then_some((text, ns))
}

fn blind_spots(run: &Run) -> Option<Doubt> {
    let hiding = run.report.blind_spots.iter().filter(|spot| spot.hides_waiting()).count();
    (hiding > 0).then(|| (format!("{} may hide waiting", counted(hiding, "blind spot")), 0))
}

fn losses(run: &Run) -> Option<Doubt> {
    let lost = &run.report.lost;
    let seen_ns = total(run.report.locks.iter().map(|lock| lock.wait.total_ns));
    let lost_ns = part(seen_ns, lost.wait_share / (1.0 - lost.wait_share).max(f64::EPSILON));
    if run.matters(lost_ns) || lost.wait_share >= 1.0 {
        return Some((
            format!("{} of the waiting was dropped or merged", units::share(lost.wait_share)),
            lost_ns,
        ));
    }
    // A dropped event may take its duration with it.
    let seen = total(run.report.all_locks().filter_map(|lock| lock.wait.count));
    let missed = Loss::beyond_detail(&lost.by_cause);
    (missed > seen / 20).then(|| (format!("{} lost", counted(missed as usize, "event")), 0))
}

/// Where locks have findings, the CPU time that is charged to locks is no doubt.
fn lock_cpu(run: &Run, explained: bool) -> Option<Doubt> {
    let cpu_ns = run.report.cpu_time_ns;
    let (Some(in_locks_ns), Some(cpu_ns)) = (run.report.lock_cpu_ns, cpu_ns) else {
        let idle = cpu_ns.is_some_and(|ns| !run.matters(ns));
        return (!idle).then(|| ("CPU time inside lock functions was not measured".to_owned(), 0));
    };
    let spun = run.with_role(Role::Contention).filter(|lock| lock.space == Space::User);
    let charged_ns = total(spun.filter_map(|lock| lock.modes.spinning_ns).chain([run.report.burnt_ns()]));
    let in_locks_ns = in_locks_ns.saturating_sub(if explained { charged_ns } else { 0 });
    let share = share(in_locks_ns, cpu_ns)
        .filter(|&share| share >= burn::MUCH && run.mean_threads(in_locks_ns) >= burn::MUCH)?;
    let whose =
        uncharged(run, explained).map(|lock| format!(", probably for {}", lock.label)).unwrap_or_default();
    let text = format!(
        "{} of CPU time is inside lock functions, spin loops and futex calls{whose}",
        units::share(share)
    );
    Some((text, in_locks_ns))
}

/// The user lock with the most waits, if its source cannot charge it with CPU time.
fn uncharged<'a>(run: &Run<'a>, explained: bool) -> Option<&'a Lock> {
    let locks = run.with_role(Role::Contention).filter(|lock| explained && lock.space == Space::User);
    locks
        .max_by_key(|lock| lock.wait.count)
        .filter(|lock| lock.cpu_ns.is_none() && run.matters(lock.wait.total_ns))
}
