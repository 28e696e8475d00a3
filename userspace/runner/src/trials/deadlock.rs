//! Notices that a trial will never end. `/proc` tells that at almost no cost, and only then a trace names the locks.

use crate::capture::Processes;
use crate::machine::{status_of, threads_of};
use crate::{Scope, Session, Target, TraceOptions};
use lockscope_analysis::report;
use lockscope_model::merge::Merger;
use procfs::process::{MMPermissions, Process};
use rustc_hash::FxHashMap;
use std::fs;
use std::time::{Duration, Instant};

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Enough for a wait from before the trace to count as stuck.
const TRACE_LENGTH: Duration = Duration::from_millis(400);
const FINDINGS_QUOTED: usize = 3;
/// Where glibc's mutex keeps its owner.
const OWNER_OFFSET: u64 = 8;

/// A futex call without a timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Blocked {
    word: u64,
    /// It expects a value that mutexes and rwlocks use, and condition variables seldom do.
    is_like_lock: bool,
    is_glibc_mutex: bool,
}

impl Blocked {
    /// From a thread's `syscall` file.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        (words.next()?.parse() == Ok(libc::SYS_futex)).then_some(())?;
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (word, op, value, timeout) = (argument()?, argument()? as i32, argument()? as u32, argument()?);
        let command = op & libc::FUTEX_CMD_MASK;
        let is_like_lock = op & libc::FUTEX_PRIVATE_FLAG != 0 && matches!(value, 2 | 3);
        let is_glibc_mutex = is_like_lock && command == libc::FUTEX_WAIT;
        let waits = matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        (waits && timeout == 0).then_some(Self { word, is_like_lock, is_glibc_mutex })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Sign {
    /// Each of the threads waits for a mutex that the next one holds. Otherwise they are all of the process's.
    is_cycle: bool,
    threads: Vec<u32>,
    /// Of each thread. While these stay the same, none has woken.
    sleeps: Vec<u64>,
}

fn with_descendants(mut pids: Vec<u32>) -> Vec<u32> {
    let mut done = 0;
    while let Some(&pid) = pids.get(done) {
        for tid in threads_of(pid) {
            let children = fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
            pids.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
        done += 1;
    }
    pids
}

fn cycle(owners: &FxHashMap<u32, u32>) -> Option<Vec<u32>> {
    let back_to = |&start: &u32| {
        let walk = std::iter::successors(Some(start), |waiter| owners.get(waiter).copied());
        let walk: Vec<u32> = walk.take(owners.len() + 1).collect();
        Some(walk[..=walk[1..].iter().position(|&tid| tid == start)?].to_vec())
    };
    owners.keys().filter_map(back_to).min()
}

fn sign_in(pid: u32) -> Option<Sign> {
    let call_of = |tid| Blocked::parse(&fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?);
    let calls: Vec<_> = threads_of(pid).map(|tid| (tid, call_of(tid))).collect();
    let owners = calls.iter().filter_map(|&(tid, call)| {
        let owner = Processes::read_memory(pid, call.filter(|it| it.is_glibc_mutex)?.word + OWNER_OFFSET, 4);
        Some((tid, Processes::visible_tid(pid, u32::from_ne_bytes(owner.try_into().ok()?))?))
    });
    let cycle = cycle(&owners.collect());
    let is_cycle = cycle.is_some();
    let threads = cycle.or_else(|| {
        let (threads, calls): (Vec<_>, Vec<_>) = calls.iter().copied().unzip();
        let calls: Vec<Blocked> = calls.into_iter().collect::<Option<_>>()?;
        (calls.iter().any(|call| call.is_like_lock) && !awaits_other_process(pid, &calls)?).then_some(threads)
    })?;
    let sleeps_of = |tid| status_of(format!("{pid}/task/{tid}"))?.voluntary_ctxt_switches;
    Some(Sign { is_cycle, sleeps: threads.iter().map(sleeps_of).collect::<Option<_>>()?, threads })
}

/// The call's flags do not tell, as glibc joins a thread with a shared futex call.
fn awaits_other_process(pid: u32, calls: &[Blocked]) -> Option<bool> {
    let maps = Process::new(pid as i32).ok()?.maps().ok()?;
    let mut shared = maps.iter().filter(|map| map.perms.contains(MMPermissions::SHARED));
    Some(shared.any(|map| calls.iter().any(|call| (map.address.0..map.address.1).contains(&call.word))))
}

/// What a short trace says of the waits that do not end.
fn stuck_in(pid: u32, trace: &TraceOptions) -> Option<String> {
    let target = Target { scope: Scope::Pid(pid), command: None, duration: Some(TRACE_LENGTH) };
    let mut session = Session::start(target, trace).ok()?;
    session.wait(Duration::MAX).ok()?;
    let (info, mut merger) = (session.info().clone(), Merger::default());
    merger.add(&session.finish().ok()?.snapshot);
    let report = report::build(&info, &merger.finish(), &Default::default());
    let stuck: Vec<_> =
        report.findings.iter().filter(|it| it.kind == "stuck").take(FINDINGS_QUOTED).collect();
    let texts: Vec<&str> = stuck.iter().map(|finding| &*finding.text).collect();
    Some(format!("{} Remedy: {}", texts.join(" "), stuck.first()?.remedy.as_ref()?))
}

pub(super) struct Watchdog<'a> {
    /// Null where tracing is not wanted.
    trace: Option<&'a TraceOptions>,
    server: Option<u32>,
    started: Instant,
    next_look: Duration,
    /// Threads are read one after another, so a sign counts only if the last look saw it too.
    last_signs: FxHashMap<u32, Sign>,
    /// Standstills in which a trace found no lock stuck.
    cleared: FxHashMap<u32, Sign>,
}

impl<'a> Watchdog<'a> {
    pub fn new(trace: Option<&'a TraceOptions>, server: Option<u32>) -> Self {
        let (last_signs, cleared) = Default::default();
        Self { trace, server, started: Instant::now(), next_look: LEAST_PAUSE, last_signs, cleared }
    }

    /// Describes a deadlock in the command, the server or what they have started. It may be called often.
    pub fn look(&mut self, command: u32) -> Option<String> {
        let age = Some(self.started.elapsed()).filter(|&age| age >= self.next_look)?;
        self.next_look = age + LEAST_PAUSE.max(age / 8);
        let pids = with_descendants([command].into_iter().chain(self.server).collect());
        let signs = pids.into_iter().filter_map(|pid| Some((pid, sign_in(pid)?))).collect();
        let earlier = std::mem::replace(&mut self.last_signs, signs);
        let mut lasting = self.last_signs.iter().filter(|(pid, sign)| earlier.get(pid) == Some(sign));
        let (&pid, sign) = lasting.find(|(pid, sign)| self.cleared.get(pid) != Some(sign))?;
        match (self.trace.and_then(|trace| stuck_in(pid, trace)), sign.is_cycle) {
            (Some(stuck), true) => Some(stuck),
            (Some(stuck), false) => Some(format!("All threads of process {pid} are blocked. {stuck}")),
            (None, true) => Some(format!(
                "In process {pid}, each of the threads {:?} waits for a mutex that the next one holds. \
                 `lockscope stat` names them.",
                sign.threads
            )),
            (None, false) => {
                self.cleared.insert(pid, sign.clone());
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_futex_wait_without_a_timeout_is_blocked() {
        let blocked = |arguments: &str| Blocked::parse(&format!("{} {arguments} 0x0 0x0", libc::SYS_futex));
        assert_eq!(
            blocked("0x40 0x80 0x2 0x0"),
            Some(Blocked { word: 64, is_like_lock: true, is_glibc_mutex: true })
        );
        assert!(!blocked("0x40 0x189 0x0 0x0").unwrap().is_like_lock);
        assert_eq!(
            [blocked("0x40 0x80 0x2 0x7f00"), blocked("0x40 0x81 0x1 0x0"), Blocked::parse("running")],
            [None; 3]
        );
    }

    #[test]
    fn a_cycle_leaves_out_those_that_queue_behind_it() {
        let cycle = |owners: &[(u32, u32)]| cycle(&owners.iter().copied().collect());
        assert_eq!(cycle(&[(1, 3), (3, 2), (2, 3)]), Some(vec![2, 3]));
        assert_eq!(cycle(&[(4, 4)]), Some(vec![4]));
        assert_eq!(cycle(&[(1, 2), (2, 3)]), None);
    }
}
