// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The kernel's own locks: their waits, their holders and, on request, their holds. */
#include "kernel/holds.h"
#include "kernel/releases.h"
#include "kernel/waits.h"

static __always_inline enum claim kernel_claims(struct kernel_thread *state, struct task_struct *task,
						__u32 task_state)
{
	return state->wait.reported_until ? CLAIM_BY_LOCK : CLAIM_NONE;
}

/* A wait that may yet be left out is left for its end, or for a later walk. */
static __always_inline bool kernel_visited(struct kernel_thread *state, struct task_struct *task, __u64 now)
{
	struct kernel_wait *wait = &state->wait;
	__u64 since = OBSERVE(wait->reported_until);
	struct sample sample = {.key.space = state->thread.space};

	if (!since)
		return false;
	/* An exact wait without details is still taking its stack, and a running one cannot be read. */
	if (wait->share == SHARE_EXACT ? !wait->is_detailed : elapsed(wait->started_at, now) < ALWAYS_LONG_NS)
		return false;
	if (!wait->is_detailed)
		sample.key.stack = sleeping_kernel_stack(task);
	set_thread(&sample, &state->thread, task);
	report_open_kernel_wait(wait, &sample, since, now);
	return false;
}

static __always_inline void kernel_describe_wait(const struct kernel_thread *state,
						 struct lock_wait *described)
{
	/* A lock that is built on a wait queue has no address. */
	if (state->wait.reported_until && state->wait.address) {
		described->lock = state->wait.address;
		described->since = state->wait.started_at;
	}
}

HOOKS(kernel) = {
	.claims = kernel_claims,
	.describe_wait = kernel_describe_wait,
	.waking = kernel_waking,
	.visited = kernel_visited,
};
