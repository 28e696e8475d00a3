// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The invariants of a cache at rest. */
#include "lookup.h"
#include "multilist.h"

#define REQUIRE(condition, broken)                                                                           \
	do {                                                                                                 \
		if (!(condition))                                                                            \
			return broken;                                                                       \
	} while (0)

struct census {
	s64 bytes[ARC_LISTED_STATES][ARC_TYPES];
	s64 blocks, listed, chains, dnode_bytes;
};

static const char *check_block(struct arc *arc, struct arc_block *block, struct census *census)
{
	REQUIRE(arc_is_hashed(block), "an anonymous block is in the hash table");
	REQUIRE(arc_chain_find(arc, &block->id, arc_hash(&block->id)) == block,
		"a block is in the wrong chain, or twice in the table");
	REQUIRE(!block->in_flight, "I/O never ended");
	REQUIRE(arc_is_ghost(block->state) == !block->contents,
		"a ghost has contents, or a resident has none");
	REQUIRE(!arc_is_ghost(block->state) || (!block->references && !block->dnodes),
		"a ghost is held, or pins a dnode");
	REQUIRE(block->references >= block->dnodes_pinned, "a pinned dnode has no reference");
	if (block->references)
		REQUIRE(!block->sublist || arc->config.design == ARC_LAZY, "a held block is on a list");
	else
		REQUIRE(block->sublist && block->listed_as == block->state,
			"an idle block is not on its list");
	census->bytes[block->state][block->type] += block->size;
	census->blocks++;
	census->listed += !!block->sublist;
	census->dnode_bytes += arc_dnode_charge(block);
	return NULL;
}

static const char *check_table(struct arc *arc, struct census *census)
{
	for (u64 bucket = 0; bucket <= arc->bucket_mask; bucket++) {
		struct arc_block *block = arc->buckets[bucket];

		census->chains += block && block->next;
		for (; block; block = block->next) {
			const char *broken = check_block(arc, block, census);

			REQUIRE(!broken, broken);
		}
	}
	REQUIRE(census->blocks == arc_atomic_read(&arc->hash_elements), "hash_elements is wrong");
	REQUIRE(census->chains == arc_atomic_read(&arc->hash_chains), "hash_chains is wrong");
	/* Anonymous blocks cannot be found, so these totals can be checked only without them. */
	if (!arc_state_size(arc, ARC_ANON)) {
		REQUIRE(census->blocks == arc_atomic_read(&arc->headers), "a header is lost");
		REQUIRE(census->dnode_bytes == arc_atomic_read(&arc->dnode_bytes), "other_size is wrong");
	}
	return NULL;
}

static const char *check_sublist(struct arc_sublist *sublist, enum arc_state state, enum arc_type type)
{
	u64 bytes = 0, blocks = 0;

	for (struct arc_link *link = sublist->ends.newer; link != &sublist->ends; link = link->newer) {
		const struct arc_block *block;

		REQUIRE(link->newer->older == link && link->older->newer == link, "a list is torn");
		REQUIRE(!link->marker, "an evictor left its marker behind");
		block = arc_block_of(link);
		REQUIRE(block->sublist == sublist && block->listed_as == state && block->type == type,
			"a block is on the wrong list");
		bytes += block->size;
		blocks++;
	}
	REQUIRE(bytes == sublist->bytes && blocks == sublist->blocks, "an evictable size is wrong");
	return NULL;
}

static const char *check_everything(struct arc *arc)
{
	struct census census = {0};
	const char *broken = check_table(arc, &census);
	s64 c = arc_atomic_read(&arc->c), listed = 0;

	REQUIRE(!broken, broken);
	for (int state = 0; state < ARC_LISTED_STATES; state++) {
		for (int type = 0; type < ARC_TYPES; type++) {
			REQUIRE(census.bytes[state][type] == arc_bytes(arc, state, type),
				"the size of a state is wrong");
			for (int i = 0; i < arc_atomic_read(&arc->sublists_ever); i++) {
				broken = check_sublist(&arc->lists[state][type][i], state, type);
				REQUIRE(!broken, broken);
				listed += arc->lists[state][type][i].blocks;
			}
		}
	}
	REQUIRE(listed == census.listed, "the table and the lists hold different blocks");
	REQUIRE(arc->c_min <= c && c <= (s64)arc->config.size && arc_p(arc) >= 0, "c or p is out of range");
	return NULL;
}

const char *arc_check(struct arc *arc)
{
	const char *broken;

	arc_stop_evictor(arc);
	broken = check_everything(arc);
	/* Without its thread the cache would hang, so it evicts inline from now on. */
	if (!arc_start_evictor(arc))
		arc->config.inline_eviction = true;
	return broken;
}
