// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Threads allocate and free blocks that are too large for glibc's per-thread cache, so that each call takes
 * the lock of an arena.
 *
 * Usage: allocate THREADS MILLISECONDS
 */
#include "common.h"

#define BLOCKS 64

static void *work(void *argument)
{
	struct worker *worker = argument;
	char *volatile blocks[BLOCKS] = {0};
	unsigned int seed = worker->seed;
	uint64_t ops = 0;

	for (; now_ns() < worker->until_ns; ops += BLOCKS) {
		for (int i = 0; i < BLOCKS; i++) {
			free(blocks[i]);
			blocks[i] = malloc(2048 + rand_r(&seed) % 4096);
		}
	}
	worker->ops = ops;
	return NULL;
}

int main(int argc, char **argv)
{
	double rate;

	require(argc == 3, "usage: allocate THREADS MILLISECONDS");
	unsigned long ops = run_workers(work, atoi(argv[1]), atoi(argv[2]), &rate);
	printf("{\"ops\": %lu, \"ops_per_s\": %.0f}\n", ops, rate);
}
