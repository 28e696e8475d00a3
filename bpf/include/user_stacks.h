/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef USER_STACKS_H
#define USER_STACKS_H

#include "common.h"

/* The id of the current thread's user stack, or 0 if it is lost. */
__u64 user_stack_id(__u64 space);

/* The id of a sleeping thread's stack, which user space reads from the process itself. */
__u64 sleeper_stack_id(__u64 space, struct registers *registers);

#endif
