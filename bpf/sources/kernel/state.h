/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the kernel source remembers of a thread, a CPU and a lock. */
#pragma once

#include "abi.h"
#include "shared/ledger.h"
#include "shared/source.h"

/* A thread that holds, or held, a lock. */
struct kernel_holder {
	__u64 stack;
	__u32 pid;
	__u32 source;
	__u8 name[THREAD_NAME_SIZE];
};

struct kernel_wait {
	/* The time up to which reports have had this wait, or 0 for no wait. See claim(). */
	__u64 reported_until;
	__u64 address;
	__u64 started_at;
	/* 0 while it sleeps. */
	__u64 spinning_since;
	__u64 spinning_ns;
	__u32 ledger;
	/* See sampler.h. */
	__u32 share;
	/* Drawn apart: a waiter in the ledger makes the releaser take a stack, and so waits longer. */
	__u32 ledger_share;
	/* While its thread is followed for its sake, so that the wake-up shows the releaser. */
	__u32 ticket;
	__u16 flags;
	__u8 kind;
	__u8 access;
	/* Whether the fields from `group` on are filled in. */
	__u32 is_detailed;
	/* From the owner field, as the wait began. The task may be gone by now, so it is never read. */
	__u64 owner_task;
	__u32 owner_pid;
	__u8 owner_name[THREAD_NAME_SIZE];
	__u64 group;
	__u64 instance;
	__u64 stack;
	__u64 holder_stack;
	/* The part of a thinned wait that has been charged to the holder behind a stall. */
	__u64 stalled_ns;
};

#define NESTED_KERNEL_HOLDS 6

struct kernel_hold {
	__u64 address;
	__u64 acquired_at;
	__u64 group;
	__u64 instance;
	__u64 stack;
};

struct kernel_holds {
	struct kernel_hold slots[NESTED_KERNEL_HOLDS];
};

struct kernel_thread {
	struct thread thread;
	struct kernel_wait wait;
	struct kernel_holds holds;
};

/* A thread, a soft and a hard interrupt, and the inner lock of an rwlock. */
#define NESTED_SPINS 4

/* All that is kept of a spin outside the windows: enough to record it, should it turn out to be a stall. */
struct passing_spin {
	__u64 address;
	__u32 flags;
	__u32 began_in_tick;
	int pid;
};

struct kernel_cpu {
	struct passing_spin passing;
	/* The kernel skips a program that already runs on this CPU, so no end of a wait would be seen. */
	__u32 is_ending_wait;
	/* Together, because every end looks through them. */
	__u64 spin_addresses[NESTED_SPINS];
	struct kernel_wait spins[NESTED_SPINS];
	struct kernel_wait stalled_spin;
};

DEFINE_MAP(kernel_cpus, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct kernel_cpu, 1);

static __always_inline struct kernel_cpu *this_kernel_cpu(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&kernel_cpus, &only);
}

struct kernel_history {
	/* The last release seen. With no waiter in the ledger, only to within a quarter of a stall. */
	__u64 released_at;
	/* The last exclusive acquisition that had to wait and was recorded; kernel_locks has its details. */
	__u64 acquired_at;
	__u64 acquirer_task;
	/* The next acquisition after that one, if it was left out; otherwise 0. */
	__u64 superseded_at;
	__u32 acquirer_share;
	/* How long recording a thinned wait kept that acquirer, with the lock in its hands. */
	__u32 acquirer_delay_ns;
	/* Set if others still waited then, so that the very next release is sure to be seen. */
	__u16 hold_is_timed;
	__u16 kind;
};

_Static_assert(sizeof(struct kernel_history) <= sizeof((struct ledger){}.history), "it must fit a ledger");

static __always_inline struct kernel_history *kernel_history_of(struct ledger *ledger)
{
	return (void *)ledger->history;
}

struct kernel_lock {
	__u64 group;
	/* The address, or for an mmap_lock the id of the process that it belongs to. */
	__u64 instance;
	__u64 described_at;
	/* See struct kernel_history. */
	struct kernel_holder acquirer;
	/* Of the last release that was charged. */
	__u64 releaser_stack;
	/* The last long gap between releases, and who ended it. */
	__u64 stall_began_at;
	__u64 stall_ended_at;
	struct kernel_holder staller;
};

DEFINE_MAP(kernel_locks, BPF_MAP_TYPE_LRU_HASH, __u64, struct kernel_lock, 16384);

static __always_inline struct kernel_lock *awaited_lock(const struct kernel_wait *wait)
{
	__u64 address;

	if (!wait)
		return NULL;
	/* Linux 6.1 takes no key from the argument of a global function. */
	address = wait->address;
	return bpf_map_lookup_elem(&kernel_locks, &address);
}
