/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the sampler keeps on each CPU, and the timing of the programs themselves. */
#pragma once

#include "common.h"

struct thinner {
	__u32 window;
	/* Events in this window before this run, and half as many for each window further back. */
	__u32 seen;
	__u16 run;
	__u16 left;
	__u16 pick;
	__u16 second_pick;
	__u32 long_ns;
};

/*
 * The stream with most of a slot's events is thinned apart, or a quiet lock that met it there could vanish
 * from the report. The others are thinned as one, which bounds the cost of very many locks.
 */
struct thinner_slot {
	__u32 leader;
	__u32 lead;
	struct thinner of_leader, of_others;
};

#define THINNER_SLOTS 512

/* One value, because the programs mostly run cold, and each further map costs them two cache misses. */
struct cpu_state {
	__s32 until_timed_run;
	struct thinner_slot thinners[THINNER_SLOTS];
};

DEFINE_MAP(cpu_states, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct cpu_state, 1);

static __always_inline struct cpu_state *this_cpu(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&cpu_states, &only);
}

/* A clock read costs more than most runs, so a program times only one run in so many. */
#define TIMED_RUN_PERIOD 61

static __always_inline __u64 run_begins(void)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu || --cpu->until_timed_run > 0)
		return 0;
	cpu->until_timed_run = TIMED_RUN_PERIOD;
	return bpf_ktime_get_ns();
}

static __always_inline int run_ends(__u64 began_at)
{
	if (began_at)
		count(COUNTER_PROGRAM_NS, (bpf_ktime_get_ns() - began_at) * TIMED_RUN_PERIOD);
	return 0;
}
