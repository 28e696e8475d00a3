// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Two threads take two mutexes with the probe header for two seconds, and hold each for about 100 ns. Of 32
 * turns, post_entry has 25 and audit 6, both on the ledger, and append has 1, on the journal.
 */
#include "../user/known.h"
#include "lockscope.h"

#define RUN_NS (2000 * MS)
#define HOLD_NS 50

static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
static struct lockscope_class journal_class = LOCKSCOPE_CLASS("journal", LOCKSCOPE_MUTEX, 1);
static struct probed {
	pthread_mutex_t mutex;
	struct lockscope_lock probe;
} __attribute__((aligned(64))) ledger, journal;

static inline __attribute__((always_inline)) void use(struct probed *lock)
{
	struct lockscope_hold held;

	LOCKSCOPE_ACQUIRE(&lock->probe, &held, LOCKSCOPE_EXCLUSIVE, pthread_mutex_trylock(&lock->mutex) == 0,
			  pthread_mutex_lock(&lock->mutex));
	compute_for(HOLD_NS);
	LOCKSCOPE_RELEASE(&lock->probe, &held, &lock->mutex, pthread_mutex_unlock(&lock->mutex));
}

static NAMED void post_entry(void)
{
	use(&ledger);
}

static NAMED void audit(void)
{
	use(&ledger);
}

static NAMED void append(void)
{
	use(&journal);
}

static void *work(void *number)
{
	unsigned seed = (uintptr_t)number;

	for (uint64_t end = now() + RUN_NS; now() < end;) {
		int turn = rand_r(&seed) % 32;

		if (turn < 25)
			post_entry();
		else if (turn < 31)
			audit();
		else
			append();
	}
	return NULL;
}

int main(void)
{
	lockscope_lock_init(&ledger.probe, &ledger_class, 0);
	lockscope_lock_init(&journal.probe, &journal_class, 0);
	run_threads(2, work);
	return 0;
}
