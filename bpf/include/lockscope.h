/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/*
 * The lockscope probe header: wait and hold times for any lock, in a program or a kernel module.
 *
 *	static struct lockscope_class ledger_class = LOCKSCOPE_CLASS("ledger", LOCKSCOPE_MUTEX, 1);
 *	static struct lockscope_lock ledger_probe = LOCKSCOPE_LOCK(&ledger_class, 0);
 *
 *	struct lockscope_hold hold;
 *	LOCKSCOPE_ACQUIRE(&ledger_probe, &hold, LOCKSCOPE_EXCLUSIVE,
 *			  pthread_mutex_trylock(&mutex) == 0, pthread_mutex_lock(&mutex));
 *	...
 *	LOCKSCOPE_RELEASE(&ledger_probe, &hold, &mutex, pthread_mutex_unlock(&mutex));
 *
 * With no tracer attached, each macro costs one predictable branch. With one, the lock times itself
 * and fires a probe after the unlock, for a sample that it keeps within a budget of its own.
 * -DLOCKSCOPE_DISABLE leaves only the lock calls. docs/probe-header.md is the manual.
 */
#ifndef LOCKSCOPE_H
#define LOCKSCOPE_H

/* The compiler's own types need no include, so programs, modules and BPF read one layout. */
typedef __UINT8_TYPE__ lockscope_u8;
typedef __UINT16_TYPE__ lockscope_u16;
typedef __UINT32_TYPE__ lockscope_u32;
typedef __UINT64_TYPE__ lockscope_u64;

#define LOCKSCOPE_VERSION 1
#define LOCKSCOPE_NAME_SIZE 48

enum lockscope_kind {
	LOCKSCOPE_MUTEX,
	LOCKSCOPE_SPINLOCK,
	LOCKSCOPE_RWLOCK,
	LOCKSCOPE_RANGE,
};

/* Only LOCKSCOPE_EXCLUSIVE promises a single holder; the other modes count with atomics. */
enum lockscope_mode {
	LOCKSCOPE_EXCLUSIVE,
	LOCKSCOPE_READ,
	LOCKSCOPE_WRITE,
};

/* A flag: every hold of the class was being timed, so no long one was missed. Flag 2 is reserved. */
#define LOCKSCOPE_ALL_HOLDS_TIMED 1

/* What the probe passes. Later versions only append, and `size` tells a tracer how much is there. */
struct lockscope_event {
	lockscope_u16 version;
	lockscope_u16 size;
	lockscope_u8 kind;
	lockscope_u8 mode;
	lockscope_u16 flags;
	lockscope_u32 index;
	lockscope_u32 members;
	lockscope_u64 address;
	/* A return address in the function that waited, which need not be the one that unlocks. */
	lockscope_u64 acquire_pc;
	lockscope_u64 wait_ns;
	lockscope_u64 hold_ns;
	/* From the acquisition to this event. */
	lockscope_u64 age_ns;
	/* How many events each figure stands for; 0 means that the figure is not part of the sample. */
	lockscope_u32 wait_weight;
	lockscope_u32 hold_weight;
	lockscope_u32 failure_weight;
	/* The lock's running counters. They advance only under a tracer, and wrap. */
	lockscope_u32 acquisitions;
	lockscope_u32 contended;
	lockscope_u32 failed_trylocks;
	/* A copy, because BPF cannot fault in the page of a string. */
	char name[LOCKSCOPE_NAME_SIZE];
};

#ifndef __bpf__

/* Picks 1 in 2^shift events, and moves the shift to stay near a rate. */
struct lockscope_sampler {
	lockscope_u64 window_start;
	lockscope_u32 samples;
	lockscope_u32 shift;
};

/* Locks that make one row in a report. It must outlive its locks. */
struct lockscope_class {
	char name[LOCKSCOPE_NAME_SIZE];
	lockscope_u32 kind;
	/* How many locks are in use, or 0 if that is not known. */
	lockscope_u32 members;
	struct lockscope_sampler holds, waits, failures;
};

/* 24 bytes, so that it shares a cache line with a pthread mutex: keep the two together. */
struct lockscope_lock {
	struct lockscope_class *lock_class;
	lockscope_u32 index;
	lockscope_u32 acquisitions;
	lockscope_u32 contended;
	lockscope_u32 failed_trylocks;
};

/* One acquisition. Keep it on the holder's stack, or, at the price of a cache line, by an exclusive lock. */
struct lockscope_hold {
	/* The two flags below say which other fields are set, and so what the release has to do. */
	lockscope_u8 pending;
	lockscope_u8 mode;
	lockscope_u8 gate;
	lockscope_u32 count;
	lockscope_u32 wait_weight;
	lockscope_u64 acquired_at;
	lockscope_u64 wait_ns;
	lockscope_u64 acquire_pc;
};

#define LOCKSCOPE_HOLD_TIMED 1
#define LOCKSCOPE_WAIT_PICKED 2

/* A wait in progress; all zero for an acquisition that did not wait. */
struct lockscope_wait {
	lockscope_u64 started_at;
	lockscope_u64 pc;
};

/* clang-format off */
#define LOCKSCOPE_CLASS(name, kind, members) {name, kind, members, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}}
#define LOCKSCOPE_LOCK(lock_class, index) {lock_class, index, 0, 0, 0}
/* clang-format on */

/* Calls and spills spare the caller saved registers, which would slow its lock even with no tracer. */
#define LOCKSCOPE_OUTLINE static __attribute__((__noinline__, __unused__))
#define LOCKSCOPE_SPILL(value) __asm__("" : "+m"(value))
#define LOCKSCOPE_INLINE static inline __attribute__((__always_inline__))
#define LOCKSCOPE_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LOCKSCOPE_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define LOCKSCOPE_STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#ifdef __KERNEL__
/* On arm64 the compiler's own atomics call a library that the kernel lacks. */
#include <linux/atomic.h>
#define LOCKSCOPE_INCREMENT(field) ((lockscope_u32)atomic_inc_return_relaxed((atomic_t *)&(field)))
#else
#define LOCKSCOPE_INCREMENT(field) __atomic_add_fetch(&(field), 1, __ATOMIC_RELAXED)
#endif

#if defined(LOCKSCOPE_DISABLE) || !defined(__linux__) || !(defined(__x86_64__) || defined(__AARCH64EL__))

#define lockscope_tracers() 0u
#define lockscope_now() ((lockscope_u64)0)
#define lockscope_fire(event) ((void)(event))
#define lockscope_remember_wait(lock) ((void)0)
#define lockscope_expects_wait(lock) 0

#elif defined(__KERNEL__)

#include <linux/timekeeping.h>
#include "lockscope_trace.h"

#define lockscope_tracers() (trace_lockscope_event_enabled() ? 1u : 0u)
#define lockscope_now() ((lockscope_u64)ktime_get_mono_fast_ns())
#define lockscope_fire(event) trace_lockscope_event(event)
#define lockscope_remember_wait(lock) ((void)0)
#define lockscope_expects_wait(lock) 0

#else

#include <time.h>

/* The record always travels in the first argument register, so a tracer need not parse the note. */
#ifdef __x86_64__
#define LOCKSCOPE_REGISTER "rdi"
#define LOCKSCOPE_ARGUMENT "8@%%rdi"
#define LOCKSCOPE_PAGE "4096"
#else
#define LOCKSCOPE_REGISTER "x0"
#define LOCKSCOPE_ARGUMENT "8@x0"
#define LOCKSCOPE_PAGE "65536"
#endif

/*
 * The kernel raises the semaphore in the first writable mapping of its file page. lld maps one page
 * into two segments, so the semaphore starts a page of its own.
 */
__asm__(".ifndef lockscope_semaphore\n"
	".pushsection .probes,\"awG\",%progbits,lockscope_semaphore,comdat\n"
	".weak lockscope_semaphore\n"
	".hidden lockscope_semaphore\n"
	".balign " LOCKSCOPE_PAGE "\n"
	"lockscope_semaphore: .2byte 0, 0\n"
	".popsection\n"
	".pushsection .stapsdt.base,\"aG\",%progbits,.stapsdt.base,comdat\n"
	".ifndef _.stapsdt.base\n"
	".weak _.stapsdt.base\n"
	".hidden _.stapsdt.base\n"
	"_.stapsdt.base: .byte 0\n"
	".endif\n"
	".popsection\n"
	".endif\n");

/* Each probe has a semaphore of 16 bits, and one load reads both. */
extern lockscope_u32 lockscope_attached __asm__("lockscope_semaphore")
	__attribute__((__visibility__("hidden")));

#define lockscope_tracers() LOCKSCOPE_LOAD(lockscope_attached)

LOCKSCOPE_OUTLINE lockscope_u64 lockscope_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (lockscope_u64)now.tv_sec * 1000000000u + (lockscope_u64)now.tv_nsec;
}

#define LOCKSCOPE_PROBE(name, semaphore, argument)                                                           \
	__asm__ __volatile__("1: nop\n"                                                                      \
			     ".pushsection .note.stapsdt,\"?\",\"note\"\n"                                   \
			     ".balign 4\n"                                                                   \
			     ".4byte 8, 3f - 2f, 3\n"                                                        \
			     ".asciz \"stapsdt\"\n"                                                          \
			     "2: .8byte 1b, _.stapsdt.base, " semaphore "\n"                                 \
			     ".asciz \"lockscope\", \"" name "\", \"" LOCKSCOPE_ARGUMENT "\"\n"              \
			     "3: .balign 4\n"                                                                \
			     ".popsection\n"                                                                 \
			     :                                                                               \
			     : "r"(argument)                                                                 \
			     : "memory")

/* Two USDT probes that any tracer can use. Attaching to the second has every wait and hold timed. */
LOCKSCOPE_INLINE void lockscope_fire(const struct lockscope_event *event)
{
	register const struct lockscope_event *argument __asm__(LOCKSCOPE_REGISTER) = event;

	LOCKSCOPE_PROBE("event", "lockscope_semaphore", argument);
	LOCKSCOPE_PROBE("precise_event", "lockscope_semaphore + 2", argument);
}

/* The thread keeps this, because a look at the lock before taking it would fetch its cache line twice. */
static __thread const struct lockscope_lock *lockscope_awaited __attribute__((__unused__));
static __thread lockscope_u32 lockscope_turns_left __attribute__((__unused__));

#define lockscope_remember_wait(lock) (lockscope_awaited = (lock), lockscope_turns_left = 32)
#define lockscope_expects_wait(lock)                                                                         \
	(lockscope_awaited == (lock) && lockscope_turns_left && lockscope_turns_left--)

#endif

#define lockscope_enabled() LOCKSCOPE_UNLIKELY(lockscope_tracers())
#define lockscope_is_precise() LOCKSCOPE_UNLIKELY(lockscope_tracers() >> 16)

/* A sampler aims at 2^budget samples in a window of 134 ms: 1,000 a second, or 8,000 with the large one. */
#define LOCKSCOPE_WINDOW_BITS 27
#define LOCKSCOPE_BUDGET_BITS 7
#define LOCKSCOPE_LARGE_BUDGET_BITS 10
#define lockscope_budget() (lockscope_is_precise() ? LOCKSCOPE_LARGE_BUDGET_BITS : LOCKSCOPE_BUDGET_BITS)
#define LOCKSCOPE_MAX_SHIFT 24
/* From 2^17 ns (131 us) on, every wait and every timed hold is reported. */
#define LOCKSCOPE_LONG_BITS 17
/* Up to this shift (about 200,000 holds a second) two clock reads per hold cost 1% of a CPU at most. */
#define LOCKSCOPE_TIME_ALL_SHIFT 7
/* However busy a class was, 1 in 2^10 holds is timed, so that its samplers learn when the load falls. */
#define LOCKSCOPE_MAX_GATE 10

LOCKSCOPE_INLINE void lockscope_lock_init(struct lockscope_lock *lock, struct lockscope_class *lock_class,
					  lockscope_u32 index)
{
	struct lockscope_lock fresh = LOCKSCOPE_LOCK(lock_class, index);

	*lock = fresh;
}

/* For a class that grows or shrinks while it is in use. */
LOCKSCOPE_INLINE void lockscope_set_members(struct lockscope_class *lock_class, lockscope_u32 members)
{
	LOCKSCOPE_STORE(lock_class->members, members);
}

LOCKSCOPE_INLINE lockscope_u32 lockscope_log2(lockscope_u64 value)
{
	return 63u - (lockscope_u32)__builtin_clzll(value | 1);
}

/* Hashing a counter gives random gaps, which no periodic workload can lock on to, without more state. */
LOCKSCOPE_INLINE int lockscope_picked(const struct lockscope_lock *lock, lockscope_u32 count,
				      lockscope_u32 shift)
{
	lockscope_u64 bits = (((lockscope_u64)(__UINTPTR_TYPE__)lock << 29) + count) * 0x9e3779b97f4a7c15u;

	return ((bits ^ (bits >> 32)) * 0xd6e8feb86659fd93u) >> 32 <= 0xffffffffu >> shift;
}

/* Threads race here on purpose: a weight is the shift that made the pick, so any shift is unbiased. */
LOCKSCOPE_INLINE void lockscope_adapt(struct lockscope_sampler *sampler, int picked, lockscope_u32 budget,
				      lockscope_u64 now)
{
	lockscope_u32 samples =
		picked ? LOCKSCOPE_INCREMENT(sampler->samples) : LOCKSCOPE_LOAD(sampler->samples);
	lockscope_u64 start = LOCKSCOPE_LOAD(sampler->window_start);
	lockscope_u64 elapsed = now > start ? now - start : 0;
	int shift = (int)LOCKSCOPE_LOAD(sampler->shift), step;

	if (samples < 2u << budget && !(elapsed >> LOCKSCOPE_WINDOW_BITS))
		return;
	step = (int)(lockscope_log2(samples) + LOCKSCOPE_WINDOW_BITS) -
	       (int)(lockscope_log2(elapsed) + budget);
	/* A short burst must not blind the sampler for long. */
	shift += step > 3 ? 3 : step;
	shift = shift < 0 ? 0 : shift > LOCKSCOPE_MAX_SHIFT ? LOCKSCOPE_MAX_SHIFT : shift;
	LOCKSCOPE_STORE(sampler->window_start, now);
	LOCKSCOPE_STORE(sampler->samples, 0);
	LOCKSCOPE_STORE(sampler->shift, (lockscope_u32)shift);
}

/* Gives how many events the lock's event number `count` stands for, or 0. Only 1 in 2^gate comes here. */
LOCKSCOPE_INLINE lockscope_u32 lockscope_sample(struct lockscope_sampler *sampler,
						const struct lockscope_lock *lock, lockscope_u32 count,
						lockscope_u32 gate, lockscope_u64 ns, lockscope_u32 budget,
						lockscope_u64 now)
{
	lockscope_u32 shift = LOCKSCOPE_LOAD(sampler->shift), length = lockscope_log2(ns);

	shift = shift > gate ? shift - gate : 0;
	lockscope_adapt(sampler, lockscope_picked(lock, count, shift), budget, now);
	/* Beyond the budget, longer events are likelier in proportion. That keeps a total's error small. */
	if (!gate && length + shift > LOCKSCOPE_LONG_BITS)
		shift = length < LOCKSCOPE_LONG_BITS ? LOCKSCOPE_LONG_BITS - length : 0;
	return lockscope_picked(lock, count, shift) ? 1u << (gate + shift) : 0;
}

/* 1 in 2^gate holds of the class is timed. */
LOCKSCOPE_INLINE lockscope_u32 lockscope_gate(const struct lockscope_class *lock_class)
{
	lockscope_u32 shift = LOCKSCOPE_LOAD(lock_class->holds.shift);

	if (shift <= LOCKSCOPE_TIME_ALL_SHIFT || lockscope_is_precise())
		return 0;
	return shift < LOCKSCOPE_MAX_GATE ? shift : LOCKSCOPE_MAX_GATE;
}

/* Every acquisition pays for this, so it is no hash. The golden ratio spreads it over any period. */
LOCKSCOPE_INLINE int lockscope_passes(const struct lockscope_lock *lock, lockscope_u32 count,
				      lockscope_u32 gate)
{
	return ((lockscope_u32)(__UINTPTR_TYPE__)lock + count) * 0x9e3779b9u <= 0xffffffffu >> gate;
}

LOCKSCOPE_INLINE lockscope_u32 lockscope_count(lockscope_u32 *counter, enum lockscope_mode mode)
{
	lockscope_u32 count;

	if (mode != LOCKSCOPE_EXCLUSIVE)
		return LOCKSCOPE_INCREMENT(*counter);
	count = LOCKSCOPE_LOAD(*counter) + 1;
	LOCKSCOPE_STORE(*counter, count);
	return count;
}

/* Call it when lockscope_enabled() and the lock turns out to be taken, just before blocking. */
LOCKSCOPE_OUTLINE struct lockscope_wait lockscope_wait_begins(void)
{
	struct lockscope_wait wait = {lockscope_now(), (__UINTPTR_TYPE__)__builtin_return_address(0)};

	return wait;
}

LOCKSCOPE_OUTLINE void lockscope_wait_ends(struct lockscope_lock *lock, struct lockscope_hold *hold,
					   enum lockscope_mode mode, struct lockscope_wait wait)
{
	/* The clock comes first, because the rest may miss the cache. */
	lockscope_u64 now = lockscope_now();
	/* The number that its hold will have, so that one probe often serves both. */
	lockscope_u32 count = LOCKSCOPE_LOAD(lock->acquisitions) + 1;

	lockscope_count(&lock->contended, mode);
	if (lock->lock_class->kind != LOCKSCOPE_SPINLOCK)
		lockscope_remember_wait(lock);
	hold->mode = (lockscope_u8)mode;
	hold->acquired_at = now;
	hold->acquire_pc = wait.pc;
	hold->wait_ns = now - wait.started_at;
	hold->wait_weight = lockscope_sample(&lock->lock_class->waits, lock, count, 0, hold->wait_ns,
					     lockscope_budget(), now);
	hold->pending = hold->wait_weight ? LOCKSCOPE_WAIT_PICKED : 0;
}

/* Call it with the lock held, when lockscope_enabled(); otherwise call lockscope_untraced(). */
LOCKSCOPE_INLINE void lockscope_acquired(struct lockscope_lock *lock, struct lockscope_hold *hold,
					 enum lockscope_mode mode, struct lockscope_wait wait)
{
	lockscope_u32 count, gate;

	hold->pending = 0;
	if (wait.started_at)
		lockscope_wait_ends(lock, hold, mode, wait);
	count = lockscope_count(&lock->acquisitions, mode);
	gate = lockscope_gate(lock->lock_class);
	if (LOCKSCOPE_UNLIKELY(lockscope_passes(lock, count, gate))) {
		hold->pending |= LOCKSCOPE_HOLD_TIMED;
		hold->mode = (lockscope_u8)mode;
		hold->gate = (lockscope_u8)gate;
		hold->count = count;
		hold->acquired_at = lockscope_now();
	}
}

LOCKSCOPE_INLINE void lockscope_untraced(struct lockscope_hold *hold)
{
	hold->pending = 0;
}

LOCKSCOPE_INLINE void lockscope_describe(struct lockscope_event *event, const struct lockscope_lock *lock,
					 lockscope_u8 mode, const volatile void *address)
{
	__builtin_memset(event, 0, sizeof(*event));
	event->version = LOCKSCOPE_VERSION;
	event->size = sizeof(*event);
	event->kind = (lockscope_u8)lock->lock_class->kind;
	event->mode = mode;
	event->index = lock->index;
	event->members = LOCKSCOPE_LOAD(lock->lock_class->members);
	event->address = (__UINTPTR_TYPE__)address;
	event->acquisitions = LOCKSCOPE_LOAD(lock->acquisitions);
	event->contended = LOCKSCOPE_LOAD(lock->contended);
	event->failed_trylocks = LOCKSCOPE_LOAD(lock->failed_trylocks);
	__builtin_memcpy(event->name, lock->lock_class->name, sizeof(event->name));
}

/* Runs before the unlock, after which the lock may be freed. Gives the time of acquisition, or 0 for no
 * event. */
LOCKSCOPE_OUTLINE lockscope_u64 lockscope_hold_ends(struct lockscope_event *event,
						    const struct lockscope_lock *lock,
						    const struct lockscope_hold *hold,
						    const volatile void *address)
{
	lockscope_u64 now = lockscope_now(), hold_ns = now - hold->acquired_at;
	struct lockscope_sampler *holds = &lock->lock_class->holds;
	lockscope_u32 weight = 0;

	if (hold->pending & LOCKSCOPE_HOLD_TIMED)
		weight = lockscope_sample(holds, lock, hold->count, hold->gate, hold_ns, lockscope_budget(),
					  now);
	else /* A lock that has slowed down may take minutes to reach its next timed hold. */
		lockscope_adapt(holds, 0, lockscope_budget(), now);
	if (!weight && !(hold->pending & LOCKSCOPE_WAIT_PICKED))
		return 0;
	lockscope_describe(event, lock, hold->mode, address);
	if (hold->pending & LOCKSCOPE_WAIT_PICKED) {
		event->acquire_pc = hold->acquire_pc;
		event->wait_ns = hold->wait_ns;
		event->wait_weight = hold->wait_weight;
	}
	if (weight) {
		event->flags = hold->gate ? 0 : LOCKSCOPE_ALL_HOLDS_TIMED;
		event->hold_ns = hold_ns;
		event->hold_weight = weight;
	}
	return hold->acquired_at;
}

/* The names of the two functions that fire end in "unlock" and "trylock", which marks them as wrappers. */
LOCKSCOPE_OUTLINE void lockscope_after_unlock(struct lockscope_event *event, lockscope_u64 acquired_at)
{
	lockscope_u64 now = lockscope_now(), read_ns = lockscope_now() - now;

	/* Between two clock reads lies the cost of one, which can be as long as the hold. */
	if (event->hold_weight)
		event->hold_ns = event->hold_ns > read_ns ? event->hold_ns - read_ns : 1;
	event->age_ns = now - acquired_at;
	lockscope_fire(event);
}

LOCKSCOPE_OUTLINE void lockscope_after_failed_trylock(struct lockscope_lock *lock, enum lockscope_mode mode,
						      const volatile void *address)
{
	lockscope_u32 count = LOCKSCOPE_INCREMENT(lock->failed_trylocks);
	lockscope_u32 weight = lockscope_sample(&lock->lock_class->failures, lock, count, 0, 0,
						LOCKSCOPE_LARGE_BUDGET_BITS, lockscope_now());
	struct lockscope_event event;

	if (!weight)
		return;
	lockscope_describe(&event, lock, (lockscope_u8)mode, address);
	event.failure_weight = weight;
	lockscope_fire(&event);
}

/* Starts the clock, and takes the lock. It was no wait if `try_lock` took it. */
#define LOCKSCOPE_ACQUIRE_TIMED(probe, hold, mode, try_lock, lock)                                           \
	do {                                                                                                 \
		struct lockscope_wait lockscope_wait_ = lockscope_wait_begins();                             \
		LOCKSCOPE_SPILL(lockscope_wait_);                                                            \
		if (try_lock) {                                                                              \
			lockscope_wait_.started_at = 0;                                                      \
		} else {                                                                                     \
			lock;                                                                                \
		}                                                                                            \
		LOCKSCOPE_SPILL(lockscope_wait_);                                                            \
		lockscope_acquired(probe, hold, mode, lockscope_wait_);                                      \
	} while (0)

/*
 * `try_lock` is true when it took the lock, and runs only under a tracer. The cheap way starts the clock once
 * that has failed. But that delay acts as back-off: it spares a waiter its sleep, and so hides contention.
 * The precise way starts the clock first, and a thread also takes it for some turns after it has waited.
 */
#define LOCKSCOPE_ACQUIRE(probe, hold, mode, try_lock, lock)                                                 \
	do {                                                                                                 \
		if (!lockscope_enabled()) {                                                                  \
			lock;                                                                                \
			lockscope_untraced(hold);                                                            \
		} else if (lockscope_is_precise() || LOCKSCOPE_UNLIKELY(lockscope_expects_wait(probe))) {    \
			LOCKSCOPE_ACQUIRE_TIMED(probe, hold, mode, try_lock, lock);                          \
		} else if (__builtin_expect(!!(try_lock), 1)) {                                              \
			struct lockscope_wait lockscope_none_ = {0, 0};                                      \
			lockscope_acquired(probe, hold, mode, lockscope_none_);                              \
		} else {                                                                                     \
			LOCKSCOPE_ACQUIRE_TIMED(probe, hold, mode, 0, lock);                                 \
		}                                                                                            \
	} while (0)

/* Gives the truth of `try_lock`, and counts a failure. */
#define LOCKSCOPE_TRY_ACQUIRE(probe, hold, mode, address, try_lock)                                          \
	__extension__({                                                                                      \
		struct lockscope_wait lockscope_wait_ = {0, 0};                                              \
		int lockscope_taken_ = !!(try_lock);                                                         \
		if (!lockscope_enabled()) {                                                                  \
			if (lockscope_taken_)                                                                \
				lockscope_untraced(hold);                                                    \
		} else if (lockscope_taken_) {                                                               \
			lockscope_acquired(probe, hold, mode, lockscope_wait_);                              \
		} else {                                                                                     \
			lockscope_after_failed_trylock(probe, mode, address);                                \
		}                                                                                            \
		lockscope_taken_;                                                                            \
	})

/* `address` is that of the real lock; it lets a tracer join these figures with its other sources. */
#define LOCKSCOPE_RELEASE(probe, hold, address, unlock)                                                      \
	do {                                                                                                 \
		if (LOCKSCOPE_UNLIKELY((hold)->pending)) {                                                   \
			struct lockscope_event lockscope_event_;                                             \
			lockscope_u64 lockscope_since_ =                                                     \
				lockscope_hold_ends(&lockscope_event_, probe, hold, address);                \
			LOCKSCOPE_SPILL(lockscope_since_);                                                   \
			unlock;                                                                              \
			LOCKSCOPE_SPILL(lockscope_since_);                                                   \
			if (lockscope_since_)                                                                \
				lockscope_after_unlock(&lockscope_event_, lockscope_since_);                 \
		} else {                                                                                     \
			unlock;                                                                              \
		}                                                                                            \
	} while (0)

#endif /* __bpf__ */
#endif /* LOCKSCOPE_H */
