//! Keeps the `contended_release` tracepoint detached during a storm of spins.
//!
//! While it is attached, every spin unlock in the kernel first reads the lock, to look for waiters. In a storm
//! that is one more cache miss with the lock held, which no BPF account shows. It buys little there: spins
//! that are mostly skipped get no holders anyway, and wake-ups name those of the locks that sleep.

use lockscope_model::Snapshot;
use lockscope_probe::{Error, Probes};

/// Each change patches the kernel's code, and attaching soon after detaching waits for a grace period.
const CALM_NS: u64 = 1_000_000_000;

#[derive(Default)]
pub(crate) struct Releases {
    /// Null while attached.
    last_storm_at: Option<u64>,
    /// Since the last snapshot.
    was_detached: bool,
}

impl Releases {
    pub fn attach(probes: &mut Probes<'_>) -> Result<Self, Error> {
        probes.attach_releases().map(|()| Self::default())
    }

    pub fn follow(&mut self, probes: &mut Probes<'_>, is_storm: bool, now: u64) {
        if is_storm {
            probes.detach_releases();
            (self.last_storm_at, self.was_detached) = (Some(now), true);
        } else if self.last_storm_at.is_some_and(|storm_at| now >= storm_at + CALM_NS) {
            // If the kernel refuses, wakers and the caveat stay until the next try.
            self.last_storm_at = probes.attach_releases().is_err().then_some(now);
        }
    }

    pub fn add_to(&mut self, snapshot: &mut Snapshot, samples_holds: bool) {
        if std::mem::replace(&mut self.was_detached, self.last_storm_at.is_some()) {
            let holds = if samples_holds { ", and their holds were not sampled" } else { "" };
            snapshot.blind_spots.insert(super::caveat(format!(
                "during a storm of spins, holders of kernel locks came only from wake-ups, owner fields and \
                 previous acquirers{holds}."
            )));
        }
    }
}
