// SPDX-License-Identifier: MIT OR Apache-2.0
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MAX_THREADS 64

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static inline void require(int condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

struct worker {
	pthread_t thread;
	unsigned int seed;
	uint64_t until_ns;
	uint64_t ops;
};

/* Runs `work` on each thread for a time, and gives the operations done and their rate. */
static inline uint64_t run_workers(void *(*work)(void *), int threads, int milliseconds, double *ops_per_s)
{
	static struct worker workers[MAX_THREADS];
	uint64_t start = now_ns(), ops = 0;

	require(threads > 0 && threads <= MAX_THREADS, "the number of threads");
	for (int i = 0; i < threads; i++) {
		workers[i] = (struct worker){.seed = start + i * 7919,
					     .until_ns = start + milliseconds * 1000000ull};
		require(!pthread_create(&workers[i].thread, NULL, work, &workers[i]), "pthread_create");
	}
	for (int i = 0; i < threads; i++) {
		pthread_join(workers[i].thread, NULL);
		ops += workers[i].ops;
	}
	*ops_per_s = ops * 1e9 / (now_ns() - start);
	return ops;
}
