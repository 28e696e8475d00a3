// SPDX-License-Identifier: MIT OR Apache-2.0
// One lock with thousands of waits a second, beside many that are each waited for once.
#include "known.h"

#include <sched.h>
#include <sys/syscall.h>

static pthread_mutex_t busy_lock, quiet_locks[512];
static bool finished;

static void *keep_busy(void *unused)
{
	while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) {
		pthread_mutex_lock(&busy_lock);
		sleep_for(20 * US);
		pthread_mutex_unlock(&busy_lock);
		sleep_for(20 * US);
	}
	return unused;
}

static pid_t visitor;

static void *visit(void *lock)
{
	__atomic_store_n(&visitor, syscall(SYS_gettid), __ATOMIC_RELEASE);
	pthread_mutex_lock(lock);
	pthread_mutex_unlock(lock);
	return NULL;
}

// The file names a thread's system call only while the thread is off the CPU.
static bool visitor_sleeps_on(const pthread_mutex_t *lock)
{
	char path[64];
	void *word = NULL;
	FILE *call;

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall",
		 __atomic_load_n(&visitor, __ATOMIC_ACQUIRE));
	call = fopen(path, "r");
	if (!call)
		return false;
	if (fscanf(call, "%*d %p", &word) != 1)
		word = NULL;
	fclose(call);
	return word == lock;
}

int main(void)
{
	pthread_t busy[4];
	cpu_set_t one;

	// A profiler that keeps its state for each CPU must then tell them apart.
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		abort();
	for (size_t i = 0; i < COUNT(busy); i++)
		busy[i] = start_thread(keep_busy, NULL);
	for (size_t i = 0; i < COUNT(quiet_locks); i++) {
		pthread_t thread;

		pthread_mutex_lock(&quiet_locks[i]);
		thread = start_thread(visit, &quiet_locks[i]);
		do
			sleep_for(3 * MS);
		while (!visitor_sleeps_on(&quiet_locks[i]));
		pthread_mutex_unlock(&quiet_locks[i]);
		pthread_join(thread, NULL);
	}
	__atomic_store_n(&finished, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < COUNT(busy); i++)
		pthread_join(busy[i], NULL);
	printf("{\"quiet_waits\": %zu}\n", COUNT(quiet_locks));
}
