/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A busy server waits at most switches, with deep stacks. This keeps thinning from adding to the error. */
#pragma once

#include "state.h"

/* Notes by how much the sampler has erred, in a row for each CPU so that no cache line moves. */
__noinline int record_correction(__u32 metric, __u64 lock, __u64 ns, __u32 share)
{
	struct sample sample = {
		.weight = 1, .new_ns = ns * weight_of_window(share), .part_ns = ns * weight_of(share)};

	sample.key = (struct row_key){.lock = lock, .aux = bpf_get_smp_processor_id(), .metric = metric};
	return record_sum(&sample);
}

static __always_inline void correct_total(__u32 metric, __u64 lock, __u64 ns, __u32 share)
{
	if (weight_of(share) != weight_of_window(share))
		record_correction(metric, lock, ns, share);
}

#define KNOWN_DEPTHS 16384

static struct known_depth {
	/* The place mixed with the stack, so that half of an update matches no place. */
	__u64 check;
	__u64 stack;
} known_depths[KNOWN_DEPTHS];

/*
 * The current backend's stack. It has the postmaster's code, so all share one set of unwind rules, where
 * hundreds of backends would each have to learn their own. The price is that a stack ends at a library loaded
 * later.
 */
static __always_inline __u64 stack_of_backend(const struct postgres_thread *state)
{
	return user_stack_id(state->server.space ?: state->thread.space);
}

/*
 * A wait that the sampler has not picked needs its stack only if it turns out to be long. It gets that of the
 * backend's last such event at the same depth.
 */
__noinline __u64 stack_of_event(const struct postgres_thread *state, __u32 event, __u32 share)
{
	__u64 sp = user_registers(bpf_get_current_task_btf())->sp, place, stack;
	struct known_depth *known;

	if (!state)
		return 0;
	place = mix(mix(mix(state->thread.space, event), sp), control.generation);
	known = &known_depths[below(KNOWN_DEPTHS, place)];
	stack = *(volatile __u64 *)&known->stack;
	if (!weight_of(share) && known->check == (place ^ stack))
		return stack;
	stack = stack_of_backend(state);
	if (stack && !(stack & STACK_USED_ONCE))
		*known = (struct known_depth){place ^ stack, stack};
	return stack;
}
