/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The lists of evictable blocks. Linking or unlinking a block needs both its guard and the list's lock. */
#ifndef ARC_MULTILIST_H
#define ARC_MULTILIST_H

#include "internal.h"

static inline struct arc_block *arc_block_of(struct arc_link *link)
{
	return (struct arc_block *)((char *)link - offsetof(struct arc_block, link));
}

static inline void arc_link_after(struct arc_link *older, struct arc_link *link)
{
	link->older = older;
	link->newer = older->newer;
	older->newer->older = link;
	older->newer = link;
}

static inline void arc_unlink(struct arc_link *link)
{
	link->older->newer = link->newer;
	link->newer->older = link->older;
	link->older = link->newer = NULL;
}

/* The low bits of the hash choose the stripe, so the sublist comes from the high ones. */
static inline struct arc_sublist *arc_sublist_for(struct arc *arc, const struct arc_block *block)
{
	return &arc->lists[block->state][block->type]
			  [(u32)(block->hash >> 32) % ARC_READ_ONCE(arc->sublists)];
}

/* `outer` is a lock that the caller holds, which some designs also use for this list. */
ARC_INLINE void arc_sublist_lock(struct arc *arc, struct arc_held *held, struct arc_sublist *sublist,
				 const struct arc_lock *outer)
{
	struct arc_lock *lock = arc->list_lock ? arc->list_lock : &sublist->lock;

	arc_lock(held, lock == outer ? NULL : lock, arc->config.spin);
}

static inline void arc_sublist_insert(struct arc_sublist *sublist, struct arc_block *block)
{
	arc_link_after(sublist->ends.older, &block->link);
	ARC_WRITE_ONCE(sublist->bytes, sublist->bytes + block->size);
	sublist->blocks++;
	block->sublist = sublist;
	block->listed_as = block->state;
	block->used_since_sweep = false;
}

static inline void arc_sublist_remove(struct arc_block *block)
{
	struct arc_sublist *sublist = block->sublist;

	arc_unlink(&block->link);
	ARC_WRITE_ONCE(sublist->bytes, sublist->bytes - block->size);
	sublist->blocks--;
	block->sublist = NULL;
}

#endif
