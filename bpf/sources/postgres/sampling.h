/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A busy server waits at most switches, with deep stacks. This keeps its totals exact, and the cost low. */
#pragma once

#include "abi.h"
#include "shared/sampler.h"
#include "shared/tables.h"
#include "shared/user_stacks.h"

/* Notes by how much the sampler has erred, in a row for each CPU so that no cache line moves. */
__noinline int record_correction(__u32 metric, __u64 lock, __u64 ns, __u32 share)
{
	struct sample sample = {.weight = 1, .new_ns = ns, .part_ns = ns * weight_of(share)};

	sample.key = (struct row_key){.lock = lock, .aux = bpf_get_smp_processor_id(), .metric = metric};
	return record_sum(&sample);
}

static __always_inline void correct_total(__u32 metric, __u64 lock, __u64 ns, __u32 share)
{
	if (weight_of(share) != 1)
		record_correction(metric, lock, ns, share);
}

#define KNOWN_DEPTHS 16384

static struct known_depth {
	/* The place mixed with the stack, so that half of an update matches no place. */
	__u64 check;
	__u64 stack;
} known_depths[KNOWN_DEPTHS];

/*
 * The current backend's stack. A wait that the sampler has not picked needs one only if it turns out to be
 * long, and gets that of the backend's last such event at the same depth.
 */
__noinline __u64 stack_of_event(__u64 space, __u32 event, __u32 share)
{
	__u64 sp = user_registers(bpf_get_current_task_btf())->sp;
	__u64 place = mix(mix(mix(space, event), sp), control.generation);
	struct known_depth *known = &known_depths[below(KNOWN_DEPTHS, place)];
	__u64 stack = *(volatile __u64 *)&known->stack;

	if (!weight_of(share) && known->check == (place ^ stack))
		return stack;
	stack = user_stack_id(space);
	if (stack && !(stack & STACK_USED_ONCE))
		*known = (struct known_depth){place ^ stack, stack};
	return stack;
}
