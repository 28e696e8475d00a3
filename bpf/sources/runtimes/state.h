/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the runtimes source remembers of a thread. */
#pragma once

#include "reader.h"

struct runtimes_thread {
	struct thread thread;
	struct identity identity;
	/* Of the sleep that is beginning, and of the last one that was ours. */
	struct sighting seen;
	struct sighting awaited;
	/* Of a sleep that was found. */
	__u64 early_stack;
	/* And not by a timeout or a signal. */
	__u32 was_woken_by_release;
	struct timed_wait wait;
};
