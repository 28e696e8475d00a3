// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The lock guards which pages exist, not what they hold. With the reader/writer lock every request starts
 * shared. One that must allocate or free a page unlocks and starts over exclusively, trusting nothing that
 * it saw: an upgrade in place would deadlock as soon as two threads tried it.
 */
#include "sparse.h"
#include "arc_rwlock.h"
#include "lock.h"

#define LEAF_PAGES 4096

struct leaf {
	u8 *pages[LEAF_PAGES];
};

struct sparse {
	bool use_rwlock;
	u64 leaf_count;
	struct leaf **leaves;
	struct arc_lock mutex;
	arc_rwlock rwlock;
	struct lockscope_lock rwlock_probe;
	/* Written under the exclusive lock, and read without it. */
	struct sparse_stats stats;
};

struct access {
	bool exclusive;
	struct arc_held mutex;
	struct lockscope_hold rwlock;
};

/* The part of a request that falls in one page. */
struct piece {
	u64 page;
	u32 offset, length;
};

static struct lockscope_class mutex_class = LOCKSCOPE_CLASS("sparse.mutex", LOCKSCOPE_MUTEX, 1);
static struct lockscope_class rwlock_class = LOCKSCOPE_CLASS("sparse.rwlock", LOCKSCOPE_RWLOCK, 1);

ARC_INLINE void sparse_lock(struct sparse *sparse, struct access *access, bool exclusive)
{
	*access = (struct access){.exclusive = exclusive || !sparse->use_rwlock};
	if (!sparse->use_rwlock)
		arc_lock(&access->mutex, &sparse->mutex, false);
	else if (exclusive)
		LOCKSCOPE_ACQUIRE(&sparse->rwlock_probe, &access->rwlock, LOCKSCOPE_WRITE,
				  arc_write_trylock(&sparse->rwlock), arc_write_lock(&sparse->rwlock));
	else
		LOCKSCOPE_ACQUIRE(&sparse->rwlock_probe, &access->rwlock, LOCKSCOPE_READ,
				  arc_read_trylock(&sparse->rwlock), arc_read_lock(&sparse->rwlock));
}

ARC_INLINE void sparse_unlock(struct sparse *sparse, struct access *access)
{
	if (!sparse->use_rwlock)
		arc_unlock(&access->mutex);
	else if (access->exclusive)
		LOCKSCOPE_RELEASE(&sparse->rwlock_probe, &access->rwlock, &sparse->rwlock,
				  arc_write_unlock(&sparse->rwlock));
	else
		LOCKSCOPE_RELEASE(&sparse->rwlock_probe, &access->rwlock, &sparse->rwlock,
				  arc_read_unlock(&sparse->rwlock));
}

ARC_INLINE void restart_with_exclusive_lock(struct sparse *sparse, struct access *access)
{
	sparse_unlock(sparse, access);
	sparse_lock(sparse, access, true);
	ARC_WRITE_ONCE(sparse->stats.restarts, sparse->stats.restarts + 1);
}

static struct piece piece_at(u64 offset, u64 left)
{
	u32 within = offset % SPARSE_PAGE_SIZE, room = SPARSE_PAGE_SIZE - within;

	return (struct piece){offset / SPARSE_PAGE_SIZE, within, left < room ? left : room};
}

static u8 *find_page(const struct sparse *sparse, u64 page)
{
	const struct leaf *leaf = sparse->leaves[page / LEAF_PAGES];

	return leaf ? leaf->pages[page % LEAF_PAGES] : NULL;
}

static u8 *add_page(struct sparse *sparse, u64 page)
{
	struct leaf **leaf = &sparse->leaves[page / LEAF_PAGES];
	u8 *contents;

	if (!*leaf)
		*leaf = arc_alloc(sizeof(**leaf));
	contents = *leaf ? arc_alloc(SPARSE_PAGE_SIZE) : NULL;
	if (contents) {
		(*leaf)->pages[page % LEAF_PAGES] = contents;
		ARC_WRITE_ONCE(sparse->stats.bytes, sparse->stats.bytes + SPARSE_PAGE_SIZE);
	}
	return contents;
}

static void free_page(struct sparse *sparse, u64 page)
{
	u8 **contents = &sparse->leaves[page / LEAF_PAGES]->pages[page % LEAF_PAGES];

	arc_free(*contents);
	*contents = NULL;
	ARC_WRITE_ONCE(sparse->stats.bytes, sparse->stats.bytes - SPARSE_PAGE_SIZE);
}

struct sparse *sparse_create(u64 size, bool use_rwlock)
{
	struct sparse *sparse = arc_alloc_aligned(sizeof(*sparse));

	if (!sparse)
		return NULL;
	sparse->use_rwlock = use_rwlock;
	sparse->leaf_count = size / SPARSE_PAGE_SIZE / LEAF_PAGES + 1;
	sparse->leaves = arc_alloc(sparse->leaf_count * sizeof(*sparse->leaves));
	if (!sparse->leaves) {
		arc_free(sparse);
		return NULL;
	}
	arc_lock_init(&sparse->mutex, &mutex_class, 0, ARC_RANK_GUARD);
	arc_rwlock_init(&sparse->rwlock);
	lockscope_lock_init(&sparse->rwlock_probe, &rwlock_class, 0);
	return sparse;
}

void sparse_destroy(struct sparse *sparse)
{
	for (u64 leaf = 0; leaf < sparse->leaf_count; leaf++) {
		for (u32 page = 0; sparse->leaves[leaf] && page < LEAF_PAGES; page++)
			arc_free(sparse->leaves[leaf]->pages[page]);
		arc_free(sparse->leaves[leaf]);
		arc_yield();
	}
	arc_free(sparse->leaves);
	arc_free(sparse);
}

ARC_OWN_FRAME void sparse_read(struct sparse *sparse, u64 offset, void *into, u64 length)
{
	struct access access;
	struct piece piece;

	sparse_lock(sparse, &access, false);
	for (u64 done = 0; done < length; done += piece.length) {
		const u8 *page;

		piece = piece_at(offset + done, length - done);
		page = find_page(sparse, piece.page);
		if (page)
			__builtin_memcpy((u8 *)into + done, page + piece.offset, piece.length);
		else
			__builtin_memset((u8 *)into + done, 0, piece.length);
	}
	sparse_unlock(sparse, &access);
}

/* Stops at the first page that is missing and cannot be added. */
static bool try_write(struct sparse *sparse, u64 offset, const u8 *data, u64 length, bool exclusive)
{
	struct piece piece;

	for (u64 done = 0; done < length; done += piece.length) {
		u8 *page;

		piece = piece_at(offset + done, length - done);
		page = find_page(sparse, piece.page);
		if (!page && exclusive)
			page = add_page(sparse, piece.page);
		if (!page)
			return false;
		__builtin_memcpy(page + piece.offset, data + done, piece.length);
	}
	return true;
}

ARC_OWN_FRAME bool sparse_write(struct sparse *sparse, u64 offset, const void *data, u64 length)
{
	struct access access;
	bool written;

	sparse_lock(sparse, &access, false);
	written = try_write(sparse, offset, data, length, access.exclusive);
	if (!written && !access.exclusive) {
		restart_with_exclusive_lock(sparse, &access);
		written = try_write(sparse, offset, data, length, true);
	}
	sparse_unlock(sparse, &access);
	return written;
}

/* Stops at the first page that should be freed and cannot be. */
static bool try_trim(struct sparse *sparse, u64 offset, u64 length, bool exclusive)
{
	struct piece piece;

	for (u64 done = 0; done < length; done += piece.length) {
		u8 *page;

		piece = piece_at(offset + done, length - done);
		page = find_page(sparse, piece.page);
		if (!page)
			continue;
		if (piece.length < SPARSE_PAGE_SIZE)
			__builtin_memset(page + piece.offset, 0, piece.length);
		else if (exclusive)
			free_page(sparse, piece.page);
		else
			return false;
	}
	return true;
}

ARC_OWN_FRAME void sparse_trim(struct sparse *sparse, u64 offset, u64 length)
{
	struct access access;

	sparse_lock(sparse, &access, false);
	if (!try_trim(sparse, offset, length, access.exclusive)) {
		restart_with_exclusive_lock(sparse, &access);
		try_trim(sparse, offset, length, true);
	}
	sparse_unlock(sparse, &access);
}

struct sparse_stats sparse_stats(const struct sparse *sparse)
{
	return (struct sparse_stats){ARC_READ_ONCE(sparse->stats.bytes),
				     ARC_READ_ONCE(sparse->stats.restarts)};
}
