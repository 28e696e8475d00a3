/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The core's host in the Linux kernel. user/arc_port.h says what each part must do. */
#ifndef ARC_PORT_H
#define ARC_PORT_H

#include <linux/atomic.h>
#include <linux/cpumask.h>
#include <linux/jiffies.h>
#include <linux/mutex.h>
#include <linux/rcupdate.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/smp.h>
#include <linux/spinlock.h>
#include <linux/timekeeping.h>
#include <linux/wait.h>

#include "lockscope.h"

/* With probe=0 a tracer sees these locks as it sees any others in the kernel. */
extern bool arc_probe;
#ifndef LOCKSCOPE_DISABLE
#undef lockscope_tracers
#define lockscope_tracers() (trace_lockscope_event_enabled() && READ_ONCE(arc_probe) ? 1u : 0u)
#endif

/* Locks */

typedef struct mutex arc_mutex;
typedef spinlock_t arc_spinlock;

void arc_mutex_init(arc_mutex *mutex, unsigned int rank);
void arc_spinlock_init(arc_spinlock *lock, unsigned int rank);
#define arc_mutex_lock(mutex) mutex_lock(mutex)
#define arc_mutex_trylock(mutex) mutex_trylock(mutex)
#define arc_spin_lock(lock) spin_lock(lock)
#define arc_spin_trylock(lock) spin_trylock(lock)
#define arc_spin_unlock(lock) spin_unlock(lock)

/* mutex_unlock() still touches a mutex that the next owner has taken, and may have given to RCU to free. */
static __always_inline void arc_mutex_unlock(arc_mutex *mutex)
{
	rcu_read_lock();
	mutex_unlock(mutex);
	rcu_read_unlock();
}

/* Atomics */

#define ARC_READ_ONCE(place) READ_ONCE(place)
#define ARC_WRITE_ONCE(place, value) WRITE_ONCE(place, value)
#define ARC_LOAD_ACQUIRE(place) smp_load_acquire(&(place))
#define ARC_STORE_RELEASE(place, value) smp_store_release(&(place), value)

typedef atomic64_t arc_atomic;

#define arc_atomic_read(atomic) atomic64_read(atomic)
#define arc_atomic_set(atomic, to) atomic64_set(atomic, to)
#define arc_atomic_add(atomic, amount) atomic64_add_return_relaxed(amount, atomic)
#define arc_atomic_decrement_to_zero(atomic) atomic64_dec_and_test(atomic)
#define arc_atomic_increment_unless_zero(atomic) atomic64_inc_not_zero(atomic)

static inline bool arc_atomic_replace(arc_atomic *atomic, s64 expected, s64 value)
{
	return atomic64_try_cmpxchg(atomic, &expected, value);
}

/* Waiting */

typedef wait_queue_head_t arc_queue;

#define arc_queue_init(queue) init_waitqueue_head(queue)
#define arc_wake_all(queue) wake_up_all(queue)
#define ARC_WAIT_UNTIL(queue, condition) wait_event(*(queue), condition)
#define ARC_WAIT_UNTIL_OR_MS(queue, condition, milliseconds)                                                 \
	wait_event_idle_timeout(*(queue), condition, msecs_to_jiffies(milliseconds))

/* Threads */

typedef struct {
	struct task_struct *task;
	void (*run)(void *argument);
	void *argument;
} arc_thread;

bool arc_thread_start(arc_thread *thread, void (*run)(void *), void *argument, const char *name);
void arc_thread_join(arc_thread *thread);
#define arc_cpus() num_online_cpus()
#define arc_counter_slot() ((u32)raw_smp_processor_id())
#define arc_yield() cond_resched()

/* Memory. The slab allocator aligns the sizes that the core asks for to a cache line. */

#define arc_alloc(size) kvzalloc(size, GFP_KERNEL | __GFP_NOWARN)
#define arc_alloc_aligned(size) arc_alloc(size)
#define arc_free(memory) kvfree(memory)

/* Lock-free readers */

typedef struct {
	struct rcu_head callback;
	void *memory;
} arc_rcu_head;

#define arc_rcu_enter() rcu_read_lock()
#define arc_rcu_leave() rcu_read_unlock()
void arc_free_after_readers(arc_rcu_head *head, void *memory);

/* Clocks */

#define arc_coarse_ms() jiffies64_to_msecs(get_jiffies_64())
#define arc_precise_ns() ktime_get_ns()

#endif
