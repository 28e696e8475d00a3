// SPDX-License-Identifier: MIT OR GPL-2.0-only
#define _GNU_SOURCE
#include "arc_port.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lock.h"

#define NS_PER_MS 1000000
#define NS_PER_S 1000000000

void arc_queue_init(arc_queue *queue)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&queue->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	pthread_mutex_init(&queue->mutex, NULL);
}

/* Passing through the mutex puts the wake-up after any waiter's test of its condition. */
void arc_wake_all(arc_queue *queue)
{
	pthread_mutex_lock(&queue->mutex);
	pthread_mutex_unlock(&queue->mutex);
	pthread_cond_broadcast(&queue->changed);
}

struct timespec arc_deadline(u32 milliseconds)
{
	u64 at = arc_precise_ns() + (u64)milliseconds * NS_PER_MS;

	return (struct timespec){.tv_sec = at / NS_PER_S, .tv_nsec = at % NS_PER_S};
}

static void *thread_main(void *argument)
{
	arc_thread *thread = argument;

	thread->run(thread->argument);
	return NULL;
}

bool arc_thread_start(arc_thread *thread, void (*run)(void *), void *argument, const char *name)
{
	sigset_t all, before;
	bool started;

	thread->run = run;
	thread->argument = argument;
	/* Signals are for the program's own threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	started = pthread_create(&thread->id, NULL, thread_main, thread) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (started)
		pthread_setname_np(thread->id, name);
	return started;
}

void arc_thread_join(arc_thread *thread)
{
	pthread_join(thread->id, NULL);
}

u32 arc_cpus(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		return CPU_COUNT(&allowed);
	return sysconf(_SC_NPROCESSORS_ONLN);
}

u32 arc_counter_slot(void)
{
	static arc_atomic threads;
	static _Thread_local u32 slot;

	if (!slot)
		slot = arc_atomic_add(&threads, 1);
	return slot;
}

void *arc_alloc(size_t size)
{
	return calloc(1, size);
}

void *arc_alloc_aligned(size_t size)
{
	void *memory;

	return posix_memalign(&memory, ARC_CACHE_LINE, size) ? NULL : memset(memory, 0, size);
}

void arc_free(void *memory)
{
	free(memory);
}

static u64 read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (u64)now.tv_sec * NS_PER_S + now.tv_nsec;
}

u64 arc_coarse_ms(void)
{
	return read_clock(CLOCK_MONOTONIC_COARSE) / NS_PER_MS;
}

u64 arc_precise_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}
