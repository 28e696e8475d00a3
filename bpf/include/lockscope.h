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

/* Every hold of the class was being timed, so no long hold can have been missed. */
#define LOCKSCOPE_ALL_HOLDS_TIMED 1
/* The class is in a storm, or just was: most of its waits go unseen, however long they turn out to be. */
#define LOCKSCOPE_IN_STORM 2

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
	/* The lock's running counters. They advance only under a tracer, by estimate in a storm, and wrap. */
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
	/* Of the acquisitions that do not wait, 1 in 2^gate gets a closer look. It follows holds.shift. */
	lockscope_u32 gate;
	lockscope_u32 in_storm;
	struct lockscope_sampler holds, waits, failures;
	/* Each long wait moves it further ahead of the clock. */
	lockscope_u64 long_waits_until;
};

/* 24 bytes, so that it shares a cache line with a pthread mutex: keep the two together. */
struct lockscope_lock {
	struct lockscope_class *lock_class;
	lockscope_u32 index;
	lockscope_u32 acquisitions;
	lockscope_u32 contended;
	lockscope_u32 failed_trylocks;
};

/*
 * One acquisition. Keep it on the holder's stack. An exclusive lock may keep it beside the lock
 * instead, at the price of a second cache line.
 */
struct lockscope_hold {
	lockscope_u8 pending;
	lockscope_u8 mode;
	lockscope_u8 shift;
	lockscope_u8 wait_shift;
	lockscope_u32 draw;
	lockscope_u64 acquired_at;
	lockscope_u64 wait_ns;
	lockscope_u64 acquire_pc;
};

/* A wait in progress; all zero for an acquisition that did not wait. */
struct lockscope_wait {
	lockscope_u64 started_at;
	lockscope_u64 pc;
};

/* What a release has to say, copied out because another thread may free the lock once it is unlocked. */
struct lockscope_release {
	struct lockscope_lock lock;
	struct lockscope_hold hold;
	lockscope_u64 released_at;
};

/* clang-format off */
#define LOCKSCOPE_CLASS(name, kind, members) {name, kind, members, 0, 0, {0, 0, 0}, {0, 0, 0}, {0, 0, 0}, 0}
#define LOCKSCOPE_LOCK(lock_class, index) {lock_class, index, 0, 0, 0}
/* clang-format on */

#define LOCKSCOPE_INLINE static inline __attribute__((__always_inline__))
#define LOCKSCOPE_OUTLINE static __attribute__((__noinline__, __unused__))
#define LOCKSCOPE_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Keeps a value in memory across a call, for the reason given at lockscope_hold_begins. */
#define LOCKSCOPE_SPILL(value) __asm__("" : "+m"(value))
#define LOCKSCOPE_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define LOCKSCOPE_STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#define LOCKSCOPE_INCREMENT(field) __atomic_add_fetch(&(field), 1, __ATOMIC_RELAXED)

#if defined(LOCKSCOPE_DISABLE) || !defined(__linux__) || !(defined(__x86_64__) || defined(__AARCH64EL__))

#define lockscope_tracers() 0u
#define lockscope_now() ((lockscope_u64)0)
#define lockscope_fire(event) ((void)(event))

#elif defined(__KERNEL__)

#include <linux/timekeeping.h>
#include "lockscope_trace.h"

#define lockscope_tracers() (trace_lockscope_event_enabled() ? 1u : 0u)
#define lockscope_now() ((lockscope_u64)ktime_get_mono_fast_ns())
#define lockscope_fire(event) trace_lockscope_event(event)

#else

#include <time.h>

/* It takes storage for each thread, which only a program has. */
#define LOCKSCOPE_KNOWS_STORMS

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

LOCKSCOPE_INLINE lockscope_u64 lockscope_now(void)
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

#endif

#define LOCKSCOPE_PRECISE_TRACER (1u << 16)
#define lockscope_enabled() LOCKSCOPE_UNLIKELY(lockscope_tracers())
#define lockscope_is_precise() LOCKSCOPE_UNLIKELY(lockscope_tracers() >= LOCKSCOPE_PRECISE_TRACER)

/* A sampler aims at 2^budget samples in a window of 134 ms: 1,000 a second, or 8,000 with the large one. */
#define LOCKSCOPE_WINDOW_BITS 27
#define LOCKSCOPE_WINDOW_NS ((lockscope_u64)1 << LOCKSCOPE_WINDOW_BITS)
#define LOCKSCOPE_BUDGET_BITS 7
#define LOCKSCOPE_LARGE_BUDGET_BITS 10
/* From here on (500,000 a second) it aims at half as many: such a program also pays most for the counting. */
#define LOCKSCOPE_SPARSE_SHIFT 9
#define LOCKSCOPE_MAX_SHIFT 24
/* From 2^17 ns (131 us) on, every timed wait or hold is reported. */
#define LOCKSCOPE_LONG_BITS 17
/* Up to this shift (about 200,000 holds a second) two clock reads per hold cost 1% of a CPU at most. */
#define LOCKSCOPE_TIME_ALL_SHIFT 7
/* Under sparser sampling, 1 in 2^10 holds and 1 in 2^6 waits still check whether the load has fallen. */
#define LOCKSCOPE_TICK_SHIFT 10
#define LOCKSCOPE_WAIT_TICK_SHIFT 6
/* A storm is some 100,000 waits a second, in over 1 of 2^5 acquisitions. 1 in 2^6 of them is timed. */
#define LOCKSCOPE_STORM_SHIFT 7
#define LOCKSCOPE_STORM_SHARE_BITS 5
#define LOCKSCOPE_STORM_GATE 6
/* The most waiting that one of those stands for, or one preempted waiter would outweigh all the rest. */
#define LOCKSCOPE_STORM_SAMPLE_NS (1u << 26)
/* Those lie in bursts of 2^6 acquisitions. A thread looks at 1 in 2^3 bursts, and not at the others. */
#define LOCKSCOPE_BURST_BITS 6
#define LOCKSCOPE_BURST_GATE 3
/* Its multiples spread evenly over any period of a workload. */
#define LOCKSCOPE_GOLDEN_RATIO 0x9e3779b9u

/* Bits of lockscope_hold.pending. */
#define LOCKSCOPE_WAITED 1
#define LOCKSCOPE_TIMED 2
#define LOCKSCOPE_TICK 4
#define LOCKSCOPE_WAITED_IN_STORM 8
#define LOCKSCOPE_LEFT_STORM 16
#define LOCKSCOPE_TIMED_LIKE_ALL 32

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
LOCKSCOPE_INLINE lockscope_u32 lockscope_draw(const struct lockscope_lock *lock, lockscope_u32 count)
{
	lockscope_u64 bits = (((lockscope_u64)(__UINTPTR_TYPE__)lock << 29) + count) * 0x9e3779b97f4a7c15u;

	return (lockscope_u32)(((bits ^ (bits >> 32)) * 0xd6e8feb86659fd93u) >> 32);
}

LOCKSCOPE_INLINE int lockscope_picked(lockscope_u32 draw, lockscope_u32 shift)
{
	return (draw & ((1u << shift) - 1)) == 0;
}

/* Longer durations are likelier to be picked, in proportion, which keeps the error of a total small. */
LOCKSCOPE_INLINE lockscope_u32 lockscope_weight(lockscope_u32 draw, lockscope_u32 shift, lockscope_u64 ns)
{
	lockscope_u32 bits = lockscope_log2(ns);
	lockscope_u32 by_length = bits < LOCKSCOPE_LONG_BITS ? LOCKSCOPE_LONG_BITS - bits : 0;

	if (by_length < shift)
		shift = by_length;
	return lockscope_picked(draw, shift) ? 1u << shift : 0;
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

	if (shift >= LOCKSCOPE_SPARSE_SHIFT)
		budget--;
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

LOCKSCOPE_INLINE void lockscope_move_gate(struct lockscope_class *lock_class)
{
	lockscope_u32 shift = LOCKSCOPE_LOAD(lock_class->holds.shift);
	lockscope_u32 gate = shift < LOCKSCOPE_TICK_SHIFT ? shift : LOCKSCOPE_TICK_SHIFT;

	if (shift <= LOCKSCOPE_TIME_ALL_SHIFT || lockscope_is_precise())
		gate = 0;
	if (gate != LOCKSCOPE_LOAD(lock_class->gate))
		LOCKSCOPE_STORE(lock_class->gate, gate);
}

/*
 * In a storm, a mutex is held for about as long as a clock read takes. One between the failed trylock and the
 * lock would act as back-off and hide the contention, and the trylock alone moves throughput by a tenth. So a
 * thread that has met a storm mostly just locks. In bursts it tries first, and times a sample of its waits
 * from before the trylock.
 */
#ifdef LOCKSCOPE_KNOWS_STORMS

#define LOCKSCOPE_STORM_SLOT_BITS 3

/*
 * Two threads on such a lock fall into step, and a wait that starts 25 ns late is another wait. The bare
 * counter delays it half as much as the clock. Only the read at the end must not overtake the lock.
 */
#ifdef __x86_64__
#define lockscope_ticks() ((lockscope_u64)__builtin_ia32_rdtsc())
#define lockscope_order_ticks() __asm__ __volatile__("lfence" : : : "memory")
#else
#define lockscope_ticks() lockscope_now()
#define lockscope_order_ticks() ((void)0)
#endif

/* The thread keeps this, because even a read of the lock's cache line is such a delay. */
static __thread struct lockscope_storms {
	lockscope_u32 has_met_any;
	lockscope_u32 acquisitions;
	/* It moves with waits only, because an early clock read changes the odds of a wait. */
	lockscope_u32 turn;
	/* One recent moment by both clocks, from which the length of a tick follows. */
	lockscope_u64 anchor_ticks, anchor_ns;
	const struct lockscope_lock *locks[1 << LOCKSCOPE_STORM_SLOT_BITS];
} lockscope_storms __attribute__((__unused__));

LOCKSCOPE_INLINE const struct lockscope_lock **lockscope_storm_slot(const struct lockscope_lock *lock)
{
	lockscope_u32 line = (lockscope_u32)((__UINTPTR_TYPE__)lock >> 6);

	return &lockscope_storms.locks[line * LOCKSCOPE_GOLDEN_RATIO >> (32 - LOCKSCOPE_STORM_SLOT_BITS)];
}

LOCKSCOPE_INLINE void lockscope_anchor(lockscope_u64 ticks, lockscope_u64 now)
{
	lockscope_storms.anchor_ticks = ticks;
	lockscope_storms.anchor_ns = now;
}

/* From `start` to `end`, which is `now`. Gives 0 if the counter went backwards, as it may between CPUs. */
LOCKSCOPE_INLINE lockscope_u64 lockscope_ticks_to_ns(lockscope_u64 start, lockscope_u64 end,
						     lockscope_u64 now)
{
	lockscope_u64 anchor = lockscope_storms.anchor_ticks, known_ns = now - lockscope_storms.anchor_ns;
	int is_ordered = anchor <= start && start < end;

	if (!is_ordered || known_ns >> LOCKSCOPE_WINDOW_BITS)
		lockscope_anchor(end, now);
	if (!is_ordered)
		return 0;
	return (lockscope_u64)((double)(end - start) * (double)known_ns / (double)(end - anchor) + 0.5);
}

LOCKSCOPE_INLINE void lockscope_join_storm(const struct lockscope_lock *lock, lockscope_u32 draw,
					   lockscope_u64 now)
{
	/* A start of its own, or short-lived threads would all be picked, or none. */
	if (!lockscope_storms.has_met_any) {
		lockscope_storms.has_met_any = 1;
		lockscope_storms.acquisitions = draw;
		lockscope_storms.turn = lockscope_draw(lock, draw);
		lockscope_anchor(lockscope_ticks(), now);
	}
	*lockscope_storm_slot(lock) = lock;
}

#define lockscope_has_joined_storm(lock)                                                                     \
	(LOCKSCOPE_UNLIKELY(lockscope_storms.has_met_any) && *lockscope_storm_slot(lock) == (lock))
#define lockscope_forget_storm(lock) (*lockscope_storm_slot(lock) = 0)
#define lockscope_next_is_in_burst()                                                                         \
	((++lockscope_storms.acquisitions >> LOCKSCOPE_BURST_BITS) * LOCKSCOPE_GOLDEN_RATIO <=               \
	 0xffffffffu >> LOCKSCOPE_BURST_GATE)
#define lockscope_times_next_wait()                                                                          \
	(lockscope_storms.turn <= 0xffffffffu >> (LOCKSCOPE_STORM_GATE - LOCKSCOPE_BURST_GATE))
#define lockscope_take_turn() (lockscope_storms.turn += LOCKSCOPE_GOLDEN_RATIO)
#define lockscope_storm_count() (lockscope_storms.acquisitions)

/*
 * Gives whether there is or was a storm. A sample gives a poor total of long waits, so there is none while
 * they fill a quarter of the time.
 */
LOCKSCOPE_INLINE int lockscope_review_storm(struct lockscope_class *lock_class, lockscope_u64 long_waits_ns,
					    lockscope_u64 now)
{
	lockscope_u64 until = LOCKSCOPE_LOAD(lock_class->long_waits_until);
	lockscope_u32 wait_shift = LOCKSCOPE_LOAD(lock_class->waits.shift);
	lockscope_u32 hold_shift = LOCKSCOPE_LOAD(lock_class->holds.shift);
	lockscope_u32 was_storm = LOCKSCOPE_LOAD(lock_class->in_storm), is_storm;

	if (lock_class->kind != LOCKSCOPE_MUTEX)
		return 0;
	/* Quietly, because the storm was that of an earlier tracer, or of one that has heard of it. */
	if (lockscope_is_precise()) {
		if (was_storm)
			LOCKSCOPE_STORE(lock_class->in_storm, 0);
		return 0;
	}
	if (long_waits_ns) {
		until = (until > now ? until : now) + 4 * long_waits_ns;
		/* So a storm is back soon after a burst of them, as the tracer's own start brings. */
		if (until > now + LOCKSCOPE_WINDOW_NS * 5 / 4)
			until = now + LOCKSCOPE_WINDOW_NS * 5 / 4;
		LOCKSCOPE_STORE(lock_class->long_waits_until, until);
	}
	is_storm = wait_shift >= LOCKSCOPE_STORM_SHIFT && hold_shift > LOCKSCOPE_TIME_ALL_SHIFT &&
		   wait_shift + LOCKSCOPE_STORM_SHARE_BITS >= hold_shift &&
		   now < LOCKSCOPE_LOAD(lock_class->waits.window_start) + 2 * LOCKSCOPE_WINDOW_NS &&
		   until < now + LOCKSCOPE_WINDOW_NS;
	if (is_storm != was_storm)
		LOCKSCOPE_STORE(lock_class->in_storm, is_storm);
	return is_storm || was_storm;
}

#else

#define lockscope_ticks() ((lockscope_u64)0)
#define lockscope_order_ticks() ((void)0)
#define lockscope_ticks_to_ns(start, end, now) ((void)(end), (lockscope_u64)0)
#define lockscope_join_storm(lock, draw, now) ((void)0)
#define lockscope_storm_count() 0
#define lockscope_has_joined_storm(lock) 0
#define lockscope_forget_storm(lock) ((void)(lock))
#define lockscope_next_is_in_burst() 0
#define lockscope_times_next_wait() 0
#define lockscope_take_turn() ((void)0)
#define lockscope_review_storm(lock_class, long_waits_ns, now) ((void)(long_waits_ns), 0)

#endif

LOCKSCOPE_INLINE void lockscope_copy(struct lockscope_lock *copy, const struct lockscope_lock *lock)
{
	copy->lock_class = lock->lock_class;
	copy->index = lock->index;
	copy->acquisitions = LOCKSCOPE_LOAD(lock->acquisitions);
	copy->contended = LOCKSCOPE_LOAD(lock->contended);
	copy->failed_trylocks = LOCKSCOPE_LOAD(lock->failed_trylocks);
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
	event->acquisitions = lock->acquisitions;
	event->contended = lock->contended;
	event->failed_trylocks = lock->failed_trylocks;
	__builtin_memcpy(event->name, lock->lock_class->name, sizeof(event->name));
}

/* Between two clock reads lies the cost of one, which can be as long as the hold. No hold takes no time. */
LOCKSCOPE_INLINE lockscope_u64 lockscope_without_clock_read(lockscope_u64 ns)
{
	lockscope_u64 first = lockscope_now(), last = first, read_ns;
	int reads;

	/* Several, because some clocks step by 10 ns. */
	for (reads = 0; reads < 4; reads++)
		last = lockscope_now();
	read_ns = (last - first + 2) / 4;
	return ns > read_ns ? ns - read_ns : 1;
}

/* The names of the two functions that fire end in "unlock" and "trylock", which marks them as wrappers. */
LOCKSCOPE_OUTLINE void lockscope_after_unlock(const struct lockscope_release *release,
					      const volatile void *address)
{
	const struct lockscope_hold *hold = &release->hold;
	struct lockscope_class *lock_class = release->lock.lock_class;
	int all_timed = hold->pending & LOCKSCOPE_TIMED_LIKE_ALL;
	lockscope_u32 budget = lockscope_is_precise() ? LOCKSCOPE_LARGE_BUDGET_BITS : LOCKSCOPE_BUDGET_BITS;
	lockscope_u32 gate = hold->pending & LOCKSCOPE_WAITED_IN_STORM ? LOCKSCOPE_STORM_GATE : 0;
	lockscope_u64 now = release->released_at, hold_ns = 0, long_waits_ns;
	lockscope_u32 wait_weight = 0, hold_weight = 0;
	struct lockscope_event event;

	if (hold->pending & LOCKSCOPE_TIMED) {
		hold_ns = now - hold->acquired_at;
		hold_weight =
			all_timed ? lockscope_weight(hold->draw, hold->shift, hold_ns) : 1u << hold->shift;
	} else {
		now = hold->pending & LOCKSCOPE_WAITED ? hold->acquired_at : lockscope_now();
	}
	/* After a wait too, because a lock that has slowed down may take minutes to reach its next tick. */
	lockscope_adapt(&lock_class->holds,
			hold->pending & LOCKSCOPE_TIMED && lockscope_picked(hold->draw, hold->shift), budget,
			now);
	lockscope_move_gate(lock_class);
	if (hold->pending & LOCKSCOPE_WAITED) {
		/* The hold's draw, so one probe often serves both. In a burst, its first bits are spent. */
		lockscope_u32 draw = gate ? hold->draw >> LOCKSCOPE_TICK_SHIFT : hold->draw;

		wait_weight = lockscope_weight(draw, hold->wait_shift, hold->wait_ns << gate) << gate;
		while (gate && wait_weight > 1 && hold->wait_ns * wait_weight > LOCKSCOPE_STORM_SAMPLE_NS)
			wait_weight /= 2;
		lockscope_adapt(&lock_class->waits, lockscope_picked(draw, hold->wait_shift), budget, now);
	}
	/* A tracer that came after the storm must still hear that this acquisition went unseen. */
	if (!wait_weight && !hold_weight && !(hold->pending & LOCKSCOPE_LEFT_STORM))
		return;
	lockscope_describe(&event, &release->lock, hold->mode, address);
	event.flags = all_timed ? LOCKSCOPE_ALL_HOLDS_TIMED : 0;
	long_waits_ns = hold->wait_ns >> LOCKSCOPE_LONG_BITS ? hold->wait_ns * wait_weight : 0;
	/* Here, so that no storm begins without an event that says so. */
	if (lockscope_review_storm(lock_class, long_waits_ns, now) ||
	    hold->pending & (LOCKSCOPE_WAITED_IN_STORM | LOCKSCOPE_LEFT_STORM))
		event.flags |= LOCKSCOPE_IN_STORM;
	event.acquire_pc = hold->acquire_pc;
	event.wait_ns = hold->wait_ns;
	event.hold_ns = hold_weight ? lockscope_without_clock_read(hold_ns) : 0;
	event.age_ns = lockscope_now() - hold->acquired_at;
	event.wait_weight = wait_weight;
	event.hold_weight = hold_weight;
	lockscope_fire(&event);
}

LOCKSCOPE_OUTLINE void lockscope_after_failed_trylock(struct lockscope_lock *lock, enum lockscope_mode mode,
						      const volatile void *address)
{
	struct lockscope_sampler *failures = &lock->lock_class->failures;
	lockscope_u32 shift = LOCKSCOPE_LOAD(failures->shift);
	int picked =
		lockscope_picked(lockscope_draw(lock, LOCKSCOPE_INCREMENT(lock->failed_trylocks)), shift);
	struct lockscope_event event;
	struct lockscope_lock copy;

	lockscope_adapt(failures, picked, LOCKSCOPE_LARGE_BUDGET_BITS, lockscope_now());
	if (!picked)
		return;
	lockscope_copy(&copy, lock);
	lockscope_describe(&event, &copy, (lockscope_u8)mode, address);
	event.failure_weight = 1u << shift;
	lockscope_fire(&event);
}

/* Call it when lockscope_enabled() and the lock turns out to be taken, just before blocking. */
LOCKSCOPE_OUTLINE struct lockscope_wait lockscope_wait_begins(void)
{
	struct lockscope_wait wait = {lockscope_now(), (__UINTPTR_TYPE__)__builtin_return_address(0)};

	return wait;
}

/* A wait ends with the clock read in here, unless `waited_until` has an earlier one. */
LOCKSCOPE_INLINE void lockscope_fill_hold(const struct lockscope_lock *lock, struct lockscope_hold *hold,
					  lockscope_u32 count, lockscope_u32 gate, struct lockscope_wait wait,
					  lockscope_u64 waited_until)
{
	/* Passing the gate stands for the first bits of the draw. */
	lockscope_u32 draw = lockscope_draw(lock, count) >> gate << gate;
	lockscope_u32 shift = LOCKSCOPE_LOAD(lock->lock_class->holds.shift);
	lockscope_u8 pending = wait.started_at ? LOCKSCOPE_WAITED : 0;
	int joins_storm = wait.started_at && LOCKSCOPE_LOAD(lock->lock_class->in_storm);

	if (shift < gate)
		shift = gate;
	if (shift <= LOCKSCOPE_TIME_ALL_SHIFT || (!gate && lockscope_is_precise()))
		pending |= LOCKSCOPE_TIMED | LOCKSCOPE_TIMED_LIKE_ALL;
	else if (lockscope_picked(draw, shift))
		pending |= LOCKSCOPE_TIMED;
	else if (lockscope_picked(draw, LOCKSCOPE_TICK_SHIFT))
		pending |= LOCKSCOPE_TICK;
	hold->shift = (lockscope_u8)shift;
	hold->wait_shift = (lockscope_u8)LOCKSCOPE_LOAD(lock->lock_class->waits.shift);
	hold->draw = draw;
	hold->acquire_pc = wait.pc;
	/* After the last look at the lock's cache line, or a miss there would count as held. */
	hold->acquired_at = pending == LOCKSCOPE_TICK ? 0 : lockscope_now();
	hold->wait_ns =
		wait.started_at ? (waited_until ? waited_until : hold->acquired_at) - wait.started_at : 0;
	if (joins_storm)
		lockscope_join_storm(lock, draw, hold->acquired_at);
	/* Most waits of a busy lock are short and not picked; their release then has nothing to do. */
	if (pending == LOCKSCOPE_WAITED && !lockscope_picked(draw, LOCKSCOPE_WAIT_TICK_SHIFT) &&
	    !lockscope_weight(draw, hold->wait_shift, hold->wait_ns))
		pending = 0;
	hold->pending = pending;
}

/*
 * Out of line, so that the caller keeps nothing in registers across a clock read. It would have to save
 * them on entry even with no tracer, and a lock's atomic instruction waits for those stores.
 */
LOCKSCOPE_OUTLINE void lockscope_hold_begins(const struct lockscope_lock *lock, struct lockscope_hold *hold,
					     lockscope_u32 count, lockscope_u32 gate,
					     struct lockscope_wait wait)
{
	lockscope_fill_hold(lock, hold, count, gate, wait, 0);
}

LOCKSCOPE_INLINE lockscope_u32 lockscope_count(lockscope_u32 *counter, enum lockscope_mode mode,
					       lockscope_u32 weight)
{
	lockscope_u32 count;

	if (mode != LOCKSCOPE_EXCLUSIVE)
		return __atomic_add_fetch(counter, weight, __ATOMIC_RELAXED);
	count = LOCKSCOPE_LOAD(*counter) + weight;
	LOCKSCOPE_STORE(*counter, count);
	return count;
}

/* One multiplication, because every acquisition of a busy lock pays for it. */
LOCKSCOPE_INLINE int lockscope_passes(const struct lockscope_lock *lock, lockscope_u32 count,
				      lockscope_u32 gate)
{
	lockscope_u32 turn = ((lockscope_u32)(__UINTPTR_TYPE__)lock + count) * LOCKSCOPE_GOLDEN_RATIO;

	return turn <= 0xffffffffu >> gate;
}

/* Call it with the lock held, when lockscope_enabled(); otherwise call lockscope_untraced(). */
LOCKSCOPE_INLINE void lockscope_acquired(struct lockscope_lock *lock, struct lockscope_hold *hold,
					 enum lockscope_mode mode, struct lockscope_wait wait)
{
	lockscope_u32 gate = wait.started_at ? 0 : LOCKSCOPE_LOAD(lock->lock_class->gate);
	lockscope_u32 count = lockscope_count(&lock->acquisitions, mode, 1);

	if (wait.started_at)
		lockscope_count(&lock->contended, mode, 1);
	if (LOCKSCOPE_UNLIKELY(lockscope_passes(lock, count, gate))) {
		hold->mode = (lockscope_u8)mode;
		lockscope_hold_begins(lock, hold, count, gate, wait);
	} else {
		hold->pending = 0;
	}
}

LOCKSCOPE_OUTLINE void lockscope_acquired_precisely(struct lockscope_lock *lock, struct lockscope_hold *hold,
						    enum lockscope_mode mode, struct lockscope_wait wait)
{
	/* First, because the rest misses the cache. */
	lockscope_u64 waited_until = wait.started_at ? lockscope_now() : 0;

	if (wait.started_at)
		lockscope_count(&lock->contended, mode, 1);
	hold->mode = (lockscope_u8)mode;
	lockscope_fill_hold(lock, hold, lockscope_count(&lock->acquisitions, mode, 1), 0, wait, waited_until);
}

/* For an acquisition whose hold is not timed, but whose release has something else to report. */
LOCKSCOPE_INLINE void lockscope_untimed_hold_begins(struct lockscope_hold *hold, enum lockscope_mode mode,
						    lockscope_u32 draw, lockscope_u64 now)
{
	struct lockscope_hold untimed = {0, (lockscope_u8)mode, LOCKSCOPE_MAX_SHIFT, 0, draw, now, 0, 0};

	*hold = untimed;
}

/* The load may just have fallen, but bursts still do not time every hold. */
LOCKSCOPE_INLINE lockscope_u32 lockscope_storm_gate(const struct lockscope_lock *lock)
{
	lockscope_u32 gate = LOCKSCOPE_LOAD(lock->lock_class->gate);

	return gate > LOCKSCOPE_TIME_ALL_SHIFT ? gate : LOCKSCOPE_TIME_ALL_SHIFT + 1;
}

#define lockscope_passes_in_burst(lock, gate)                                                                \
	lockscope_passes(lock, lockscope_storm_count(), (gate) - LOCKSCOPE_BURST_GATE)
#define lockscope_samples_hold(lock) lockscope_passes_in_burst(lock, lockscope_storm_gate(lock))

/* Only for a sample: a call or a write to the lock's line would set the bursts apart from the rest. */
LOCKSCOPE_OUTLINE void lockscope_sampled_in_burst(struct lockscope_lock *lock, struct lockscope_hold *hold,
						  enum lockscope_mode mode, lockscope_u64 asked_ticks)
{
	lockscope_u64 now = 0, wait_ns = 0;
	lockscope_u32 gate, wait_shift = 0;
	struct lockscope_wait none = {0, 0};

	/* First, because the rest misses the cache. */
	if (asked_ticks) {
		lockscope_u64 ticks;

		lockscope_order_ticks();
		ticks = lockscope_ticks();
		now = lockscope_now();
		wait_ns = lockscope_ticks_to_ns(asked_ticks, ticks, now);
		wait_shift = LOCKSCOPE_LOAD(lock->lock_class->waits.shift);
		lockscope_count(&lock->contended, mode, 1 << LOCKSCOPE_STORM_GATE);
	}
	gate = lockscope_storm_gate(lock);
	if (lockscope_passes_in_burst(lock, gate)) {
		hold->mode = (lockscope_u8)mode;
		lockscope_count(&lock->acquisitions, mode, 1u << gate);
		lockscope_fill_hold(lock, hold, lockscope_storm_count(), gate, none, 0);
	} else {
		lockscope_untimed_hold_begins(hold, mode, lockscope_draw(lock, lockscope_storm_count()), now);
	}
	if (!asked_ticks)
		return;
	if (!(hold->pending & LOCKSCOPE_TIMED))
		hold->acquired_at = now;
	hold->pending |= LOCKSCOPE_WAITED | LOCKSCOPE_WAITED_IN_STORM;
	hold->wait_shift =
		(lockscope_u8)(wait_shift > LOCKSCOPE_STORM_GATE ? wait_shift - LOCKSCOPE_STORM_GATE : 0);
	hold->wait_ns = wait_ns;
	hold->acquire_pc = (__UINTPTR_TYPE__)__builtin_return_address(0);
}

LOCKSCOPE_OUTLINE void lockscope_leave_storm(const struct lockscope_lock *lock, struct lockscope_hold *hold,
					     enum lockscope_mode mode)
{
	lockscope_forget_storm(lock);
	lockscope_untimed_hold_begins(hold, mode, 0, lockscope_now());
	hold->pending = LOCKSCOPE_LEFT_STORM;
}

LOCKSCOPE_INLINE void lockscope_untraced(struct lockscope_hold *hold)
{
	hold->pending = 0;
}

/* Call it with the lock still held, when hold->pending; unlock; then call lockscope_after_unlock(). */
LOCKSCOPE_OUTLINE void lockscope_releasing(struct lockscope_release *release,
					   const struct lockscope_lock *lock,
					   const struct lockscope_hold *hold)
{
	release->released_at = hold->pending & LOCKSCOPE_TIMED ? lockscope_now() : 0;
	release->hold = *hold;
	lockscope_copy(&release->lock, lock);
}

/* All acquisitions get the same delay, so the waits that are timed are the waits that there are. */
#define LOCKSCOPE_ACQUIRE_PRECISELY(probe, hold, mode, try_lock, lock)                                       \
	do {                                                                                                 \
		struct lockscope_wait lockscope_wait_ = lockscope_wait_begins();                             \
		LOCKSCOPE_SPILL(lockscope_wait_);                                                            \
		if (try_lock) {                                                                              \
			lockscope_wait_.started_at = 0;                                                      \
		} else {                                                                                     \
			lock;                                                                                \
		}                                                                                            \
		LOCKSCOPE_SPILL(lockscope_wait_);                                                            \
		lockscope_acquired_precisely(probe, hold, mode, lockscope_wait_);                            \
	} while (0)

#define LOCKSCOPE_ACQUIRE_IN_STORM(probe, hold, mode, try_lock, lock)                                        \
	do {                                                                                                 \
		if (LOCKSCOPE_UNLIKELY(lockscope_next_is_in_burst())) {                                      \
			lockscope_u64 lockscope_asked_ =                                                     \
				lockscope_times_next_wait() ? lockscope_ticks() : 0;                         \
			LOCKSCOPE_SPILL(lockscope_asked_);                                                   \
			if (try_lock) {                                                                      \
				lockscope_asked_ = 0;                                                        \
			} else {                                                                             \
				lock;                                                                        \
				lockscope_take_turn();                                                       \
			}                                                                                    \
			LOCKSCOPE_SPILL(lockscope_asked_);                                                   \
			if (LOCKSCOPE_UNLIKELY(lockscope_asked_ || lockscope_samples_hold(probe))) {         \
				lockscope_sampled_in_burst(probe, hold, mode, lockscope_asked_);             \
				break;                                                                       \
			}                                                                                    \
		} else {                                                                                     \
			lock;                                                                                \
		}                                                                                            \
		lockscope_untraced(hold);                                                                    \
		if (LOCKSCOPE_UNLIKELY(!LOCKSCOPE_LOAD((probe)->lock_class->in_storm)))                      \
			lockscope_leave_storm(probe, hold, mode);                                            \
	} while (0)

/* `try_lock` is true when it took the lock. It runs only where a tracer must tell a wait from none. */
#define LOCKSCOPE_ACQUIRE(probe, hold, mode, try_lock, lock)                                                 \
	do {                                                                                                 \
		lockscope_u32 lockscope_tracers_ = lockscope_tracers();                                      \
		if (!LOCKSCOPE_UNLIKELY(lockscope_tracers_)) {                                               \
			lock;                                                                                \
			lockscope_untraced(hold);                                                            \
		} else if (LOCKSCOPE_UNLIKELY(lockscope_tracers_ >= LOCKSCOPE_PRECISE_TRACER)) {             \
			LOCKSCOPE_ACQUIRE_PRECISELY(probe, hold, mode, try_lock, lock);                      \
		} else if (lockscope_has_joined_storm(probe)) {                                              \
			LOCKSCOPE_ACQUIRE_IN_STORM(probe, hold, mode, try_lock, lock);                       \
		} else if (__builtin_expect(!!(try_lock), 1)) {                                              \
			struct lockscope_wait lockscope_none_ = {0, 0};                                      \
			lockscope_acquired(probe, hold, mode, lockscope_none_);                              \
		} else {                                                                                     \
			struct lockscope_wait lockscope_wait_ = lockscope_wait_begins();                     \
			LOCKSCOPE_SPILL(lockscope_wait_);                                                    \
			lock;                                                                                \
			LOCKSCOPE_SPILL(lockscope_wait_);                                                    \
			lockscope_acquired(probe, hold, mode, lockscope_wait_);                              \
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
			struct lockscope_release lockscope_release_;                                         \
			const volatile void *lockscope_address_ = (address);                                 \
			lockscope_releasing(&lockscope_release_, probe, hold);                               \
			unlock;                                                                              \
			lockscope_after_unlock(&lockscope_release_, lockscope_address_);                     \
		} else {                                                                                     \
			unlock;                                                                              \
		}                                                                                            \
	} while (0)

#endif /* __bpf__ */
#endif /* LOCKSCOPE_H */
