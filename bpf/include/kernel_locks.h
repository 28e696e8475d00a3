/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The record that each contended kernel lock has, and the steps that the kernel sources share. */
#ifndef KERNEL_LOCKS_H
#define KERNEL_LOCKS_H

#include "kernel_stacks.h"
#include "lockscope.h"
#include "tasks.h"

struct kernel_lock {
	struct ledger ledger;
	__u64 group;
	/* The address, or for an mmap_lock the id of the process that it belongs to. */
	__u64 instance;
	__u64 described_at;
	__u64 kind;
	/* The last release that was seen. */
	__u64 released_at;
	__u64 releaser_stack;
	/* The last exclusive acquisition that had to wait. */
	__u64 acquired_at;
	/* Set if others still waited then, so that the very next release is sure to be seen. */
	__u64 hold_is_timed;
	struct kernel_holder acquirer;
};

DEFINE_MAP(kernel_locks, BPF_MAP_TYPE_LRU_HASH, __u64, struct kernel_lock, 16384);

/* Memory is freed and used again, so a description holds only this long. */
#define DESCRIPTION_LIFE_NS 10000000

static __always_inline bool is_described(const struct kernel_lock *lock, __u64 now)
{
	return lock->described_at && elapsed(lock->described_at, now) < DESCRIPTION_LIFE_NS;
}

/* kernel_names.bpf.c: makes sure that the lock has a record, with its group up to date. */
int describe_kernel_lock(__u64 address, __u32 kind, __u64 now);

/* kernel_waits.bpf.c: records a wait that has ended, or else the part of it up to `now`. */
int report_kernel_wait(struct kernel_wait *wait, struct sample *sample, __u64 now, bool ended);

/* kernel_blame.bpf.c */
int blame_current_thread(__u64 address, struct kernel_wait *sleeper, __u64 stack, __u32 source);
int settle_kernel_wait(struct kernel_wait *wait, __u32 pid, __u64 now, bool acquired);
int read_kernel_owner(struct kernel_wait *wait);

/* tasks.bpf.c */
__u32 visible_id(__u64 task_address);

/* The filter of every kernel source. Under -a, interrupts that hit an idle CPU count too. */
static __always_inline bool is_of_interest(const struct task_state *state, const struct task_struct *task)
{
	return state || (settings.scope == SCOPE_ALL && !task->pid);
}

static __always_inline void report_thread_kernel_wait(struct task_state *state, struct task_struct *task,
						      __u64 now, bool ended)
{
	struct sample sample = {.key.space = state->space};

	set_thread(&sample, state, task);
	report_kernel_wait(&state->kernel_wait, &sample, now, ended);
}

/* For sched_waking. Whoever wakes a thread that sleeps on a lock has just released that lock. */
static __always_inline void blame_kernel_waker(void *context, struct kernel_wait *wait)
{
	__u64 stack;

	if (!wait->reported_until || (kernel_setup.has_contended_release && wait->kind != KERNEL_WAIT_QUEUE))
		return;
	stack = marked_kernel_stack(context, UNWINDER_SCHEDULER, wait->kind);
	if (!(stack & MARK_OWN_PROGRAM))
		blame_current_thread(wait->address, wait, without_marks(stack), KERNEL_BLAME_WAKER);
}

#endif
