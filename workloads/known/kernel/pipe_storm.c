// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Contention on a pipe's mutex. Two threads hold it for long to copy data in and out, and more often, but
 * very briefly, to ask how full the pipe is.
 *
 * Usage: pipe_storm MILLISECONDS
 */
#include "storm.h"

#include <err.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define THREADS 2
/* The blocks of all threads fit in the pipe, so nobody sleeps on it. */
#define BLOCK_BYTES 16384
#define QUESTIONS_PER_BLOCK 8

static int ends[2];

static void *churn(void *unused)
{
	char block[BLOCK_BYTES] = {0};
	int filled;

	while (!stop) {
		if (write(ends[1], block, sizeof(block)) < 0 || read(ends[0], block, sizeof(block)) < 0)
			err(1, "pipe");
		for (int i = 0; i < QUESTIONS_PER_BLOCK; i++)
			ioctl(ends[0], FIONREAD, &filled);
	}
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: pipe_storm MILLISECONDS");
	if (pipe(ends))
		err(1, "pipe");
	run_storm(THREADS, churn, atoi(argv[1]));
	return 0;
}
