// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Finds a lock's ledger. A hash map would cost a lookup at each step of a wait, and its own locks at each
 * new key; here a waiter looks once, and keeps the place.
 */
#include "blame.h"

static __always_inline struct ledger_shelf *shelf_of(__u64 tag, __u32 *first_place)
{
	__u32 number = shelf_number(tag);

	*first_place = 1 + number * LEDGERS_ON_SHELF;
	return bpf_map_lookup_elem(&ledgers, &number);
}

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
	__builtin_memset(&ledger->kernel, 0, sizeof(ledger->kernel));
	return first_place + at;
}

__noinline __u32 open_ledger(__u64 tag, __u64 now)
{
	__u32 place = find_ledger(tag) ?: take_place(tag, now);

	if (!place)
		count(COUNTER_LOST_BLAME, 1);
	return place;
}
