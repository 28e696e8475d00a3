//! Which finding a report opens with, and its verdict.

use super::diagnosis::Kind;
use super::run::{Run, counted};
use super::verdict::MORE;
use super::{next_step, places, stall};
use crate::report::Options;
use itertools::Itertools;
use lockscope_model::generics::shortened;
use lockscope_model::report::{Finding, Lock, Report};
use lockscope_model::{Answer, Gain, Limit, LockId, NoGain, Outlook, units};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// Some findings show that the waiting is no loss that a fix of the lock would win back.
pub(super) fn withdraw_gains(report: &mut Report, deadlocked: &FxHashSet<LockId>) {
    for lock in &mut report.locks {
        let mut kinds = report.findings.iter().filter(|it| it.lock_id == Some(lock.id)).filter_map(Kind::of);
        if deadlocked.contains(&lock.id) || kinds.clone().contains(&Kind::Stuck) {
            (lock.gain, lock.no_gain) = (None, Some(NoGain::Stuck));
        } else if kinds.any(|kind| matches!(kind, Kind::SendQueue | Kind::Tracing))
            && lock.no_gain != Some(NoGain::Negligible)
        {
            (lock.gain, lock.no_gain) = (None, Some(NoGain::Consequence));
        }
    }
}

pub(super) fn answer(run: &Run, options: &Options) -> Option<Answer> {
    let (finding, lock, outlook) = lead(run)?;
    let text = match (lock, finding.text.strip_prefix(MORE)) {
        (Some(lock), _) if !matches!(Kind::of(finding), Some(Kind::Stuck | Kind::Stall)) => {
            verdict(run, finding, lock, outlook)
        }
        (None, Some(doubts)) => format!("What was seen is small beside what is not ruled out{doubts}"),
        _ => finding.text.clone(),
    };
    let (next, command) = next_step::after(run, finding, lock, outlook, options);
    let remedy = finding.remedy.clone().filter(|_| outlook != Outlook::Little);
    Some(Answer {
        outlook,
        lock_id: finding.lock_id,
        text: shortened(&text).into_owned(),
        remedy,
        next,
        command,
    })
}

type Lead<'a> = (&'a Finding, Option<&'a Lock>, Outlook);

/// Of locks whose gains cannot be told apart, the most costly.
fn lead<'a>(run: &Run<'a>) -> Option<Lead<'a>> {
    let (report, has_caught) = (run.report, stall::triggered(run.report, run.info).is_some());
    let firsts = report.findings.iter().unique_by(|finding| finding.lock_id.ok_or(&finding.kind));
    let leads = firsts.filter_map(|finding| {
        let lock = finding.lock_id.and_then(|id| report.lock(id));
        Some((finding, lock, outlook(finding, lock)?))
    });
    let leads: Vec<Lead> = leads.collect();
    let gain = |(_, lock, _): &Lead| lock.and_then(|lock| lock.gain.clone());
    let best = leads.iter().filter_map(gain).map(|gain| gain.expected).fold(0.0, f64::max);
    let urgency = |lead: &Lead| match lead.2 {
        Outlook::Stuck => -1,
        _ if has_caught && Kind::of(lead.0) == Some(Kind::Stall) => 0,
        Outlook::Throughput if gain(lead).is_some_and(|gain| gain.high >= best) => 1,
        Outlook::Throughput => 2,
        // A doubt is stated only where it outweighs the locks.
        Outlook::NotRuledOut => 3,
        _ if lead.0.at_stake_ns > 0 => 4,
        _ => 5,
    };
    // Those that are stuck are in order already.
    let cost_ns = |(_, lock, outlook): &Lead| lock.filter(|_| *outlook != Outlook::Stuck).map(Lock::cost_ns);
    leads.into_iter().min_by_key(|lead| (urgency(lead), Reverse(cost_ns(lead))))
}

fn outlook(finding: &Finding, lock: Option<&Lock>) -> Option<Outlook> {
    Some(match (Kind::of(finding), lock.and_then(|lock| lock.gain.as_ref())) {
        (Some(Kind::NoSymbols | Kind::WorkQueue), _) => return None,
        (Some(Kind::SendQueue), _) if lock?.no_gain == Some(NoGain::Negligible) => return None,
        (Some(Kind::Stuck), _) => Outlook::Stuck,
        (Some(Kind::Stall), _) => Outlook::Latency,
        (Some(Kind::NotRuledOut), _) => Outlook::NotRuledOut,
        (Some(Kind::NoContention), _) => Outlook::NoContention,
        (_, Some(gain)) if gain.is_worthwhile() => Outlook::Throughput,
        (Some(Kind::RareLongWait), _) | (_, Some(Gain { limit: Limit::Load, .. })) => Outlook::Latency,
        (_, Some(_)) => Outlook::Little,
        (_, None) => Outlook::Unknown,
    })
}

fn verdict(run: &Run, finding: &Finding, lock: &Lock, outlook: Outlook) -> String {
    let member = lock.chief_member().map(|member| format!(" (on `{}`)", member.name));
    let name = format!("{}{}", lock.label, member.unwrap_or_default());
    let headline = match (&lock.gain, outlook) {
        (Some(gain), Outlook::Throughput) => {
            let others = match &gain.together_with[..] {
                [] => String::new(),
                [only] => run.report.lock(*only).map(|it| format!(" and {}", it.label)).unwrap_or_default(),
                more => format!(" and {} like it", counted(more.len(), "lock")),
            };
            format!("Fix {name}{others} for {}; then {}.", about(gain), limit(run, gain))
        }
        (Some(gain), Outlook::Little) => {
            format!("Fixing {name} alone would gain little, {}, as {}.", about(gain), limit(run, gain))
        }
        (Some(Gain { latency_share: Some(part), high, .. }), _) => format!(
            "Fixing {name} would cut latency: it takes {} of its threads' busy time. They keep up with their load, so the \
             throughput would stay, or reach {} at most.",
            units::share(*part),
            units::times(*high),
        ),
        (_, Outlook::Latency) => format!(
            "Fixing {name} would cut tail latency: it causes rare stalls, of up to {}.",
            units::or_unknown(lock.wait.max_ns, units::duration),
        ),
        _ => format!(
            "{name} costs {}. The gain of a fix is not known, because {}.",
            run.cost(lock.cost_ns()),
            lock.no_gain.unwrap_or(NoGain::Unclassified).reason(),
        ),
    };
    let why = finding.cause.iter().map(|cause| format!("Why: {cause}"));
    [headline].into_iter().chain(who(lock)).chain(why).join(" ")
}

fn about(gain: &Gain) -> String {
    let [low, expected, high] = [gain.low, gain.expected, gain.high].map(units::times);
    format!("about {expected} the throughput ({low} to {high})")
}

fn limit(run: &Run, gain: &Gain) -> String {
    match (gain.limit, gain.next_lock.and_then(|id| run.report.lock(id))) {
        (_, Some(next)) => format!("{} is the limit", next.label),
        (Limit::Cpus, _) => "the CPUs are the limit".to_owned(),
        _ => "the number of threads is the limit".to_owned(),
    }
}

/// The holder, or else the caller.
fn who(lock: &Lock) -> Option<String> {
    let process = lock.holders_among_processes().first().map(|chief| chief.process.to_string());
    let holder = places::chief_holder(lock).map(|(_, place)| place).or(process);
    holder
        .map(|holder| format!("Holder: {holder}."))
        .or_else(|| Some(format!("Caller: {}.", places::way_in(lock)?)))
}
