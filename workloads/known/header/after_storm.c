// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A lock as a tracer leaves it in mid-storm, and then under one that wants everything timed. Half of the
 * acquisitions use the macro, and half its parts. It raises the semaphore itself, and needs no tracer.
 */
#include <stdio.h>

#include "lockscope.h"

#define ROUNDS 1000
#define UNTIMED ((lockscope_u64) - 1)
#define PRECISE_SEMAPHORE (1u << 16)

static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
static struct lockscope_lock probe = LOCKSCOPE_LOCK(&ledger_class, 0);

int main(void)
{
	unsigned timed_waits = 0, timed_holds = 0;
	struct lockscope_wait none = {0, 0};
	struct lockscope_hold hold;

	ledger_class.holds.shift = LOCKSCOPE_MAX_SHIFT;
	lockscope_attached = PRECISE_SEMAPHORE;
	for (int round = 0; round < ROUNDS; round++) {
		hold.wait_ns = UNTIMED;
		LOCKSCOPE_ACQUIRE(&probe, &hold, LOCKSCOPE_EXCLUSIVE, 0, (void)0);
		timed_waits += hold.wait_ns != UNTIMED;
		LOCKSCOPE_RELEASE(&probe, &hold, &probe, (void)0);

		lockscope_acquired(&probe, &hold, LOCKSCOPE_EXCLUSIVE, none);
		timed_holds += !!(hold.pending & LOCKSCOPE_HOLD_TIMED);
		LOCKSCOPE_RELEASE(&probe, &hold, &probe, (void)0);
	}
	printf("{\"timed_waits\": %u, \"timed_holds\": %u}\n", timed_waits, timed_holds);
	return 0;
}
