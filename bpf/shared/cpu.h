/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the sampler and the windows keep on each CPU, and the timing of the programs themselves. */
#pragma once

#include "common.h"

struct thinner {
	__u32 period;
	/* Events in this period before this run, and half as many for each period further back. */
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

/* A stream's events in this round and the last. */
struct rate {
	__u32 now;
	__u32 last;
	__u16 round;
	/* What its followed sleeps turn out to be in this round, and were in the last that had any. */
	__u8 seen;
	__u8 has_no_locks : 1;
	__u8 is_crowd : 1;
};

struct rate_slot {
	__u16 leader;
	__u16 lead;
	struct rate of_leader;
};

#define RATE_SLOTS 128

struct rates {
	struct rate of_crowd;
	struct rate_slot slots[RATE_SLOTS];
};

enum windowed {
	WINDOWED_SLEEPS,
	WINDOWED_SENDS,
	WINDOWED_KERNEL_WAITS,
	WINDOWED_SORTS,
};

/* One value, because the programs mostly run cold, and each further map costs them two cache misses. It may
 * have 32 KiB. */
struct cpu_state {
	__s32 until_timed_run;
	/* The kernel's tick, and its place in its round. */
	__u32 tick;
	__u16 round;
	__u16 steps_since_opening;
	__u32 phase_ns;
	__u32 clocks_compared_in;
	__u64 scheduler_lag_ns;
	struct rates rates[WINDOWED_SORTS];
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

static __always_inline __u64 run_begins_on(struct cpu_state *cpu)
{
	if (!cpu || --cpu->until_timed_run > 0)
		return 0;
	cpu->until_timed_run = TIMED_RUN_PERIOD;
	/* The first reading brings the clock into the cache. */
	bpf_ktime_get_ns();
	return bpf_ktime_get_ns();
}

static __always_inline __u64 run_begins(void)
{
	return run_begins_on(this_cpu());
}

/* The time between two readings of the clock includes one reading, which the other runs do without. */
static __always_inline int count_run(__u64 began_at, enum counter counter, enum trap trap)
{
	__u64 ended_at, reading_ns;

	if (!began_at)
		return 0;
	ended_at = bpf_ktime_get_ns();
	reading_ns = bpf_ktime_get_ns() - ended_at;
	count(counter,
	      (elapsed(began_at + reading_ns, ended_at) + settings.trap_ns[trap]) * TIMED_RUN_PERIOD +
		      4 * reading_ns);
	return 0;
}

static __always_inline int run_ends(__u64 began_at, enum trap trap)
{
	return count_run(began_at, COUNTER_STEADY_NS, trap);
}

/* For the program of a tracepoint that returns at once outside the windows. */
static __always_inline int windowed_run_ends(__u64 began_at, bool has_followed)
{
	return count_run(began_at, has_followed ? COUNTER_FOLLOWING_NS : COUNTER_STEADY_NS, TRAP_TRACEPOINT);
}
