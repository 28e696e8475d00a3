// SPDX-License-Identifier: MIT OR Apache-2.0
// Workers that add up their own waiting, as processes or as threads.
#pragma once

#include "../user/known.h"

#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

static struct {
	_Atomic uint64_t waits, wait_ns;
} *account;

static inline void open_account(void)
{
	account = mmap(NULL, sizeof(*account), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (account == MAP_FAILED)
		err(1, "mmap");
}

static inline void print_account(void)
{
	printf("{\"waits\": %" PRIu64 ", \"wait_ns\": %" PRIu64 "}\n", account->waits, account->wait_ns);
}

// Runs `count` processes to their end. Each gets its number.
static inline void run_processes(size_t count, void *(*body)(void *))
{
	int status;

	for (size_t i = 0; i < count; i++) {
		pid_t child = fork();

		if (child < 0)
			err(1, "fork");
		if (!child) {
			body((void *)i);
			_exit(0);
		}
	}
	while (wait(&status) > 0) {
		if (status)
			errx(1, "a worker has failed");
	}
}

static inline int open_or_create(const char *path)
{
	int file = open(path, O_RDWR | O_CREAT, 0600);

	if (file < 0)
		err(1, "%s", path);
	return file;
}
