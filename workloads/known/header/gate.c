// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Counts the acquisitions that pass the header's gate, for each step of a workload that repeats. Prints the
 * least and the most that any step got, over its fair share.
 */
#include <stdio.h>

#include "lockscope.h"

#define LONGEST_PERIOD 64
/* With so many, independent draws would leave the worst step 12% off. */
#define PASSES_FOR_EACH_STEP 1000u

static double least = 1, most = 1;

static void repeat(const struct lockscope_lock *lock, unsigned gate, unsigned period)
{
	for (unsigned step = 0; step < period; step++) {
		unsigned passes = 0;
		double share;

		for (unsigned round = 0; round < PASSES_FOR_EACH_STEP << gate; round++)
			passes += lockscope_passes(lock, round * period + step, gate);
		share = (double)passes / PASSES_FOR_EACH_STEP;
		least = share < least ? share : least;
		most = share > most ? share : most;
	}
}

int main(void)
{
	/* Only its address counts, and a fixed one gives the same answer in every run. */
	const struct lockscope_lock *lock = (const struct lockscope_lock *)0x7f12345678a8;

	for (unsigned gate = LOCKSCOPE_TIME_ALL_SHIFT + 1; gate <= LOCKSCOPE_MAX_GATE; gate++) {
		for (unsigned period = 1; period <= LONGEST_PERIOD; period++)
			repeat(lock, gate, period);
	}
	printf("{\"least\": %f, \"most\": %f}\n", least, most);
	return 0;
}
