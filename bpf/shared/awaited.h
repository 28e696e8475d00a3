/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What each system call waits for. User space fills the table, as the numbers differ between processors. */
#pragma once

#include "arch.h"

const volatile __u8 awaited_in_call[SYSTEM_CALLS] = {};

static __always_inline enum awaited awaited_by(struct task_struct *task)
{
	struct system_call call;

	read_system_call(&call, user_registers(task));
	return (__u64)call.number < SYSTEM_CALLS ? awaited_in_call[below(SYSTEM_CALLS, call.number)]
						 : AWAITS_UNKNOWN;
}
