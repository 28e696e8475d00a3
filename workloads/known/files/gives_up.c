// SPDX-License-Identifier: MIT OR Apache-2.0
// Tries a lock that is taken, and sleeps for reasons of its own. Only the first three sleeps are for the
// lock.
//
// Usage: gives_up FILE OTHER_FILE
#include "workers.h"

#include <sys/file.h>

static bool try(int file)
{
	return !flock(file, LOCK_EX | LOCK_NB);
}

NAMED static void try_for_a_while(int file)
{
	uint64_t start = now();

	for (int tries = 0; !try(file) && tries < 3; tries++)
		usleep(50000);
	account->wait_ns = now() - start;
	account->waits = 1;
	usleep(200000);
}

NAMED static void use_the_other(int file, int other)
{
	for (int round = 0; round < 4; round++) {
		if (try(file) || !try(other))
			errx(1, "the wrong file is free");
		usleep(25000);
		flock(other, LOCK_UN);
	}
}

NAMED static void skip_the_job(int file)
{
	if (!try(file))
		usleep(100000);
	usleep(1000);
}

int main(int argc, char **argv)
{
	if (argc != 3 || !try(open_or_create(argv[1])))
		errx(2, "usage: gives_up FILE OTHER_FILE");
	int file = open_or_create(argv[1]);

	open_account();
	try_for_a_while(file);
	usleep(1000);
	use_the_other(file, open_or_create(argv[2]));
	skip_the_job(file);
	print_account();
}
