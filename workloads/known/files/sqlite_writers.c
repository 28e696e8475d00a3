// SPDX-License-Identifier: MIT OR Apache-2.0
// Four writers share a database. They sleep inside their transactions and between them, which is no waiting.
//
// Usage: sqlite_writers processes|threads delete|wal FILE
#include "workers.h"

#include <sqlite3.h>

#define ROUNDS 20

static const char *path;

static inline __attribute__((always_inline)) void run(sqlite3 *database, const char *statements)
{
	if (sqlite3_exec(database, statements, NULL, NULL, NULL))
		errx(1, "%s: %s", statements, sqlite3_errmsg(database));
}

// Without syncing, a statement that sleeps does so for a lock, and its own work is a small part of that.
static inline __attribute__((always_inline)) void run_timed(sqlite3 *database, const char *statements)
{
	long earlier_sleeps = sleeps();
	uint64_t start = now();

	run(database, statements);
	if (sleeps() > earlier_sleeps) {
		account->wait_ns += now() - start;
		account->waits++;
	}
}

static sqlite3 *open_database(void)
{
	sqlite3 *database;

	if (sqlite3_open(path, &database))
		errx(1, "cannot open %s", path);
	sqlite3_busy_timeout(database, 60000);
	run_timed(database, "PRAGMA synchronous = OFF");
	return database;
}

NAMED static void place_order(sqlite3 *database)
{
	run_timed(database, "BEGIN IMMEDIATE");
	run(database, "INSERT INTO orders VALUES (1)");
	sleep_for(10 * MS);
	run_timed(database, "COMMIT");
}

static void *work(void *number)
{
	sqlite3 *database = open_database();

	for (int round = 0; round < ROUNDS; round++) {
		place_order(database);
		sleep_for(4 * MS);
	}
	sqlite3_close(database);
	return number;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: sqlite_writers processes|threads delete|wal FILE");
	path = argv[3];
	open_account();
	sqlite3 *database = open_database();

	run(database, strcmp(argv[2], "wal") ? "PRAGMA journal_mode = DELETE" : "PRAGMA journal_mode = WAL");
	run(database, "CREATE TABLE orders (item)");
	sqlite3_close(database);
	(strcmp(argv[1], "threads") ? run_processes : run_threads)(4, work);
	print_account();
}
