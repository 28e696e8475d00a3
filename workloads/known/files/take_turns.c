// SPDX-License-Identifier: MIT OR Apache-2.0
// Three writers and a reader take turns at one file, and sleep while they hold it.
//
// Usage: take_turns flock|fcntl|ofd|poll FILE [ROUNDS]
#include "workers.h"

#include <sys/file.h>

static const char *way, *path;
static int rounds = 25;

static bool is_way(const char *name)
{
	return !strcmp(way, name);
}

static inline __attribute__((always_inline)) void set(int file, short type)
{
	struct flock range = {.l_type = type, .l_start = 1000, .l_len = 10};
	int operation = type == F_UNLCK ? LOCK_UN : type == F_RDLCK ? LOCK_SH : LOCK_EX, failed = 0;

	if (is_way("poll")) {
		while (flock(file, operation | LOCK_NB))
			usleep(2000);
	} else if (is_way("flock")) {
		failed = flock(file, operation);
	} else {
		failed = fcntl(file, is_way("ofd") ? F_OFD_SETLKW : F_SETLKW, &range);
	}
	if (failed)
		err(1, "cannot lock");
}

static inline __attribute__((always_inline)) void visit(int file, short type, uint64_t hold_ns)
{
	long earlier_sleeps = sleeps();
	uint64_t start = now();

	set(file, type);
	account->wait_ns += now() - start;
	account->waits += sleeps() > earlier_sleeps;
	sleep_for(hold_ns);
	set(file, F_UNLCK);
	sleep_for(3 * MS);
}

NAMED static void write_record(int file)
{
	visit(file, F_WRLCK, 10 * MS);
}

NAMED static void read_record(int file)
{
	visit(file, F_RDLCK, 1 * MS);
}

static void *work(void *number)
{
	int file = open_or_create(path);

	for (int round = 0; round < rounds; round++)
		(number ? write_record : read_record)(file);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: take_turns flock|fcntl|ofd|poll FILE [ROUNDS]");
	way = argv[1];
	path = argv[2];
	rounds = argc > 3 ? atoi(argv[3]) : rounds;
	open_account();
	// Only these locks keep the threads of one process apart.
	(is_way("ofd") ? run_threads : run_processes)(4, work);
	print_account();
}
