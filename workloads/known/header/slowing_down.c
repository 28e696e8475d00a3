// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * BUSY_THREADS take a mutex with the probe header as fast as they can. Then two threads hold it for
 * milliseconds, and time that part.
 *
 *	slowing_down BUSY_THREADS
 */
#include "../user/known.h"
#include "lockscope.h"

#define BUSY_NS (1000 * MS)
#define CALM_NS (4000 * MS)

static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
static struct lockscope_lock probe = LOCKSCOPE_LOCK(&ledger_class, 0);
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t busy_threads, started_at, calm_wait_ns, calm_hold_ns;

static NAMED void post_entry(void)
{
	struct lockscope_hold held;

	LOCKSCOPE_ACQUIRE(&probe, &held, LOCKSCOPE_EXCLUSIVE, pthread_mutex_trylock(&mutex) == 0,
			  pthread_mutex_lock(&mutex));
	compute_for(200);
	LOCKSCOPE_RELEASE(&probe, &held, &mutex, pthread_mutex_unlock(&mutex));
}

static NAMED void audit(void)
{
	uint64_t asked_at = now(), acquired_at;
	struct lockscope_hold held;

	LOCKSCOPE_ACQUIRE(&probe, &held, LOCKSCOPE_EXCLUSIVE, pthread_mutex_trylock(&mutex) == 0,
			  pthread_mutex_lock(&mutex));
	acquired_at = now();
	compute_for(4 * MS);
	calm_wait_ns += acquired_at - asked_at;
	calm_hold_ns += now() - acquired_at;
	LOCKSCOPE_RELEASE(&probe, &held, &mutex, pthread_mutex_unlock(&mutex));
}

static void *work(void *number)
{
	while (now() - started_at < BUSY_NS) {
		if ((uintptr_t)number < busy_threads)
			post_entry();
	}
	while (now() - started_at < BUSY_NS + CALM_NS) {
		audit();
		compute_for(MS);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: slowing_down BUSY_THREADS\n");
		return 2;
	}
	busy_threads = strtoull(argv[1], NULL, 10);
	started_at = now();
	run_threads(2, work);
	printf("{\"wait_ns\": %" PRIu64 ", \"hold_ns\": %" PRIu64 "}\n", calm_wait_ns, calm_hold_ns);
	return 0;
}
