/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the kernel source shares with user space. */
#pragma once

#include "shared/abi.h"

enum kernel_limits {
	MAX_HELD_RANGES = 8,
	CONTAINER_NAME_SIZE = 32,
};

enum kernel_kind {
	KERNEL_SPINLOCK,
	KERNEL_RWLOCK,
	KERNEL_MUTEX,
	KERNEL_RWSEM,
	KERNEL_PERCPU_RWSEM,
	KERNEL_SEMAPHORE,
	/* On PREEMPT_RT, only the stack tells which lock was built from these two. */
	KERNEL_RT_MUTEX,
	KERNEL_RT_RWBASE,
	KERNEL_WAIT_QUEUE,
};

enum kernel_blame {
	KERNEL_BLAME_RELEASE,
	KERNEL_BLAME_WAKER,
	KERNEL_BLAME_ACQUIRER,
	KERNEL_BLAME_OWNER,
	/* What picked waiters waited after the last release. */
	KERNEL_BLAME_NOBODY,
	/* A flag: user space is to fit this to the thinned waits that it stands for. */
	KERNEL_BLAME_SAMPLED = 8,
};

/* In each, lock is a group; see struct kernel_group_event. */
enum kernel_metric {
	/* aux: enum kernel_kind. part_ns: spinning. */
	METRIC_KERNEL_WAIT = FIRST_OF(kernel),
	/* space: the waiter's; detail: the instance; aux also has the thread id, from bit 8. */
	METRIC_KERNEL_OPEN_WAIT,
	METRIC_KERNEL_HOLD,
	METRIC_KERNEL_CONTENDED_HOLD,
	/*
	 * From here on, access is the kind. space: the waiter's; detail: the instance; aux: thread id.
	 * part_ns: thinned waiting that is left to sampled holders.
	 */
	METRIC_KERNEL_THREAD,
	/* stack: the holder's; detail: its process id; aux: enum kernel_blame. */
	METRIC_KERNEL_BLAME,
	/* detail: the instance. */
	METRIC_KERNEL_MEMBER_HOLD,
	/* space and stack: the waiter's, in user space. */
	METRIC_KERNEL_ORIGIN,
};

enum kernel_counter {
	COUNTER_UNPAIRED_WAITS = FIRST_OF(kernel),
	COUNTER_UNPAIRED_HOLDS,
	COUNTER_WAITS_INSIDE_BPF,
};

/* While one of these is 0, the verifier skips the code behind it, and so does each run. */
const volatile struct kernel_settings {
	__u32 has_wait_queues;
	__u32 samples_holds;
	/* Set if contended_release is attached. Otherwise a waker stands for the releaser. */
	__u32 sees_releases;
} kernel_settings = {};

/* User space fills this in after loading the programs, and before attaching them. */
struct kernel_setup {
	/* Where the kernel keeps the bases of its direct map and its page array, and their length; or 0. */
	__u64 direct_map_variable;
	__u64 page_array_variable;
	__u64 page_count_variable;
	/* The number of the last NUMA node that there can be, plus 1. */
	__u32 node_count;
	__u32 page_size;
	/* Exact holds are limited to these locks, to contended ones, and to stacks with MARK_FLAG. */
	__u32 held_range_count;
	__u32 holds_contended_locks;
	__u32 holds_marked_callers;
	__u32 unused;
	struct address_range held_ranges[MAX_HELD_RANGES];
} kernel_setup;

/*
 * A row names a kernel lock by its group: the address, or for a lock inside a known kind of object a
 * hash that this event explains. The top bit tells them apart; every kernel address has it.
 */
struct kernel_group_event {
	__u16 type;
	__u16 unused;
	__u32 offset;
	__u64 id;
	/* 0 when the name is that of a structure, and not of a slab cache. */
	__u64 object_size;
	__u8 container[CONTAINER_NAME_SIZE];
};

struct {
	enum kernel_limits kernel_limits;
	enum kernel_kind kernel_kind;
	enum kernel_blame kernel_blame;
	enum kernel_metric kernel_metric;
	enum kernel_counter kernel_counter;
	struct kernel_group_event kernel_group_event;
} exported_kernel_types;
