/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the kernel tells of a sleep: its state, its system call, and that call's file. */
#pragma once

#include <linux/magic.h>

#include "abi.h"
#include "shared/awaited.h"
#include "shared/descriptors.h"

#define TASK_STOPPED_OR_TRACED 0xc
#define FILE_IS_PIPE 0010000
#define FILE_IS_DEVICE 0020000
#define FILE_IS_SOCKET 0140000
#define FILE_SYNCS_WRITES 010000
/* The lock, and something that cancels the wait. More descriptors make an event loop. */
#define POLLED_FOR_A_LOCK 2

static __always_inline enum sleep_sort sort_of_read(struct file *file)
{
	__u32 type = type_of_file(file);

	if (type == FILE_IS_SOCKET)
		return SLEEP_INPUT;
	if (type == FILE_IS_DEVICE)
		return SLEEP_IDLE;
	if (type == FILE_IS_PIPE || BPF_CORE_READ(file, f_inode, i_sb, s_magic) == ANON_INODE_FS_MAGIC)
		return SLEEP_PIPE;
	return SLEEP_IO;
}

static __always_inline enum sleep_sort sort_of_sleep(struct task_struct *task, __u32 task_state)
{
	bool is_interruptible = task_state & TASK_INTERRUPTIBLE;
	struct system_call call;

	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
		return SLEEP_IO;
	if (task_state & TASK_STOPPED_OR_TRACED || (is_interruptible && !runs_user_code(task)))
		return SLEEP_IDLE;
	read_system_call(&call, user_registers(task));
	/* A file system's own locks sleep without interruption, and those must not pass for I/O. */
	switch (awaited_by(task)) {
	case AWAITS_NEWS:
	case AWAITS_EVENTS:
		return SLEEP_IDLE;
	case AWAITS_MESSAGE:
		return SLEEP_INPUT;
	case AWAITS_READ:
		return is_interruptible ? sort_of_read(file_of(task, call.arguments[0])) : SLEEP_UNKNOWN;
	case AWAITS_WRITE: {
		struct file *file = file_of(task, call.arguments[0]);

		return is_interruptible || BPF_CORE_READ(file, f_flags) & FILE_SYNCS_WRITES ? SLEEP_IO
											    : SLEEP_UNKNOWN;
	}
	case AWAITS_SELECTED:
		return (__u32)call.arguments[0] ? SLEEP_INPUT : SLEEP_TIMER;
	case AWAITS_POLLED:
		if ((__u32)call.arguments[1] > POLLED_FOR_A_LOCK)
			return SLEEP_IDLE;
		return (__u32)call.arguments[1] ? SLEEP_INPUT : SLEEP_TIMER;
	case AWAITS_TIMER:
		return SLEEP_TIMER;
	case AWAITS_IO:
		return SLEEP_IO;
	default:
		return SLEEP_UNKNOWN;
	}
}
