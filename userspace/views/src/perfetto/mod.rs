//! A trace for Perfetto: long waits and their holds on threads and locks, with arrows from release to wake-up.

mod event;
mod holds;
mod lanes;
mod overview;
mod proto;
mod threads;
mod totals;
mod tracks;
mod waits;

use crate::Profile;
use event::Frames;
use itertools::Itertools;
use lockscope_model::SingleWait;
use lockscope_model::report::Lock;
use std::io::{self, Write};
use std::ops::Range;
use threads::Threads;
use tracks::Tracks;

/// A lock, and those of its waits that become slices.
struct Shown<'a> {
    lock: &'a Lock,
    waits: Vec<&'a SingleWait>,
}

struct Export {
    /// The time that the report's figures cover.
    range: Range<u64>,
    tracks: Tracks,
    threads: Threads,
    frames: Frames,
    last_arrow: u64,
}

impl Export {
    fn new(profile: &Profile, locks: &[Shown]) -> Self {
        let waits = || locks.iter().flat_map(|shown| &shown.waits);
        let holding = waits().filter_map(|wait| Some(&wait.hold.as_ref()?.process));
        let waking = waits().filter_map(|wait| Some(&wait.wake_up.as_ref()?.process));
        let waiting = locks.iter().flat_map(|shown| &shown.lock.processes);
        // A sum's duration leaves out the gaps of a recording.
        let last = profile.timeline.as_ref().and_then(|timeline| timeline.slices().last());
        Self {
            range: profile.snapshot.start_ns..last.map_or(profile.snapshot.end_ns(), |slice| slice.end_ns),
            tracks: Tracks::default(),
            threads: Threads::new(holding.chain(waking).chain(waiting)),
            frames: Frames::default(),
            last_arrow: 0,
        }
    }

    /// A wait is kept whole, although the totals have only its part within the range.
    fn before_range_ns(&self, wait: &SingleWait) -> u64 {
        self.range.start.saturating_sub(wait.at_ns).min(wait.wait_ns)
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let report = &profile.report;
    let shown = profile.contended().map(|(lock, stats)| match report.long_waits {
        Some(long) => Shown { lock, waits: stats.kept_waits(long.threshold_ns).collect() },
        None => Shown { lock, waits: lock.worst.iter().collect() },
    });
    let locks = shown.collect_vec();
    let mut export = Export::new(profile, &locks);
    export.add_notes(report, &locks);
    export.add_stalls(report);
    let group = export.tracks.named(None, "Locks");
    let history = totals::History::new(profile.timeline.as_ref());
    let uses_of_label = locks.iter().map(|shown| &shown.lock.label).counts();
    for shown in &locks {
        let Lock { label, id, .. } = shown.lock;
        // Perfetto would draw two locks of one name as one.
        let name = if uses_of_label[label] > 1 { format!("{label} ({id})") } else { label.to_string() };
        let track = export.tracks.named(Some(group), &name);
        export.add_totals(track, shown, &history);
        export.add_holds(track, shown);
        export.add_waits(shown);
        export.add_open_waits(shown, report.long_waits.map_or(0, |long| long.threshold_ns));
        export.add_wake_ups(shown);
    }
    export.tracks.write(export.frames, out)
}
