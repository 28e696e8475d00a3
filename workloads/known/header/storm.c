// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A mutex with the probe header that is waited for some hundred thousand times a second, for three seconds.
 * A waiter spins for SPIN_NS before it blocks, and STALLS of the holds last STALL_NS longer. The program
 * times every wait itself, and every hold unless HOLD_NS is 0.
 *
 *	storm THREADS SPIN_NS HOLD_NS PAUSE_NS STALLS STALL_NS
 */
#include "../user/known.h"
#include "lockscope.h"

#include <stdbool.h>

#define RUN_NS (3000 * MS)

static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 2);
static struct {
	pthread_mutex_t mutex;
	struct lockscope_lock probe;
} __attribute__((aligned(64))) ledger = {PTHREAD_MUTEX_INITIALIZER, LOCKSCOPE_LOCK(&ledger_class, 1)};
static uint64_t spin_ns, hold_ns, pause_ns, all_stalls, stall_ns, started_at, clock_read_ns;

/* Each thread has its own, because shared ones would add cache misses to what is timed. */
static __thread struct tally {
	uint64_t acquisitions, waits, wait_ns, stalled_waits, stalls, hold_ns;
} own;
static struct tally sum;

static bool try_lock(bool *has_tried)
{
	*has_tried = true;
	return pthread_mutex_trylock(&ledger.mutex) == 0;
}

/* Gives when the wait ended, or 0 if there was none. With no tracer, the header does not try first. */
static uint64_t spin_then_lock(uint64_t asked_at, bool has_tried)
{
	if (!has_tried && try_lock(&has_tried))
		return 0;
	while (spin_ns && now() < asked_at + spin_ns) {
		if (try_lock(&has_tried))
			return now();
	}
	pthread_mutex_lock(&ledger.mutex);
	return now();
}

static void count_wait(uint64_t ns)
{
	own.waits++;
	own.wait_ns += ns;
	own.stalled_waits += ns > stall_ns / 2;
}

static void hold_for(uint64_t ns)
{
	uint64_t start = now(), end;

	do
		end = now();
	while (end < start + ns);
	/* Half of the first read and half of the last lie outside the two, but under the lock. */
	own.hold_ns += end - start + clock_read_ns;
}

static uint64_t time_a_clock_read(void)
{
	double read_ns[101];

	for (size_t round = 0; round < COUNT(read_ns); round++) {
		uint64_t start = now();

		for (int read = 1; read < 100; read++)
			now();
		read_ns[round] = (now() - start) / 100.0;
	}
	return median(read_ns, COUNT(read_ns)) + 0.5;
}

/* Gives how long the run has lasted. */
static NAMED uint64_t post_entry(uint64_t stalls)
{
	uint64_t asked_at = now(), acquired_at = 0;
	struct lockscope_hold held;
	bool has_tried = false;

	LOCKSCOPE_ACQUIRE(&ledger.probe, &held, LOCKSCOPE_EXCLUSIVE, try_lock(&has_tried),
			  acquired_at = spin_then_lock(asked_at, has_tried));
	own.acquisitions++;
	if (acquired_at)
		count_wait(acquired_at - asked_at);
	if (hold_ns)
		hold_for(hold_ns);
	if (own.stalls < stalls && asked_at - started_at > (own.stalls + 1) * RUN_NS / (stalls + 1)) {
		own.stalls++;
		hold_for(stall_ns);
	}
	LOCKSCOPE_RELEASE(&ledger.probe, &held, &ledger.mutex, pthread_mutex_unlock(&ledger.mutex));
	return asked_at - started_at;
}

static void *work(void *number)
{
	while (post_entry(number ? 0 : all_stalls) < RUN_NS)
		compute_for(pause_ns);
	__atomic_add_fetch(&sum.acquisitions, own.acquisitions, __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum.waits, own.waits, __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum.wait_ns, own.wait_ns, __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum.hold_ns, own.hold_ns, __ATOMIC_RELAXED);
	__atomic_add_fetch(&sum.stalled_waits, own.stalled_waits, __ATOMIC_RELAXED);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 7) {
		fprintf(stderr, "usage: storm THREADS SPIN_NS HOLD_NS PAUSE_NS STALLS STALL_NS\n");
		return 2;
	}
	spin_ns = strtoull(argv[2], NULL, 10);
	hold_ns = strtoull(argv[3], NULL, 10);
	pause_ns = strtoull(argv[4], NULL, 10);
	all_stalls = strtoull(argv[5], NULL, 10);
	stall_ns = strtoull(argv[6], NULL, 10);
	clock_read_ns = time_a_clock_read();
	started_at = now();
	run_threads(strtoull(argv[1], NULL, 10), work);
	printf("{\"holds\": %" PRIu64 ", \"hold_ns\": %" PRIu64 ", \"waits\": %" PRIu64
	       ", \"wait_ns\": %" PRIu64 ", \"stalled_waits\": %" PRIu64 "}\n",
	       sum.acquisitions, sum.hold_ns, sum.waits, sum.wait_ns, sum.stalled_waits);
	return 0;
}
