//! Why an event was dropped, or kept without its detail.

use crate::named::named_enum;
use std::collections::BTreeMap;

named_enum!(Loss {
    SamplesDropped = "samples-dropped",
    StacksDropped = "stacks-dropped",
    ProcessEventsDropped = "process-events-dropped",
    ThreadsNotFollowed = "threads-not-followed",
    BlameDropped = "blame-dropped",
    UnreadableHeaderRecords = "unreadable-header-records",
    OutlyingHolds = "outlying-holds-counted-once",
    UnpairedKernelWaits = "unpaired-kernel-waits",
    UnpairedKernelHolds = "unpaired-kernel-holds",
    WaitsInsideBpf = "waits-inside-bpf",
    RecursionMisses = "recursion-misses",
    DetailsDropped = "details-dropped",
    RowsMerged = "rows-merged",
    LocksMerged = "locks_merged",
    StacksMerged = "stacks_merged",
    HoldersMerged = "holders_merged",
    MembersMerged = "members_merged",
    ThreadsMerged = "threads_merged",
    StatementsMerged = "statements_merged",
    ActivitiesMerged = "activities_merged",
    ProcessesMerged = "processes_merged",
});

impl Loss {
    /// The lost events that may have taken waiting with them. So may a cause that only another release knows.
    pub fn beyond_detail(by_cause: &BTreeMap<String, u64>) -> u64 {
        let counted = by_cause.iter().filter(|(cause, _)| cause.parse().map_or(true, Self::hides_waiting));
        counted.fold(0, |sum, (_, events)| sum.saturating_add(*events))
    }

    /// False where the total wait and hold stay as they are.
    fn hides_waiting(self) -> bool {
        !matches!(
            self,
            Self::StacksDropped
                | Self::BlameDropped
                | Self::OutlyingHolds
                | Self::DetailsDropped
                | Self::StacksMerged
                | Self::HoldersMerged
                | Self::MembersMerged
                | Self::ThreadsMerged
                | Self::StatementsMerged
                | Self::ActivitiesMerged
                | Self::ProcessesMerged
        )
    }
}
