// SPDX-License-Identifier: MIT OR Apache-2.0
// Contends for one mutex in the way that its arguments name, and times its own waits and holds.
#include "known.h"

// Built as C++, it uses a mutex whose waiters each sleep on a word of their own.
#ifdef __cplusplus
#include <absl/synchronization/mutex.h>
static absl::Mutex ledger_lock, journal_lock;
#define TRY_LOCK(mutex) (mutex).TryLock()
#define LOCK(mutex) (mutex).Lock()
#define UNLOCK(mutex) (mutex).Unlock()
#else
static pthread_mutex_t ledger_lock, journal_lock;
#define TRY_LOCK(mutex) !pthread_mutex_trylock(&(mutex))
#define LOCK(mutex) pthread_mutex_lock(&(mutex))
#define UNLOCK(mutex) pthread_mutex_unlock(&(mutex))
#endif

static pthread_mutex_t queue_lock;
static pthread_cond_t queue_ready;
static pthread_spinlock_t counter_spinlock;
static pthread_barrier_t start_line;

// Guarded by the lock that they describe.
static double waits[1 << 20];
static uint64_t wait_count, wait_ns, held_ns, acquired_at, stall_unix_ns;

static uint64_t hold_ns, think_ns, deadline;
static void (*hold_for)(uint64_t) = compute_for;

static inline __attribute__((always_inline)) void enter(void)
{
	if (!TRY_LOCK(ledger_lock)) {
		uint64_t start = now();

		LOCK(ledger_lock);
		wait_ns += waits[wait_count++ % COUNT(waits)] = now() - start;
	}
	acquired_at = now();
}

// The last call of a function becomes a jump, which takes that function off the stack.
static inline __attribute__((always_inline)) void leave(void)
{
	held_ns += now() - acquired_at;
	UNLOCK(ledger_lock);
}

static NAMED void update_ledger(void)
{
	enter();
	hold_for(hold_ns);
	leave();
}

static NAMED void slow_holder(void)
{
	enter();
	sleep_for(5 * MS);
	leave();
}

static NAMED void quick_user(void)
{
	enter();
	compute_for(20 * US);
	leave();
}

static NAMED void stall_once(void)
{
	enter();
	stall_unix_ns = read_clock(CLOCK_REALTIME);
	sleep_for(50 * MS);
	leave();
}

static NAMED void hold_up_crowd(void)
{
	enter();
	pthread_barrier_wait(&start_line);
	sleep_for(300 * MS);
	leave();
}

static NAMED void bump_counter(void)
{
	uint64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);

	pthread_spin_lock(&counter_spinlock);
	wait_ns += read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
	compute_for(500 * US);
	pthread_spin_unlock(&counter_spinlock);
}

static void *steady(void *number)
{
	unsigned seed = (size_t)number;

	while (now() < deadline) {
		update_ledger();
		compute_for(think_ns / 2 + rand_r(&seed) % (think_ns + 1));
	}
	return NULL;
}

static void *mixed(void *number)
{
	while (now() < deadline) {
		if (number)
			quick_user();
		else
			slow_holder();
		sleep_for(number ? 200 * US : 2 * MS);
	}
	return NULL;
}

static void *stalling(void *number)
{
	for (bool due = !number; now() < deadline; compute_for(10 * US)) {
		quick_user();
		if (due && now() > deadline - 400 * MS) {
			stall_once();
			due = false;
		}
	}
	return NULL;
}

static void *crowding(void *number)
{
	if (number) {
		pthread_barrier_wait(&start_line);
		quick_user();
	} else {
		hold_up_crowd();
	}
	return NULL;
}

static NAMED void *await_work(void *unused)
{
	pthread_mutex_lock(&queue_lock);
	while (now() < deadline)
		pthread_cond_wait(&queue_ready, &queue_lock);
	pthread_mutex_unlock(&queue_lock);
	return unused;
}

static void *mostly_idle(void *number)
{
	if ((size_t)number >= 2)
		return await_work(NULL);
	steady(number);
	pthread_mutex_lock(&queue_lock);
	pthread_cond_broadcast(&queue_ready);
	pthread_mutex_unlock(&queue_lock);
	return NULL;
}

static void *spinning(void *unused)
{
	for (; now() < deadline; compute_for(100 * US))
		bump_counter();
	return unused;
}

static NAMED void *deadlock(void *number)
{
	LOCK(*(number ? &ledger_lock : &journal_lock));
	pthread_barrier_wait(&start_line);
	LOCK(*(number ? &journal_lock : &ledger_lock));
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void *(*body)(void *);
	} scenes[] = {{"steady", steady},  {"sleepy", steady},    {"mixed", mixed},   {"stall", stalling},
		      {"crowd", crowding}, {"idle", mostly_idle}, {"spin", spinning}, {"deadlock", deadlock}};
	size_t scene = 0;

	while (argc > 3 && scene < COUNT(scenes) && strcmp(argv[1], scenes[scene].name))
		scene++;
	if (argc <= 3 || scene == COUNT(scenes)) {
		fputs("usage: ledger SCENE THREADS RUN_MS [HOLD_US THINK_US]\n", stderr);
		return 2;
	}
	if (argc > 5) {
		hold_ns = atol(argv[4]) * US;
		think_ns = atol(argv[5]) * US;
	}
	if (!strcmp(argv[1], "sleepy"))
		hold_for = sleep_for;
	pthread_barrier_init(&start_line, NULL, atoi(argv[2]));
	pthread_spin_init(&counter_spinlock, PTHREAD_PROCESS_PRIVATE);

	uint64_t start = now();
	deadline = start + atol(argv[3]) * MS;
	run_threads(atoi(argv[2]), scenes[scene].body);
	uint64_t elapsed_ns = now() - start;

	size_t kept = wait_count < COUNT(waits) ? wait_count : COUNT(waits);
	qsort(waits, kept, sizeof(waits[0]), ascending);
	printf("{\"count\": %" PRIu64 ", \"wait_ns\": %" PRIu64 ", \"p99_ns\": %.0f"
	       ", \"max_ns\": %.0f, \"utilization\": %f, \"stall_unix_ns\": %" PRIu64 "}\n",
	       wait_count, wait_ns, waits[kept * 99 / 100], waits[kept ? kept - 1 : 0],
	       (double)held_ns / elapsed_ns, stall_unix_ns);
}
