/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The hash table, and which lock plays which part in each design; see lookup.c. */
#ifndef ARC_LOOKUP_H
#define ARC_LOOKUP_H

#include "internal.h"

struct arc_block *arc_new_header(struct arc *arc, enum arc_type type, u32 size);
void arc_free_header(struct arc *arc, struct arc_block *block);
struct arc_block *arc_find_and_pin(struct arc *arc, const struct arc_id *id, u64 hash);
void arc_unpin_header(struct arc_block *block);
/* Both need the chain's lock. Insertion fails if the identity is there already. */
bool arc_chain_insert(struct arc *arc, struct arc_block *block);
void arc_chain_remove(struct arc *arc, struct arc_block *block);

static inline u64 arc_hash(const struct arc_id *id)
{
	return arc_mix(id->address + arc_mix(id->pool + 1) + id->birth * 0x9e3779b97f4a7c15u);
}

static inline bool arc_is_lock_free(const struct arc *arc)
{
	return arc->config.design >= ARC_RCU;
}

/* Needs the chain's lock or an RCU read section. */
static inline struct arc_block *arc_chain_find(struct arc *arc, const struct arc_id *id, u64 hash)
{
	struct arc_block *block = ARC_LOAD_ACQUIRE(arc->buckets[hash & arc->bucket_mask]);

	while (block && (block->id.address != id->address || block->id.pool != id->pool ||
			 block->id.birth != id->birth))
		block = ARC_LOAD_ACQUIRE(block->next);
	return block;
}

static inline struct arc_lock *arc_chain_lock_of(struct arc *arc, u64 hash)
{
	return arc->config.design == ARC_STRIPED ? &arc->stripes[hash % ARC_STRIPES] : &arc->global;
}

static inline struct arc_lock *arc_guard_of(struct arc *arc, struct arc_block *block)
{
	return arc_is_lock_free(arc) ? &block->entry->lock : arc_chain_lock_of(arc, block->hash);
}

/* Stripes and entry locks are always mutexes. */
static inline bool arc_spins(struct arc *arc, const struct arc_lock *lock)
{
	return lock == &arc->global && arc->config.spin;
}

ARC_INLINE void arc_guard_lock(struct arc *arc, struct arc_held *guard, struct arc_block *block)
{
	struct arc_lock *lock = arc_guard_of(arc, block);

	arc_lock(guard, lock, arc_spins(arc, lock));
}

/* The caller holds the block's guard, and `list` if that is not NULL. */
ARC_INLINE void arc_chain_lock(struct arc *arc, struct arc_held *chain, struct arc_block *block,
			       const struct arc_lock *list)
{
	struct arc_lock *lock = arc_chain_lock_of(arc, block->hash);

	arc_lock(chain, lock == list || lock == arc_guard_of(arc, block) ? NULL : lock, arc_spins(arc, lock));
}

/* Gives a block or ghost with its guard held, or NULL with nothing held. */
ARC_INLINE struct arc_block *arc_find_and_lock(struct arc *arc, struct arc_held *guard,
					       const struct arc_id *id, u64 hash)
{
	struct arc_block *block;
	struct arc_lock *lock;

	if (!arc_is_lock_free(arc)) {
		lock = arc_chain_lock_of(arc, hash);
		arc_lock(guard, lock, arc_spins(arc, lock));
		block = arc_chain_find(arc, id, hash);
		if (!block)
			arc_unlock(guard);
		return block;
	}
	block = arc_find_and_pin(arc, id, hash);
	if (!block)
		return NULL;
	arc_guard_lock(arc, guard, block);
	if (arc_is_hashed(block)) {
		arc_unpin_header(block);
		return block;
	}
	arc_unlock(guard);
	arc_unpin_header(block);
	return NULL;
}

#endif
