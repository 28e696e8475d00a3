// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Targets that are hard to follow. Each wait is certain: the holder lets go only when it sees the waiter
 * asleep, so the program knows exactly how many there were.
 *
 *	churn forks N     N short-lived processes; every hundredth waits once
 *	churn threads N   N threads at once, each waiting once
 *	churn exec N      one wait, then the same again in a new image, N times
 *	churn linger N    as threads, and then half a second of life
 *	churn reuse N     N waits for a mutex on the heap, then 2N for another one at the same address
 *	churn storm 0     two threads fight over a mutex until standard input closes
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LINGER_US 500000

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *lock = &gate;
static volatile long passed;
static atomic_bool stop;

#define PASS(name)                                                                                           \
	static __attribute__((noinline)) void name(void)                                                     \
	{                                                                                                    \
		pthread_mutex_lock(lock);                                                                    \
		passed++;                                                                                    \
		pthread_mutex_unlock(lock);                                                                  \
		__asm__ volatile("# " #name);                                                                \
	}

PASS(pass_gate)
PASS(pass_successor)

static void (*pass)(void) = pass_gate;

/* $SECRET lies on the stack while the thread waits, where a profiler's copy of that stack includes it. */
static void *waiter(void *tid)
{
	char secret[64];

	snprintf(secret, sizeof(secret), "%s", getenv("SECRET") ?: "");
	*(atomic_int *)tid = gettid();
	pass();
	__asm__ volatile("" : : "r"(secret) : "memory");
	return NULL;
}

static int is_asleep_at_gate(int tid)
{
	unsigned long address = 0;
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", tid);
	file = fopen(path, "r");
	if (!file)
		return 0;
	if (fscanf(file, "%*d %lx", &address) != 1)
		address = 0;
	fclose(file);
	return address == (unsigned long)lock;
}

static void make_threads_wait(int count)
{
	pthread_t *threads = calloc(count, sizeof(*threads));
	atomic_int *tids = calloc(count, sizeof(*tids));
	pthread_attr_t small_stack;

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 1 << 17);
	pthread_mutex_lock(lock);
	for (int i = 0; i < count; i++) {
		if (pthread_create(&threads[i], &small_stack, waiter, &tids[i]))
			abort();
	}
	for (int i = 0; i < count; i++) {
		while (!tids[i] || !is_asleep_at_gate(tids[i]))
			sched_yield();
	}
	pthread_mutex_unlock(lock);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	free(tids);
}

static void reuse_an_address(int count)
{
	lock = malloc(sizeof(*lock));
	pthread_mutex_init(lock, NULL);
	make_threads_wait(count);
	pthread_mutex_destroy(lock);
	pthread_mutex_init(lock, NULL);
	pass = pass_successor;
	make_threads_wait(2 * count);
	usleep(LINGER_US);
}

static void *fight(void *unused)
{
	while (!stop)
		pass_gate();
	return unused;
}

static void storm(void)
{
	pthread_t threads[2];

	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, fight, NULL);
	puts("running");
	fflush(stdout);
	while (getchar() != EOF)
		;
	stop = 1;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
	const char *mode = argc == 3 ? argv[1] : "";
	int count = argc == 3 ? atoi(argv[2]) : 0;
	char left[16];

	if (strcmp(mode, "forks") == 0) {
		for (int i = 0; i < count; i++) {
			if (fork() == 0) {
				if (i % 100 == 0)
					make_threads_wait(1);
				_exit(0);
			}
			wait(NULL);
		}
	} else if (strcmp(mode, "threads") == 0) {
		make_threads_wait(count);
	} else if (strcmp(mode, "linger") == 0) {
		make_threads_wait(count);
		usleep(LINGER_US);
	} else if (strcmp(mode, "reuse") == 0) {
		reuse_an_address(count);
	} else if (strcmp(mode, "exec") == 0) {
		make_threads_wait(1);
		snprintf(left, sizeof(left), "%d", count - 1);
		if (count > 1)
			return execl("/proc/self/exe", argv[0], mode, left, NULL);
	} else if (strcmp(mode, "storm") == 0) {
		storm();
	} else {
		fprintf(stderr, "usage: churn forks|threads|linger|reuse|exec|storm N\n");
		return 2;
	}
	return 0;
}
