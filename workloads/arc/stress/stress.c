// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Every variant of the cache under threads that read, write, discard and fail, while another resizes,
 * shrinks and flushes it. Build it with a sanitizer. Usage: stress [OPERATIONS_PER_THREAD_AND_ROUND]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "internal.h"

#define THREADS 4
#define ROUNDS 3
#define BLOCKS 1024
#define HOT_BLOCKS 8
/* Above the minimum size, so that a shrink has an effect, and a third of what the blocks total. */
#define CACHE_SIZE (5 << 20)
#define WORDS_BETWEEN_STAMPS 512

#define REQUIRE(condition)                                                                                   \
	do {                                                                                                 \
		if (!(condition))                                                                            \
			fail(#condition);                                                                    \
	} while (0)

struct run {
	struct arc *arc;
	long operations;
	/* The backing store. It has no lock: the cache must order the loads and stores of one block. */
	u64 stored[BLOCKS];
	arc_atomic acknowledged[BLOCKS];
	arc_atomic requests, workers, seeds;
};

static _Thread_local u64 seed;

static void fail(const char *what)
{
	fprintf(stderr, "FAILED: %s\n", what);
	exit(1);
}

static u32 below(u32 limit)
{
	return arc_mix(++seed) % limit;
}

static enum arc_type type_of(u32 number)
{
	return number % 4 ? ARC_DATA : ARC_METADATA;
}

static u32 size_of(u32 number)
{
	return 512 * (1 + arc_mix(number) % 60);
}

static void stamp(struct arc_block *block, u32 number, u64 version)
{
	u64 *words = arc_contents(block);

	for (u32 i = 0; i < block->size / sizeof(*words); i += WORDS_BETWEEN_STAMPS)
		words[i] = version * BLOCKS + number;
}

static u64 version_of(struct arc_block *block, u32 number)
{
	const u64 *words = arc_contents(block);

	for (u32 i = 0; i < block->size / sizeof(*words); i += WORDS_BETWEEN_STAMPS)
		REQUIRE(words[i] == words[0] && words[i] % BLOCKS == number);
	return words[0] / BLOCKS;
}

/* Sometimes slow, so that others find the I/O in flight, and sometimes failing. */
static bool disk_works(void)
{
	if (!below(64))
		usleep(1);
	return below(32);
}

/* NULL after a failed load. */
static struct arc_block *read_block(struct run *run, u32 number)
{
	s64 oldest_allowed = arc_atomic_read(&run->acknowledged[number]);
	u32 size = size_of(number) + (below(200) ? 0 : 512);
	struct arc_id id = {.address = number};
	struct arc_block *block;
	enum arc_outcome outcome = arc_hold(run->arc, &id, type_of(number), size, &block);

	REQUIRE(outcome != ARC_NO_MEMORY);
	arc_atomic_add(&run->requests, 1);
	if (outcome == ARC_MISS) {
		bool loaded = disk_works();

		if (loaded)
			stamp(block, number, run->stored[number]);
		arc_end_io(run->arc, block, loaded);
		if (!loaded) {
			arc_release(run->arc, block);
			return NULL;
		}
	}
	REQUIRE((s64)version_of(block, number) >= oldest_allowed);
	return block;
}

static void write_block(struct run *run, u32 number)
{
	struct arc_block *block = arc_new_dirty(run->arc, type_of(number), size_of(number));
	struct arc_id id = {.address = number};

	REQUIRE(block);
	if (below(16)) {
		bool stored = disk_works();
		u64 version;

		arc_begin_write(run->arc, block, &id);
		version = run->stored[number] += stored;
		stamp(block, number, version);
		arc_end_io(run->arc, block, stored);
		arc_raise(&run->acknowledged[number], version);
	}
	arc_release(run->arc, block);
}

static void read_with_dnode(struct run *run, u32 number)
{
	struct arc_block *data = read_block(run, number);
	struct arc_block *dnodes = read_block(run, number / 32 * 32);

	if (data && dnodes)
		arc_pin_dnode(run->arc, data, dnodes);
	if (data)
		arc_release(run->arc, data);
	if (dnodes)
		arc_release(run->arc, dnodes);
}

static void *worker(void *argument)
{
	struct run *run = argument;

	seed = (u64)arc_atomic_add(&run->seeds, 1) << 32;
	for (long i = 0; i < run->operations; i++) {
		u32 number = below(below(3) ? BLOCKS : HOT_BLOCKS), choice = below(100);
		struct arc_block *block;

		arc_advance_clock(run->arc, 1);
		if (choice < 12)
			write_block(run, number);
		else if (choice < 15)
			arc_discard(run->arc, &(struct arc_id){.address = number});
		else if (choice < 25)
			read_with_dnode(run, number);
		else if ((block = read_block(run, number)))
			arc_release(run->arc, block);
	}
	arc_atomic_add(&run->workers, -1);
	return NULL;
}

/* The first round is left in peace, so that it certainly fills the cache and its ghost lists. */
static void disturb(struct run *run, int round)
{
	struct arc_stat stats[ARC_MAX_STATS];

	for (u32 step = 0; arc_atomic_read(&run->workers); step++) {
		REQUIRE(arc_set_sublists(run->arc, 1 + below(1 << below(7))));
		REQUIRE(arc_stats(run->arc, stats) <= ARC_MAX_STATS);
		arc_inject_trylock_failures(run->arc, below(8));
		if (round == 1 && step % 16 == 0)
			arc_shrink(run->arc, below(2) << 16);
		if (round == 2 && step % 16 == 0)
			arc_flush(run->arc);
		usleep(200);
	}
}

static u64 arcstat(struct run *run, const char *name)
{
	struct arc_stat stats[ARC_MAX_STATS];

	for (u32 i = arc_stats(run->arc, stats); i--;)
		if (!strcmp(stats[i].name, name))
			return stats[i].value;
	fail(name);
	return 0;
}

static void run_round(struct run *run, int round)
{
	pthread_t threads[THREADS];
	const char *broken;

	arc_atomic_set(&run->workers, THREADS);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, worker, run));
	disturb(run, round);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	broken = arc_check(run->arc);
	if (broken)
		fail(broken);
	/* Replaced metadata may stay anonymous, for as long as data pins it. */
	REQUIRE(!arc_bytes(run->arc, ARC_ANON, ARC_DATA));
	REQUIRE(arcstat(run, "hits") + arcstat(run, "misses") == (u64)arc_atomic_read(&run->requests));
}

static void stress(const struct arc_config *config, long operations)
{
	static const char *const exercised[] = {"mru_hits",       "mfu_hits", "mru_ghost_hits",
						"mfu_ghost_hits", "deleted",  "mutex_miss"};
	struct run run = {.arc = arc_create(config), .operations = operations};

	REQUIRE(run.arc);
	for (int round = 0; round < ROUNDS; round++)
		run_round(&run, round);
	for (size_t i = 0; i < sizeof(exercised) / sizeof(*exercised); i++)
		if (!arcstat(&run, exercised[i]))
			fail(exercised[i]);
	REQUIRE(arc_destroy(run.arc));
}

int main(int argc, char **argv)
{
	static const char *const designs[ARC_DESIGNS] = {"striped", "global", "rcu", "rcu-lru", "lazy"};
	long operations = argc > 1 ? atol(argv[1]) : 1000;

	for (u32 variant = 0; variant < ARC_DESIGNS * 8; variant++) {
		struct arc_config config = {
			.size = CACHE_SIZE,
			.block_size = 16384,
			.header_size = 264,
			.design = variant / 8,
			.spin = variant & 4,
			.inline_eviction = variant & 2,
			.old_rules = variant & 1 ? ARC_OLD_RULES : 0,
			.manual_clock = true,
		};

		printf("lookup=%s lock=%s eviction=%s policy=%s\n", designs[config.design],
		       config.spin ? "spin" : "mutex", config.inline_eviction ? "inline" : "background",
		       config.old_rules ? "before" : "after");
		fflush(stdout);
		stress(&config, operations);
	}
	return 0;
}
