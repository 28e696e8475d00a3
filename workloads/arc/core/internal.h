/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What the files of the core share.
 *
 * A block's guard (its hash stripe, in the default design) protects its state and references. Lock
 * order: guard, resident list, ghost list, hash chain. The evictor goes from a list to a guard, so it
 * only tries the guard. Nothing allocates, frees, copies or waits for I/O under any of them.
 */
#ifndef ARC_INTERNAL_H
#define ARC_INTERNAL_H

#include "arc.h"
#include "lock.h"

#define ARC_STRIPES 2048
#define ARC_IO_QUEUES 64
#define ARC_COUNTER_SLOTS 64
#define ARC_EVERYTHING ((s64)(~(u64)0 >> 1))

enum arc_state {
	ARC_MRU,
	ARC_MFU,
	ARC_MRU_GHOST,
	ARC_MFU_GHOST,
	ARC_LISTED_STATES,
	ARC_ANON = ARC_LISTED_STATES,
	/* A header that is not in use yet, or no longer. It counts in no size. */
	ARC_GONE,
};

enum arc_counter {
	ARC_MRU_HITS,                            /* one for each type */
	ARC_MFU_HITS = ARC_MRU_HITS + ARC_TYPES, /* likewise */
	ARC_MISSES = ARC_MFU_HITS + ARC_TYPES,   /* likewise */
	ARC_MRU_GHOST_HITS = ARC_MISSES + ARC_TYPES,
	ARC_MFU_GHOST_HITS,
	ARC_DELETED,
	ARC_MUTEX_MISS,
	ARC_EVICT_SKIP,
	ARC_EVICT_NOT_ENOUGH,
	ARC_HASH_COLLISIONS,
	ARC_COUNTERS,
};

struct arc_link {
	struct arc_link *older, *newer;
	/* An evictor's placeholder, not part of a block. */
	bool marker;
};

/* A ring through `ends`: ends.newer is the oldest entry and ends.older the newest. */
struct arc_sublist {
	struct arc_lock lock;
	struct arc_link ends;
	u64 bytes;
	u64 blocks;
};

/* Only the designs with lock-free lookup allocate this part of a header. */
struct arc_entry {
	struct arc_lock lock;
	/* One while the header is in use, and one for each lookup on its way to the lock. */
	arc_atomic pins;
	arc_rcu_head rcu;
};

struct arc_block {
	/* A hit only reads this cache line. */
	struct arc_id id;
	u64 hash;
	struct arc_block *next;
	void *contents;
	struct arc_block *dnodes;
	u32 size;
	u8 type;

	struct arc_link link ARC_OWN_LINE;
	/* Where it is linked, so that the number of sublists matters only to insertions. */
	struct arc_sublist *sublist;
	u64 accessed_ms;
	u32 references;
	u32 dnodes_pinned;
	u8 state;
	u8 listed_as;
	bool used_since_sweep;
	bool in_flight;
	bool has_waiters;
	bool failed;

	struct arc_entry entry[];
};

struct arc_class {
	struct lockscope_class probe;
} ARC_OWN_LINE;

struct arc_counters {
	arc_atomic events[ARC_COUNTERS];
} ARC_OWN_LINE;

struct arc {
	/* A hit reads this part, and writes nothing that all threads share. */
	struct arc_config config;
	struct arc_block **buckets;
	u64 bucket_mask;
	/* The lock of all lists, in the designs that have one. */
	struct arc_lock *list_lock;
	u32 sublists;
	arc_atomic sublists_ever;
	u64 delay_ns[ARC_PATHS];
	s64 c_min, meta_limit;
	arc_atomic manual_ms ARC_OWN_LINE;

	/* Misses, promotions and evictions write these. */
	arc_atomic state_bytes[ARC_GONE][ARC_TYPES] ARC_OWN_LINE;
	arc_atomic headers, dnode_bytes;
	arc_atomic c, p, grow_after_ms, meta_max;
	arc_atomic hash_elements, hash_elements_max, hash_chains, hash_chain_max;
	arc_atomic draws, forced_failures;

	struct {
		arc_thread thread;
		arc_queue work, progress;
		arc_atomic passes;
		bool wanted, stopping, running;
	} evictor ARC_OWN_LINE;

	arc_queue io_queues[ARC_IO_QUEUES];
	struct arc_counters counters[ARC_COUNTER_SLOTS];
	struct arc_class list_classes[ARC_LISTED_STATES][ARC_TYPES];
	struct arc_class stripe_class, global_class, lru_class, entry_class;
	struct arc_lock global, lru, stripes[ARC_STRIPES];
	struct arc_sublist lists[ARC_LISTED_STATES][ARC_TYPES][ARC_MAX_SUBLISTS];
};

/* What a block leaves behind, to be freed once no lock is held. */
struct arc_remains {
	void *contents;
	struct arc_block *dnodes;
	struct arc_block *header;
};

/* block.c */
void arc_free_remains(struct arc *arc, const struct arc_remains *remains);

/* dnode.c */
void arc_unpin_dnode(struct arc *arc, struct arc_block *dnodes);
s64 arc_dnode_charge(const struct arc_block *block);

/* evict.c */
s64 arc_evict(struct arc *arc, enum arc_state state, enum arc_type type, s64 target);
s64 arc_evictable(struct arc *arc, enum arc_state state, enum arc_type type);

/* evictor.c */
bool arc_start_evictor(struct arc *arc);
void arc_stop_evictor(struct arc *arc);
void arc_lean_on_evictor(struct arc *arc);

/* lazy.c */
bool arc_sweep_spares(struct arc *arc, struct arc_block *block);

/* policy.c */
void arc_init_policy(struct arc *arc);
s64 arc_p(struct arc *arc);
void arc_adapt(struct arc *arc, const struct arc_block *ghost);
void arc_make_room(struct arc *arc, const struct arc_block *incoming, enum arc_state origin);

static inline s64 arc_min(s64 a, s64 b)
{
	return a < b ? a : b;
}

static inline s64 arc_max(s64 a, s64 b)
{
	return a > b ? a : b;
}

static inline void arc_raise(arc_atomic *peak, s64 value)
{
	s64 seen;

	while ((seen = arc_atomic_read(peak)) < value && !arc_atomic_replace(peak, seen, value))
		;
}

/* The finaliser of SplitMix64. */
static inline u64 arc_mix(u64 bits)
{
	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
	return bits ^ (bits >> 31);
}

static inline void arc_count(struct arc *arc, enum arc_counter counter)
{
	arc_atomic_add(&arc->counters[arc_counter_slot() % ARC_COUNTER_SLOTS].events[counter], 1);
}

static inline u64 arc_clock_ms(struct arc *arc)
{
	return arc->config.manual_clock ? (u64)arc_atomic_read(&arc->manual_ms) : arc_coarse_ms();
}

ARC_INLINE void arc_injected_delay(struct arc *arc, enum arc_path path)
{
	u64 delay = ARC_READ_ONCE(arc->delay_ns[path]);

	if (ARC_UNLIKELY(delay)) {
		u64 start = arc_precise_ns();

		while (arc_precise_ns() - start < delay)
			;
	}
}

static inline bool arc_is_ghost(enum arc_state state)
{
	return state == ARC_MRU_GHOST || state == ARC_MFU_GHOST;
}

static inline bool arc_is_hashed(const struct arc_block *block)
{
	return block->state < ARC_LISTED_STATES;
}

static inline void arc_set_state(struct arc *arc, struct arc_block *block, enum arc_state state)
{
	if (block->state != ARC_GONE)
		arc_atomic_add(&arc->state_bytes[block->state][block->type], -(s64)block->size);
	if (state != ARC_GONE)
		arc_atomic_add(&arc->state_bytes[state][block->type], block->size);
	block->state = state;
}

/* Takes the contents from a block that nobody holds, which becomes a ghost or is gone. */
static inline struct arc_remains arc_strip(struct arc *arc, struct arc_block *block, enum arc_state state)
{
	struct arc_remains remains = {block->contents, block->dnodes, state == ARC_GONE ? block : NULL};

	block->contents = NULL;
	block->dnodes = NULL;
	arc_set_state(arc, block, state);
	return remains;
}

static inline s64 arc_bytes(struct arc *arc, enum arc_state state, enum arc_type type)
{
	return arc_atomic_read(&arc->state_bytes[state][type]);
}

static inline s64 arc_state_size(struct arc *arc, enum arc_state state)
{
	return arc_bytes(arc, state, ARC_DATA) + arc_bytes(arc, state, ARC_METADATA);
}

static inline s64 arc_resident(struct arc *arc, enum arc_type type)
{
	return arc_bytes(arc, ARC_ANON, type) + arc_bytes(arc, ARC_MRU, type) + arc_bytes(arc, ARC_MFU, type);
}

static inline s64 arc_header_bytes(struct arc *arc)
{
	return arc_atomic_read(&arc->headers) * arc->config.header_size;
}

static inline s64 arc_meta_used(struct arc *arc)
{
	return arc_resident(arc, ARC_METADATA) + arc_header_bytes(arc) + arc_atomic_read(&arc->dnode_bytes);
}

static inline s64 arc_size(struct arc *arc)
{
	return arc_resident(arc, ARC_DATA) + arc_meta_used(arc);
}

static inline s64 arc_excess(struct arc *arc)
{
	return arc_size(arc) - arc_atomic_read(&arc->c);
}

#endif
