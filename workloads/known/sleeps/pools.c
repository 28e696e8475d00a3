// SPDX-License-Identifier: MIT OR Apache-2.0
// Locks that are built from condition variables and semaphores, each beside a pool of idle workers.
#include "scenes.h"

#include <semaphore.h>

#define CLIENTS 16
#define WORKERS 32

struct counter {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	int count;
};

// clang-format off
#define COUNTER(count) {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, count}
// clang-format on

static struct counter jobs = COUNTER(0), connections = COUNTER(2), tokens = COUNTER(0), ranges = COUNTER(0);

// The same two functions serve every counter, so no name tells the uses apart.
NAMED void take(struct counter *counter)
{
	pthread_mutex_lock(&counter->lock);
	while (!counter->count)
		pthread_cond_wait(&counter->changed, &counter->lock);
	counter->count--;
	pthread_mutex_unlock(&counter->lock);
}

NAMED void give(struct counter *counter)
{
	pthread_mutex_lock(&counter->lock);
	counter->count++;
	pthread_cond_signal(&counter->changed);
	pthread_mutex_unlock(&counter->lock);
}

static void (*job)(void);

NAMED void *worker(void *unused)
{
	for (;;) {
		take(&jobs);
		if (job)
			job();
	}
	return unused;
}

NAMED void *producer(void *unused)
{
	while (goes_on()) {
		sleep_for(5 * MS);
		give(&jobs);
	}
	return unused;
}

static void start_workers(void)
{
	for (int i = 0; i < WORKERS; i++)
		start_thread(worker, NULL);
}

static void beside_workers(void *(*client)(void *))
{
	start_workers();
	pthread_t feeding = start_thread(producer, NULL);
	run_threads(CLIENTS, client);
	pthread_join(feeding, NULL);
}

NAMED void *query(void *unused)
{
	while (goes_on()) {
		TIMED(take(&connections));
		sleep_for(4 * MS);
		give(&connections);
		sleep_for(200 * US);
	}
	return unused;
}

static sem_t permits;

NAMED void *query_with_permit(void *unused)
{
	while (goes_on()) {
		TIMED(sem_wait(&permits));
		sleep_for(4 * MS);
		sem_post(&permits);
		sleep_for(200 * US);
	}
	return unused;
}

// `count` has a bit for each locked block.
NAMED void enter_range(int blocks)
{
	pthread_mutex_lock(&ranges.lock);
	while (ranges.count & blocks)
		pthread_cond_wait(&ranges.changed, &ranges.lock);
	ranges.count |= blocks;
	pthread_mutex_unlock(&ranges.lock);
}

NAMED void leave_range(int blocks)
{
	pthread_mutex_lock(&ranges.lock);
	ranges.count &= ~blocks;
	pthread_cond_broadcast(&ranges.changed);
	pthread_mutex_unlock(&ranges.lock);
}

NAMED void *write_blocks(void *number)
{
	int blocks = 3 << (size_t)number % 4;

	while (goes_on()) {
		TIMED(enter_range(blocks));
		sleep_for(8 * MS);
		leave_range(blocks);
		sleep_for(200 * US);
	}
	return NULL;
}

// First come, first served: each waiter has a condition variable of its own.
static pthread_mutex_t line_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t *line[CLIENTS];
static size_t next_ticket, served_ticket;

NAMED void await_turn(pthread_cond_t *own)
{
	pthread_mutex_lock(&line_lock);
	size_t ticket = next_ticket++;
	line[ticket % CLIENTS] = own;
	while (ticket != served_ticket)
		pthread_cond_wait(own, &line_lock);
	pthread_mutex_unlock(&line_lock);
}

NAMED void end_turn(void)
{
	pthread_mutex_lock(&line_lock);
	if (++served_ticket != next_ticket)
		pthread_cond_signal(line[served_ticket % CLIENTS]);
	pthread_mutex_unlock(&line_lock);
}

NAMED void *query_in_turn(void *unused)
{
	pthread_cond_t own = PTHREAD_COND_INITIALIZER;

	while (goes_on()) {
		TIMED(await_turn(&own));
		sleep_for(4 * MS);
		end_turn();
	}
	return unused;
}

NAMED void send_request(void)
{
	TIMED(take(&tokens));
}

NAMED void handle_job(void)
{
	send_request();
	sleep_for(100 * US);
}

static void pool(void)
{
	beside_workers(query);
}

static void semaphore(void)
{
	sem_init(&permits, 0, 2);
	beside_workers(query_with_permit);
}

static void range_lock(void)
{
	beside_workers(write_blocks);
}

static void fair_lock(void)
{
	beside_workers(query_in_turn);
}

// Jobs come a little faster than a clock gives tokens for them.
static void rate_limiter(void)
{
	job = handle_job;
	start_workers();
	start_thread(producer, NULL);
	while (goes_on()) {
		sleep_for(5500 * US);
		give(&tokens);
	}
}

static void only_workers(void)
{
	start_workers();
	producer(NULL);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"pool", pool},           {"semaphore", semaphore},       {"range-lock", range_lock},
		{"fair-lock", fair_lock}, {"rate-limiter", rate_limiter}, {"only-workers", only_workers},
	};

	return play(scenes, COUNT(scenes), argc, argv);
}
