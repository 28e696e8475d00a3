/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A ledger for each contended lock: the waiting that has built up since it was last charged to a holder.
 *
 * Tracing programs may take no lock, so a ledger is one word that changes by atomic additions. Its low
 * bits count the waiters, and the waiting at time t is the high bits plus waiters * t.
 */
#pragma once

#include "windows.h"

#define LEDGER_WAITER_BITS 16
/* Goroutines can be more. This leaves room for one that joins on each CPU at the same time. */
#define MOST_LEDGER_WAITERS 60000
/* In units of 64 ns, the 48 high bits hold 100 days of waiting. */
#define LEDGER_TIME_SHIFT 6

/* One cache line. */
struct ledger {
	__u64 word;
	/* Waiters that thinning has picked, each as many times as its weight. */
	__u64 picked_word;
	/* What the lock's source remembers of it. All zeros at first. */
	__u64 history[6];
};

#define LEDGER_SHELVES 4096
#define LEDGERS_ON_SHELF 8

/* The tags fill a cache line that is written only when a ledger changes hands. */
struct ledger_shelf {
	__u64 tags[LEDGERS_ON_SHELF];
	struct ledger ledgers[LEDGERS_ON_SHELF];
};

/* Only a map that can be mapped starts on a cache line. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, LEDGER_SHELVES);
	__type(key, __u32);
	__type(value, struct ledger_shelf);
} ledgers SEC(".maps");

/* Never 0. A kernel lock's space is 0. */
static __always_inline __u64 ledger_tag(__u64 space, __u64 lock)
{
	return mix(mix(0, space), lock) | 1;
}

static __always_inline __u32 shelf_number(__u64 tag)
{
	return (tag >> 32) % LEDGER_SHELVES;
}

static __always_inline struct ledger *ledger_at(__u32 place)
{
	__u32 number = (place - 1) / LEDGERS_ON_SHELF;
	struct ledger_shelf *shelf = bpf_map_lookup_elem(&ledgers, &number);

	return shelf ? &shelf->ledgers[below(LEDGERS_ON_SHELF, place - 1)] : NULL;
}

static __always_inline bool has_waiters(const struct ledger *ledger)
{
	return (__u16)(ledger->word | ledger->picked_word);
}

static __always_inline __u64 ledger_units(__u64 ns)
{
	return ns >> LEDGER_TIME_SHIFT << LEDGER_WAITER_BITS;
}

/* Adds waiters, along with waiting that is owed from before. Gives whether there were none. */
static __always_inline bool ledger_join(__u64 *word, __u64 waiters, __u64 now, __u64 owed_ns)
{
	return !(__u16)__sync_fetch_and_add(word, waiters * (1 - ledger_units(now)) + ledger_units(owed_ns));
}

static __always_inline void ledger_leave(__u64 *word, __u64 waiters, __u64 now)
{
	__sync_fetch_and_add(word, waiters * (ledger_units(now) - 1));
}

/* Empties the ledger. Two takers at once overdraw it, and the next one makes that good. */
static __always_inline __u64 ledger_take(__u64 *from, __u64 now)
{
	__u64 word = *(volatile __u64 *)from;
	__u64 waiters = word & ((1 << LEDGER_WAITER_BITS) - 1);
	__s64 units = word - waiters + waiters * ledger_units(now);

	if (units <= 0)
		return 0;
	__sync_fetch_and_add(from, -units);
	return (__u64)units >> LEDGER_WAITER_BITS << LEDGER_TIME_SHIFT;
}

/*
 * `ns` has the window of the waiter that is woken, which has waited for `own_ns`. But behind a newcomer to a
 * stall are waiters that a look has found, and they count once.
 */
__noinline __u32 window_of_blame(__u32 window, __u32 place, __u64 ns, __u64 own_ns)
{
	struct ledger *ledger = window == WINDOW_OPEN || own_ns >= STALLED_NS ? NULL : ledger_at(place);

	return ledger && ns / ((__u16)ledger->word + 1) >= STALLED_NS ? WINDOW_OPEN : window;
}

static __always_inline struct ledger_shelf *shelf_of(__u64 tag, __u32 *first_place)
{
	__u32 number = shelf_number(tag);

	*first_place = 1 + number * LEDGERS_ON_SHELF;
	return bpf_map_lookup_elem(&ledgers, &number);
}

/*
 * Gives a ledger's place, or 0. A hash map would cost a lookup at each step of a wait, and its own locks at
 * each new key; here a waiter looks once, and keeps the place.
 */
__noinline __u32 find_ledger(__u64 tag)
{
	__u32 first_place;
	struct ledger_shelf *shelf = shelf_of(tag, &first_place);

	for (int i = 0; shelf && i < LEDGERS_ON_SHELF; i++) {
		if (shelf->tags[i] == tag)
			return first_place + i;
	}
	return 0;
}

/* An unused place, or else one without waiters, from a turn that moves so that they age alike. */
__noinline __u64 free_place(const struct ledger_shelf *shelf, __u64 turn)
{
	if (!shelf)
		return LEDGERS_ON_SHELF;
	for (int i = 0; i < LEDGERS_ON_SHELF; i++) {
		if (!shelf->tags[i])
			return i;
	}
	for (int i = 0; i < LEDGERS_ON_SHELF; i++) {
		__u64 at = below(LEDGERS_ON_SHELF, turn + i);

		if (!has_waiters(&shelf->ledgers[at]))
			return at;
	}
	return LEDGERS_ON_SHELF;
}

static __always_inline void write_off(__u64 *word)
{
	__u64 left = *(volatile __u64 *)word;

	if (left && !(__u16)left)
		__sync_val_compare_and_swap(word, left, 0);
}

/* A waiter that joins just as the place changes hands leaves it again, so a race misplaces one wait. */
static __always_inline __u32 take_place(__u64 tag, __u64 now)
{
	__u32 first_place;
	struct ledger_shelf *shelf = shelf_of(tag, &first_place);
	__u64 at = free_place(shelf, now >> 20), former;
	struct ledger *ledger;

	if (!shelf || at >= LEDGERS_ON_SHELF)
		return 0;
	ledger = &shelf->ledgers[at];
	former = shelf->tags[at];
	if (former == tag || __sync_val_compare_and_swap(&shelf->tags[at], former, tag) != former)
		return find_ledger(tag);
	write_off(&ledger->word);
	write_off(&ledger->picked_word);
	__builtin_memset(ledger->history, 0, sizeof(ledger->history));
	return first_place + at;
}

__noinline __u32 open_ledger(__u64 tag, __u64 now)
{
	__u32 place = find_ledger(tag) ?: take_place(tag, now);

	if (!place)
		count(COUNTER_LOST_BLAME, 1);
	return place;
}
