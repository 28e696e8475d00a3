// SPDX-License-Identifier: MIT OR Apache-2.0
/* Waits for a lock that the kernel builds on a wait queue, flock(2), and times them. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

/* Enough that one preemption outside the sleep, which only this clock sees, is a small share. */
#define ROUNDS 60
#define HOLD_US 30000

static pthread_barrier_t turn;

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ll + now.tv_nsec;
}

static void *hold(void *file)
{
	for (int round = 0; round < ROUNDS; round++) {
		flock(fileno(file), LOCK_EX);
		pthread_barrier_wait(&turn);
		usleep(HOLD_US);
		flock(fileno(file), LOCK_UN);
		pthread_barrier_wait(&turn);
	}
	return NULL;
}

int main(void)
{
	FILE *file = tmpfile();
	long long wait_ns = 0;
	int again, waits = 0;
	pthread_t holder;
	char path[64];

	if (!file)
		err(1, "tmpfile");
	/* A lock belongs to an open file, so the waiter needs one of its own. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	again = open(path, O_RDONLY);
	pthread_barrier_init(&turn, NULL, 2);
	if (again < 0 || pthread_create(&holder, NULL, hold, file))
		err(1, "cannot start");
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&turn);
		if (flock(again, LOCK_EX | LOCK_NB)) {
			wait_ns -= now_ns();
			flock(again, LOCK_EX);
			wait_ns += now_ns();
			waits++;
		}
		flock(again, LOCK_UN);
		pthread_barrier_wait(&turn);
	}
	pthread_join(holder, NULL);
	printf("{\"waits\": %d, \"wait_ns\": %lld}\n", waits, wait_ns);
	return 0;
}
