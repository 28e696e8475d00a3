// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Holders and waiters share one list, in order of arrival, and a request waits only for earlier ones.
 * So readers cannot starve a writer. The list has at most one entry for each thread.
 */
#include "range_lock.h"
#include "lock.h"

struct range_lock {
	struct range_hold *latest;
	u64 waits;
	struct lockscope_lock probe;
	struct arc_lock guard;
};

static struct lockscope_class range_class = LOCKSCOPE_CLASS("range_lock", LOCKSCOPE_RANGE, 0);
static struct lockscope_class guard_class = LOCKSCOPE_CLASS("range_lock.guard", LOCKSCOPE_MUTEX, 0);

const size_t range_hold_size = sizeof(struct range_hold);

struct range_lock *range_lock_create(u32 index)
{
	struct range_lock *lock = arc_alloc_aligned(sizeof(*lock));

	if (lock) {
		arc_lock_init(&lock->guard, &guard_class, index, ARC_RANK_GUARD);
		lockscope_lock_init(&lock->probe, &range_class, index);
	}
	return lock;
}

void range_lock_destroy(struct range_lock *lock)
{
	arc_free(lock);
}

static bool conflict(const struct range_hold *a, const struct range_hold *b)
{
	return (a->write || b->write) && a->start < b->end && b->start < a->end;
}

/* Joins the list, and says whether the range is held already. */
ARC_INLINE bool enqueue(struct range_lock *lock, struct range_hold *hold)
{
	struct arc_held guard;
	u32 blockers = 0;

	arc_lock(&guard, &lock->guard, false);
	for (struct range_hold *earlier = lock->latest; earlier; earlier = earlier->earlier)
		blockers += conflict(earlier, hold);
	hold->blockers = blockers;
	hold->earlier = lock->latest;
	hold->later = NULL;
	if (lock->latest)
		lock->latest->later = hold;
	lock->latest = hold;
	if (blockers) {
		arc_queue_init(&hold->granted);
		ARC_WRITE_ONCE(lock->waits, lock->waits + 1);
	}
	arc_unlock(&guard);
	return !blockers;
}

ARC_INLINE void await_grant(struct range_hold *hold)
{
	ARC_WAIT_UNTIL(&hold->granted, !ARC_LOAD_ACQUIRE(hold->blockers));
}

/* Waking under the guard keeps the waiter's queue alive: its owner cannot leave the list meanwhile. */
ARC_INLINE void dequeue(struct range_lock *lock, struct range_hold *hold)
{
	struct arc_held guard;

	arc_lock(&guard, &lock->guard, false);
	for (struct range_hold *later = hold->later; later; later = later->later) {
		if (!conflict(hold, later))
			continue;
		ARC_STORE_RELEASE(later->blockers, later->blockers - 1);
		if (!later->blockers)
			arc_wake_all(&later->granted);
	}
	if (hold->earlier)
		hold->earlier->later = hold->later;
	*(hold->later ? &hold->later->earlier : &lock->latest) = hold->earlier;
	arc_unlock(&guard);
}

ARC_OWN_FRAME void range_lock(struct range_lock *lock, struct range_hold *hold, u64 start, u64 end,
			      bool write)
{
	bool granted;

	hold->start = start;
	hold->end = end;
	hold->write = write;
	granted = enqueue(lock, hold);
	LOCKSCOPE_ACQUIRE(&lock->probe, &hold->probe, write ? LOCKSCOPE_WRITE : LOCKSCOPE_READ, granted,
			  if (!granted) await_grant(hold));
}

ARC_OWN_FRAME void range_unlock(struct range_lock *lock, struct range_hold *hold)
{
	LOCKSCOPE_RELEASE(&lock->probe, &hold->probe, lock, dequeue(lock, hold));
}

u64 range_lock_waits(const struct range_lock *lock)
{
	return ARC_READ_ONCE(lock->waits);
}
