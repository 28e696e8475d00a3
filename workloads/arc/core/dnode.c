// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Pinned dnodes. A cached data block holds its file's dnode, which holds the block that stores it, so
 * data makes metadata unevictable. With 264-byte headers, N one-block files that share a 16 KiB dnode
 * block pin 17000 + 1544 N bytes.
 */
#include "lookup.h"

#define DNODE_BYTES 928
/* The buffer (72 bytes) and the dbuf (280) through which ZFS holds a block. */
#define HOLDER_BYTES 352

/* This block's part of arc->dnode_bytes. */
s64 arc_dnode_charge(const struct arc_block *block)
{
	return (block->dnodes ? DNODE_BYTES + HOLDER_BYTES : 0) + (block->dnodes_pinned ? HOLDER_BYTES : 0);
}

ARC_OWN_FRAME void arc_pin_dnode(struct arc *arc, struct arc_block *data, struct arc_block *dnodes)
{
	struct arc_held guard;
	bool first;

	/* Pins go only from data to metadata, so they form no cycle that a flush could not undo. */
	if (data->type != ARC_DATA || dnodes->type != ARC_METADATA)
		return;
	arc_guard_lock(arc, &guard, data);
	first = !data->dnodes;
	if (first)
		data->dnodes = dnodes;
	arc_unlock(&guard);
	if (!first)
		return;

	arc_guard_lock(arc, &guard, dnodes);
	dnodes->references++;
	first = !dnodes->dnodes_pinned++;
	arc_unlock(&guard);
	arc_atomic_add(&arc->dnode_bytes, DNODE_BYTES + HOLDER_BYTES + (first ? HOLDER_BYTES : 0));
}

ARC_OWN_FRAME void arc_unpin_dnode(struct arc *arc, struct arc_block *dnodes)
{
	struct arc_held guard;
	bool last;

	arc_guard_lock(arc, &guard, dnodes);
	last = !--dnodes->dnodes_pinned;
	arc_unlock(&guard);
	arc_atomic_add(&arc->dnode_bytes, -(DNODE_BYTES + HOLDER_BYTES + (last ? HOLDER_BYTES : 0)));
	arc_release(arc, dnodes);
}
