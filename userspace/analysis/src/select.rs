//! Narrows a snapshot to some locks, callers or durations: lockstat's `-l`, `-f` and `-d`.

use itertools::Itertools;
use lockscope_model::pattern;
use lockscope_model::report::{Filter, Finding, Lock, Report};
use lockscope_model::sums::total;
use lockscope_model::{
    BlindSpot, FileAddress, Histogram, LockIdentity, LockStats, Phases, Snapshot, Stack, Timing,
};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// `NAME[,SIZE]` or `0xADDRESS[,SIZE]`. An address is the one in the ELF file, as `nm` prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub name: String,
    size: Option<u64>,
}

fn number(text: &str) -> Option<u64> {
    hexadecimal(text).or_else(|| text.parse().ok())
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").or(text.strip_prefix("0X"))?, 16).ok()
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // C++ names have commas too, so only a number counts as a size.
        let sized = text.rsplit_once(',').and_then(|(name, size)| Some((name, Some(number(size.trim())?))));
        match sized.unwrap_or((text, None)) {
            (name, _) if name.trim().is_empty() => Err("the name is empty".to_owned()),
            (name, size) => Ok(Self { name: name.trim().to_owned(), size }),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.size.map_or(Ok(()), |size| write!(f, ",{size}"))
    }
}

impl Place {
    fn covers(&self, address: Option<&FileAddress>) -> bool {
        let distance =
            hexadecimal(&self.name).zip(address).and_then(|(start, at)| at.offset.checked_sub(start));
        distance.is_some_and(|distance| distance < self.size.unwrap_or(1))
    }

    fn reaches(&self, offset: Option<u64>) -> bool {
        self.size.zip(offset).is_none_or(|(size, offset)| offset < size)
    }

    /// Tables print spaces as `_`, and a name copied from one must work.
    fn names(&self, name: &str) -> bool {
        pattern::matches(&self.name, name)
            || name.contains(' ') && pattern::matches(&self.name, &name.replace(", ", ",").replace(' ', "_"))
    }

    /// A symbol also stands for the locks inside it: `buckets` for `buckets[].latch`.
    fn matches_lock(&self, identity: &LockIdentity) -> bool {
        let inside = identity.name.strip_prefix(&self.name).filter(|rest| rest.starts_with(['[', '.', '+']));
        self.names(&identity.name)
            || inside.is_some_and(|rest| self.reaches(rest.strip_prefix('+').and_then(hexadecimal)))
            || self.name.len() == 16 && u64::from_str_radix(&self.name, 16) == Ok(identity.id.0)
            || self.covers(identity.address.as_ref())
    }

    fn matches_caller(&self, stack: &Stack) -> bool {
        let offset = stack.caller().and_then(|frame| frame.function_offset);
        let at_offset =
            self.name.strip_prefix(stack.caller_name()).and_then(|rest| hexadecimal(rest.strip_prefix('+')?));
        let distance = at_offset.zip(offset).and_then(|(start, offset)| offset.checked_sub(start));
        self.names(stack.caller_name()) && self.reaches(offset)
            || distance.is_some_and(|distance| distance < self.size.unwrap_or(1))
            || self.covers(stack.caller().and_then(|frame| frame.address.as_ref()))
    }
}

/// Several locks, or several callers, are alternatives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub locks: Vec<Place>,
    pub callers: Vec<Place>,
    pub at_least_ns: u64,
}

impl Selection {
    pub fn keeps_everything(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply(&self, snapshot: &Snapshot) -> Snapshot {
        let wanted = |lock: &&LockStats| {
            self.locks.is_empty() || self.locks.iter().any(|place| place.matches_lock(&lock.identity))
        };
        let locks = snapshot.locks.iter().filter(wanted);
        Snapshot {
            locks: locks.filter_map(|lock| self.narrowed(lock.clone(), snapshot.start_ns)).collect(),
            aliases: snapshot.aliases.clone(),
            lost: snapshot.lost.clone(),
            blind_spots: snapshot.blind_spots.clone(),
            ..*snapshot
        }
    }

    /// Findings and losses are judged on the whole trace, since a part of it would mislead them.
    pub fn carry_over(&self, whole: Report, part: &mut Report) {
        let filter = self.effect(&whole, part);
        let (flags, left_out) = (filter.flags.clone(), filter.left_out());
        part.blind_spots.push(BlindSpot::Filtered { flags, matched: filter.matched, left_out });
        part.filter = Some(filter);
        let is_shown = |finding: &Finding| part.all_locks().any(|lock| Some(lock.id) == finding.lock_id);
        part.findings = whole.findings.into_iter().filter(is_shown).collect();
        part.stalls = whole.stalls;
        let shown: Vec<_> = part.locks.iter().map(|lock| lock.id).collect();
        part.stalls.retain(|stall| {
            stall.longest_ns >= self.at_least_ns
                && stall.chain.iter().any(|link| shown.contains(&link.lock_id))
        });
        part.answer = whole.answer.filter(|answer| answer.lock_id.is_some_and(|id| part.lock(id).is_some()));
        for lock in &mut part.locks {
            let same = whole.locks.iter().find(|it| it.id == lock.id);
            (lock.gain, lock.no_gain, lock.consequence_of) =
                same.map(|it| (it.gain.clone(), it.no_gain, it.consequence_of)).unwrap_or_default();
        }
        (part.lost, part.time, part.hidden_sleep_ns) = (whole.lost, whole.time, whole.hidden_sleep_ns);
        for lock in part.locks.iter_mut().chain(&mut part.idle).filter(|_| self.at_least_ns > 0) {
            lock.acquisitions = None;
        }
    }

    fn effect(&self, whole: &Report, part: &Report) -> Filter {
        let kept: BTreeMap<_, _> = part.locks.iter().map(|lock| (lock.id, lock)).collect();
        let is_estimate = |lock: &Lock| match kept.get(&lock.id) {
            Some(kept) => {
                kept.wait.total_ns != lock.wait.total_ns && (kept.wait.sampled || lock.wait.sampled)
            }
            None => lock.wait.sampled,
        };
        let whole_ns = whole.wait_ns();
        Filter {
            flags: self.to_string(),
            matched: part.all_locks().next().is_some(),
            left_out_ns: whole_ns.saturating_sub(total(kept.values().map(|lock| lock.wait.total_ns))),
            whole_ns,
            sampled: whole.locks.iter().any(is_estimate),
        }
    }

    fn narrowed(&self, mut lock: LockStats, start_ns: u64) -> Option<LockStats> {
        if self.callers.is_empty() && self.at_least_ns == 0 {
            return Some(lock);
        }
        let wanted = |stack: &Stack| {
            self.callers.is_empty() || self.callers.iter().any(|place| place.matches_caller(stack))
        };
        lock.sites.retain(|site| wanted(&site.stack));
        let begun_earlier = lock.worst.iter().chain(&lock.long_waits).filter(|wait| wait.at_ns < start_ns);
        let going_on = lock.open.iter().map(|wait| wait.stack.clone());
        let divided: Vec<_> = begun_earlier.map(|wait| wait.stack.clone()).chain(going_on).collect();
        for waits in [&mut lock.worst, &mut lock.long_waits] {
            waits.retain(|wait| wanted(&wait.stack) && wait.wait_ns >= self.at_least_ns);
        }
        lock.open.retain(|wait| wanted(&wait.stack) && wait.waited_ns >= self.at_least_ns);
        for site in lock.sites.iter_mut().filter(|_| self.at_least_ns > 0) {
            if divided.contains(&site.stack) {
                count_whole_waits(&mut site.wait);
            }
            site.wait = longer_part(&site.wait, self.at_least_ns);
            site.hold = site.hold.as_ref().map(|hold| longer_part(hold, self.at_least_ns));
            (site.phases, site.failed_trylocks, site.calls_without_sleep) = (Phases::default(), None, None);
            site.cpu_ns = None;
        }
        lock.sites.retain(|site| {
            !site.wait.is_empty()
                || site.hold.as_ref().is_some_and(|hold| !hold.is_empty())
                || site.cpu_ns > Some(0)
                || site.failed_trylocks > Some(0)
                || site.calls_without_sleep > Some(0)
        });
        // These are not kept by caller or by duration, and would no longer add up.
        let (holders, threads, instances, statements, origins, timeouts) = Default::default();
        let members = lock.members.or((lock.instances.len() > 1).then_some(lock.instances.len() as u32));
        (!lock.sites.is_empty()).then_some(LockStats {
            holders,
            threads,
            instances,
            statements,
            origins,
            timeouts,
            members,
            ..lock
        })
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let locks = self.locks.iter().map(|place| format!("-l {place}"));
        let callers = self.callers.iter().map(|place| format!("-f {place}"));
        let duration = (self.at_least_ns > 0).then(|| format!("-d {}", self.at_least_ns));
        f.write_str(&locks.chain(callers).chain(duration).join(" "))
    }
}

/// The time of a wait is divided among its intervals, but only the last knows its length. So that one takes all.
fn count_whole_waits(timing: &mut Timing) {
    let in_buckets = timing.histogram.buckets().map(|(bucket, count)| {
        let (low, high) = Histogram::bounds(bucket);
        let middle = low.midpoint(high.min(timing.max_ns).max(low));
        // The longest is known exactly.
        let first = if (low..=high).contains(&timing.max_ns) { timing.max_ns } else { middle };
        middle.saturating_mul(count - 1).saturating_add(first)
    });
    (timing.total_ns, timing.sampled) = (total(in_buckets), timing.sampled || timing.count > 1);
}

/// Only the histogram knows single durations, so a timing that is cut in two becomes an estimate.
fn longer_part(timing: &Timing, at_least_ns: u64) -> Timing {
    if timing.max_ns < at_least_ns {
        return Timing::default();
    }
    let mut part = Timing { max_ns: timing.max_ns, sampled: true, ..Timing::default() };
    let (mut kept_weight, mut all_weight) = (0.0, 0.0);
    for (bucket, count) in timing.histogram.buckets() {
        let (low, high) = Histogram::bounds(bucket);
        let high = high.min(timing.max_ns).max(low);
        let from = low.max(at_least_ns);
        all_weight += count as f64 * low.midpoint(high) as f64;
        if from <= high {
            // Durations are taken as even within a bucket; the longest is known to be there.
            let kept =
                (count as f64 * ((high - from) as f64 + 1.0) / ((high - low) as f64 + 1.0)).round() as u64;
            let kept = kept.clamp((high == timing.max_ns).into(), count);
            part.histogram.add_to_bucket(bucket, kept);
            kept_weight += kept as f64 * from.midpoint(high) as f64;
        }
    }
    if part.histogram == timing.histogram {
        return timing.clone();
    }
    part.count = part.histogram.count();
    part.unfinished = timing.unfinished.min(part.count);
    let estimate = (timing.total_ns as f64 * kept_weight / all_weight) as u64;
    part.total_ns =
        estimate.clamp(part.count.saturating_mul(at_least_ns), part.count.saturating_mul(timing.max_ns));
    part
}

#[cfg(test)]
mod tests {
    use super::*;
    use lockscope_model::{Frame, LockKind, Module, Space};

    fn place(text: &str) -> Place {
        text.parse().unwrap()
    }

    fn address(offset: u64) -> Option<FileAddress> {
        Some(FileAddress { module: Module { path: "/bin/a".into(), build_id: None }.into(), offset })
    }

    #[test]
    fn a_lock_is_found_by_name_symbol_id_or_address() {
        let lock = LockIdentity {
            address: address(0x4040),
            ..LockIdentity::named(Space::User, LockKind::Mutex, "ledger+0x40")
        };
        for text in
            ["ledger", "ledger+0x40", "led*", "ledger,0x41", "0x4040", "0x4000,65", &lock.id.to_string()]
        {
            assert!(place(text).matches_lock(&lock), "{text}");
        }
        for text in ["ledge", "ledger,64", "0x4000", "0x4000,64", "0x4041,8"] {
            assert!(!place(text).matches_lock(&lock), "{text}");
        }
    }

    #[test]
    fn a_caller_is_found_as_a_table_prints_it() {
        let frame =
            Frame { function_offset: Some(0x20), address: address(0x1020), ..Frame::named("put<int, long>") };
        let stack = Stack::new(vec![frame, Frame::named("main")], Some(0));
        for text in ["put<int, long>", "put<int,long>", "put<int, long>+0x20", "put*,33", "0x1000,0x30"] {
            assert!(place(text).matches_caller(&stack), "{text}");
        }
        for text in ["main", "put*,32", "put<int, long>+0x21"] {
            assert!(!place(text).matches_caller(&stack), "{text}");
        }
    }

    #[test]
    fn a_long_wait_across_two_intervals_counts_whole() {
        let mut lock = crate::report::fixture::mutex("a", 1, 300);
        let stack = lock.sites[0].stack.clone();
        lock.worst.push(lockscope_model::SingleWait {
            at_ns: 900,
            wait_ns: 300,
            stack,
            ..Default::default()
        });
        lock.sites[0].wait.total_ns = 200;
        let second = Snapshot { start_ns: 1000, locks: vec![lock], ..Snapshot::default() };
        let wait = Selection { at_least_ns: 100, ..Selection::default() }.apply(&second).locks[0].wait();
        assert_eq!((wait.total_ns, wait.sampled), (300, false));
    }

    #[test]
    fn cutting_by_duration_is_exact_or_marked() {
        let mut timing = Timing::default();
        (1..=1000).for_each(|step| timing.record(step * 1000, 1));
        assert_eq!(longer_part(&timing, 500), timing);
        assert!(longer_part(&timing, 1_000_001).is_empty());
        let part = longer_part(&timing, 600_000);
        assert!(part.sampled && part.count.abs_diff(401) <= 2, "{part:?}");
        assert!(part.total_ns.abs_diff(320_800_000) < 3_000_000, "{part:?}");
        assert_eq!(longer_part(&timing, 1_000_000).count, 1);
    }
}
