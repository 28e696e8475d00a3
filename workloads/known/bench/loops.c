// SPDX-License-Identifier: MIT OR Apache-2.0
// Tight loops that a profiler could slow down. Each prints its rate.
#include "../user/known.h"

#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define MAX_SLICES 100000
#define STORM_THREADS 4

static pthread_mutex_t counter_lock;
static volatile uint64_t counter;
static uint64_t deadline;
static int there[2], back[2];

static NAMED void count_under_lock(void)
{
	pthread_mutex_lock(&counter_lock);
	counter++;
	pthread_mutex_unlock(&counter_lock);
}

static void pass_byte(int to, int from)
{
	char byte = 0;

	if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
		abort();
}

static void switch_twice(void)
{
	pass_byte(there[1], back[0]);
}

static void *echo(void *unused)
{
	char byte;

	if (read(there[0], &byte, 1) == 1)
		for (;;)
			pass_byte(back[1], there[0]);
	return unused;
}

// The median of many short slices, which a pause of the whole CPU does not move.
static double rate_alone(void (*step)(void), unsigned steps_in_slice)
{
	static double rates[MAX_SLICES];
	size_t slices = 0;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back))
		abort();
	// With a second thread, the C library's locks use atomic instructions.
	start_thread(echo, NULL);
	do {
		uint64_t start = now();

		for (unsigned i = 0; i < steps_in_slice; i++)
			step();
		rates[slices++] = steps_in_slice * 1e9 / (now() - start);
	} while (now() < deadline && slices < MAX_SLICES);
	return median(rates, slices);
}

static void *storm(void *unused)
{
	while (now() < deadline) {
		for (int i = 0; i < 1000; i++)
			count_under_lock();
	}
	return unused;
}

#define CROWD_TEAMS 16
#define LOCKS_OF_TEAM 64

static _Atomic uint64_t turns;

// The two threads of a team meet at each of its locks in turn.
static void *join_crowd(void *unused)
{
	static struct team {
		pthread_mutex_t locks[LOCKS_OF_TEAM];
		_Atomic unsigned turn;
	} teams[CROWD_TEAMS];
	static _Atomic unsigned members;
	struct team *team = &teams[members++ % CROWD_TEAMS];

	while (now() < deadline) {
		unsigned turn = team->turn;

		pthread_mutex_lock(&team->locks[turn % LOCKS_OF_TEAM]);
		if (team->turn == turn) {
			sleep_for(100 * US);
			team->turn++;
			turns++;
		}
		pthread_mutex_unlock(&team->locks[turn % LOCKS_OF_TEAM]);
	}
	return unused;
}

static void *start_processes(void *unused)
{
	for (pid_t child; now() < deadline; turns++) {
		if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ))
			abort();
		waitpid(child, NULL, 0);
	}
	return unused;
}

int main(int argc, char **argv)
{
	const char *loop = argc == 3 ? argv[1] : "";
	uint64_t start = now();
	double rate;

	deadline = start + (*loop ? atol(argv[2]) * MS : 0);
	if (!strcmp(loop, "uncontended")) {
		rate = rate_alone(count_under_lock, 100000);
	} else if (!strcmp(loop, "switches")) {
		rate = rate_alone(switch_twice, 200);
	} else if (!strcmp(loop, "storm")) {
		run_threads(STORM_THREADS, storm);
		rate = counter * 1e9 / (now() - start);
	} else if (!strcmp(loop, "crowd") || !strcmp(loop, "forks")) {
		if (!strcmp(loop, "crowd"))
			run_threads(2 * CROWD_TEAMS, join_crowd);
		else
			run_threads(STORM_THREADS, start_processes);
		rate = turns * 1e9 / (now() - start);
	} else {
		fputs("usage: loops uncontended|switches|storm|crowd|forks MILLISECONDS\n", stderr);
		return 2;
	}
	printf("{\"ops_per_s\": %.0f}\n", rate);
}
