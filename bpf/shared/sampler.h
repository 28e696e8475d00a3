/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The sampler, which thins the events of a busy lock to the allowance that the governor sets. They are cut
 * into runs, and one at random stands for each run; that keeps counts nearly exact, and no periodic
 * workload can lock on to it.
 * The longest events stand only for themselves, so totals have little noise and the worst are all seen.
 * Every rule rests on earlier events alone, which makes the estimates unbiased.
 */
#pragma once

#include "windows.h"

/* No event of this length is ever left out. */
#define ALWAYS_LONG_NS (1 << 24)

/*
 * A share is what becomes of an event. Its low bits are the number that it stands for in its window, which
 * is 0 if it is left out.
 */
#define SHARE_EXACT 1

/* Each sort of event has a rate of its own, and slots of its own. */
enum stream {
	STREAM_WAITS,
	STREAM_RELEASES,
	STREAM_ABSENCES,
	STREAM_KERNEL_WAITS,
	STREAM_SORTS,
};

_Static_assert(!(THINNER_SLOTS & (THINNER_SLOTS - 1)), "a mask finds the slot");
_Static_assert(THINNER_SLOTS % STREAM_SORTS == 0, "a slot must serve one sort of stream");

static __always_inline __u32 stream_of(__u64 lock, enum stream sort)
{
	return (mix(0, lock) >> 32) * STREAM_SORTS + sort;
}

#define FIRST_LONG_NS 16384

/* Each CPU thins by itself, so no cache line is shared. */
static __always_inline struct thinner_slot *slot_of(__u32 stream)
{
	struct cpu_state *cpu = this_cpu();

	return cpu ? &cpu->thinners[below(THINNER_SLOTS, stream)] : NULL;
}

static __always_inline struct thinner *thinner_of(__u32 stream)
{
	struct thinner_slot *slot = slot_of(stream);

	if (!slot)
		return NULL;
	return slot->leader == stream ? &slot->of_leader : &slot->of_others;
}

/* Counts an event in the running majority vote for its slot's leader. */
static __always_inline struct thinner *vote(struct thinner_slot *slot, __u32 stream)
{
	__u32 lead = slot->lead;

	if (slot->leader == stream) {
		if (lead < GREATEST_LEAD)
			slot->lead = lead + 1;
	} else if (lead) {
		slot->lead = lead - 1;
		return &slot->of_others;
	} else {
		slot->leader = stream;
	}
	return &slot->of_leader;
}

#define LONGEST_RUN 1024

/* Sets the length of the next run from the number of recent events, and picks one of it. */
__noinline __u32 begin_run(struct thinner *thinner, __u32 period)
{
	__u32 run, seen;

	if (!thinner)
		return 1;
	seen = thinner->seen + thinner->run - thinner->left;
	if (thinner->period != period)
		seen = period - thinner->period == 1 ? seen / 2 : 0;
	run = least(1 + seen / control.allowance, LONGEST_RUN);
	thinner->period = period;
	thinner->seen = seen;
	thinner->run = run;
	thinner->left = 0;
	count(COUNTER_RUNS_OF_EVENTS, 1);
	if (run > 1) {
		count(COUNTER_THINNED_RUNS, 1);
		thinner->pick = bpf_get_prandom_u32() % run;
		thinner->second_pick = bpf_get_prandom_u32() % run;
	}
	return run;
}

static __always_inline __u32 weight_of(__u32 share)
{
	return (share & (SHARE_THINNED - 1)) * weight_of_window(share);
}

/* An event's share before its length is known. Inline, as a call costs as much as all the rest. */
static __always_inline __u32 draw_share(__u32 stream, __u64 now)
{
	struct thinner_slot *slot = slot_of(stream);
	__u32 period = now >> THINNING_PERIOD_BITS, left;
	struct thinner *thinner;

	if (!slot)
		return SHARE_EXACT;
	thinner = vote(slot, stream);
	/* A copy, so that an interrupt cannot take it below zero. */
	left = *(volatile __u16 *)&thinner->left;
	if (!left || thinner->period != period) {
		left = begin_run(thinner, period);
		if (left <= 1)
			return SHARE_EXACT;
	}
	thinner->left = --left;
	return SHARE_THINNED | (left == thinner->pick ? thinner->run : 0);
}

/* After draw_share has thinned an event: its share in a second draw, which is independent of the first. */
static __always_inline __u32 second_share(__u32 stream)
{
	struct thinner *thinner = thinner_of(stream);

	return SHARE_THINNED | (thinner && thinner->left == thinner->second_pick ? thinner->run : 0);
}

/* The share of a thinned event of known length. The limit settles where as many are long as are picked. */
static __always_inline __u32 settle_share(__u32 stream, __u32 share, __u64 ns)
{
	struct thinner *thinner = thinner_of(stream);
	__u32 long_ns;

	if (!thinner)
		return share;
	long_ns = thinner->long_ns ?: FIRST_LONG_NS;
	if (ns >= long_ns) {
		thinner->long_ns = least(long_ns + long_ns / 16 + 1, ALWAYS_LONG_NS);
		return SHARE_THINNED | window_of_share(share) | 1;
	}
	/* By the second draw: a limit that followed the picks would favour them among waits that overlap. */
	if (thinner->left == thinner->second_pick)
		thinner->long_ns = long_ns - long_ns / 16;
	return share;
}

static __always_inline __u32 share_of(__u32 stream, __u64 ns, __u64 now)
{
	__u32 share = draw_share(stream, now);

	return share == SHARE_EXACT ? share : settle_share(stream, share, ns);
}

static __always_inline void set_share(struct sample *sample, __u32 share)
{
	sample->weight = weight_of(share);
	if (share & SHARE_THINNED)
		sample->flags |= SAMPLE_THINNED;
	sample->round_group = share & WINDOW_BITS ? 1 + (share >> WINDOW_GROUP_SHIFT) % ROUND_GROUPS : 0;
}
