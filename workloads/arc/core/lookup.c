// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * One chained table finds resident blocks and ghosts. The designs differ in their locks:
 *
 *	design	 finding  changing a chain  guard of a block  lists
 *	striped	 stripe	  stripe	    stripe	      one lock for each sublist
 *	global	 global	  global	    global	      global
 *	rcu	 no lock  global	    its own lock      global
 *	rcu-lru	 no lock  global	    its own lock      lru
 *	lazy	 no lock  global	    its own lock      global, but not on a hit (lazy.c)
 */
#include "lookup.h"

struct arc_block *arc_new_header(struct arc *arc, enum arc_type type, u32 size)
{
	size_t entry_size = arc_is_lock_free(arc) ? sizeof(struct arc_entry) : 0;
	struct arc_block *block = arc_alloc_aligned(sizeof(*block) + entry_size);

	if (!block)
		return NULL;
	block->type = type;
	block->size = size;
	block->state = ARC_GONE;
	block->references = 1;
	if (entry_size) {
		arc_lock_init(&block->entry->lock, &arc->entry_class.probe, 0, ARC_RANK_GUARD);
		arc_atomic_set(&block->entry->pins, 1);
	}
	arc_atomic_add(&arc->headers, 1);
	return block;
}

void arc_free_header(struct arc *arc, struct arc_block *block)
{
	arc_atomic_add(&arc->headers, -1);
	if (arc_is_lock_free(arc))
		arc_unpin_header(block);
	else
		arc_free(block);
}

/* An RCU reader may not sleep on the block's mutex, so a pin carries the header out of the section. */
struct arc_block *arc_find_and_pin(struct arc *arc, const struct arc_id *id, u64 hash)
{
	struct arc_block *block;

	arc_rcu_enter();
	block = arc_chain_find(arc, id, hash);
	if (block && !arc_atomic_increment_unless_zero(&block->entry->pins))
		block = NULL;
	arc_rcu_leave();
	return block;
}

void arc_unpin_header(struct arc_block *block)
{
	if (arc_atomic_decrement_to_zero(&block->entry->pins))
		arc_free_after_readers(&block->entry->rcu, block);
}

static s64 chain_length(const struct arc_block *block)
{
	s64 length = 0;

	for (; block; block = block->next)
		length++;
	return length;
}

bool arc_chain_insert(struct arc *arc, struct arc_block *block)
{
	struct arc_block **bucket = &arc->buckets[block->hash & arc->bucket_mask];
	s64 length;

	if (arc_chain_find(arc, &block->id, block->hash))
		return false;
	block->next = *bucket;
	ARC_STORE_RELEASE(*bucket, block);

	length = chain_length(block);
	if (length > 1)
		arc_count(arc, ARC_HASH_COLLISIONS);
	if (length == 2)
		arc_atomic_add(&arc->hash_chains, 1);
	arc_raise(&arc->hash_chain_max, length - 1);
	arc_raise(&arc->hash_elements_max, arc_atomic_add(&arc->hash_elements, 1));
	return true;
}

/* The block keeps its `next`, so a lock-free reader that stands on it still reaches the rest. */
void arc_chain_remove(struct arc *arc, struct arc_block *block)
{
	struct arc_block **bucket = &arc->buckets[block->hash & arc->bucket_mask];
	struct arc_block **at = bucket;

	while (*at != block)
		at = &(*at)->next;
	ARC_STORE_RELEASE(*at, block->next);
	if (chain_length(*bucket) == 1)
		arc_atomic_add(&arc->hash_chains, -1);
	arc_atomic_add(&arc->hash_elements, -1);
}
