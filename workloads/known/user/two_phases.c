// SPDX-License-Identifier: MIT OR Apache-2.0
// A writer of a glibc rwlock waits for another writer, and then for a reader that got in first.
// Prints how often it waited, and how often it slept.
#include "known.h"

#define ROUNDS 60

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static long writer_waits, writer_sleeps;

static NAMED void *read_slowly(void *unused)
{
	pthread_rwlock_rdlock(&table_lock);
	sleep_for(3 * MS);
	pthread_rwlock_unlock(&table_lock);
	return unused;
}

static NAMED void *write_once(void *unused)
{
	long earlier_sleeps = sleeps();

	pthread_rwlock_wrlock(&table_lock);
	long new_sleeps = sleeps() - earlier_sleeps;
	writer_waits += new_sleeps > 0;
	writer_sleeps += new_sleeps;
	pthread_rwlock_unlock(&table_lock);
	return unused;
}

int main(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_rwlock_wrlock(&table_lock);
		pthread_t reader = start_thread(read_slowly, NULL), writer = start_thread(write_once, NULL);
		sleep_for(3 * MS);
		pthread_rwlock_unlock(&table_lock);
		pthread_join(reader, NULL);
		pthread_join(writer, NULL);
	}
	printf("{\"waits\": %ld, \"sleeps\": %ld}\n", writer_waits, writer_sleeps);
}
