/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Exact holds of kernel locks (-H), from the return of a lock function to the entry of its unlock. Every
 * acquisition on the machine pays for these, so they are loaded only on request.
 */
#pragma once

#include "names.h"
#include "shared/cpu.h"
#include "shared/kernel_stacks.h"
#include "shared/tables.h"

/* A spinlock is held by a CPU: a run queue's is taken by one thread and released by the next. */
DEFINE_MAP(cpu_holds, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct kernel_holds, 1);

static __always_inline struct kernel_holds *holds_of(struct kernel_thread *state, __u32 kind)
{
	__u32 only = 0;

	if (kind == KERNEL_SPINLOCK)
		return bpf_map_lookup_elem(&cpu_holds, &only);
	return state ? &state->holds : NULL;
}

__noinline int is_lock_wanted(__u64 address)
{
	if (!kernel_setup.held_range_count && !kernel_setup.holds_contended_locks)
		return true;
	for (int i = 0; i < MAX_HELD_RANGES; i++) {
		if (address >= kernel_setup.held_ranges[i].start && address < kernel_setup.held_ranges[i].end)
			return true;
	}
	return kernel_setup.holds_contended_locks && bpf_map_lookup_elem(&kernel_locks, &address);
}

/* The slot that has this lock already, because its release was not seen, or else the oldest. */
__noinline __u64 find_hold_slot(const struct kernel_holds *holds, __u64 address)
{
	__u64 oldest = 0, oldest_at = -1;

	for (int i = 0; holds && i < NESTED_KERNEL_HOLDS; i++) {
		if (holds->slots[i].address == address)
			return i;
		if (holds->slots[i].acquired_at < oldest_at) {
			oldest_at = holds->slots[i].acquired_at;
			oldest = i;
		}
	}
	return oldest;
}

__noinline int begin_hold(struct kernel_holds *holds, __u64 address, __u32 kind, __u64 stack)
{
	__u64 now = bpf_ktime_get_ns(), slot;
	struct kernel_hold *hold;
	struct kernel_lock *lock;

	lock = described_lock(address, kind, now);
	slot = find_hold_slot(holds, address);
	if (!holds || slot >= NESTED_KERNEL_HOLDS)
		return 0;
	hold = &holds->slots[slot];
	if (__sync_lock_test_and_set(&hold->acquired_at, now))
		count(COUNTER_UNPAIRED_HOLDS, 1);
	hold->address = address;
	hold->stack = stack;
	hold->group = lock ? lock->group : address;
	hold->instance = lock ? lock->instance : address;
	/* Again, to leave out the time that naming the lock took. */
	hold->acquired_at = bpf_ktime_get_ns();
	return 0;
}

static __always_inline int acquired(__u64 *arguments, __u32 kind)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 run = run_begins(), address = number_of((void *)arguments[0]), stack;
	struct kernel_thread *state = kernel_thread_of(task);

	if (!is_of_interest(state, task) || !is_lock_wanted(address))
		return run_ends(run, TRAP_TRACEPOINT);
	stack = marked_kernel_stack(arguments, UNWINDER_RELEASES, kind);
	if (!(stack & MARKS_OF_BPF) && (stack & MARK_FLAG || !kernel_setup.holds_marked_callers))
		begin_hold(holds_of(state, kind), address, kind, without_marks(stack));
	return run_ends(run, TRAP_TRACEPOINT);
}

__noinline int end_hold(struct kernel_hold *hold, __u32 kind, __u32 access)
{
	struct sample sample = {.weight = 1};
	__u64 instance;

	if (!hold)
		return 0;
	sample.ns = sample.new_ns = elapsed(hold->acquired_at, bpf_ktime_get_ns());
	sample.key = (struct row_key){
		.lock = hold->group,
		.stack = hold->stack,
		.aux = kind,
		.metric = METRIC_KERNEL_HOLD,
		.access = access,
	};
	instance = hold->instance;
	hold->address = 0;
	barrier();
	hold->acquired_at = 0;
	record_timing(&sample);
	if (access == ACCESS_READ)
		return 0;
	sample.key = (struct row_key){
		.lock = sample.key.lock,
		.detail = instance,
		.metric = METRIC_KERNEL_MEMBER_HOLD,
		.access = kind,
	};
	return record_sum(&sample);
}

static __always_inline int releasing(__u64 *arguments, __u32 kind, __u32 access)
{
	__u64 run = run_begins(), address = number_of((void *)arguments[0]);
	struct kernel_holds *holds = holds_of(kernel_thread_of(bpf_get_current_task_btf()), kind);

	for (int i = 0; holds && i < NESTED_KERNEL_HOLDS; i++) {
		if (holds->slots[i].address == address) {
			end_hold(&holds->slots[i], kind, access);
			break;
		}
	}
	return run_ends(run, TRAP_TRACEPOINT);
}

/* In an exit program the return value follows the arguments. */
#define ALWAYS true
#define IF_ZERO (!(int)arguments[1])
#define IF_NOT_ZERO ((int)arguments[1])

#define ACQUIRES(function, kind, succeeded)                                                                  \
	SEC("?fexit/" #function) int hold_##function(__u64 *arguments)                                       \
	{                                                                                                    \
		return succeeded ? acquired(arguments, kind) : 0;                                            \
	}

#define RELEASES(function, kind, access)                                                                     \
	SEC("?fentry/" #function) int hold_##function(__u64 *arguments)                                      \
	{                                                                                                    \
		return releasing(arguments, kind, access);                                                   \
	}

ACQUIRES(mutex_lock, KERNEL_MUTEX, ALWAYS)
ACQUIRES(mutex_lock_interruptible, KERNEL_MUTEX, IF_ZERO)
ACQUIRES(mutex_lock_killable, KERNEL_MUTEX, IF_ZERO)
ACQUIRES(mutex_trylock, KERNEL_MUTEX, IF_NOT_ZERO)
RELEASES(mutex_unlock, KERNEL_MUTEX, ACCESS_EXCLUSIVE)

ACQUIRES(down_read, KERNEL_RWSEM, ALWAYS)
ACQUIRES(down_read_interruptible, KERNEL_RWSEM, IF_ZERO)
ACQUIRES(down_read_killable, KERNEL_RWSEM, IF_ZERO)
ACQUIRES(down_read_trylock, KERNEL_RWSEM, IF_NOT_ZERO)
ACQUIRES(down_write, KERNEL_RWSEM, ALWAYS)
ACQUIRES(down_write_killable, KERNEL_RWSEM, IF_ZERO)
ACQUIRES(down_write_trylock, KERNEL_RWSEM, IF_NOT_ZERO)
RELEASES(up_read, KERNEL_RWSEM, ACCESS_READ)
RELEASES(up_write, KERNEL_RWSEM, ACCESS_WRITE)
RELEASES(downgrade_write, KERNEL_RWSEM, ACCESS_WRITE)

ACQUIRES(_raw_spin_lock, KERNEL_SPINLOCK, ALWAYS)
ACQUIRES(_raw_spin_lock_bh, KERNEL_SPINLOCK, ALWAYS)
ACQUIRES(_raw_spin_lock_irq, KERNEL_SPINLOCK, ALWAYS)
ACQUIRES(_raw_spin_lock_irqsave, KERNEL_SPINLOCK, ALWAYS)
ACQUIRES(_raw_spin_trylock, KERNEL_SPINLOCK, IF_NOT_ZERO)
RELEASES(_raw_spin_unlock, KERNEL_SPINLOCK, ACCESS_EXCLUSIVE)
RELEASES(_raw_spin_unlock_bh, KERNEL_SPINLOCK, ACCESS_EXCLUSIVE)
RELEASES(_raw_spin_unlock_irq, KERNEL_SPINLOCK, ACCESS_EXCLUSIVE)
RELEASES(_raw_spin_unlock_irqrestore, KERNEL_SPINLOCK, ACCESS_EXCLUSIVE)

/* What spinlock_t is on PREEMPT_RT. */
ACQUIRES(rt_spin_lock, KERNEL_RT_MUTEX, ALWAYS)
ACQUIRES(rt_spin_trylock, KERNEL_RT_MUTEX, IF_NOT_ZERO)
RELEASES(rt_spin_unlock, KERNEL_RT_MUTEX, ACCESS_EXCLUSIVE)
