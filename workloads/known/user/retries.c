// SPDX-License-Identifier: MIT OR Apache-2.0
// Sleeps that follow each other within microseconds: new waits in some scenes, and retries in others.
#include "known.h"

#include <sys/syscall.h>

// musl-gcc does not find the kernel's headers.
#define FUTEX_WAKE_PRIVATE 129
#define FUTEX_REQUEUE_PRIVATE 131
#define ROUNDS 300
#define WAKES_IN_HOLD 6

static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int offered, taken, ready;
static _Atomic long all_sleeps;

static void take_turn(void)
{
	while (offered == taken)
		;
	pthread_mutex_lock(&turn_lock);
	pthread_mutex_unlock(&turn_lock);
	taken++;
}

// Its frame hides its callers from anything but a walk of the stack.
static NAMED void take_turn_from_afar(void)
{
	volatile char padding[2048];

	padding[0] = 0;
	take_turn();
	padding[1] = padding[0];
}

static NAMED void even_turn(void)
{
	take_turn_from_afar();
	ready = 1;
}

static NAMED void odd_turn(void)
{
	take_turn_from_afar();
	ready = 2;
}

static NAMED void *two_callers(void *unused)
{
	while (taken < ROUNDS) {
		even_turn();
		odd_turn();
	}
	all_sleeps = sleeps();
	return unused;
}

static NAMED void *counting(void *unused)
{
	for (volatile int round = 0; round < ROUNDS; round++)
		take_turn();
	all_sleeps = sleeps();
	return unused;
}

// Nothing in its registers or on its stack changes from one wait to the next.
static NAMED void *featureless(void *unused)
{
	while (taken < ROUNDS)
		take_turn_from_afar();
	all_sleeps = sleeps();
	return unused;
}

// The waiter gets the lock after each hold, so each of its sleeps is a wait.
static void take_turns(void *(*waiter)(void *))
{
	pthread_t thread = start_thread(waiter, NULL);

	while (offered < ROUNDS) {
		pthread_mutex_lock(&turn_lock);
		offered++;
		sleep_for(500 * US);
		pthread_mutex_unlock(&turn_lock);
		while (taken < offered)
			;
	}
	pthread_join(thread, NULL);
	printf("{\"waits\": %ld}\n", all_sleeps);
}

static void wait_until_asleep(_Atomic int *tid)
{
	char path[64], state = 0;

	while (state != 'S') {
		sleep_for(500 * US);
		sprintf(path, "/proc/self/task/%d/stat", *tid);
		FILE *stat = fopen(path, "r");

		if (stat && (fscanf(stat, "%*d %*s %c", &state) != 1 || fclose(stat)))
			abort();
	}
}

static NAMED void *wait_once(void *tid)
{
	*(_Atomic int *)tid = syscall(SYS_gettid);
	pthread_mutex_lock(&turn_lock);
	pthread_mutex_unlock(&turn_lock);
	all_sleeps += sleeps();
	return NULL;
}

// Passing over some sleepers is what the kernel does for a waiter of higher priority.
static void wake_one(int *word, long passed_over)
{
	int aside;

	syscall(SYS_futex, word, FUTEX_REQUEUE_PRIVATE, 0, passed_over, &aside);
	syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
	syscall(SYS_futex, &aside, FUTEX_REQUEUE_PRIVATE, 0, passed_over, word);
}

// A wake-up while the lock is held is what a waiter sees of a holder that takes the lock straight back.
static void starve(size_t waiters)
{
	pthread_t threads[3];

	for (int round = 0; round < 20; round++) {
		_Atomic int tids[3] = {};

		pthread_mutex_lock(&turn_lock);
		for (size_t i = 0; i < waiters; i++)
			threads[i] = start_thread(wait_once, (void *)&tids[i]);
		for (int wake = 0; wake < WAKES_IN_HOLD; wake++) {
			for (size_t i = 0; i < waiters; i++)
				wait_until_asleep(&tids[i]);
			// The word is glibc's first, and musl's second.
			for (int word = 0; word < 2; word++)
				wake_one((int *)&turn_lock + word, wake % 2 ? waiters - 1 : 0);
		}
		sleep_for(3 * MS);
		pthread_mutex_unlock(&turn_lock);
		for (size_t i = 0; i < waiters; i++)
			pthread_join(threads[i], NULL);
	}
	printf("{\"waits\": %zu, \"sleeps\": %ld}\n", 20 * waiters, all_sleeps);
}

int main(int argc, char **argv)
{
	const char *scene = argc > 1 ? argv[1] : "";

	if (!strcmp(scene, "starve"))
		starve(argc > 2 ? 3 : 1);
	else
		take_turns(!strcmp(scene, "callers")    ? two_callers
			   : !strcmp(scene, "counting") ? counting
							: featureless);
}
