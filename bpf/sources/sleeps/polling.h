/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A lock can be made of a try and a short sleep. A thread that waits for one sleeps at one place several
 * times, does nothing in between, and then goes on. One that paces itself, or ticks, has no such streaks
 * or a single endless one.
 */
#pragma once

#include "shared/common.h"

/* CPU time between two sleeps: under the first is a try, and over the second is work. */
#define LONGEST_TRY_NS 100000
#define SHORTEST_WORK_NS 250000
#define SHORTEST_STREAK 3
#define LONGEST_STREAK_NS 1000000000
#define STREAKS_OF_POLLING 3

struct polling {
	/* The sleeps at one stack since the thread last did anything. */
	__u64 stack;
	__u64 began_at;
	__u64 cpu_ns;
	__u64 transfers;
	__u32 length;
	/* How many streaks in a row have ended at `polled_stack`. */
	__u32 streaks;
	__u64 polled_stack;
};

static __always_inline void end_streak(struct polling *polling)
{
	if (polling->length >= SHORTEST_STREAK) {
		polling->streaks = polling->polled_stack == polling->stack ? polling->streaks + 1 : 1;
		polling->polled_stack = polling->stack;
	}
	polling->length = 0;
}

/* Its reads and writes, where the kernel counts them. They are work, however short. */
static __always_inline __u64 transfers_of(struct task_struct *task)
{
	return bpf_core_field_exists(task->ioac.syscr) ? task->ioac.syscr + task->ioac.syscw : 0;
}

/* The current thread is about to sleep on a timer. */
__noinline int is_polling(struct polling *polling, __u64 stack, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 cpu_ns = task->se.sum_exec_runtime, transfers = transfers_of(task), ran_ns;

	if (!polling || !stack)
		return false;
	ran_ns = elapsed(polling->cpu_ns, cpu_ns);
	if (stack != polling->stack || ran_ns > SHORTEST_WORK_NS || transfers != polling->transfers)
		end_streak(polling);
	if (!polling->length || ran_ns > LONGEST_TRY_NS) {
		polling->length = 0;
		polling->began_at = now;
	}
	if (now - polling->began_at > LONGEST_STREAK_NS)
		polling->length = polling->streaks = 0;
	polling->stack = stack;
	polling->cpu_ns = cpu_ns;
	polling->transfers = transfers;
	polling->length++;
	return stack == polling->polled_stack && polling->streaks >= STREAKS_OF_POLLING;
}
