/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Everything that the programs know about a processor. `regs` are a thread's saved user registers. */
#pragma once

#include "common.h"

struct system_call {
	/* Negative when the thread entered the kernel for another reason. */
	long number;
	__u64 arguments[4];
};

#if defined(__TARGET_ARCH_x86)

#define SYSCALL_FCNTL 72
#define SYSCALL_FLOCK 73
#define SYSCALL_FUTEX 202
#define SYSCALL_KILL 62
#define SYSCALL_MMAP 9
#define SYSCALL_RESTART 219

static __always_inline void read_registers(struct registers *out, const struct pt_regs *regs)
{
	*out = (struct registers){.ip = regs->ip, .sp = regs->sp, .fp = regs->bp};
}

static __always_inline void read_system_call(struct system_call *out, const struct pt_regs *regs)
{
	*out = (struct system_call){regs->orig_ax, {regs->di, regs->si, regs->dx, regs->r10}};
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
	return regs->di;
}

/* By its number in DWARF, or 0 for no register. */
static __always_inline __u64 saved_register(const struct pt_regs *regs, __u32 number)
{
	/* The place of each in struct pt_regs, whose order is part of the kernel's ABI. */
	static const __u8 words[16] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
	__u64 value = 0;

	if (number < 16)
		bpf_probe_read_kernel(&value, sizeof(value),
				      (__u64 *)number_of(regs) + words[below(16, number)]);
	return value;
}

static __always_inline __u64 digest_callee_saved(const struct pt_regs *regs)
{
	return mix(mix(mix(mix(mix(regs->bx, regs->bp), regs->r12), regs->r13), regs->r14), regs->r15);
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

/* Whether a PAUSE instruction is at, or just before, `ip`. */
static __always_inline bool near_spin_hint(__u64 ip)
{
	__u8 code[12];
	__u64 found = 0;

	if (bpf_probe_read_user(code, sizeof(code), (void *)(ip - 10)))
		return false;
	/* No branches, which would cost the verifier a path for each byte. */
	for (unsigned int i = 0; i + 1 < sizeof(code); i++)
		found |= (__u64)((code[i] ^ 0xf3) | (code[i + 1] ^ 0x90)) - 1;
	return found >> 63;
}

#else

#define SYSCALL_FCNTL 25
#define SYSCALL_FLOCK 32
#define SYSCALL_FUTEX 98
#define SYSCALL_KILL 129
#define SYSCALL_MMAP 222
#define SYSCALL_RESTART 128

static __always_inline void read_registers(struct registers *out, const struct pt_regs *regs)
{
	*out = (struct registers){.ip = regs->pc, .sp = regs->sp, .fp = regs->regs[29], .lr = regs->regs[30]};
}

static __always_inline void read_system_call(struct system_call *out, const struct pt_regs *regs)
{
	*out = (struct system_call){regs->syscallno,
				    {regs->orig_x0, regs->regs[1], regs->regs[2], regs->regs[3]}};
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
	return regs->regs[0];
}

/* User space follows a lock through the registers of x86-64 only. */
static __always_inline __u64 saved_register(const struct pt_regs *regs, __u32 number)
{
	return 0;
}

static __always_inline __u64 digest_callee_saved(const struct pt_regs *regs)
{
	return mix(mix(mix(mix(regs->regs[19], regs->regs[20]), regs->regs[21]), regs->regs[22]),
		   regs->regs[23]);
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

/* The C libraries spin here with no hint instruction, and do not keep the lock in x0. */
static __always_inline bool near_spin_hint(__u64 ip)
{
	return false;
}

#endif

static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

/*
 * A worker that the kernel makes, as for io_uring, may have a copy of its maker's saved registers, and so
 * seem to be in the same system call for life. Only its instruction pointer is cleared.
 */
static __always_inline bool runs_user_code(struct task_struct *task)
{
	struct registers at;

	read_registers(&at, user_registers(task));
	return at.ip;
}
