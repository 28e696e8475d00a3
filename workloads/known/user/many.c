// SPDX-License-Identifier: MIT OR Apache-2.0
// Waits on very many locks, or from very many stacks. In each pair of threads a follower waits for
// every lock of a leader, who takes the next before letting go of the last.
#include "known.h"

#define PAIRS 50
#define DEPTH 15

static pthread_mutex_t *locks;
static size_t steps, locks_per_pair, stacks;
static uint64_t wait_ns;
static pthread_barrier_t start_line;

static NAMED void follow(pthread_mutex_t *lock)
{
	uint64_t start = now();

	pthread_mutex_lock(lock);
	__atomic_fetch_add(&wait_ns, now() - start, __ATOMIC_RELAXED);
	pthread_mutex_unlock(lock);
}

static void turn_left(pthread_mutex_t *lock, size_t path);
static void turn_right(pthread_mutex_t *lock, size_t path);

// The bits of `path` below its highest one spell out a stack.
#define TURN(name)                                                                                           \
	static NAMED void name(pthread_mutex_t *lock, size_t path)                                           \
	{                                                                                                    \
		if (path == 1)                                                                               \
			follow(lock);                                                                        \
		else                                                                                         \
			(path & 1 ? turn_left : turn_right)(lock, path >> 1);                                \
		__asm__ volatile("# " #name);                                                                \
	}

TURN(turn_left)
TURN(turn_right)

static void *run(void *number)
{
	size_t pair = (size_t)number / 2;
	bool leads = (size_t)number % 2;
	pthread_mutex_t *own = &locks[pair * locks_per_pair];

	if (leads)
		pthread_mutex_lock(&own[0]);
	pthread_barrier_wait(&start_line);
	for (size_t step = 0; step < steps; step++) {
		if (!leads) {
			turn_left(&own[step % locks_per_pair], 1 << DEPTH | (pair * steps + step) % stacks);
			continue;
		}
		sleep_for(2 * MS);
		if (step + 1 < steps)
			pthread_mutex_lock(&own[(step + 1) % locks_per_pair]);
		pthread_mutex_unlock(&own[step % locks_per_pair]);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3 || atol(argv[1]) < 2 * PAIRS || atol(argv[2]) < 1) {
		fputs("usage: many LOCKS STACKS\n", stderr);
		return 2;
	}
	locks_per_pair = atol(argv[1]) / PAIRS;
	stacks = atol(argv[2]);
	steps = locks_per_pair > stacks / PAIRS ? locks_per_pair : stacks / PAIRS;
	locks = calloc(PAIRS * locks_per_pair, sizeof(*locks));
	pthread_barrier_init(&start_line, NULL, 2 * PAIRS);
	run_threads(2 * PAIRS, run);
	printf("{\"count\": %zu, \"wait_ns\": %" PRIu64 "}\n", PAIRS * steps, wait_ns);
}
