// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The range lock over the sparse store, under both of the store's locks. Only the range lock guards the
 * shadow copy, so a sanitizer sees any overlap that it lets through. Usage: store [OPERATIONS_PER_THREAD]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "range_lock.h"
#include "sparse.h"

#define THREADS 4
#define SIZE (16 * SPARSE_PAGE_SIZE)
#define LONGEST (3 * SPARSE_PAGE_SIZE)
#define STEP 4096

struct run {
	struct range_lock *lock;
	struct sparse *sparse;
	bool coarse;
	long operations;
	arc_atomic seeds;
	u8 shadow[SIZE];
};

static void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "FAILED: %s\n", what);
		exit(1);
	}
}

/* A `byte` below 0 reads, 0 trims, and any other is written. */
static void request(struct run *run, u64 offset, u64 length, int byte, u8 *buffer)
{
	struct range_hold hold;

	range_lock(run->lock, &hold, offset, offset + length, byte >= 0);
	if (byte < 0) {
		sparse_read(run->sparse, offset, buffer, length);
		require(!memcmp(buffer, run->shadow + offset, length), "the store differs from its shadow");
	} else {
		memset(run->shadow + offset, byte, length);
		if (byte)
			require(sparse_write(run->sparse, offset, run->shadow + offset, length), "no memory");
		else
			sparse_trim(run->sparse, offset, length);
	}
	range_unlock(run->lock, &hold);
}

static void work(void *argument)
{
	struct run *run = argument;
	unsigned int seed = arc_atomic_add(&run->seeds, 1);
	u8 buffer[LONGEST];

	for (long i = 0; i < run->operations; i++) {
		u64 length = 1 + rand_r(&seed) % LONGEST, offset = rand_r(&seed) % (SIZE - length + 1);
		int kind = rand_r(&seed) % 3 - 1, byte = kind > 0 ? 1 + rand_r(&seed) % 255 : kind;
		u64 step = run->coarse || byte <= 0 ? length : STEP;

		for (u64 done = 0; done < length; done += step)
			request(run, offset + done, length - done < step ? length - done : step, byte,
				buffer);
	}
}

static void stress(bool use_rwlock, bool coarse, long operations)
{
	struct run *run = arc_alloc(sizeof(*run));
	arc_thread threads[THREADS];

	printf("%s, a lock for each %s\n", use_rwlock ? "rwlock" : "mutex", coarse ? "range" : "page");
	fflush(stdout);
	require(run, "no memory");
	run->lock = range_lock_create(0);
	run->sparse = sparse_create(SIZE, use_rwlock);
	run->coarse = coarse;
	run->operations = operations;
	require(run->lock && run->sparse, "no memory");
	for (int i = 0; i < THREADS; i++)
		require(arc_thread_start(&threads[i], work, run, "stress"), "no thread");
	for (int i = 0; i < THREADS; i++)
		arc_thread_join(&threads[i]);
	require((sparse_stats(run->sparse).restarts > 0) == use_rwlock, "only the rwlock restarts");
	sparse_trim(run->sparse, 0, SIZE);
	require(!sparse_stats(run->sparse).bytes, "pages remain after a full trim");
	sparse_destroy(run->sparse);
	range_lock_destroy(run->lock);
	arc_free(run);
}

int main(int argc, char **argv)
{
	for (int variant = 0; variant < 4; variant++)
		stress(variant & 1, variant & 2, argc > 1 ? atol(argv[1]) : 1000);
	return 0;
}
