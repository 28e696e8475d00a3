// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* arcstats, under the names that ZFS uses. */
#include "internal.h"

static const char *const state_names[ARC_GONE][1 + ARC_TYPES] = {
	[ARC_MRU] = {"mru_size", "mru_evictable_data", "mru_evictable_metadata"},
	[ARC_MFU] = {"mfu_size", "mfu_evictable_data", "mfu_evictable_metadata"},
	[ARC_MRU_GHOST] = {"mru_ghost_size", "mru_ghost_evictable_data", "mru_ghost_evictable_metadata"},
	[ARC_MFU_GHOST] = {"mfu_ghost_size", "mfu_ghost_evictable_data", "mfu_ghost_evictable_metadata"},
	[ARC_ANON] = {"anon_size", "anon_evictable_data", "anon_evictable_metadata"},
};

/* A gauge is a sum of parts read at different instants, so it could dip below zero. */
static void put(struct arc_stat **next, const char *name, s64 value)
{
	*(*next)++ = (struct arc_stat){name, arc_max(0, value)};
}

static void put_events(struct arc *arc, struct arc_stat **next)
{
	s64 events[ARC_COUNTERS] = {0};
	const s64 *mru = &events[ARC_MRU_HITS], *mfu = &events[ARC_MFU_HITS], *misses = &events[ARC_MISSES];

	for (int slot = 0; slot < ARC_COUNTER_SLOTS; slot++)
		for (int counter = 0; counter < ARC_COUNTERS; counter++)
			events[counter] += arc_atomic_read(&arc->counters[slot].events[counter]);

	put(next, "hits", mru[ARC_DATA] + mru[ARC_METADATA] + mfu[ARC_DATA] + mfu[ARC_METADATA]);
	put(next, "misses", misses[ARC_DATA] + misses[ARC_METADATA]);
	put(next, "demand_data_hits", mru[ARC_DATA] + mfu[ARC_DATA]);
	put(next, "demand_data_misses", misses[ARC_DATA]);
	put(next, "demand_metadata_hits", mru[ARC_METADATA] + mfu[ARC_METADATA]);
	put(next, "demand_metadata_misses", misses[ARC_METADATA]);
	put(next, "mru_hits", mru[ARC_DATA] + mru[ARC_METADATA]);
	put(next, "mru_ghost_hits", events[ARC_MRU_GHOST_HITS]);
	put(next, "mfu_hits", mfu[ARC_DATA] + mfu[ARC_METADATA]);
	put(next, "mfu_ghost_hits", events[ARC_MFU_GHOST_HITS]);
	put(next, "deleted", events[ARC_DELETED]);
	put(next, "mutex_miss", events[ARC_MUTEX_MISS]);
	put(next, "evict_skip", events[ARC_EVICT_SKIP]);
	put(next, "evict_not_enough", events[ARC_EVICT_NOT_ENOUGH]);
	put(next, "hash_collisions", events[ARC_HASH_COLLISIONS]);
}

static void put_sizes(struct arc *arc, struct arc_stat **next)
{
	put(next, "p", arc_p(arc));
	put(next, "c", arc_atomic_read(&arc->c));
	put(next, "c_min", arc->c_min);
	put(next, "c_max", arc->config.size);
	put(next, "size", arc_size(arc));
	put(next, "hdr_size", arc_header_bytes(arc));
	if (arc->config.old_rules & ARC_OLD_SIZE_COUNTERS) {
		put(next, "data_size", arc_resident(arc, ARC_DATA) + arc_resident(arc, ARC_METADATA));
	} else {
		put(next, "data_size", arc_resident(arc, ARC_DATA));
		put(next, "metadata_size", arc_resident(arc, ARC_METADATA));
	}
	put(next, "other_size", arc_atomic_read(&arc->dnode_bytes));
	for (int state = 0; state < ARC_GONE; state++) {
		put(next, state_names[state][0], arc_state_size(arc, state));
		for (int type = 0; type < ARC_TYPES; type++)
			put(next, state_names[state][1 + type],
			    state == ARC_ANON ? 0 : arc_evictable(arc, state, type));
	}
	arc_raise(&arc->meta_max, arc_meta_used(arc));
	put(next, "arc_meta_used", arc_meta_used(arc));
	put(next, "arc_meta_limit", arc->meta_limit);
	put(next, "arc_meta_max", arc_atomic_read(&arc->meta_max));
}

u32 arc_stats(struct arc *arc, struct arc_stat *stats)
{
	struct arc_stat *next = stats;

	put_events(arc, &next);
	put(&next, "hash_elements", arc_atomic_read(&arc->hash_elements));
	put(&next, "hash_elements_max", arc_atomic_read(&arc->hash_elements_max));
	put(&next, "hash_chains", arc_atomic_read(&arc->hash_chains));
	put(&next, "hash_chain_max", arc_atomic_read(&arc->hash_chain_max));
	put_sizes(arc, &next);
	return next - stats;
}
