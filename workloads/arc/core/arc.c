// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Making, tuning and destroying a cache. */
#include "internal.h"

#define MIN_DEFAULT_SUBLISTS 4
#define MAX_BUCKETS ((u64)1 << 26)
#define MAX_SIZE ((u64)1 << 50)

static const char list_names[ARC_LISTED_STATES][ARC_TYPES][LOCKSCOPE_NAME_SIZE] = {
	[ARC_MRU] = {"arc.mru.data", "arc.mru.metadata"},
	[ARC_MFU] = {"arc.mfu.data", "arc.mfu.metadata"},
	[ARC_MRU_GHOST] = {"arc.mru_ghost.data", "arc.mru_ghost.metadata"},
	[ARC_MFU_GHOST] = {"arc.mfu_ghost.data", "arc.mfu_ghost.metadata"},
};

static struct lockscope_class *init_class(struct arc_class *lock_class, const char *name, bool spin,
					  u32 members)
{
	for (int i = 0; name[i]; i++)
		lock_class->probe.name[i] = name[i];
	lock_class->probe.kind = spin ? LOCKSCOPE_SPINLOCK : LOCKSCOPE_MUTEX;
	lock_class->probe.members = members;
	return &lock_class->probe;
}

/* Every sublist that could ever be used exists from the start, so changing their number moves nothing. */
static void init_multilist(struct arc *arc, enum arc_state state, enum arc_type type)
{
	struct lockscope_class *lock_class =
		init_class(&arc->list_classes[state][type], list_names[state][type], arc->config.spin, 0);

	for (u32 i = 0; i < ARC_MAX_SUBLISTS; i++) {
		struct arc_sublist *sublist = &arc->lists[state][type][i];

		arc_lock_init(&sublist->lock, lock_class, i,
			      arc_is_ghost(state) ? ARC_RANK_GHOST_LIST : ARC_RANK_RESIDENT_LIST);
		sublist->ends.older = sublist->ends.newer = &sublist->ends;
	}
}

static void init_locks(struct arc *arc)
{
	struct lockscope_class *stripes = init_class(&arc->stripe_class, "arc.hash", false, ARC_STRIPES);
	bool spin = arc->config.spin;

	for (u32 i = 0; i < ARC_STRIPES; i++)
		arc_lock_init(&arc->stripes[i], stripes, i, ARC_RANK_GUARD);
	for (int state = 0; state < ARC_LISTED_STATES; state++)
		for (int type = 0; type < ARC_TYPES; type++)
			init_multilist(arc, state, type);
	init_class(&arc->entry_class, "arc.entry", false, 0);
	arc_lock_init(&arc->global, init_class(&arc->global_class, "arc.global", spin, 1), 0,
		      ARC_RANK_GLOBAL);
	arc_lock_init(&arc->lru, init_class(&arc->lru_class, "arc.lru", spin, 1), 0, ARC_RANK_RESIDENT_LIST);
	if (arc->config.design != ARC_STRIPED)
		arc->list_lock = arc->config.design == ARC_RCU_LRU ? &arc->lru : &arc->global;

	for (int i = 0; i < ARC_IO_QUEUES; i++)
		arc_queue_init(&arc->io_queues[i]);
	arc_queue_init(&arc->evictor.work);
	arc_queue_init(&arc->evictor.progress);
}

static bool is_valid(const struct arc_config *config)
{
	return config->size && config->size <= MAX_SIZE && config->block_size &&
	       config->sublists <= ARC_MAX_SUBLISTS && config->design < ARC_DESIGNS &&
	       config->old_rules <= ARC_OLD_RULES;
}

struct arc *arc_create(const struct arc_config *config)
{
	struct arc *arc = is_valid(config) ? arc_alloc_aligned(sizeof(*arc)) : NULL;
	u32 by_cpus = arc_min(arc_max(arc_cpus(), MIN_DEFAULT_SUBLISTS), ARC_MAX_SUBLISTS);
	u64 buckets = ARC_STRIPES;

	if (!arc)
		return NULL;
	arc->config = *config;
	/* There can be as many ghosts as resident blocks. */
	while (buckets < 2 * config->size / config->block_size && buckets < MAX_BUCKETS)
		buckets *= 2;
	arc->bucket_mask = buckets - 1;
	arc->buckets = arc_alloc(buckets * sizeof(*arc->buckets));
	init_locks(arc);
	arc_init_policy(arc);
	arc_set_sublists(arc, config->sublists ? config->sublists : by_cpus);
	if (arc->buckets && arc_start_evictor(arc))
		return arc;
	arc_free(arc->buckets);
	arc_free(arc);
	return NULL;
}

bool arc_destroy(struct arc *arc)
{
	bool empty;

	arc_stop_evictor(arc);
	arc_inject_trylock_failures(arc, 0);
	arc_flush(arc);
	empty = !arc_atomic_read(&arc->headers) && !arc_size(arc);
	arc_free(arc->buckets);
	arc_free(arc);
	return empty;
}

bool arc_set_sublists(struct arc *arc, u32 count)
{
	if (count < 1 || count > ARC_MAX_SUBLISTS)
		return false;
	/* First, so that no block lands where eviction does not look. */
	arc_raise(&arc->sublists_ever, count);
	ARC_STORE_RELEASE(arc->sublists, count);
	for (int state = 0; state < ARC_LISTED_STATES; state++)
		for (int type = 0; type < ARC_TYPES; type++)
			lockscope_set_members(&arc->list_classes[state][type].probe, count);
	return true;
}

u32 arc_sublists(struct arc *arc)
{
	return ARC_READ_ONCE(arc->sublists);
}

void arc_advance_clock(struct arc *arc, u64 milliseconds)
{
	arc_atomic_add(&arc->manual_ms, milliseconds);
}

void arc_inject_delay(struct arc *arc, enum arc_path path, u64 nanoseconds)
{
	ARC_WRITE_ONCE(arc->delay_ns[path], nanoseconds);
}

void arc_inject_trylock_failures(struct arc *arc, u64 count)
{
	arc_atomic_set(&arc->forced_failures, count);
}
