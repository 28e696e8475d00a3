// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Lazy LRU. A hit leaves the block on its list and only marks it, so it takes no list lock. The
 * evictor's sweep puts the order right later, for many blocks in one acquisition.
 */
#include "multilist.h"

/* Tidies one candidate, under its guard and the list lock. False if it is to be evicted. */
bool arc_sweep_spares(struct arc *arc, struct arc_block *block)
{
	if (block->references) {
		/* Its last release links it again. */
		arc_sublist_remove(block);
		arc_count(arc, ARC_EVICT_SKIP);
		return true;
	}
	if (!block->used_since_sweep)
		return false;
	arc_sublist_remove(block);
	arc_sublist_insert(arc_sublist_for(arc, block), block);
	return true;
}
