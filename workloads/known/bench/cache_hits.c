// SPDX-License-Identifier: MIT OR Apache-2.0
// For take_turns: one thread of the reference cache's default job. A hit takes four locks.
#include "arc.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_SIZE 8192
#define HOT_BLOCKS 64

// All builds use one cache and one buffer, or they would differ by where their pages happen to lie.
struct reader {
	char buffer[BLOCK_SIZE];
	struct arc *cache;
};

static struct reader *new_reader(void)
{
	struct arc_config config = {.size = 64 << 20, .sublists = 32, .block_size = BLOCK_SIZE};
	struct reader *reader = arc_alloc_aligned(sizeof(*reader));

	config.inline_eviction = true;
	if (!reader || !(reader->cache = arc_create(&config)))
		abort();
	return reader;
}

void take_steps(void **shared, unsigned steps)
{
	struct reader *reader = *shared = *shared ? *shared : new_reader();

	while (steps--) {
		struct arc_id id = {.address = steps * 37 % HOT_BLOCKS};
		struct arc_block *block;
		enum arc_outcome outcome = arc_hold(reader->cache, &id, ARC_DATA, BLOCK_SIZE, &block);

		if (outcome == ARC_NO_MEMORY)
			abort();
		if (outcome == ARC_MISS)
			arc_end_io(reader->cache, block, true);
		memcpy(reader->buffer, arc_contents(block), BLOCK_SIZE);
		arc_release(reader->cache, block);
	}
}
