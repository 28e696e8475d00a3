// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A lock as a tracer leaves it in mid-storm, and then under one that wants everything timed. Half of the
 * acquisitions use the macro, and half its parts. It raises the semaphores itself, and needs no tracer.
 */
#include <stdio.h>

#include "lockscope.h"

#define ROUNDS 1000

static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
static struct lockscope_lock probe = LOCKSCOPE_LOCK(&ledger_class, 0);

int main(void)
{
	unsigned timed_waits = 0, timed_holds = 0;
	struct lockscope_wait none = {0, 0};
	struct lockscope_hold hold;

	lockscope_attached = ledger_class.in_storm = 1;
	ledger_class.holds.shift = ledger_class.gate = LOCKSCOPE_TICK_SHIFT;
	LOCKSCOPE_ACQUIRE(&probe, &hold, LOCKSCOPE_EXCLUSIVE, 0, (void)0);

	lockscope_attached = LOCKSCOPE_PRECISE_TRACER;
	for (int round = 0; round < ROUNDS; round++) {
		LOCKSCOPE_ACQUIRE(&probe, &hold, LOCKSCOPE_EXCLUSIVE, 0, (void)0);
		timed_waits += !!(hold.pending & LOCKSCOPE_WAITED);
		LOCKSCOPE_RELEASE(&probe, &hold, &probe, (void)0);

		lockscope_acquired(&probe, &hold, LOCKSCOPE_EXCLUSIVE, none);
		timed_holds += !!(hold.pending & LOCKSCOPE_TIMED);
		LOCKSCOPE_RELEASE(&probe, &hold, &probe, (void)0);
	}
	printf("{\"timed_waits\": %u, \"timed_holds\": %u, \"in_storm\": %u}\n", timed_waits, timed_holds,
	       ledger_class.in_storm);
	return 0;
}
