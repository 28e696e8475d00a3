// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Background load that drifts: each thread is busy for a share of every 10 ms, and the share wanders between
 * none and all of it within a few seconds.
 *
 * Usage: drift THREADS MILLISECONDS
 */
#include "common.h"
#include <unistd.h>

#define PERIOD_US 10000
#define STEP_US 500

static void *work(void *argument)
{
	struct worker *worker = argument;
	int busy_us = rand_r(&worker->seed) % PERIOD_US;

	for (; now_ns() < worker->until_ns; worker->ops++) {
		uint64_t end = now_ns() + busy_us * 1000ull;

		while (now_ns() < end)
			;
		usleep(PERIOD_US - busy_us);
		busy_us = abs(busy_us + rand_r(&worker->seed) % (2 * STEP_US + 1) - STEP_US);
		if (busy_us > PERIOD_US)
			busy_us = 2 * PERIOD_US - busy_us;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	double rate;

	require(argc == 3, "usage: drift THREADS MILLISECONDS");
	unsigned long periods = run_workers(work, atoi(argv[1]), atoi(argv[2]), &rate);
	printf("{\"periods\": %lu}\n", periods);
}
