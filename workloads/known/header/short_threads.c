// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Threads that each join a storm and end a few waits later, one after the other. Prints what the header's
 * samples add up to, over the true number. It raises the semaphore itself, and needs no tracer.
 */
#include <pthread.h>
#include <stdio.h>

#include "lockscope.h"

#define THREADS 40000
#define WAITS 10

static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
static struct lockscope_lock probe = LOCKSCOPE_LOCK(&ledger_class, 0);
static unsigned timed_waits, timed_holds;

/* It never releases, because a release would find out that there is no real storm. */
static void *wait_a_few_times(void *unused)
{
	struct lockscope_hold hold;

	for (int wait = 0; wait <= WAITS; wait++) {
		LOCKSCOPE_ACQUIRE(&probe, &hold, LOCKSCOPE_EXCLUSIVE, 0, (void)0);
		/* The first wait joins the storm. */
		timed_waits += wait && hold.pending & LOCKSCOPE_WAITED;
		timed_holds += wait && hold.pending & LOCKSCOPE_TIMED;
	}
	return unused;
}

int main(void)
{
	double waits = THREADS * WAITS;

	lockscope_attached = ledger_class.in_storm = 1;
	ledger_class.holds.shift = ledger_class.gate = LOCKSCOPE_TIME_ALL_SHIFT + 1;
	for (int started = 0; started < THREADS; started++) {
		pthread_t thread;

		if (pthread_create(&thread, NULL, wait_a_few_times, NULL) || pthread_join(thread, NULL))
			return 1;
	}
	printf("{\"acquisitions\": %f, \"contended\": %f, \"waits\": %f, \"holds\": %f}\n",
	       (probe.acquisitions - THREADS) / waits, (probe.contended - THREADS) / waits,
	       (timed_waits << LOCKSCOPE_STORM_GATE) / waits, (timed_holds << ledger_class.gate) / waits);
	return 0;
}
