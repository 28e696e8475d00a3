// SPDX-License-Identifier: MIT OR Apache-2.0
// Threads that churn until a flag is raised, which spares their loops a clock read.
#pragma once

#include "../user/known.h"

#include <stdatomic.h>

#define MAX_THREADS 256

static atomic_bool stop;

static inline void run_storm(int count, void *(*churn)(void *), int milliseconds)
{
	pthread_t threads[MAX_THREADS];

	for (int i = 0; i < count; i++)
		threads[i] = start_thread(churn, NULL);
	sleep_for(milliseconds * MS);
	stop = true;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
