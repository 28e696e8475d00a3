/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells which futex call a thread is in. */
#pragma once

#include <linux/futex.h>

#include "shared/arch.h"

/* The newer futex calls have the same numbers on every processor. */
#define SYSCALL_FUTEX_WAITV 449
#define SYSCALL_FUTEX_WAKE 454
#define SYSCALL_FUTEX_WAIT 455

/* Beside an operation: the address is that of a futex_waitv call's list of words. classify.rs knows it too.
 */
#define FUTEX_SEVERAL_WORDS (1 << 16)

/* In the terms of futex(2), whichever call it is. */
struct futex_call {
	__u64 address;
	__u32 op;
	__u32 value;
	__u32 has_deadline;
};

/*
 * A timed wait resumes after a signal through restart_syscall, with its arguments still in place. So do
 * poll and nanosleep, whose records overlay the futex's. A futex's flags include one for its timeout, which
 * is above 1; poll has 0 or 1 there, and a sleep whose clock passes for the address has 0.
 */
static __always_inline bool restarts_futex_wait(const struct system_call *call, struct task_struct *task)
{
	return call->number == SYSCALL_RESTART && BPF_CORE_READ(task, restart_block.futex.flags) > 1 &&
	       call->arguments[0] == (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) &&
	       (__u32)call->arguments[2] == BPF_CORE_READ(task, restart_block.futex.val);
}

static __always_inline bool is_futex_syscall(long number)
{
	return number == SYSCALL_FUTEX || number == SYSCALL_FUTEX_WAITV || number == SYSCALL_FUTEX_WAKE ||
	       number == SYSCALL_FUTEX_WAIT;
}

/* Reads the futex call that a thread is in from its saved registers, which taxes no system call. */
static __always_inline bool read_futex_call(struct futex_call *out, struct task_struct *task)
{
	struct system_call call;

	read_system_call(&call, user_registers(task));
	if ((!is_futex_syscall(call.number) && !restarts_futex_wait(&call, task)) || !runs_user_code(task))
		return false;
	*out = (struct futex_call){call.arguments[0], call.arguments[1], call.arguments[2],
				   call.number < SYSCALL_FUTEX_WAITV && call.arguments[3]};
	if (call.number < SYSCALL_FUTEX_WAITV)
		return true;
	out->value = call.arguments[1];
	if (call.number == SYSCALL_FUTEX_WAITV)
		out->op = FUTEX_WAIT_BITSET | FUTEX_SEVERAL_WORDS;
	else
		out->op = (call.number == SYSCALL_FUTEX_WAIT ? FUTEX_WAIT_BITSET : FUTEX_WAKE_BITSET) |
			  (call.arguments[3] & FUTEX_PRIVATE_FLAG);
	return true;
}

/* Makes a futex_waitv call with one word a wait for that word. For the current thread, outside interrupts. */
static __always_inline void find_only_word(struct futex_call *call)
{
	/* struct futex_waitv: the value, the address and the flags. */
	const __u64 *waiter = (void *)call->address;

	if (!(call->op & FUTEX_SEVERAL_WORDS) || call->value != 1)
		return;
	bpf_probe_read_user(&call->value, sizeof(call->value), waiter);
	bpf_probe_read_user(&call->address, sizeof(call->address), waiter + 1);
	bpf_probe_read_user(&call->op, sizeof(call->op), waiter + 2);
	call->op = FUTEX_WAIT_BITSET | (call->op & FUTEX_PRIVATE_FLAG);
}

static __always_inline bool is_futex_wait(__u32 op)
{
	const __u32 waits = 1 << FUTEX_WAIT | 1 << FUTEX_LOCK_PI | 1 << FUTEX_WAIT_BITSET |
			    1 << FUTEX_WAIT_REQUEUE_PI | 1 << FUTEX_LOCK_PI2;

	return waits >> (op & 31) & 1;
}

/* Keeps the values that tell primitives apart, and folds counters and thread ids, which would fill rows. */
static __always_inline __u32 reduced_futex_value(__u32 value)
{
	if (value <= 3 || value == 0x80000000 || value == 0x80000010 || value == 0xffffffff)
		return value;
	return (value & 0xc0000000) | 4;
}
