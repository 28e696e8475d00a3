/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The core's host in a program: POSIX threads, and Concurrency Kit's epochs in place of RCU. */
#ifndef ARC_PORT_H
#define ARC_PORT_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "lockscope.h"

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t s64;

/* Locks. Neither kind owns anything on Linux, so they are freed without being destroyed. */

typedef pthread_mutex_t arc_mutex;
typedef pthread_spinlock_t arc_spinlock;

#define arc_mutex_init(mutex, rank) ((void)(rank), pthread_mutex_init(mutex, NULL))
#define arc_mutex_lock(mutex) pthread_mutex_lock(mutex)
#define arc_mutex_trylock(mutex) (pthread_mutex_trylock(mutex) == 0)
#define arc_mutex_unlock(mutex) pthread_mutex_unlock(mutex)
#define arc_spinlock_init(lock, rank) ((void)(rank), pthread_spin_init(lock, PTHREAD_PROCESS_PRIVATE))
#define arc_spin_lock(lock) pthread_spin_lock(lock)
#define arc_spin_trylock(lock) (pthread_spin_trylock(lock) == 0)
#define arc_spin_unlock(lock) pthread_spin_unlock(lock)

/* Atomics. Only the two that count references order other accesses. */

#define ARC_READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define ARC_WRITE_ONCE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ARC_LOAD_ACQUIRE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define ARC_STORE_RELEASE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

typedef struct {
	s64 value;
} arc_atomic;

#define arc_atomic_read(atomic) ARC_READ_ONCE((atomic)->value)
#define arc_atomic_set(atomic, to) ARC_WRITE_ONCE((atomic)->value, to)
#define arc_atomic_add(atomic, amount) __atomic_add_fetch(&(atomic)->value, amount, __ATOMIC_RELAXED)
#define arc_atomic_decrement_to_zero(atomic) (__atomic_sub_fetch(&(atomic)->value, 1, __ATOMIC_ACQ_REL) == 0)

static inline bool arc_atomic_replace(arc_atomic *atomic, s64 expected, s64 value)
{
	return __atomic_compare_exchange_n(&atomic->value, &expected, value, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_RELAXED);
}

static inline bool arc_atomic_increment_unless_zero(arc_atomic *atomic)
{
	s64 seen;

	while ((seen = arc_atomic_read(atomic)) && !arc_atomic_replace(atomic, seen, seen + 1))
		;
	return seen;
}

/* Waiting. Whoever makes a condition true calls arc_wake_all() afterwards. */

typedef struct {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
} arc_queue;

void arc_queue_init(arc_queue *queue);
void arc_wake_all(arc_queue *queue);
struct timespec arc_deadline(u32 milliseconds);

#define ARC_WAIT_(queue, condition, sleep)                                                                   \
	do {                                                                                                 \
		arc_queue *queue_ = (queue);                                                                 \
		pthread_mutex_lock(&queue_->mutex);                                                          \
		while (!(condition) && (sleep) == 0)                                                         \
			;                                                                                    \
		pthread_mutex_unlock(&queue_->mutex);                                                        \
	} while (0)

#define ARC_WAIT_UNTIL(queue, condition)                                                                     \
	ARC_WAIT_(queue, condition, pthread_cond_wait(&queue_->changed, &queue_->mutex))

#define ARC_WAIT_UNTIL_OR_MS(queue, condition, milliseconds)                                                 \
	do {                                                                                                 \
		struct timespec deadline_ = arc_deadline(milliseconds);                                      \
		ARC_WAIT_(queue, condition,                                                                  \
			  pthread_cond_timedwait(&queue_->changed, &queue_->mutex, &deadline_));             \
	} while (0)

/* Threads */

typedef struct {
	pthread_t id;
	void (*run)(void *argument);
	void *argument;
} arc_thread;

bool arc_thread_start(arc_thread *thread, void (*run)(void *), void *argument, const char *name);
void arc_thread_join(arc_thread *thread);
u32 arc_cpus(void);
/* The same for one thread, and different for threads that run at the same time, if it can be. */
u32 arc_counter_slot(void);
/* A point in a long loop where a kernel without preemption lets others run. */
#define arc_yield() ((void)0)

/* Memory, always zeroed. */

void *arc_alloc(size_t size);
void *arc_alloc_aligned(size_t size);
void arc_free(void *memory);

/* Lock-free readers */

typedef struct {
	void *epoch_entry[2];
	void *memory;
} arc_rcu_head;

void arc_rcu_enter(void);
void arc_rcu_leave(void);
/* Frees `memory`, which contains `head`, once all readers that might see it have left. */
void arc_free_after_readers(arc_rcu_head *head, void *memory);

/* Clocks */

u64 arc_coarse_ms(void);
u64 arc_precise_ns(void);

#endif
