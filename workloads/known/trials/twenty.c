// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Threads take one of 20 mutexes at random, and hold it for 50 us; lock_13 may be held for longer.
 * Doubling that one hold costs 5% of the throughput, so only the lock's own figures show it.
 *
 * Usage: twenty THREADS MILLISECONDS HOLD_US_OF_LOCK_13 [LOCKS_IN_USE]
 */
#include "common.h"

/* clang-format off */
#define EACH_LOCK(X) \
	X(00) X(01) X(02) X(03) X(04) X(05) X(06) X(07) X(08) X(09) \
	X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19)
/* clang-format on */
#define DEFINE(n) static pthread_mutex_t lock_##n = PTHREAD_MUTEX_INITIALIZER;
#define ADDRESS(n) &lock_##n,

EACH_LOCK(DEFINE)
static pthread_mutex_t *const locks[] = {EACH_LOCK(ADDRESS)};
static uint64_t odd_hold_ns;
static int in_use;

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (; now_ns() < worker->until_ns; worker->ops++) {
		pthread_mutex_t *lock = locks[rand_r(&worker->seed) % in_use];

		pthread_mutex_lock(lock);
		uint64_t end = now_ns() + (lock == &lock_13 ? odd_hold_ns : 50000);
		while (now_ns() < end)
			;
		pthread_mutex_unlock(lock);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	double rate;

	in_use = argc > 4 ? atoi(argv[4]) : 20;
	require(argc >= 4 && in_use >= 1 && in_use <= 20,
		"usage: twenty THREADS MILLISECONDS HOLD_US_OF_LOCK_13 [LOCKS_IN_USE]");
	odd_hold_ns = atoi(argv[3]) * 1000ull;
	unsigned long ops = run_workers(work, atoi(argv[1]), atoi(argv[2]), &rate);
	printf("{\"ops\": %lu, \"ops_per_s\": %.0f}\n", ops, rate);
}
