// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Contention on mmap_lock: threads that map, touch and unmap a page.
 *
 * Usage: mmap_storm THREADS MILLISECONDS [FILE]
 * With FILE, such as smaps, a child named "snoop" reads /proc/PID/FILE all the while.
 */
#include "storm.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Enough page table entries to keep a reader of smaps busy for a while. */
#define BALLAST_BYTES (64 << 20)

static atomic_long rounds;

static char *map(size_t bytes, int flags)
{
	char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	return memory;
}

static void *churn(void *unused)
{
	long done = 0;

	for (; !stop; done++) {
		volatile char *page = map(1, 0);

		*page = 1;
		munmap((void *)page, 1);
	}
	rounds += done;
	return unused;
}

static pid_t start_snoop(const char *file)
{
	char path[256], buffer[4096];
	pid_t child;

	snprintf(path, sizeof(path), "/proc/%d/%s", getpid(), file);
	child = fork();
	if (child < 0)
		err(1, "fork");
	if (child) {
		prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
		map(BALLAST_BYTES, MAP_POPULATE);
		return child;
	}
	prctl(PR_SET_NAME, "snoop");
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		int input = open(path, O_RDONLY);

		if (input < 0)
			err(1, "%s", path);
		while (read(input, buffer, sizeof(buffer)) > 0)
			;
		close(input);
	}
}

int main(int argc, char **argv)
{
	int count = argc > 2 ? atoi(argv[1]) : 0;
	pid_t snoop;

	if (count < 1 || count > MAX_THREADS)
		errx(2, "usage: mmap_storm THREADS MILLISECONDS [FILE]");
	snoop = argc > 3 ? start_snoop(argv[3]) : 0;
	run_storm(count, churn, atoi(argv[2]));
	if (snoop) {
		kill(snoop, SIGKILL);
		waitpid(snoop, NULL, 0);
	}
	printf("{\"pid\": %d, \"snoop_pid\": %d, \"rounds\": %ld}\n", getpid(), snoop, (long)rounds);
	return 0;
}
