/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Where even timing every event would exceed the budget, a busy stream of events is followed only during a
 * window in each round. One that is open for a tenth of the round gives its events ten times their weight.
 *
 * The windows of a round open together, at a random time, on every CPU. So the waits, releases and sleeps
 * that belong together are seen together. A quiet stream's window never closes.
 *
 * Most runs of the programs end here, so this reads no thread's state, and a clock only near a window.
 */
#pragma once

#include <linux/futex.h>

#include "arch.h"
#include "cpu.h"

/* A window is the upper bits of a share (see sampler.h), and combines with one by `|`. */
#define SHARE_THINNED (1 << 16)
#define WINDOW_OPEN 0
#define WINDOW_CLOSED (SHARE_THINNED | 1 << 18)
#define WINDOW_BITS (-1u << WINDOW_GROUP_SHIFT)
#define HEAVIEST_WINDOW 255

static __always_inline __u32 window_of_share(__u32 share)
{
	return share & WINDOW_BITS ? (share & WINDOW_BITS) | SHARE_THINNED : WINDOW_OPEN;
}

static __always_inline __u32 weight_of_window(__u32 window)
{
	return window >> WINDOW_WEIGHT_SHIFT ?: 1;
}

/* A retry goes on with its wait's weight, so its own must be about the same. */
static __always_inline bool have_like_weights(__u32 window, __u32 other)
{
	__u32 weight = weight_of_window(window), other_weight = weight_of_window(other);

	return 2 * weight <= 3 * other_weight && 2 * other_weight <= 3 * weight;
}

/* The part of a round is counted in so many steps. */
#define ROUND_STEPS 65536

/* Once in each of the kernel's ticks. */
__noinline int place_tick(struct cpu_state *cpu)
{
	__u64 tick = bpf_jiffies64(), round = tick >> settings.round_bits;
	__u64 chance = mix(mix(0, settings.seed), round);

	if (!cpu)
		return 0;
	cpu->tick = tick;
	cpu->round = round;
	cpu->steps_since_opening = (tick - (chance >> 32)) * ROUND_STEPS >> settings.round_bits;
	cpu->phase_ns = mix(chance, round) >> 32;
	return 0;
}

/* From a random place in the tick, as the scheduler acts at its start. */
static __always_inline __u32 steps_into_tick(const struct cpu_state *cpu)
{
	__u64 ns = (bpf_ktime_get_ns() + cpu->phase_ns) % settings.tick_ns;

	return ns * (ROUND_STEPS >> settings.round_bits) / settings.tick_ns;
}

#define SEEN_OTHER_SLEEP 1
#define SEEN_LOCK_WAIT 2

/* Gives its events in this round, or in the last if those were more. */
static __always_inline __u32 count_event(struct rate *rate, __u16 round)
{
	if (rate->round != round) {
		rate->last = (__u16)(round - rate->round) == 1 ? rate->now : 0;
		rate->now = 0;
		rate->round = round;
		/* Only now, or a weight would depend on whether its window has been open. */
		if (rate->seen)
			rate->has_no_locks = !(rate->seen & SEEN_LOCK_WAIT);
		rate->seen = 0;
	}
	return ++rate->now > rate->last ? rate->now : rate->last;
}

#define SETTLED_LEAD 2
#define GREATEST_LEAD 7

static __always_inline bool is_led_by_another(const struct rate_slot *slot, __u16 stream, __u16 round)
{
	return slot->leader != stream && slot->lead >= SETTLED_LEAD &&
	       (__u16)(round - slot->of_leader.round) <= 1;
}

/* A stream that wins the running vote in one of its two slots has a rate of its own. All others are one
 * crowd. */
static __always_inline struct rate *rate_of(struct cpu_state *cpu, enum windowed sort, __u64 key)
{
	__u64 hash = mix(0, key);
	__u16 stream = hash >> 48;
	struct rates *rates = &cpu->rates[sort];
	struct rate_slot *slot = &rates->slots[below(RATE_SLOTS, hash >> 32)];
	__u32 lead;

	if (is_led_by_another(slot, stream, cpu->round))
		slot = &rates->slots[below(RATE_SLOTS, hash >> 40)];
	lead = slot->lead;
	if (slot->leader == stream) {
		if (lead < GREATEST_LEAD)
			slot->lead = lead + 1;
		if (lead >= SETTLED_LEAD)
			return &slot->of_leader;
	} else if (lead) {
		slot->lead = lead - 1;
	} else {
		slot->leader = stream;
	}
	rates->of_crowd.is_crowd = true;
	return &rates->of_crowd;
}

/* In steps after the round's random time. */
enum opening {
	WITH_SLEEPS = 0,
	/* A sleep is followed with the scheduler's locks held, so spins in its window would be too long. */
	AWAY_FROM_SLEEPS = ROUND_STEPS / 2,
};

/* Counts an event, and gives its window. `quota` is for a stream of waits for a lock. */
static __always_inline __u32 window_for(struct cpu_state *cpu, struct rate *rate,
					const volatile struct quota *quota, enum opening opening)
{
	__u32 events, allowed, weight, steps;

	if (cpu->tick != (__u32)bpf_jiffies64())
		place_tick(cpu);
	events = count_event(rate, cpu->round);
	if (rate->has_no_locks)
		quota = &control.other_sleeps;
	allowed = rate->is_crowd ? quota->of_crowd : quota->of_stream;
	if (events < allowed)
		return WINDOW_OPEN;
	if (!control.has_used_windows)
		control.has_used_windows = true;
	/* The last of a burst that is sure to be seen marks its row, in case the rest all miss the window. */
	if (events == allowed)
		return SHARE_THINNED;
	weight = least(1 + events / allowed, HEAVIEST_WINDOW);
	steps = (__u16)(cpu->steps_since_opening - opening);
	if (steps * weight >= ROUND_STEPS || (steps + steps_into_tick(cpu)) * weight >= ROUND_STEPS)
		return WINDOW_CLOSED;
	return SHARE_THINNED | weight << WINDOW_WEIGHT_SHIFT |
	       cpu->round % ROUND_GROUPS << WINDOW_GROUP_SHIFT;
}

#define STACK_PAGE_SIZE 4096

/* A lock's word, or else the call and its depth, which is the same in all threads that run the same code. */
static __always_inline __u64 stream_of_call(struct task_struct *task)
{
	const struct pt_regs *regs = user_registers(task);
	struct system_call call;
	struct registers at;

	read_system_call(&call, regs);
	if (call.number == SYSCALL_FUTEX && call.arguments[1] & FUTEX_PRIVATE_FLAG)
		return call.arguments[0];
	read_registers(&at, regs);
	return call.number < 0 ? 1 : (call.number + 1) * STACK_PAGE_SIZE + at.sp % STACK_PAGE_SIZE;
}
