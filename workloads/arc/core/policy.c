// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * What to evict, and how much: the sizing policy of OpenZFS 0.6.3, with a switch back to the earlier
 * rule for each change of 2014. Threads update c and p without a lock; a lost step does no harm.
 */
#include "internal.h"

#define MIB ((s64)1 << 20)
#define SHRINK_SHIFT 5
#define DAMPENER 10
#define GROW_RETRY_MS 5000

static bool old(const struct arc *arc, enum arc_old_rule rule)
{
	return arc->config.old_rules & rule;
}

void arc_init_policy(struct arc *arc)
{
	s64 c_max = arc->config.size;
	/* ZFS gives the cache half of memory, so that is the machine which a cache of this size stands for.
	 */
	s64 memory = 2 * c_max;

	arc->c_min =
		arc_min(c_max, old(arc, ARC_OLD_MINIMUM_SIZE) ? arc_max(memory / 32, 64 * MIB) : 4 * MIB);
	arc->meta_limit = old(arc, ARC_OLD_METADATA_LIMIT) ? c_max / 4 : c_max * 3 / 4;
	arc_atomic_set(&arc->c, c_max);
	arc_atomic_set(&arc->p, c_max / 2);
}

s64 arc_p(struct arc *arc)
{
	return arc_min(arc_atomic_read(&arc->p), arc_atomic_read(&arc->c));
}

static s64 anon_and_mru(struct arc *arc)
{
	return arc_state_size(arc, ARC_ANON) + arc_state_size(arc, ARC_MRU);
}

/* A ghost hit moves p towards the state that would have had the block. The ghost still counts here. */
void arc_adapt(struct arc *arc, const struct arc_block *ghost)
{
	bool recent = ghost->state == ARC_MRU_GHOST;
	s64 other = arc_state_size(arc, recent ? ARC_MFU_GHOST : ARC_MRU_GHOST);
	s64 ratio = arc_max(1, other / arc_max(1, arc_state_size(arc, ghost->state)));
	s64 c = arc_atomic_read(&arc->c);
	s64 margin = old(arc, ARC_OLD_BOUNDS_OF_P) ? c / 16 : 0;
	s64 step = ghost->size * (old(arc, ARC_OLD_DAMPENER) ? arc_min(ratio, DAMPENER) : ratio);

	arc_atomic_set(&arc->p,
		       recent ? arc_min(arc_p(arc) + step, c - margin) : arc_max(arc_p(arc) - step, margin));
}

/* Metadata covers whatever data cannot. */
static s64 evict_data_first(struct arc *arc, enum arc_state state, s64 target)
{
	s64 freed = arc_evict(arc, state, ARC_DATA, target);

	return freed + arc_evict(arc, state, ARC_METADATA, target - freed);
}

static void trim_ghosts(struct arc *arc)
{
	s64 c = arc_atomic_read(&arc->c);
	s64 resident;

	evict_data_first(arc, ARC_MRU_GHOST,
			 arc_state_size(arc, ARC_MRU) + arc_state_size(arc, ARC_MRU_GHOST) - c);
	evict_data_first(arc, ARC_MFU_GHOST,
			 arc_state_size(arc, ARC_MRU_GHOST) + arc_state_size(arc, ARC_MFU_GHOST) - c);
	if (old(arc, ARC_OLD_GHOST_METADATA))
		return;
	resident = arc_bytes(arc, ARC_MRU, ARC_METADATA);
	arc_evict(arc, ARC_MRU_GHOST, ARC_METADATA,
		  resident + arc_bytes(arc, ARC_MRU_GHOST, ARC_METADATA) - arc->meta_limit);
	arc_evict(arc, ARC_MFU_GHOST, ARC_METADATA,
		  arc_bytes(arc, ARC_MRU_GHOST, ARC_METADATA) + arc_bytes(arc, ARC_MFU_GHOST, ARC_METADATA) -
			  arc->meta_limit);
}

static void enforce_target(struct arc *arc)
{
	s64 left = arc_excess(arc);
	s64 mru_excess = anon_and_mru(arc) - arc_p(arc);

	if (old(arc, ARC_OLD_MRU_EXCESS))
		mru_excess += arc_meta_used(arc);
	left -= evict_data_first(arc, ARC_MRU, arc_min(left, mru_excess));
	left -= evict_data_first(arc, ARC_MFU, arc_min(left, arc_excess(arc)));
	/* Headers and held blocks can fill the cache while mru is within p and mfu is empty. */
	left -= evict_data_first(arc, ARC_MRU, arc_min(left, arc_excess(arc)));
	left = arc_min(left, arc_excess(arc));
	if (left <= 0)
		return;
	arc_count(arc, ARC_EVICT_NOT_ENOUGH);
	/* Ghosts of blocks smaller than a header could otherwise outgrow the whole cache. */
	if (arc_header_bytes(arc) > arc_atomic_read(&arc->c) / 2)
		evict_data_first(arc, ARC_MFU_GHOST, left - evict_data_first(arc, ARC_MRU_GHOST, left));
}

static void enforce_metadata_limit(struct arc *arc)
{
	s64 left = arc_meta_used(arc) - arc->meta_limit;

	left -= arc_evict(arc, ARC_MRU, ARC_METADATA, left);
	left -= arc_evict(arc, ARC_MFU, ARC_METADATA, left);
	if (left > 0)
		arc_count(arc, ARC_EVICT_NOT_ENOUGH);
}

void arc_balance(struct arc *arc)
{
	enforce_target(arc);
	enforce_metadata_limit(arc);
	trim_ghosts(arc);
}

/* The sizes include the incoming block already, and the rule is about what was there before it. */
static enum arc_state victim_state(struct arc *arc, s64 incoming, enum arc_state origin)
{
	s64 p = arc_p(arc);

	if (origin == ARC_MFU_GHOST)
		return arc_state_size(arc, ARC_MFU) - incoming < arc_atomic_read(&arc->c) - p ? ARC_MRU
											      : ARC_MFU;
	return anon_and_mru(arc) - (origin == ARC_ANON ? incoming : 0) < p ? ARC_MFU : ARC_MRU;
}

static void evict_for(struct arc *arc, const struct arc_block *incoming, enum arc_state origin)
{
	bool at_limit = incoming->type == ARC_METADATA && arc_meta_used(arc) > arc->meta_limit;
	s64 target = arc_max(arc_excess(arc), at_limit ? incoming->size : 0);
	enum arc_state state;

	if (target <= 0)
		return;
	state = victim_state(arc, incoming->size, origin);
	if (at_limit || old(arc, ARC_OLD_VICTIM_TYPE))
		arc_evict(arc, state, incoming->type, target);
	else
		evict_data_first(arc, state, target);
	enforce_target(arc);
	trim_ghosts(arc);
}

/* After memory pressure, a full cache wins its target back block by block. */
static void regrow(struct arc *arc, s64 bytes)
{
	s64 c = arc_atomic_read(&arc->c), c_max = arc->config.size;

	if (c < c_max && arc_excess(arc) > 0 &&
	    (s64)arc_clock_ms(arc) >= arc_atomic_read(&arc->grow_after_ms))
		arc_atomic_set(&arc->c, arc_min(c + bytes, c_max));
}

/* `origin` is the ghost state that the block returns from, or ARC_ANON for a new one. */
void arc_make_room(struct arc *arc, const struct arc_block *incoming, enum arc_state origin)
{
	regrow(arc, incoming->size);
	if (arc->config.inline_eviction)
		evict_for(arc, incoming, origin);
	else
		arc_lean_on_evictor(arc);

	if (old(arc, ARC_OLD_AGGRESSIVE_P) && origin == ARC_ANON && arc_excess(arc) < 0 &&
	    anon_and_mru(arc) > arc_p(arc))
		arc_atomic_set(&arc->p, arc_min(arc_p(arc) + incoming->size, arc_atomic_read(&arc->c)));
	arc_raise(&arc->meta_max, arc_meta_used(arc));
}

u64 arc_reclaimable(struct arc *arc)
{
	s64 evictable = 0;

	for (int type = 0; type < ARC_TYPES; type++)
		evictable += arc_evictable(arc, ARC_MRU, type) + arc_evictable(arc, ARC_MFU, type);
	return arc_max(0, arc_min(evictable, arc_size(arc) - arc->c_min));
}

u64 arc_shrink(struct arc *arc, u64 bytes)
{
	s64 c = arc_atomic_read(&arc->c), p = arc_p(arc);
	s64 asked = !bytes ? c >> SHRINK_SHIFT : bytes < (u64)c ? (s64)bytes : c;

	arc_atomic_set(&arc->grow_after_ms, arc_clock_ms(arc) + GROW_RETRY_MS);
	if (c > arc->c_min) {
		/* A target above the size would give up only room that was never used. */
		c = arc_max(arc_min(c, arc_size(arc)) - asked, arc->c_min);
		p = arc_max(0, p - (old(arc, ARC_OLD_SHRINK_P) ? p >> SHRINK_SHIFT : asked));
		arc_atomic_set(&arc->c, c);
		arc_atomic_set(&arc->p, p > c ? c / 2 : p);
	}
	arc_balance(arc);
	return old(arc, ARC_OLD_SHRINKER_REPLY) ? ARC_NO_PROGRESS : arc_reclaimable(arc);
}
