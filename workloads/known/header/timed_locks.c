// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Locks that carry the probe header, and that the program also times with clock reads of its own.
 *
 *	timed_locks mutex|spin|rwlock|split|trylock THREADS HOLD_NS PAUSE_NS ROUNDS
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lockscope.h"

#include <time.h>

#define MAX_THREADS 64
#define OWN_FRAME __attribute__((noinline))

struct tally {
	uint64_t waits, wait_ns, holds, hold_ns, failures;
} __attribute__((aligned(64)));

static struct lockscope_class mutex_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
static struct lockscope_class spin_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_SPINLOCK, 1);
static struct lockscope_class rwlock_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_RWLOCK, 1);
static struct lockscope_lock probe;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;
static uint64_t hold_ns, pause_ns, rounds;
static struct tally tallies[MAX_THREADS];
static void (*round_of_work)(struct tally *);

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void compute(uint64_t ns)
{
	for (uint64_t end = now() + ns; now() < end;)
		;
}

/* The blocking call runs only after a failed trylock, so timing it gives the program's own waits. */
#define TIMED(tally, lock)                                                                                   \
	do {                                                                                                 \
		uint64_t asked_at = now();                                                                   \
		lock;                                                                                        \
		(tally)->wait_ns += now() - asked_at;                                                        \
		(tally)->waits++;                                                                            \
	} while (0)

static void hold(struct tally *tally)
{
	uint64_t start = now();

	compute(hold_ns);
	tally->hold_ns += now() - start;
	tally->holds++;
}

static OWN_FRAME void post_entry(struct tally *tally)
{
	struct lockscope_hold held;

	LOCKSCOPE_ACQUIRE(&probe, &held, LOCKSCOPE_EXCLUSIVE, pthread_mutex_trylock(&mutex) == 0,
			  TIMED(tally, pthread_mutex_lock(&mutex)));
	hold(tally);
	LOCKSCOPE_RELEASE(&probe, &held, &mutex, pthread_mutex_unlock(&mutex));
}

static OWN_FRAME void post_spinning(struct tally *tally)
{
	struct lockscope_hold held;

	LOCKSCOPE_ACQUIRE(&probe, &held, LOCKSCOPE_EXCLUSIVE, pthread_spin_trylock(&spinlock) == 0,
			  TIMED(tally, pthread_spin_lock(&spinlock)));
	hold(tally);
	LOCKSCOPE_RELEASE(&probe, &held, &spinlock, pthread_spin_unlock(&spinlock));
}

static OWN_FRAME void read_or_write(struct tally *tally)
{
	struct lockscope_hold held;

	if (tally->holds % 2)
		LOCKSCOPE_ACQUIRE(&probe, &held, LOCKSCOPE_READ, pthread_rwlock_tryrdlock(&rwlock) == 0,
				  TIMED(tally, pthread_rwlock_rdlock(&rwlock)));
	else
		LOCKSCOPE_ACQUIRE(&probe, &held, LOCKSCOPE_WRITE, pthread_rwlock_trywrlock(&rwlock) == 0,
				  TIMED(tally, pthread_rwlock_wrlock(&rwlock)));
	hold(tally);
	LOCKSCOPE_RELEASE(&probe, &held, &rwlock, pthread_rwlock_unlock(&rwlock));
}

static OWN_FRAME void begin_transaction(struct tally *tally, struct lockscope_hold *held)
{
	LOCKSCOPE_ACQUIRE(&probe, held, LOCKSCOPE_EXCLUSIVE, pthread_mutex_trylock(&mutex) == 0,
			  TIMED(tally, pthread_mutex_lock(&mutex)));
}

static OWN_FRAME void commit_transaction(struct lockscope_hold *held)
{
	LOCKSCOPE_RELEASE(&probe, held, &mutex, pthread_mutex_unlock(&mutex));
}

static void transact(struct tally *tally)
{
	struct lockscope_hold held;

	begin_transaction(tally, &held);
	hold(tally);
	commit_transaction(&held);
}

static OWN_FRAME void post_if_free(struct tally *tally)
{
	struct lockscope_hold held;

	if (!LOCKSCOPE_TRY_ACQUIRE(&probe, &held, LOCKSCOPE_EXCLUSIVE, &mutex,
				   pthread_mutex_trylock(&mutex) == 0)) {
		tally->failures++;
		return;
	}
	hold(tally);
	LOCKSCOPE_RELEASE(&probe, &held, &mutex, pthread_mutex_unlock(&mutex));
}

static void *work(void *tally)
{
	for (uint64_t round = 0; round < rounds; round++) {
		round_of_work((struct tally *)tally);
		compute(pause_ns);
	}
	return NULL;
}

static const struct {
	const char *name;
	struct lockscope_class *lock_class;
	void (*round_of_work)(struct tally *);
} styles[] = {
	{"mutex", &mutex_class, post_entry},      {"spin", &spin_class, post_spinning},
	{"rwlock", &rwlock_class, read_or_write}, {"split", &mutex_class, transact},
	{"trylock", &mutex_class, post_if_free},
};

int main(int argc, char **argv)
{
	int count = argc == 6 ? atoi(argv[2]) : 0;
	pthread_t threads[MAX_THREADS];
	struct tally sum;

	for (size_t i = 0; count && i < sizeof(styles) / sizeof(styles[0]); i++) {
		if (strcmp(argv[1], styles[i].name) == 0) {
			lockscope_lock_init(&probe, styles[i].lock_class, 0);
			round_of_work = styles[i].round_of_work;
		}
	}
	if (!round_of_work || count < 1 || count > MAX_THREADS) {
		fprintf(stderr, "usage: timed_locks mutex|spin|rwlock|split|trylock THREADS HOLD_NS PAUSE_NS "
				"ROUNDS\n");
		return 2;
	}
	hold_ns = strtoull(argv[3], NULL, 10);
	pause_ns = strtoull(argv[4], NULL, 10);
	rounds = strtoull(argv[5], NULL, 10);
	pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);

	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, &tallies[i]);
	memset(&sum, 0, sizeof(sum));
	for (int i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		sum.waits += tallies[i].waits;
		sum.wait_ns += tallies[i].wait_ns;
		sum.holds += tallies[i].holds;
		sum.hold_ns += tallies[i].hold_ns;
		sum.failures += tallies[i].failures;
	}
	printf("{\"waits\": %lu, \"wait_ns\": %lu, \"holds\": %lu, \"hold_ns\": %lu, \"failures\": %lu}\n",
	       sum.waits, sum.wait_ns, sum.holds, sum.hold_ns, sum.failures);
	return 0;
}
