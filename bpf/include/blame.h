/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A ledger for each contended lock: the waiting that has built up since it was last charged to a holder.
 *
 * Tracing programs may take no lock, so a ledger is one word that changes by atomic additions. Its low
 * bits count the waiters, and the waiting at time t is the high bits plus waiters * t.
 */
#ifndef BLAME_H
#define BLAME_H

#include "common.h"

#define LEDGER_WAITER_BITS 16
/* In units of 64 ns, the 48 high bits hold 100 days of waiting. */
#define LEDGER_TIME_SHIFT 6

struct ledger_key {
	__u64 space;
	__u64 lock;
};

/* The holder behind a stretch of waiting. */
struct culprit {
	__u64 stack;
	__u64 ns;
};

struct ledger {
	__u64 word;
	/* Tells this ledger from one that the map has evicted since a waiter joined it. */
	__u64 opened_at;
	/* The last release, or the arrival of a first waiter after it. */
	__u64 stretch_began_at;
	/* The longest stretch that a present waiter may have sat through. Unlocked: it only names a stack. */
	struct culprit longest;
	__u64 longest_ended_at;
};

/* A waiter's place in a ledger. */
struct ledger_ticket {
	struct ledger_key key;
	__u64 opened_at;
};

DEFINE_MAP(ledgers, BPF_MAP_TYPE_LRU_HASH, struct ledger_key, struct ledger, 16384);

static __always_inline __u64 ledger_units(__u64 ns)
{
	return ns >> LEDGER_TIME_SHIFT << LEDGER_WAITER_BITS;
}

/* Adds a waiter to the ledger of ticket->key, along with waiting that is owed from before. */
static __always_inline void ledger_join(struct ledger_ticket *ticket, __u64 now, __u64 owed_ns)
{
	struct ledger_key key = ticket->key;
	struct ledger *ledger = bpf_map_lookup_elem(&ledgers, &key);

	if (!ledger) {
		struct ledger fresh = {.opened_at = now};

		bpf_map_update_elem(&ledgers, &key, &fresh, BPF_NOEXIST);
		ledger = bpf_map_lookup_elem(&ledgers, &key);
	}
	ticket->opened_at = ledger ? ledger->opened_at : 0;
	if (ledger &&
	    !(__u16)__sync_fetch_and_add(&ledger->word, 1 + ledger_units(owed_ns) - ledger_units(now)))
		ledger->stretch_began_at = now;
}

static __always_inline struct ledger *ledger_of(const struct ledger_ticket *ticket)
{
	struct ledger_key key = ticket->key;
	struct ledger *ledger = bpf_map_lookup_elem(&ledgers, &key);

	if (ledger && ledger->opened_at == ticket->opened_at)
		return ledger;
	count(COUNTER_LOST_BLAME, 1);
	return NULL;
}

static __always_inline void ledger_leave(struct ledger *ledger, __u64 now)
{
	__sync_fetch_and_add(&ledger->word, ledger_units(now) - 1);
}

/* At a release by `stack`: updates who has kept a waiter, who began at `started_at`, waiting longest. */
static __always_inline void ledger_find_culprit(struct ledger *ledger, struct culprit *culprit,
						__u64 started_at, __u64 stack, __u64 now)
{
	struct culprit latest = {stack, elapsed(ledger->stretch_began_at, now)};
	__u64 overlap = least(ledger->longest.ns, elapsed(started_at, ledger->longest_ended_at));

	ledger->stretch_began_at = now;
	if (latest.ns >= overlap) {
		ledger->longest = latest;
		ledger->longest_ended_at = now;
		overlap = least(latest.ns, elapsed(started_at, now));
	}
	if (overlap >= culprit->ns)
		*culprit = (struct culprit){ledger->longest.stack, overlap};
}

/* Empties the ledger. Two takers at once overdraw it, and the next one makes that good. */
static __always_inline __u64 ledger_take(struct ledger *ledger, __u64 now)
{
	__u64 word = *(volatile __u64 *)&ledger->word;
	__u64 waiters = word & ((1 << LEDGER_WAITER_BITS) - 1);
	__s64 units = word - waiters + waiters * ledger_units(now);

	if (units <= 0)
		return 0;
	__sync_fetch_and_add(&ledger->word, -units);
	return (__u64)units >> LEDGER_WAITER_BITS << LEDGER_TIME_SHIFT;
}

#endif
