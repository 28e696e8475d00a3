//! lockstat's event numbers, and which one a Linux lock belongs to.

use lockscope_model::report::Lock;
use lockscope_model::{Access, LockKind, Role, WaitSource};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub number: u8,
    pub title: &'static str,
}

const fn event(number: u8, title: &'static str) -> Event {
    Event { number, title }
}

const MUTEX_SPIN: Event = event(0, "Adaptive mutex spin");
const MUTEX_BLOCK: Event = event(1, "Adaptive mutex block");
const SPINLOCK_SPIN: Event = event(2, "Spin lock spin");
const WRITER_BLOCK: Event = event(4, "R/W writer blocked by writer or readers");
const READER_BLOCK: Event = event(6, "R/W reader blocked by writer");
const RWLOCK_BLOCK: Event = event(8, "R/W lock block");
const RANGE_BLOCK: Event = event(9, "Range lock block");
const SEMAPHORE_BLOCK: Event = event(10, "Semaphore block");
const QUEUE_BLOCK: Event = event(11, "Wait queue block");
const UNCLASSIFIED: Event = event(12, "Unclassified wait");
const OTHER_BLOCK: Event = event(13, "Other lock block");
const IDLE: Event = event(24, "Idle wait");
const UNEXPLAINED: Event = event(25, "Unexplained sleep");
const MUTEX_HOLD: Event = event(32, "Adaptive mutex hold");
const SPINLOCK_HOLD: Event = event(33, "Spin lock hold");
const WRITER_HOLD: Event = event(34, "R/W writer hold");
const READER_HOLD: Event = event(35, "R/W reader hold");
const OTHER_HOLD: Event = event(36, "Other lock hold");

const CONTENTION: [Event; 11] = [
    MUTEX_SPIN,
    MUTEX_BLOCK,
    SPINLOCK_SPIN,
    WRITER_BLOCK,
    READER_BLOCK,
    RWLOCK_BLOCK,
    RANGE_BLOCK,
    SEMAPHORE_BLOCK,
    QUEUE_BLOCK,
    UNCLASSIFIED,
    OTHER_BLOCK,
];
const HOLDS: [Event; 5] = [MUTEX_HOLD, SPINLOCK_HOLD, WRITER_HOLD, READER_HOLD, OTHER_HOLD];

impl Event {
    pub fn is_hold(self) -> bool {
        HOLDS.contains(&self)
    }

    /// lockstat's `rcnt`: 1 for an exclusive lock and, as lockstat prints it, 0 where it is not measured.
    pub(super) fn reference_count(self) -> u8 {
        [MUTEX_SPIN, MUTEX_BLOCK, SPINLOCK_SPIN, MUTEX_HOLD, SPINLOCK_HOLD, WRITER_HOLD]
            .contains(&self)
            .into()
    }

    /// A wait is never split: a mutex is a spin event only if no wait for it slept.
    pub(super) fn of_wait(lock: &Lock, access: Access) -> Self {
        let only_spun = lock.wait_source == WaitSource::Timer
            || lock.modes.asleep_ns == Some(0) && lock.modes.spinning_ns.is_some_and(|ns| ns > 0);
        match (lock.role, lock.kind, access) {
            (Role::Idle | Role::Io, ..) => IDLE,
            (Role::Unclassified, ..) => UNCLASSIFIED,
            (Role::Unexplained, ..) => UNEXPLAINED,
            (_, LockKind::Spinlock, _) => SPINLOCK_SPIN,
            (_, LockKind::Mutex | LockKind::RtMutex, _) if only_spun => MUTEX_SPIN,
            (_, LockKind::Mutex | LockKind::RtMutex, _) => MUTEX_BLOCK,
            (_, LockKind::Range, _) => RANGE_BLOCK,
            (_, LockKind::Semaphore, _) => SEMAPHORE_BLOCK,
            (_, LockKind::WaitQueue, _) => QUEUE_BLOCK,
            (_, LockKind::File | LockKind::Transaction, _) => OTHER_BLOCK,
            (.., Access::Read) => READER_BLOCK,
            (.., Access::Write) => WRITER_BLOCK,
            (_, LockKind::Rwlock | LockKind::Rwsem | LockKind::PercpuRwsem, _) => RWLOCK_BLOCK,
            _ => OTHER_BLOCK,
        }
    }

    pub(super) fn of_hold(lock: &Lock, access: Access) -> Self {
        match (lock.kind, access) {
            (LockKind::Spinlock, _) => SPINLOCK_HOLD,
            (LockKind::Mutex | LockKind::RtMutex, _) => MUTEX_HOLD,
            (_, Access::Read) => READER_HOLD,
            (_, Access::Write) => WRITER_HOLD,
            _ => OTHER_HOLD,
        }
    }
}

/// The events to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Events(BTreeSet<Event>);

impl Default for Events {
    fn default() -> Self {
        Self::contention()
    }
}

impl Events {
    pub fn contention() -> Self {
        Self(CONTENTION.into())
    }

    pub fn holds() -> Self {
        Self(HOLDS.into())
    }

    pub fn union(self, more: Self) -> Self {
        Self(&self.0 | &more.0)
    }

    /// Reads lockstat's `-e` list, such as `0-2,32`.
    pub fn parse(list: &str) -> Result<Self, String> {
        let mut events = BTreeSet::new();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (Ok(first), Ok(last)) = (first.trim().parse::<u32>(), last.trim().parse::<u32>()) else {
                return Err(format!("`{item}` is not an event number or a range; write it like 0-2,32"));
            };
            // Linux does not tell who blocks a reader or a writer, so 5 and 7 are part of 4 and 6.
            let numbers = |event: &Event| match u32::from(event.number) {
                number @ (4 | 6) => [number, number + 1],
                number => [number; 2],
            };
            let known = CONTENTION.into_iter().chain([IDLE, UNEXPLAINED]).chain(HOLDS);
            let chosen =
                known.filter(|event| numbers(event).iter().any(|number| (first..=last).contains(number)));
            let chosen = chosen.collect::<Vec<_>>();
            if chosen.is_empty() && (first, last) == (3, 3) {
                return Err(
                    "thread lock spins have no meaning on Linux; run queue locks are under 2".to_owned()
                );
            } else if chosen.is_empty() {
                return Err(format!(
                    "there is no event {item}; waits are 0-13, idle waits 24, unexplained sleep 25 and holds 32-36"
                ));
            }
            events.extend(chosen);
        }
        if events.is_empty() {
            Err("the list is empty; write it like 0-2,32".to_owned())
        } else {
            Ok(Self(events))
        }
    }

    pub fn has_holds(&self) -> bool {
        self.0.iter().any(|event| event.is_hold())
    }

    pub(super) fn has_all_contention(&self) -> bool {
        CONTENTION.iter().all(|event| self.contains(*event))
    }

    pub(super) fn contains(&self, event: Event) -> bool {
        self.0.contains(&event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_hold_numbers_and_ranges() {
        let numbers =
            |list| Events::parse(list).unwrap().0.iter().map(|event| event.number).collect::<Vec<_>>();
        assert_eq!(numbers("0-3, 32,"), [0, 1, 2, 32]);
        assert_eq!(numbers("5,7"), [4, 6]);
        for (list, complaint) in
            [("3", "no meaning"), ("99", "no event 99"), ("x", "not an event"), ("", "empty")]
        {
            assert!(Events::parse(list).unwrap_err().contains(complaint), "{list}");
        }
    }
}
