//! What holders were doing, and how busy they kept a lock.

use lockscope_model::{Activity, HoldSource, HolderState, LockId, LockStats, Occupancy, Stack, Text};
use lockscope_probe::abi::{holder_state, sleep_cause};
use lockscope_probe::{Measure, Plain};
use rustc_hash::{FxHashMap, FxHashSet};

/// Twenty periods of the timer.
const SURELY_SAMPLED_NS: u64 = 20_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Awaits {
    Input,
    /// Input if the first argument is a socket, pipe or terminal, and the disk otherwise.
    Descriptor,
    /// Input, unless this argument is zero: with no descriptors the call is a timed sleep.
    Descriptors(usize),
    Futex,
    Other,
}

macro_rules! syscalls {
    ($($(#[$only:meta])? $number:ident => $awaits:expr,)+) => {
        &[$($(#[$only])? (libc::$number, stringify!($number), $awaits),)+]
    };
}

const SYSCALLS: &[(i64, &str, Awaits)] = syscalls! {
    SYS_read => Awaits::Descriptor,
    SYS_readv => Awaits::Descriptor,
    SYS_recvfrom => Awaits::Input,
    SYS_recvmsg => Awaits::Input,
    SYS_recvmmsg => Awaits::Input,
    SYS_accept => Awaits::Input,
    SYS_accept4 => Awaits::Input,
    SYS_epoll_pwait => Awaits::Input,
    SYS_epoll_pwait2 => Awaits::Input,
    SYS_ppoll => Awaits::Descriptors(1),
    SYS_pselect6 => Awaits::Descriptors(0),
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait => Awaits::Input,
    #[cfg(target_arch = "x86_64")] SYS_poll => Awaits::Descriptors(1),
    #[cfg(target_arch = "x86_64")] SYS_select => Awaits::Descriptors(0),
    SYS_futex => Awaits::Futex,
    SYS_nanosleep => Awaits::Other,
    SYS_clock_nanosleep => Awaits::Other,
    SYS_pread64 => Awaits::Other,
    SYS_preadv => Awaits::Other,
    SYS_write => Awaits::Other,
    SYS_writev => Awaits::Other,
    SYS_pwrite64 => Awaits::Other,
    SYS_pwritev => Awaits::Other,
    SYS_sendto => Awaits::Other,
    SYS_sendmsg => Awaits::Other,
    SYS_connect => Awaits::Other,
    SYS_fsync => Awaits::Other,
    SYS_fdatasync => Awaits::Other,
    SYS_msync => Awaits::Other,
    SYS_openat => Awaits::Other,
    SYS_close => Awaits::Other,
    SYS_flock => Awaits::Other,
    SYS_fcntl => Awaits::Other,
    SYS_ioctl => Awaits::Other,
    SYS_mmap => Awaits::Other,
    SYS_munmap => Awaits::Other,
    SYS_mprotect => Awaits::Other,
    SYS_madvise => Awaits::Other,
    SYS_brk => Awaits::Other,
    SYS_wait4 => Awaits::Other,
    SYS_io_getevents => Awaits::Other,
    SYS_io_uring_enter => Awaits::Other,
};

fn sleep(cause: sleep_cause) -> (HolderState, Option<Text>) {
    let number @ 0.. = i64::from(cause.syscall) else { return (HolderState::Asleep, None) };
    let Some(&(_, name, awaits)) = SYSCALLS.iter().find(|known| known.0 == number) else {
        return (HolderState::Asleep, Some(format!("system call {number}").into()));
    };
    let is_stream = matches!(cause.file_type.into(), libc::S_IFSOCK | libc::S_IFIFO | libc::S_IFCHR);
    let state = match awaits {
        Awaits::Input => HolderState::AwaitingInput,
        Awaits::Descriptor if is_stream => HolderState::AwaitingInput,
        Awaits::Descriptors(count) if cause.zero_arguments >> count & 1 == 0 => HolderState::AwaitingInput,
        Awaits::Futex => HolderState::AwaitingLock,
        _ => HolderState::Asleep,
    };
    (state, Some(name.trim_start_matches("SYS_").into()))
}

/// `awaited` is the lock that threads wait for at this stack, if they wait for one.
pub(super) fn activity(measure: Measure, stack: Stack, awaited: Option<LockId>, ns: u64) -> Activity {
    let (state, syscall) = match holder_state(measure.aux) {
        holder_state::HOLDER_RUNNING => (HolderState::Running, None),
        holder_state::HOLDER_PREEMPTED => (HolderState::Preempted, None),
        _ => sleep(sleep_cause::read(measure.detail.bytes()).unwrap_or_default()),
    };
    Activity { state, stack, syscall, inner_lock: awaited.filter(|_| state == HolderState::AwaitingLock), ns }
}

/// The watched members of one lock or class, by space and futex word.
#[derive(Default)]
pub(super) struct Members {
    members: FxHashMap<(u64, u64), Occupancy>,
    activities: Vec<Activity>,
}

impl Members {
    pub fn observed(&mut self, member: (u64, u64), ns: u64) {
        self.members.entry(member).or_default().observed_ns += ns;
    }

    pub fn held(&mut self, member: (u64, u64), activity: Activity) {
        self.members.entry(member).or_default().held_ns += activity.ns;
        self.activities.push(activity);
    }

    /// Some holds of the `unjudged` members went to no lock.
    pub fn add_to(mut self, lock: &mut LockStats, unjudged: &FxHashSet<(u64, u64)>) {
        self.members.retain(|member, _| !unjudged.contains(member));
        // A long sleep proves a long hold. If sampling did not see it, it began too late to judge this lock.
        let asleep_ns = lock.sites.iter().filter_map(|site| site.phases.asleep_ns).sum::<u64>();
        let proven_ns = lock.wait().max_ns.min(asleep_ns);
        if proven_ns >= SURELY_SAMPLED_NS
            && self.activities.iter().map(|activity| activity.ns).sum::<u64>() < proven_ns / 2
        {
            return;
        }
        let observed = self.members.into_values().filter(|member| member.observed_ns > 0);
        if let Some(busiest) = observed.max_by_key(|member| (member.held_ns, member.observed_ns)) {
            lock.hold_source = Some(HoldSource::OwnerSamples);
            lock.occupancy = Some(Occupancy { activities: self.activities, ..busiest });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(syscall: i64, file_type: u32, zero_arguments: u16) -> HolderState {
        sleep(sleep_cause { syscall: syscall as i32, file_type: file_type as u16, zero_arguments }).0
    }

    #[test]
    fn waiting_for_a_request_differs_from_waiting_for_a_disk_or_a_clock() {
        assert_eq!(state(libc::SYS_read, libc::S_IFSOCK, 0), HolderState::AwaitingInput);
        assert_eq!(state(libc::SYS_read, libc::S_IFREG, 0), HolderState::Asleep);
        assert_eq!(state(libc::SYS_write, libc::S_IFSOCK, 0), HolderState::Asleep);
        assert_eq!(state(libc::SYS_ppoll, 0, 0), HolderState::AwaitingInput);
        assert_eq!(state(libc::SYS_ppoll, 0, 0b11), HolderState::Asleep);
    }
}
