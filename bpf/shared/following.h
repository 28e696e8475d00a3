/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which threads the scheduler's programs must look at, and since when the others have been asleep. */
#pragma once

#include "windows.h"

#define FOLLOWED_PLACES 16384

/* By thread id, the reasons to follow. Threads that share a place cost each other only a lookup. */
static __u32 followed[FOLLOWED_PLACES];

static __always_inline bool may_be_followed(const struct task_struct *task)
{
	return followed[below(FOLLOWED_PLACES, task->pid)];
}

/* `*ticket` is 0 until this, and again after stop_following. An exec can change a thread's id. */
static __always_inline void follow(__u32 *ticket, const struct task_struct *task)
{
	__u32 id = task->pid;

	if (!*ticket && !__sync_val_compare_and_swap(ticket, 0, id | FOLLOWED_PLACES))
		__sync_fetch_and_add(&followed[below(FOLLOWED_PLACES, id)], 1);
}

static __always_inline void stop_following(__u32 *ticket)
{
	__u32 id = *ticket ? __sync_lock_test_and_set(ticket, 0) : 0;

	if (id)
		__sync_fetch_and_add(&followed[below(FOLLOWED_PLACES, id)], -1);
}

/*
 * The scheduler notes when a thread leaves its CPU, by a clock of that CPU which may leave out interrupts and
 * stolen time. Once in a tick, a thread that falls asleep shows how far behind that clock is.
 */
static __always_inline void compare_clocks(struct cpu_state *cpu, const struct task_struct *leaving)
{
	if (cpu->clocks_compared_in != cpu->tick) {
		cpu->clocks_compared_in = cpu->tick;
		cpu->scheduler_lag_ns = bpf_ktime_get_ns() - leaving->se.exec_start;
	}
}

/* When a thread that is not wholly followed fell asleep, if that was long ago; otherwise 0. */
static __always_inline __u64 stalled_since(struct task_struct *task)
{
	__u32 only = 0, number = bpf_core_field_exists(task->wake_cpu) ? task->wake_cpu : 0;
	__u64 since, earliest = elapsed(STALLED_NS, control.looked_at);
	struct cpu_state *cpu;

	if (!task->__state || BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
		return 0;
	cpu = bpf_map_lookup_percpu_elem(&cpu_states, &only, number);
	if (!cpu)
		return 0;
	since = task->se.exec_start + cpu->scheduler_lag_ns;
	/* The last look would have found it otherwise. A sleeper is seldom moved to another CPU's clock. */
	if (since < earliest)
		since = earliest;
	return elapsed(since, control.looking_at) >= STALLED_NS ? since : 0;
}
