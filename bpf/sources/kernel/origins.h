/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The user stacks that lead to kernel waits. They are sampled by time, so a lock that costs little takes
 * none. */
#pragma once

#include "shared/sampler.h"
#include "shared/tables.h"
#include "shared/user_stacks.h"
#include "state.h"

#define WAITING_PER_ORIGIN_NS 2000000

__noinline int record_origin(const struct kernel_wait *wait, __u64 space, __u64 stack, __u64 ns)
{
	struct sample sample = {.weight = 1, .ns = ns, .new_ns = ns};

	if (!wait || !stack)
		return 0;
	sample.key = (struct row_key){
		.space = space,
		.lock = wait->group,
		.stack = stack,
		.metric = METRIC_KERNEL_ORIGIN,
		.access = wait->kind,
	};
	return record_sum(&sample);
}

/* An interrupt can spin, and has nothing to do with the thread that it stops. */
__noinline int is_threads_own_doing(__u32 kind)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct system_call call;

	if (!task->mm || task->flags & PF_EXITING || !runs_user_code(task))
		return false;
	read_system_call(&call, user_registers(task));
	return (kind != KERNEL_SPINLOCK && kind != KERNEL_RWLOCK) ||
	       (call.number >= 0 && is_on_thread_stack());
}

/* The current thread's wait has ended. */
static __always_inline void sample_origin(const struct kernel_wait *wait, __u64 space, __u64 now)
{
	__u64 ns = elapsed(wait->started_at, now) * weight_of(wait->share);

	if (bpf_get_prandom_u32() % WAITING_PER_ORIGIN_NS < ns && is_threads_own_doing(wait->kind))
		record_origin(wait, space, user_stack_id(space),
			      ns > WAITING_PER_ORIGIN_NS ? ns : WAITING_PER_ORIGIN_NS);
}
