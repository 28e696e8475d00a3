/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A lock on ranges of numbers. Readers may overlap; a writer overlaps nobody. */
#ifndef ARC_RANGE_LOCK_H
#define ARC_RANGE_LOCK_H

#include "arc_port.h"

struct range_lock;

/* One acquisition. It must stay in place from range_lock() to range_unlock(). */
struct range_hold {
	struct range_hold *earlier, *later;
	u64 start, end;
	bool write;
	/* Earlier requests that conflict with this one. It holds its range once none is left. */
	u32 blockers;
	arc_queue granted;
	struct lockscope_hold probe;
};

/* For callers that cannot read this header. */
extern const size_t range_hold_size;

/* `index` tells this lock from others in a report. */
struct range_lock *range_lock_create(u32 index);
void range_lock_destroy(struct range_lock *lock);
/* Covers `start` up to but excluding `end`. A thread may hold one range of a lock at a time. */
void range_lock(struct range_lock *lock, struct range_hold *hold, u64 start, u64 end, bool write);
void range_unlock(struct range_lock *lock, struct range_hold *hold);
/* How many acquisitions have had to wait. */
u64 range_lock_waits(const struct range_lock *lock);

#endif
