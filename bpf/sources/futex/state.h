/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the futex source remembers of a thread, and of a lock. */
#pragma once

#include "abi.h"
#include "shared/ledger.h"
#include "shared/source.h"

/* The holder behind a stretch of waiting. */
struct culprit {
	__u64 stack;
	__u64 ns;
};

struct futex_history {
	/* The last release, or the arrival of a first waiter after it. */
	__u64 stretch_began_at;
	/* The longest stretch that a present waiter may have sat through. Unlocked: it only names a stack. */
	struct culprit longest;
	__u64 longest_ended_at;
	/* Waiters that have not been woken. */
	__s64 sleepers;
	/* When the queue was last empty. */
	__u64 queued_since;
};

_Static_assert(sizeof(struct futex_history) <= sizeof((struct ledger){}.history), "it must fit a ledger");

static __always_inline struct futex_history *futex_history_of(struct ledger *ledger)
{
	return (void *)ledger->history;
}

/* A wait for a futex, from its first sleep through any retries. */
struct futex_wait {
	/*
	 * The time up to which reports have had this wait, or 0 for no wait. The thread and the task
	 * walk both claim time by swapping this field, so no stretch counts twice.
	 */
	__u64 reported_until;
	__u64 started_at;
	/* From when its present sleep has yet to count in unreleased_ns. */
	__u64 slept_at;
	/* 0 while the thread is still asleep, or still without a CPU. */
	__u64 woken_at;
	__u64 resumed_at;
	__u64 runnable_ns;
	/* Waiting since the wake-up, which is a holder's fault only if the lock turns out to be taken. */
	__u64 handover_ns;
	__u64 address;
	__u64 stack;
	struct culprit culprit;
	/* Of the last sleep. */
	__u64 registers_digest;
	__u64 frames_digest;
	__u32 guesses;
	__u32 ledger;
	/* As drawn when the wait began; see sampler.h. */
	__u32 share;
	__u32 op;
	__u32 value;
	__u32 flags;
	/* And not by a timeout or a signal. */
	__u32 woken_by_release;
	__u16 has_deadline;
	/* As in struct ledger_choice. */
	__u16 is_granted;
};

/* As window_of_wait. */
static __always_inline __u32 window_of_futex_wait(const struct futex_wait *wait)
{
	return wait->reported_until == wait->started_at ? window_of_share(wait->share) : WINDOW_OPEN;
}

#define NESTED_HOLDS 3

/* A stretch off the CPU while holding watched locks. */
struct absence {
	/* As in struct futex_wait. */
	__u64 reported_until;
	__u64 began_at;
	__u64 locks[NESTED_HOLDS];
	__u64 stack;
	__u64 cause;
	__u32 state;
	/* That of the futex wait which it is, or else that of its window. */
	__u32 share;
};

struct futex_thread {
	struct thread thread;
	/* Its CPU time as it left the CPU, if anything is timed until its return; 0 once that is seen. */
	__u64 cpu_ns_at_departure;
	/* While holders are sampled: its last return to a CPU or timer sample. Otherwise 0. */
	__u64 sampled_until;
	/* With --futex-calls: when the current call began, if it has not slept. */
	__u64 call_started_at;
	/* A watched lock that it has held while it sent something, until it is seen to release that. */
	__u64 sent_under;
	/* Its CPU time at its last sleep, or 0 unless an event ended that; see passes_on_event. */
	__u64 cpu_ns_at_event;
	/* Its waiting in one ledger since a release last woke it there. */
	__u64 unreleased_ns;
	__u32 unreleased_ledger;
	struct futex_wait wait;
	struct absence absence;
};

static __always_inline __u64 now_if_sampling_holders(void)
{
	return futex_control.samples_holders ? bpf_ktime_get_ns() : 0;
}
