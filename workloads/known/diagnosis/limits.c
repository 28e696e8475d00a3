/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Much waiting for table_lock, where something else limits the gain. The fix is a lock for each thread. */
#include "situation.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, journal_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	pthread_mutex_t lock;
} CACHE_LINE partitions[MAX_THREADS];

static pthread_mutex_t *lock_of(int thread)
{
	return is_fixed ? &partitions[thread].lock : &table_lock;
}

NAMED void update_table(int thread)
{
	pthread_mutex_lock(lock_of(thread));
	compute_us(200);
	pthread_mutex_unlock(lock_of(thread));
	compute_us(300);
}

NAMED void write_under(pthread_mutex_t *lock, unsigned mean_us)
{
	pthread_mutex_lock(lock);
	usleep(random_below(2 * mean_us));
	pthread_mutex_unlock(lock);
	keep_frame();
}

/* Every thread has one request in each period of the clock. */
static void serve_on_time(int thread)
{
	const uint64_t period_ns = 20000000, due_ns = (now_ns() / period_ns + 1) * period_ns;
	struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	write_under(lock_of(thread), 1000);
}

static void two_full_locks(int thread)
{
	write_under(lock_of(thread), 1000);
	write_under(&journal_lock, 1000);
}

static void half_full_journal(int thread)
{
	write_under(lock_of(thread), 1000);
	write_under(&journal_lock, 500);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"busy-cpus", update_table, 64, 2},
		{"paced", serve_on_time, 8, 2},
		{"two-full-locks", two_full_locks, 8, 2},
		{"half-full-journal", half_full_journal, 8, 2},
		{0},
	};

	return play(scenes, NULL, argc, argv);
}
