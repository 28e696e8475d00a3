/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the futex source shares with user space. */
#pragma once

#include "shared/abi.h"

enum futex_limits {
	WATCHED_LOCKS = 32,
};

struct futex_control {
	/* Set while the timer runs fast enough to sample holders. */
	__u32 samples_holders;
	__u32 watches_sends;
	/* While these are 0, the maps that they stand for are empty. */
	__u32 watches_locks;
	__u32 chooses_ledgers;
};

volatile struct futex_control futex_control;

enum futex_metric {
	/* lock: futex word; detail: its reduced value; aux: futex op. part_ns: waiting for a CPU. */
	METRIC_FUTEX_WAIT = FIRST_OF(futex),
	/* The same key, for a call that returned without sleeping. */
	METRIC_FUTEX_CALL,
	/* lock: futex word; aux: thread id; detail: an enum wait_end. */
	METRIC_FUTEX_THREAD,
	/* lock: futex word; stack: the waker's; detail: its thread id; aux: 1 if it only passes on an event.
	 */
	METRIC_FUTEX_BLAME,
	/* lock: a watched lock; stack: the holder's; aux: enum holder_state; detail: struct sleep_cause. */
	METRIC_HOLDER,
	/* lock: first argument of a function that seems to spin. */
	METRIC_SPIN,
	/* detail: a user instruction address. */
	METRIC_CPU,
	/* A sample in a lock function. lock: the lock, or 0; aux: thread id; detail: the CPU. */
	METRIC_LOCK_CPU,
	/* The same in a futex call. lock: futex word. */
	METRIC_FUTEX_CPU,
	/* Only user space makes these: for how long a lock's owner was watched. The key is that of a wait. */
	METRIC_WATCHED,
};

enum wait_end {
	WAIT_IN_TIME,
	WAIT_TIMED_OUT,
	/* A shared word may be released from outside the target, unseen. */
	WAIT_END_UNKNOWN,
};

/* One of a lock function. */
struct lock_instruction {
	/* That which holds the lock's address here, by its number in DWARF. Any other value is none. */
	__u8 lock_register;
	/* It is in a loop that only waits for the lock. */
	__u8 spins;
};

struct wait_site {
	__u64 stack;
	__u64 value;
};

/* Which lock a wait is for, where its futex word does not say: `lock`, or else the word less `offset`. */
struct ledger_choice {
	__u64 lock;
	__u64 offset;
	/* The ledger serves many locks, each of which a releaser hands to its next waiter. */
	__u64 is_granted;
};

struct watched_lock {
	__u64 lock;
	__u64 owner_address;
	__u32 owner_mask;
	__u32 unused;
};

struct watch_list {
	__u64 count;
	struct watched_lock locks[WATCHED_LOCKS];
};

enum holder_state {
	HOLDER_RUNNING,
	HOLDER_PREEMPTED,
	HOLDER_ASLEEP,
};

struct sleep_cause {
	/* Negative outside a system call, as in a page fault. */
	__s32 syscall;
	/* S_IFMT bits of the file that the first argument would name. */
	__u16 file_type;
	/* Bit n is set when argument n is 0, which tells poll(NULL, 0, ms) from a real poll. */
	__u8 zero_arguments;
	/* An enum sending. */
	__u8 sending;
};

/* Whether a holder has sent something since it took the lock. */
enum sending {
	SENDING_UNKNOWN,
	SENDING_NONE,
	SENDING_SEEN,
};

struct {
	enum futex_limits futex_limits;
	enum futex_metric futex_metric;
	enum holder_state holder_state;
	struct lock_instruction lock_instruction;
	enum wait_end wait_end;
	struct wait_site wait_site;
	struct ledger_choice ledger_choice;
	struct watch_list watch_list;
	struct sleep_cause sleep_cause;
	enum sending sending;
} exported_futex_types;
