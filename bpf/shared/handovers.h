/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Tells user space who ended each long wait for a lock, whatever its source: the thread that wakes a waiter
 * has just released the lock. That thread's checkpoints show what it has been doing.
 */
#pragma once

#include "awaited.h"
#include "descriptors.h"
#include "source.h"
#include "user_stacks.h"

#define PROC_SUPER_MAGIC 0x9fa0
#define CHECKPOINT_PERIOD_BITS 25

static __always_inline void take_checkpoint(struct checkpoint *to, struct task_struct *task, __u64 at)
{
	struct system_call call;

	read_system_call(&call, user_registers(task));
	to->at = at;
	to->cpu_ns = task->se.sum_exec_runtime;
	to->runnable_ns = bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : -1;
	to->sleeps = task->nvcsw;
	to->call = call.number;
}

/* Of the departures from the CPU in one period the last is kept, as any long absence is. */
static __always_inline void note_departure(struct checkpoints *past, struct task_struct *task, bool sleeps,
					   __u64 at)
{
	struct checkpoint *slot = &past->slots[below(CHECKPOINTS, at >> CHECKPOINT_PERIOD_BITS)];

	take_checkpoint(slot, task, at);
	if (!sleeps)
		slot->call = CALL_PREEMPTED;
}

#define RELEASE_SLOTS 4096
#define RELEASE_TAG_BITS 8

/* When each lock was last seen to be released. A word holds the time, and in its low bits a tag of the lock.
 */
static __u64 last_releases[RELEASE_SLOTS];

/* Gives the time of the release before, or 0. */
static __always_inline __u64 note_release_time(__u64 lock, __u64 now)
{
	__u64 hash = mix(0, lock), mask = (1 << RELEASE_TAG_BITS) - 1;
	__u64 *slot = &last_releases[below(RELEASE_SLOTS, hash >> 32)], previous = *slot;

	*slot = (now & ~mask) | (hash & mask);
	return (previous ^ hash) & mask ? 0 : previous | mask;
}

static __always_inline bool has_signal(struct task_struct *task)
{
	__u64 pending = task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0];

	return pending & ~task->blocked.sig[0];
}

/* A timeout wakes from whichever thread the interrupt finds, and only a kernel lock is released without a
 * call. */
__noinline int may_be_release(__u64 lock)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct system_call call;

	if (!task->pid || !is_on_thread_stack())
		return false;
	read_system_call(&call, user_registers(task));
	return is_kernel_lock(lock) || (call.number >= 0 && runs_user_code(task));
}

static __always_inline void name_proc_file(struct handover_event *event, struct task_struct *task)
{
	enum awaited awaited = awaited_by(task);
	struct system_call call;
	struct dentry *entry;
	struct file *file;

	event->proc_file[0] = event->proc_directory[0] = 0;
	if (awaited != AWAITS_READ && awaited != AWAITS_WRITE)
		return;
	read_system_call(&call, user_registers(task));
	file = file_of(task, call.arguments[0]);
	if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != PROC_SUPER_MAGIC)
		return;
	entry = BPF_CORE_READ(file, f_path.dentry);
	bpf_probe_read_kernel_str(event->proc_file, sizeof(event->proc_file),
				  BPF_CORE_READ(entry, d_name.name));
	bpf_probe_read_kernel_str(event->proc_directory, sizeof(event->proc_directory),
				  BPF_CORE_READ(entry, d_parent, d_name.name));
}

/* `past` is the current thread's, or null outside the target. */
__noinline int send_handover(const struct lock_wait *wait, const struct checkpoints *past, __u64 user_stack,
			     __u64 previous_at, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct handover_event *event;

	if (!wait)
		return 0;
	event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event) {
		count(COUNTER_LOST_BLAME, 1);
		return 0;
	}
	event->type = EVENT_HANDOVER;
	event->wait = *wait;
	event->previous_at = previous_at;
	event->user_stack = user_stack;
	event->pid = visible_id(leader_of(task));
	event->tid = visible_id(number_of(task));
	__builtin_memcpy(event->thread, task->comm, sizeof(event->thread));
	__builtin_memcpy(event->process, task->group_leader->comm, sizeof(event->process));
	take_checkpoint(&event->now, task, now);
	if (!runs_user_code(task))
		event->now.call = -1;
	event->on_cpu_ns = elapsed(task->se.prev_sum_exec_runtime, task->se.sum_exec_runtime);
	name_proc_file(event, task);
	event->in_target = false;
	if (past && !bpf_probe_read_kernel(&event->past, sizeof(event->past), past))
		event->in_target = true;
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}
