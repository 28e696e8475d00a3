/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* One mutex, and the things that its holder may do while others wait. */
#include "scene.h"

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
static int requests[2];

NAMED void flush_journal(void)
{
	usleep(1000);
	keep_frame();
}

NAMED void checksum_ledger(void)
{
	compute_us(1000);
}

NAMED void append_to_journal(void)
{
	pthread_mutex_lock(&journal_lock);
	flush_journal();
	pthread_mutex_unlock(&journal_lock);
	keep_frame();
}

NAMED void next_request(void)
{
	char request;
	if (read(requests[0], &request, 1) < 0)
		abort();
}

NAMED void in_ledger(void (*work)(void))
{
	pthread_mutex_lock(&ledger_lock);
	if (work)
		work();
	pthread_mutex_unlock(&ledger_lock);
	/* Lets a waiter in, since glibc would give the lock straight back to this thread. */
	usleep(50);
	keep_frame();
}

static void sleep_inside(int thread __attribute__((unused)))
{
	in_ledger(flush_journal);
}

static void sleep_outside(int thread __attribute__((unused)))
{
	in_ledger(NULL);
	flush_journal();
}

static void compute_inside(int thread __attribute__((unused)))
{
	in_ledger(checksum_ledger);
}

static void compute_outside(int thread __attribute__((unused)))
{
	in_ledger(NULL);
	checksum_ledger();
}

/* Longer than a scheduler slice. */
NAMED void audit_ledger(void)
{
	compute_us(10000);
}

/* All but three threads only compete for the CPU. */
static void crowded(int thread)
{
	if (thread < 3)
		in_ledger(audit_ledger);
	else
		compute_us(1000);
}

NAMED void read_journal(void)
{
	pthread_mutex_lock(&journal_lock);
	pthread_mutex_unlock(&journal_lock);
	keep_frame();
}

/*
 * Three threads take the journal alone, and keep it busy. The others must not flush it too: the mutex is
 * unfair, so they could keep it among themselves and hardly ever wait for it.
 */
static void nested(int thread)
{
	if (thread < 3) {
		append_to_journal();
		usleep(50);
	} else {
		in_ledger(read_journal);
	}
}

static void one_after_another(int thread __attribute__((unused)))
{
	append_to_journal();
	in_ledger(NULL);
}

static void work_queue(int thread)
{
	if (thread) {
		in_ledger(next_request);
		return;
	}
	/* This thread runs until the end, then releases the readers. */
	while (!stopping && write(requests[1], "r", 1) == 1)
		usleep(2000);
	close(requests[1]);
}

/* One request moves the lock on, and its next holder waits for another until the end. */
static void quiet_queue(int thread)
{
	if (thread) {
		in_ledger(next_request);
		return;
	}
	usleep(400000);
	if (write(requests[1], "r", 1) != 1)
		abort();
	while (!stopping)
		usleep(2000);
	close(requests[1]);
}

static void open_requests(void)
{
	if (pipe(requests))
		abort();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"sleep-inside", sleep_inside, 4, 2},
		{"sleep-outside", sleep_outside, 4, 2},
		{"compute-inside", compute_inside, 2, 2},
		{"compute-outside", compute_outside, 2, 2},
		{"crowded", crowded, 8, 1},
		{"nested", nested, 6, 2},
		{"one-after-another", one_after_another, 6, 2},
		{"work-queue", work_queue, 5, 2},
		{"quiet-queue", quiet_queue, 5, 2},
		{0},
	};
	return play(scenes, open_requests, argc, argv);
}
