// SPDX-License-Identifier: MIT OR Apache-2.0
// Threads wait for two heap locks in turn, in one frame. A stack that is read a moment late shows the other
// call.
#include "known.h"

#define WORKERS 24

static NAMED void *work(void *shared)
{
	pthread_mutex_t *locks = shared;

	for (;;) {
		pthread_mutex_lock(&locks[0]);
		sleep_for(20 * US);
		pthread_mutex_unlock(&locks[0]);
		pthread_mutex_lock(&locks[1]);
		sleep_for(20 * US);
		pthread_mutex_unlock(&locks[1]);
	}
	return NULL;
}

int main(void)
{
	pthread_mutex_t *locks = calloc(2, sizeof(*locks));

	for (int i = 1; i < WORKERS; i++)
		start_thread(work, locks);
	work(locks);
}
