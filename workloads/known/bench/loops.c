// SPDX-License-Identifier: MIT OR Apache-2.0
// Tight loops that a profiler could slow down. Each prints its rate.
#include "../user/known.h"

#include <sched.h>
#include <sys/syscall.h>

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

static void call_kernel(void)
{
	syscall(SYS_getppid);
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

int main(int argc, char **argv)
{
	const char *loop = argc == 3 ? argv[1] : "";
	uint64_t start = now();
	double rate;

	deadline = start + (*loop ? atol(argv[2]) * MS : 0);
	if (!strcmp(loop, "uncontended")) {
		rate = rate_alone(count_under_lock, 100000);
	} else if (!strcmp(loop, "calls")) {
		rate = rate_alone(call_kernel, 5000);
	} else if (!strcmp(loop, "switches")) {
		rate = rate_alone(switch_twice, 200);
	} else if (!strcmp(loop, "storm")) {
		run_threads(STORM_THREADS, storm);
		rate = counter * 1e9 / (now() - start);
	} else {
		fputs("usage: loops uncontended|calls|switches|storm MILLISECONDS\n", stderr);
		return 2;
	}
	printf("{\"ops_per_s\": %.0f}\n", rate);
}
