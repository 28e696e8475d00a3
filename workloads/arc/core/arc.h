/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The reference ARC. One core serves programs and the kernel: it reaches its host only through
 * arc_port.h. Any thread may call anything at any time, unless a comment says otherwise.
 */
#ifndef ARC_H
#define ARC_H

#include "arc_port.h"

#define ARC_MAX_SUBLISTS 1024
#define ARC_MAX_STATS 64
#define ARC_NO_PROGRESS (~(u64)0)

struct arc;
struct arc_block;

struct arc_id {
	u64 pool;
	u64 address;
	u64 birth;
};

enum arc_type {
	ARC_DATA,
	ARC_METADATA,
	ARC_TYPES,
};

/* lookup.c describes the designs. */
enum arc_design {
	ARC_STRIPED,
	ARC_GLOBAL,
	ARC_RCU,
	ARC_RCU_LRU,
	ARC_LAZY,
	ARC_DESIGNS,
};

/* Each bit brings back one rule from before the metadata policy of 2014; see policy.c. */
enum arc_old_rule {
	ARC_OLD_MINIMUM_SIZE = 1 << 0,
	ARC_OLD_SHRINK_P = 1 << 1,
	ARC_OLD_AGGRESSIVE_P = 1 << 2,
	ARC_OLD_BOUNDS_OF_P = 1 << 3,
	ARC_OLD_DAMPENER = 1 << 4,
	ARC_OLD_SHRINKER_REPLY = 1 << 5,
	ARC_OLD_GHOST_METADATA = 1 << 6,
	ARC_OLD_MRU_EXCESS = 1 << 7,
	ARC_OLD_VICTIM_TYPE = 1 << 8,
	ARC_OLD_SIZE_COUNTERS = 1 << 9,
	ARC_OLD_METADATA_LIMIT = 1 << 10,
	ARC_OLD_RULES = (1 << 11) - 1,
};

enum arc_path {
	ARC_PATH_LOOKUP,
	ARC_PATH_ADD_REFERENCE,
	ARC_PATH_REMOVE_REFERENCE,
	ARC_PATH_EVICTION,
	ARC_PATHS,
};

struct arc_config {
	u64 size;
	u64 seed;
	u32 sublists;    /* 0: the larger of 4 and the number of CPUs */
	u32 block_size;  /* the usual one, to size the hash table */
	u32 header_size; /* charged for each header */
	u32 old_rules;
	u32 design;
	bool spin; /* list locks are spinlocks */
	bool inline_eviction;
	bool manual_clock;
};

enum arc_outcome {
	ARC_HIT,
	ARC_MISS,
	ARC_NO_MEMORY,
};

struct arc_stat {
	const char *name;
	u64 value;
};

/* NULL if the configuration is out of range or memory is short. */
struct arc *arc_create(const struct arc_config *config);
/* Needs a cache that nobody uses. False if the last flush left a block behind. */
bool arc_destroy(struct arc *arc);

/* Takes a reference. After ARC_MISS the caller fills the contents and calls arc_end_io(). */
enum arc_outcome arc_hold(struct arc *arc, const struct arc_id *id, enum arc_type type, u32 size,
			  struct arc_block **held);
/* A referenced anonymous block of zeros, or NULL. */
struct arc_block *arc_new_dirty(struct arc *arc, enum arc_type type, u32 size);
/* Caches a dirty block in place of any other with that identity. Store it, then call arc_end_io(). */
void arc_begin_write(struct arc *arc, struct arc_block *block, const struct arc_id *id);
/* Lets in those who wait for the block. After a failure it is no longer cached. The reference stays. */
void arc_end_io(struct arc *arc, struct arc_block *block, bool succeeded);
void arc_release(struct arc *arc, struct arc_block *block);
void *arc_contents(const struct arc_block *block);
/* Forgets a block or its ghost, after any I/O on it. Those who hold it keep the old contents. */
void arc_discard(struct arc *arc, const struct arc_id *id);
/* The data block keeps the metadata block for as long as it is cached. The caller holds both. */
void arc_pin_dnode(struct arc *arc, struct arc_block *data, struct arc_block *dnodes);

/* False if the count is out of range. */
bool arc_set_sublists(struct arc *arc, u32 count);
u32 arc_sublists(struct arc *arc);

/* One pass of the background evictor. */
void arc_balance(struct arc *arc);
/* The bytes that memory pressure could take. */
u64 arc_reclaimable(struct arc *arc);
/* Lowers the target by `bytes` (0: by 1/32) and evicts. Gives arc_reclaimable() or ARC_NO_PROGRESS. */
u64 arc_shrink(struct arc *arc, u64 bytes);
/* Evicts until all eight lists are empty. */
void arc_flush(struct arc *arc);

/* Fills at most ARC_MAX_STATS entries, and gives their number. */
u32 arc_stats(struct arc *arc, struct arc_stat *stats);
/* Needs a cache that nobody uses. Names the first broken invariant, or gives NULL. */
const char *arc_check(struct arc *arc);

void arc_advance_clock(struct arc *arc, u64 milliseconds);
void arc_inject_delay(struct arc *arc, enum arc_path path, u64 nanoseconds);
void arc_inject_trylock_failures(struct arc *arc, u64 count);

#endif
