// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Eviction from one multilist. Even insertion makes the oldest blocks of all sublists similar in age,
 * so any of them is old enough. What to evict, and how much, is for policy.c to say.
 */
#include "lookup.h"
#include "multilist.h"

#define BATCH_LIMIT 10

ARC_INLINE bool evictor_guard_trylock(struct arc *arc, struct arc_held *guard, struct arc_block *block,
				      const struct arc_lock *list)
{
	struct arc_lock *lock = arc_guard_of(arc, block);

	if (ARC_UNLIKELY(arc_atomic_read(&arc->forced_failures) > 0) &&
	    arc_atomic_add(&arc->forced_failures, -1) >= 0)
		return false;
	return arc_trylock(guard, lock == list ? NULL : lock, false);
}

/* A resident block becomes a ghost, and a ghost is deleted. */
ARC_INLINE struct arc_remains evict_block(struct arc *arc, struct arc_block *block,
					  const struct arc_lock *list)
{
	struct arc_remains remains;
	struct arc_sublist *ghosts;
	struct arc_held held;

	arc_sublist_remove(block);
	if (arc_is_ghost(block->state)) {
		arc_chain_lock(arc, &held, block, list);
		arc_chain_remove(arc, block);
		arc_unlock(&held);
		arc_count(arc, ARC_DELETED);
		return arc_strip(arc, block, ARC_GONE);
	}
	remains = arc_strip(arc, block, block->state == ARC_MRU ? ARC_MRU_GHOST : ARC_MFU_GHOST);
	ghosts = arc_sublist_for(arc, block);
	arc_sublist_lock(arc, &held, ghosts, list);
	arc_sublist_insert(ghosts, block);
	arc_unlock(&held);
	return remains;
}

/* Moves the marker past the next block, and past other evictors' markers on the way. */
static struct arc_block *next_candidate(struct arc_sublist *sublist, struct arc_link *marker)
{
	struct arc_link *link = marker->newer;

	while (link->marker)
		link = link->newer;
	if (link == &sublist->ends)
		return NULL;
	arc_unlink(marker);
	arc_link_after(link, marker);
	return arc_block_of(link);
}

/* One visit. The marker goes in on the first, and keeps the place while the lock is free. */
static ARC_OWN_FRAME s64 evict_sublist(struct arc *arc, struct arc_sublist *sublist, struct arc_link *marker,
				       s64 target)
{
	struct arc_remains victims[BATCH_LIMIT];
	struct arc_held list, guard;
	struct arc_block *block;
	u32 evicted = 0;
	s64 freed = 0;
	u64 patience;

	arc_sublist_lock(arc, &list, sublist, NULL);
	arc_injected_delay(arc, ARC_PATH_EVICTION);
	if (!marker->newer) {
		marker->marker = true;
		arc_link_after(&sublist->ends, marker);
	}
	/* Under lazy LRU, hits could keep marking the blocks that the sweep has just moved ahead of itself.
	 */
	patience = 2 * sublist->blocks;
	while (evicted < BATCH_LIMIT && freed < target && patience-- &&
	       (block = next_candidate(sublist, marker))) {
		if (!evictor_guard_trylock(arc, &guard, block, list.lock)) {
			arc_count(arc, ARC_MUTEX_MISS);
			continue;
		}
		if (arc->config.design != ARC_LAZY || !arc_sweep_spares(arc, block)) {
			freed += block->size;
			victims[evicted++] = evict_block(arc, block, list.lock);
		}
		arc_unlock(&guard);
	}
	if (freed >= target)
		arc_unlink(marker);
	arc_unlock(&list);

	for (u32 i = 0; i < evicted; i++)
		arc_free_remains(arc, &victims[i]);
	return freed;
}

static ARC_OWN_FRAME void evict_remove_marker(struct arc *arc, struct arc_sublist *sublist,
					      struct arc_link *marker)
{
	struct arc_held list;

	arc_sublist_lock(arc, &list, sublist, NULL);
	arc_unlink(marker);
	arc_unlock(&list);
}

/* Other threads rewrite a marker's links, so whether it is in a list is kept beside it. */
struct place {
	struct arc_link marker;
	bool marked;
};

/* Gives the bytes evicted. It stops at the target, or when a whole round frees nothing. */
s64 arc_evict(struct arc *arc, enum arc_state state, enum arc_type type, s64 target)
{
	struct arc_sublist *sublists = arc->lists[state][type];
	u32 count = arc_atomic_read(&arc->sublists_ever);
	s64 freed = 0, before_round;
	struct place *places;

	if (target <= 0 || !arc_bytes(arc, state, type))
		return 0;
	places = arc_alloc(count * sizeof(*places));
	if (!places)
		return 0;
	do {
		u32 start = arc_mix(arc->config.seed + arc_atomic_add(&arc->draws, 1)) % count;

		arc_yield();
		before_round = freed;
		for (u32 step = 0; step < count && freed < target; step++) {
			u32 i = (start + step) % count;

			if (!ARC_READ_ONCE(sublists[i].bytes))
				continue;
			freed += evict_sublist(arc, &sublists[i], &places[i].marker, target - freed);
			places[i].marked = freed < target;
		}
	} while (freed < target && freed > before_round);

	for (u32 i = 0; i < count; i++)
		if (places[i].marked)
			evict_remove_marker(arc, &sublists[i], &places[i].marker);
	arc_free(places);
	return freed;
}

s64 arc_evictable(struct arc *arc, enum arc_state state, enum arc_type type)
{
	u32 count = arc_atomic_read(&arc->sublists_ever);
	s64 bytes = 0;

	for (u32 i = 0; i < count; i++)
		bytes += ARC_READ_ONCE(arc->lists[state][type][i].bytes);
	return bytes;
}

/* One pass is not enough: it skips blocks whose guard is taken, and evicting data unpins metadata. */
void arc_flush(struct arc *arc)
{
	s64 left;

	do {
		for (int state = 0; state < ARC_LISTED_STATES; state++)
			for (int type = 0; type < ARC_TYPES; type++)
				arc_evict(arc, state, type, ARC_EVERYTHING);
		arc_yield();
		left = 0;
		for (int state = 0; state < ARC_LISTED_STATES; state++)
			for (int type = 0; type < ARC_TYPES; type++)
				left += arc_evictable(arc, state, type);
	} while (left);
}
