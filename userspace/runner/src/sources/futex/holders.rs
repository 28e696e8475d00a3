//! What holders were doing, and how busy they kept a lock.

use crate::system_calls::{self, Awaits};
use lockscope_model::{Activity, HoldSource, HolderState, LockId, LockStats, Occupancy, Stack, Text};
use lockscope_probe::abi::{holder_state, sending, sleep_cause};
use lockscope_probe::{Measure, Plain};
use rustc_hash::{FxHashMap, FxHashSet};

/// Twenty periods of the timer.
const SURELY_SAMPLED_NS: u64 = 20_000_000;

fn cause_of(measure: Measure) -> sleep_cause {
    sleep_cause::read(measure.detail.bytes()).unwrap_or_default()
}

fn reads(cause: sleep_cause) -> bool {
    let is_stream = matches!(cause.file_type.into(), libc::S_IFSOCK | libc::S_IFIFO | libc::S_IFCHR);
    match system_calls::awaits(cause.syscall.into()) {
        Awaits::Input | Awaits::Message | Awaits::Epoll => true,
        Awaits::Read => is_stream,
        Awaits::Descriptors(count) => cause.zero_arguments >> count & 1 == 0,
        _ => false,
    }
}

pub(super) fn is_reading(measure: Measure) -> bool {
    holder_state(measure.aux) == holder_state::HOLDER_ASLEEP && reads(cause_of(measure))
}

fn sleep(cause: sleep_cause) -> (HolderState, Option<Text>) {
    let number @ 0.. = i64::from(cause.syscall) else { return (HolderState::Asleep, None) };
    let state = match sending(cause.sending.into()) {
        sending::SENDING_NONE if reads(cause) => HolderState::AwaitingInput,
        sending::SENDING_SEEN if reads(cause) => HolderState::AwaitingReply,
        _ if matches!(system_calls::awaits(number), Awaits::Futex) => HolderState::AwaitingLock,
        _ => HolderState::Asleep,
    };
    (state, Some(system_calls::name(number)))
}

/// `awaited` is the lock that threads wait for at this stack, if they wait for one.
pub(super) fn activity(measure: Measure, stack: Stack, awaited: Option<LockId>, ns: u64) -> Activity {
    let (state, syscall) = match holder_state(measure.aux) {
        holder_state::HOLDER_RUNNING => (HolderState::Running, None),
        holder_state::HOLDER_PREEMPTED => (HolderState::Preempted, None),
        _ => sleep(cause_of(measure)),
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

    fn state(syscall: i64, file_type: u32, zero_arguments: u8) -> HolderState {
        sleep(sleep_cause {
            syscall: syscall as i32,
            file_type: file_type as u16,
            zero_arguments,
            sending: sending::SENDING_NONE.0 as u8,
        })
        .0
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
