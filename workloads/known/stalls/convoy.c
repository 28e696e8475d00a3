// SPDX-License-Identifier: MIT OR Apache-2.0
// Long waits without a long hold: many threads queue for one lock. It prints the longest time between two
// releases.
#include "../user/known.h"

#define THREADS 300

static pthread_mutex_t turnstile = PTHREAD_MUTEX_INITIALIZER;
static uint64_t end, released_at, longest_gap_ns;

NAMED static void *pass(void *unused)
{
	while (now() < end) {
		pthread_mutex_lock(&turnstile);
		compute_for(100 * US);
		uint64_t at = now();

		if (released_at && at - released_at > longest_gap_ns)
			longest_gap_ns = at - released_at;
		released_at = at;
		pthread_mutex_unlock(&turnstile);
		// Or it would take the lock again ahead of the queue.
		sleep_for(5 * MS);
	}
	return unused;
}

int main(void)
{
	end = now() + 2500 * MS;
	run_threads(THREADS, pass);
	printf("{\"longest_gap_ns\": %" PRIu64 "}\n", longest_gap_ns);
}
