// SPDX-License-Identifier: MIT OR Apache-2.0
// More waits than a budget can pay for, beside a quiet lock and one stall. It times them all.
#include "known.h"

#include <sched.h>
#include <stdatomic.h>

#define WORKERS 6
#define STALL_NS (200 * MS)

static pthread_mutex_t busy_lock, quiet_lock;
static uint64_t deadline;
static _Atomic uint64_t busy_waited_ns, quiet_waited_ns;
static uint64_t slow_held_ns, quick_held_ns, stall_ns;
static long quiet_sleeps;

static inline __attribute__((always_inline)) uint64_t take(pthread_mutex_t *lock, _Atomic uint64_t *waited_ns)
{
	if (pthread_mutex_trylock(lock)) {
		uint64_t start = now();

		pthread_mutex_lock(lock);
		*waited_ns += now() - start;
	}
	return now();
}

static NAMED void hold_briefly(void)
{
	uint64_t start = take(&busy_lock, &busy_waited_ns);

	// The others get a turn, so they find it taken on any number of CPUs.
	sched_yield();
	compute_for(10 * US);
	quick_held_ns += now() - start;
	pthread_mutex_unlock(&busy_lock);
	compute_for(10 * US);
}

static NAMED void hold_slowly(void)
{
	uint64_t start = take(&busy_lock, &busy_waited_ns);

	compute_for(600 * US);
	slow_held_ns += now() - start;
	pthread_mutex_unlock(&busy_lock);
	compute_for(10 * US);
}

static NAMED void stall(void)
{
	uint64_t start = take(&busy_lock, &busy_waited_ns);

	sleep_for(STALL_NS);
	stall_ns = now() - start;
	pthread_mutex_unlock(&busy_lock);
	compute_for(10 * US);
}

static void *work(void *unused)
{
	for (unsigned round = 1; now() < deadline; round++)
		round % 20 ? hold_briefly() : hold_slowly();
	return unused;
}

static NAMED void *wait_quietly(void *unused)
{
	long earlier = sleeps();

	take(&quiet_lock, &quiet_waited_ns);
	quiet_sleeps += sleeps() - earlier;
	pthread_mutex_unlock(&quiet_lock);
	return unused;
}

static NAMED void *hold_quietly(void *unused)
{
	while (now() < deadline) {
		pthread_mutex_lock(&quiet_lock);
		pthread_t waiter = start_thread(wait_quietly, NULL);
		sleep_for(20 * MS);
		pthread_mutex_unlock(&quiet_lock);
		pthread_join(waiter, NULL);
		sleep_for(300 * MS);
	}
	return unused;
}

static void *stall_after(void *ns)
{
	if (ns) {
		sleep_for((uint64_t)ns);
		stall();
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: busy MILLISECONDS [MILLISECONDS_BEFORE_STALL]\n", stderr);
		return 2;
	}
	deadline = now() + atol(argv[1]) * MS;
	pthread_t quiet = start_thread(hold_quietly, NULL);
	pthread_t staller = start_thread(stall_after, (void *)(argc > 2 ? atol(argv[2]) * MS : 0));

	run_threads(WORKERS, work);
	pthread_join(quiet, NULL);
	pthread_join(staller, NULL);
	printf("{\"busy_ns\": %" PRIu64 ", \"quiet_ns\": %" PRIu64
	       ", \"quiet_sleeps\": %ld, \"stall_ns\": %" PRIu64 ", \"slow_share\": %.3f}\n",
	       busy_waited_ns, quiet_waited_ns, quiet_sleeps, stall_ns,
	       (double)slow_held_ns / (slow_held_ns + quick_held_ns));
}
