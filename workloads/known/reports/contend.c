// SPDX-License-Identifier: MIT OR Apache-2.0
// Usage: contend MILLISECONDS [THREAD_NAME]
// Three threads take turns at one static mutex, and time their own waits.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define THREADS 3

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t waited_ns;
static uint64_t end_ns;

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

__attribute__((noinline)) void post_entry(void)
{
	uint64_t asked_ns = now_ns();

	pthread_mutex_lock(&ledger_lock);
	waited_ns += now_ns() - asked_ns;
	usleep(3000);
	pthread_mutex_unlock(&ledger_lock);
	usleep(500);
}

static void *work(void *name)
{
	prctl(PR_SET_NAME, name);
	while (now_ns() < end_ns)
		post_entry();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	if (argc < 2)
		return 2;
	end_ns = now_ns() + strtoull(argv[1], NULL, 10) * 1000000;
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, argc > 2 ? argv[2] : "clerk");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	printf("{\"wait_ns\": %llu}\n", (unsigned long long)waited_ns);
	return 0;
}
