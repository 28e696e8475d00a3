/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the programs of this directory share. Each is a list of scenes: one that must raise a finding,
 * and a near miss that must not. Usage: PROGRAM SCENE [--threads N] [--shards N] [--ms N]
 */
#ifndef SCENE_H
#define SCENE_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own frame and name. */
#define NAMED static __attribute__((noinline, noipa))
#define MAX_THREADS 64

struct scene {
	const char *name;
	/* One operation of one thread; it is called over and over. */
	void (*step)(int thread);
	int threads;
	/* The scene runs on this many CPUs, so that it is the same on every machine. */
	int cpus;
};

static int shards = 1;
static atomic_bool stopping;
static atomic_ullong operations;
static const struct scene *playing;

static inline uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ull + now.tv_nsec;
}

/* Counts work and not time, so that a preempted thread still has all of it to do. */
static inline __attribute__((always_inline)) void compute_us(unsigned us)
{
	uint64_t state = us;
	/* A chain of a multiplication and an addition takes a little over a nanosecond. */
	for (unsigned round = 0; round < us * 800; round++) {
		state = state * 6364136223846793005ull + 1;
		__asm__ volatile("" : "+r"(state));
	}
}

/* Keeps the call before it from becoming a jump, which would drop the caller's frame. */
static inline void keep_frame(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline unsigned random_below(unsigned limit)
{
	static __thread unsigned seed;
	if (!seed)
		seed = gettid();
	return (rand_r(&seed) >> 8) % limit;
}

static void use_cpus(int wanted)
{
	cpu_set_t cpus;
	sched_getaffinity(0, sizeof cpus, &cpus);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && wanted-- <= 0)
			CPU_CLR(cpu, &cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);
}

static void *perform(void *thread)
{
	unsigned long long steps = 0;
	for (; !stopping; steps++)
		playing->step((intptr_t)thread);
	operations += steps;
	return NULL;
}

/* `scenes` ends with an empty one. `set_up` may be null. */
static int play(const struct scene *scenes, void (*set_up)(void), int argc, char **argv)
{
	for (playing = scenes; playing->name && (argc < 2 || strcmp(playing->name, argv[1]));)
		playing++;
	int threads = playing->threads, ms = 600;
	for (int at = 2; at + 1 < argc; at += 2) {
		int *option = !strcmp(argv[at], "--threads")  ? &threads
			      : !strcmp(argv[at], "--shards") ? &shards
							      : &ms;
		*option = atoi(argv[at + 1]);
	}
	if (threads < 1 || threads > MAX_THREADS || shards < 1 || !playing->name) {
		fprintf(stderr, "usage: %s SCENE [--threads N] [--shards N] [--ms N]\nscenes:", argv[0]);
		for (; scenes->name; scenes++)
			fprintf(stderr, " %s", scenes->name);
		fputc('\n', stderr);
		return 2;
	}
	use_cpus(playing->cpus);
	if (set_up)
		set_up();

	pthread_t workers[MAX_THREADS];
	uint64_t start = now_ns();
	for (intptr_t thread = 0; thread < threads; thread++)
		if (pthread_create(&workers[thread], NULL, perform, (void *)thread))
			return 1;
	usleep(ms * 1000);
	stopping = 1;
	for (int thread = 0; thread < threads; thread++)
		pthread_join(workers[thread], NULL);
	printf("{\"threads\": %d, \"ops_per_s\": %.0f}\n", threads, operations * 1e9 / (now_ns() - start));
	return 0;
}

#endif
