// SPDX-License-Identifier: MIT OR Apache-2.0
// Clocks, threads and sorting for the programs that know their own answers.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define US UINT64_C(1000)
#define MS (1000 * US)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

// A function that the tests expect to see by name.
#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa))
#endif

static inline uint64_t read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline uint64_t now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

static inline void compute_for(uint64_t ns)
{
	for (uint64_t end = now() + ns; now() < end;)
		;
}

static inline void sleep_for(uint64_t ns)
{
	struct timespec left = {(time_t)(ns / (1000 * MS)), (long)(ns % (1000 * MS))};

	while (nanosleep(&left, &left))
		;
}

// How often this thread has gone to sleep.
static inline long sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, body, argument))
		abort();
	return thread;
}

// Runs `count` threads to their end. Each gets its number.
static inline void run_threads(size_t count, void *(*body)(void *))
{
	pthread_t *threads = (pthread_t *)calloc(count, sizeof(*threads));

	for (size_t i = 0; i < count; i++)
		threads[i] = start_thread(body, (void *)i);
	for (size_t i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	free(threads);
}

static inline int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts the values.
static inline double median(double *values, size_t count)
{
	qsort(values, count, sizeof(values[0]), ascending);
	return values[count / 2];
}

// A thread that blocks once, in a function that has its name.
struct waiter {
	const char *name;
	void (*wait)(void);
	pthread_t thread;
	uint64_t waited_ns;
	long sleeps;
};

// clang-format off
#define ROW(function) {#function, function, 0, 0, 0}
// clang-format on

static inline void *run_waiter(void *argument)
{
	struct waiter *waiter = (struct waiter *)argument;

	pthread_setname_np(pthread_self(), waiter->name);
	long earlier_sleeps = sleeps();
	uint64_t start = now();
	waiter->wait();
	waiter->waited_ns = now() - start;
	waiter->sleeps = sleeps() - earlier_sleeps;
	return NULL;
}

static inline void print_waiters(const struct waiter *waiters, size_t count)
{
	for (size_t i = 0; i < count; i++)
		printf("%c\"%s\": {\"ns\": %" PRIu64 ", \"sleeps\": %ld}", i ? ',' : '{', waiters[i].name,
		       waiters[i].waited_ns, waiters[i].sleeps);
	puts("}");
}

// With any argument, until standard input ends, so that a test can look at the blocked threads.
static inline void keep_them_waiting(int argc)
{
	char byte;

	if (argc < 2)
		sleep_for(200 * MS);
	else
		while (read(STDIN_FILENO, &byte, 1) > 0)
			;
}
