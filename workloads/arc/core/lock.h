/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A mutex or a spinlock that reports through the probe header. */
#ifndef ARC_LOCK_H
#define ARC_LOCK_H

#include "arc_port.h"

#define ARC_CACHE_LINE 64
#define ARC_OWN_LINE __attribute__((__aligned__(ARC_CACHE_LINE)))
#define ARC_INLINE static inline __attribute__((__always_inline__))
#define ARC_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A function that takes locks keeps its frame and its name, so that a profiler can charge it. */
#ifdef __clang__
#define ARC_OWN_FRAME __attribute__((__noinline__, __disable_tail_calls__))
#else
#define ARC_OWN_FRAME __attribute__((__noipa__))
#endif

/*
 * The kind is not stored here: reading it before locking would fetch a contended cache line twice,
 * once to share and once to own.
 */
struct arc_lock {
	union {
		arc_mutex mutex;
		arc_spinlock spinlock;
	};
	struct lockscope_lock probe;
} ARC_OWN_LINE;

/* One acquisition, on the holder's stack. */
struct arc_held {
	struct arc_lock *lock;
	bool spin;
	struct lockscope_hold hold;
};

/* Locks that nest need different ranks, which the kernel's lock checker takes as classes. */
enum arc_rank {
	ARC_RANK_GUARD,
	ARC_RANK_RESIDENT_LIST,
	ARC_RANK_GHOST_LIST,
	ARC_RANK_GLOBAL,
	ARC_RANKS,
};

static inline void arc_lock_init(struct arc_lock *lock, struct lockscope_class *lock_class, u32 index,
				 enum arc_rank rank)
{
	if (lock_class->kind == LOCKSCOPE_SPINLOCK)
		arc_spinlock_init(&lock->spinlock, rank);
	else
		arc_mutex_init(&lock->mutex, rank);
	lockscope_lock_init(&lock->probe, lock_class, index);
}

ARC_INLINE void arc_plain_lock(struct arc_lock *lock, bool spin)
{
	if (spin)
		arc_spin_lock(&lock->spinlock);
	else
		arc_mutex_lock(&lock->mutex);
}

ARC_INLINE bool arc_plain_trylock(struct arc_lock *lock, bool spin)
{
	return spin ? arc_spin_trylock(&lock->spinlock) : arc_mutex_trylock(&lock->mutex);
}

ARC_INLINE void arc_plain_unlock(struct arc_lock *lock, bool spin)
{
	if (spin)
		arc_spin_unlock(&lock->spinlock);
	else
		arc_mutex_unlock(&lock->mutex);
}

/* A NULL lock stands for one that the caller holds already: locking and unlocking it do nothing. */
ARC_INLINE void arc_lock(struct arc_held *held, struct arc_lock *lock, bool spin)
{
	held->lock = lock;
	held->spin = spin;
	if (lock)
		LOCKSCOPE_ACQUIRE(&lock->probe, &held->hold, LOCKSCOPE_EXCLUSIVE,
				  arc_plain_trylock(lock, spin), arc_plain_lock(lock, spin));
}

ARC_INLINE bool arc_trylock(struct arc_held *held, struct arc_lock *lock, bool spin)
{
	held->lock = lock;
	held->spin = spin;
	return !lock || LOCKSCOPE_TRY_ACQUIRE(&lock->probe, &held->hold, LOCKSCOPE_EXCLUSIVE, lock,
					      arc_plain_trylock(lock, spin));
}

ARC_INLINE void arc_unlock(struct arc_held *held)
{
	struct arc_lock *lock = held->lock;

	if (lock)
		LOCKSCOPE_RELEASE(&lock->probe, &held->hold, lock, arc_plain_unlock(lock, held->spin));
}

#endif
