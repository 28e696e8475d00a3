// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The life of a block: lookup, references, I/O and replacement. */
#include "lookup.h"
#include "multilist.h"

/* Hits within 1/16 s of the first are one burst, and count as one use. */
#define BURST_MS 62

enum finding {
	FOUND_NOTHING,
	FOUND_RESIDENT,
	FOUND_IN_FLIGHT,
	FOUND_GHOST,
	FOUND_OTHER_SHAPE,
};

struct request {
	const struct arc_id *id;
	u64 hash;
	enum arc_type type;
	u32 size;
	/* The answer: a referenced block, and the state in which it was found. */
	struct arc_block *block;
	enum arc_state origin;
};

/* The lists hold only evictable blocks, so the first reference unlinks. */
static ARC_OWN_FRAME void add_reference(struct arc *arc, struct arc_block *block,
					const struct arc_lock *guard)
{
	struct arc_held list;

	block->used_since_sweep = true;
	if (block->references++ || arc->config.design == ARC_LAZY)
		return;
	arc_sublist_lock(arc, &list, block->sublist, guard);
	arc_injected_delay(arc, ARC_PATH_ADD_REFERENCE);
	arc_sublist_remove(block);
	arc_unlock(&list);
}

/* The last reference links the block at the newest end, which is what refreshes its recency. */
static ARC_OWN_FRAME void remove_reference(struct arc *arc, struct arc_block *block,
					   const struct arc_lock *guard)
{
	struct arc_sublist *sublist;
	struct arc_held list;

	if (--block->references || !arc_is_hashed(block))
		return;
	/* Only lazy LRU leaves a held block linked, and there one lock covers all lists. */
	if (block->sublist && block->listed_as == block->state)
		return;
	sublist = arc_sublist_for(arc, block);
	arc_sublist_lock(arc, &list, sublist, guard);
	arc_injected_delay(arc, ARC_PATH_REMOVE_REFERENCE);
	if (block->sublist)
		arc_sublist_remove(block);
	arc_sublist_insert(sublist, block);
	arc_unlock(&list);
}

static enum finding note_access(struct arc *arc, struct arc_block *block)
{
	if (arc_is_ghost(block->state)) {
		arc_adapt(arc, block);
		arc_set_state(arc, block, ARC_MFU);
		ARC_WRITE_ONCE(block->in_flight, true);
		return FOUND_GHOST;
	}
	if (block->state == ARC_MRU && arc_clock_ms(arc) - block->accessed_ms > BURST_MS)
		arc_set_state(arc, block, ARC_MFU);
	if (!block->in_flight)
		return FOUND_RESIDENT;
	block->has_waiters = true;
	return FOUND_IN_FLIGHT;
}

static ARC_OWN_FRAME enum finding arc_lookup(struct arc *arc, struct request *request)
{
	enum finding finding = FOUND_OTHER_SHAPE;
	struct arc_held guard;
	struct arc_block *block = arc_find_and_lock(arc, &guard, request->id, request->hash);

	if (!block)
		return FOUND_NOTHING;
	arc_injected_delay(arc, ARC_PATH_LOOKUP);
	if (block->size == request->size && block->type == request->type) {
		request->block = block;
		request->origin = block->state;
		add_reference(arc, block, guard.lock);
		finding = note_access(arc, block);
	}
	arc_unlock(&guard);
	return finding;
}

/* Makes a new block findable, with its I/O in flight. False if another took the identity first. */
static ARC_OWN_FRAME bool arc_insert(struct arc *arc, struct arc_block *block, const struct arc_id *id)
{
	struct arc_held guard, chain;
	bool inserted;

	block->id = *id;
	block->hash = arc_hash(id);
	block->accessed_ms = arc_clock_ms(arc);
	arc_guard_lock(arc, &guard, block);
	arc_chain_lock(arc, &chain, block, NULL);
	inserted = arc_chain_insert(arc, block);
	arc_unlock(&chain);
	if (inserted) {
		arc_set_state(arc, block, ARC_MRU);
		ARC_WRITE_ONCE(block->in_flight, true);
	}
	arc_unlock(&guard);
	return inserted;
}

/* Takes away a block's identity. If somebody holds it, it stays anonymous until the last release. */
static ARC_OWN_FRAME struct arc_remains arc_forget(struct arc *arc, struct arc_block *block,
						   const struct arc_lock *guard)
{
	struct arc_held held;

	if (block->sublist) {
		arc_sublist_lock(arc, &held, block->sublist, guard);
		arc_sublist_remove(block);
		arc_unlock(&held);
	}
	arc_chain_lock(arc, &held, block, NULL);
	arc_chain_remove(arc, block);
	arc_unlock(&held);
	if (!block->references)
		return arc_strip(arc, block, ARC_GONE);
	arc_set_state(arc, block, ARC_ANON);
	return (struct arc_remains){NULL, NULL, NULL};
}

void arc_free_remains(struct arc *arc, const struct arc_remains *remains)
{
	if (remains->contents)
		arc_free(remains->contents);
	if (remains->dnodes)
		arc_unpin_dnode(arc, remains->dnodes);
	if (remains->header)
		arc_free_header(arc, remains->header);
}

static arc_queue *io_queue(struct arc *arc, const struct arc_block *block)
{
	return &arc->io_queues[block->hash % ARC_IO_QUEUES];
}

static bool wait_for_io(struct arc *arc, struct arc_block *block)
{
	ARC_WAIT_UNTIL(io_queue(arc, block), !ARC_LOAD_ACQUIRE(block->in_flight));
	return !block->failed;
}

ARC_OWN_FRAME void arc_end_io(struct arc *arc, struct arc_block *block, bool succeeded)
{
	struct arc_held guard;
	bool wake;

	arc_guard_lock(arc, &guard, block);
	if (!succeeded) {
		block->failed = true;
		arc_forget(arc, block, guard.lock);
	}
	wake = block->has_waiters;
	block->has_waiters = false;
	ARC_STORE_RELEASE(block->in_flight, false);
	arc_unlock(&guard);
	if (wake)
		arc_wake_all(io_queue(arc, block));
}

ARC_OWN_FRAME void arc_release(struct arc *arc, struct arc_block *block)
{
	struct arc_remains remains = {NULL, NULL, NULL};
	struct arc_held guard;

	arc_guard_lock(arc, &guard, block);
	remove_reference(arc, block, guard.lock);
	if (!block->references && !arc_is_hashed(block))
		remains = arc_strip(arc, block, ARC_GONE);
	arc_unlock(&guard);
	if (remains.header)
		arc_free_remains(arc, &remains);
}

ARC_OWN_FRAME void arc_discard(struct arc *arc, const struct arc_id *id)
{
	struct arc_remains remains;
	struct arc_block *block;
	struct arc_held guard;

	while ((block = arc_find_and_lock(arc, &guard, id, arc_hash(id))) && block->in_flight) {
		block->references++;
		block->has_waiters = true;
		arc_unlock(&guard);
		wait_for_io(arc, block);
		arc_release(arc, block);
	}
	if (!block)
		return;
	remains = arc_forget(arc, block, guard.lock);
	arc_unlock(&guard);
	arc_free_remains(arc, &remains);
}

static bool allocate_contents(struct arc *arc, struct arc_block *block, enum arc_state origin)
{
	arc_make_room(arc, block, origin);
	block->contents = arc_alloc_aligned(block->size);
	return block->contents;
}

static enum arc_outcome begin_load(struct arc *arc, struct arc_block *block, enum arc_state origin)
{
	arc_count(arc, ARC_MISSES + block->type);
	if (arc_is_ghost(origin))
		arc_count(arc, origin == ARC_MRU_GHOST ? ARC_MRU_GHOST_HITS : ARC_MFU_GHOST_HITS);
	if (allocate_contents(arc, block, origin))
		return ARC_MISS;
	arc_end_io(arc, block, false);
	arc_release(arc, block);
	return ARC_NO_MEMORY;
}

enum arc_outcome arc_hold(struct arc *arc, const struct arc_id *id, enum arc_type type, u32 size,
			  struct arc_block **held)
{
	struct request request = {.id = id, .hash = arc_hash(id), .type = type, .size = size};

	for (;;) {
		enum finding finding = arc_lookup(arc, &request);

		*held = request.block;
		if (finding == FOUND_RESIDENT || (finding == FOUND_IN_FLIGHT && wait_for_io(arc, *held))) {
			arc_count(arc, (request.origin == ARC_MRU ? ARC_MRU_HITS : ARC_MFU_HITS) + type);
			return ARC_HIT;
		}
		if (finding == FOUND_GHOST)
			return begin_load(arc, *held, request.origin);
		if (finding == FOUND_IN_FLIGHT) {
			arc_release(arc, *held);
		} else if (finding == FOUND_OTHER_SHAPE) {
			arc_discard(arc, id);
		} else {
			*held = arc_new_header(arc, type, size);
			if (!*held)
				return ARC_NO_MEMORY;
			if (arc_insert(arc, *held, id))
				return begin_load(arc, *held, ARC_ANON);
			arc_free_header(arc, *held);
		}
	}
}

struct arc_block *arc_new_dirty(struct arc *arc, enum arc_type type, u32 size)
{
	struct arc_block *block = arc_new_header(arc, type, size);

	if (!block)
		return NULL;
	arc_set_state(arc, block, ARC_ANON);
	if (allocate_contents(arc, block, ARC_ANON))
		return block;
	arc_release(arc, block);
	return NULL;
}

void arc_begin_write(struct arc *arc, struct arc_block *block, const struct arc_id *id)
{
	while (!arc_insert(arc, block, id))
		arc_discard(arc, id);
}

void *arc_contents(const struct arc_block *block)
{
	return block->contents;
}
