/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the files source remembers of a thread. */
#pragma once

#include "records.h"
#include "shared/timed_wait.h"

/* The thread's last call, if the lock was taken by another. */
struct refusal {
	struct file_range range;
	/* For a call that blocks: its request, which lives until the call returns. */
	__u64 request;
	/* For one that returns at once: the file's id, who is in the way, and the thread's CPU time. */
	__u64 file;
	struct file_owner owner;
	__u64 cpu_ns;
};

struct holder_sleep {
	long call;
	__u64 sp;
	__u64 stack;
	__u64 ns;
};

/* The last lock that the thread took for writing. */
struct file_hold {
	struct file_range range;
	__u64 began_at;
	/* 0 while it runs. */
	__u64 left_at;
	bool is_asleep;
	/* Windows have hidden some of its sleeps. */
	bool has_gaps;
	__u64 asleep_ns;
	__u64 preempted_ns;
	/* The latest sleep, and the place that has had the most. */
	struct holder_sleep latest, chief;
};

struct files_thread {
	struct thread thread;
	/* Of the call that a tracepoint has just shown. Stored here, its addresses become numbers. */
	struct file_range asked;
	__u64 asked_in;
	struct refusal refusal;

	struct timed_wait wait;
	/* What the wait's latest sleep is for. Empty for a conflict inside the process. */
	struct refusal cause;
	/* A wait on a timer has no waker. Its cause's owner has had the blame up to this time. */
	__u64 charged_until;
	__u64 sleep_sp;
	/* Whether a further sleep can be a part of the wait. */
	bool may_go_on;
	/* The first sleep after a failed try is a wait only if another try follows. */
	bool awaits_retry;

	struct file_hold hold;

	struct timed_wait page_wait;
	/* The page at which the thread is leaving the CPU, and its kernel stack. */
	__u64 locked_page;
	__u64 page_stack;
};

/* The parts of one file have holders of their own. */
static __always_inline __u64 file_ledger_tag(const struct file_range *range)
{
	return ledger_tag(range->inode + range->family, range->start);
}
