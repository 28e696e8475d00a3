/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The tables in which samples add up. Each exists twice: user space flips the epoch, waits for running
 * programs to finish, and then empties the idle one, so no update is lost to a deletion.
 */
#pragma once

#include "ring.h"

DEFINE_MAP(timings_even, BPF_MAP_TYPE_HASH, struct row_key, struct timing, 4096);
DEFINE_MAP(timings_odd, BPF_MAP_TYPE_HASH, struct row_key, struct timing, 4096);
DEFINE_MAP(sums_even, BPF_MAP_TYPE_HASH, struct row_key, struct sum, 16384);
DEFINE_MAP(sums_odd, BPF_MAP_TYPE_HASH, struct row_key, struct sum, 16384);

/* Too large for the stack. Its start serves as an empty sum too. */
static const struct timing empty_row;

static __always_inline struct sum *find_row(void *table, struct sample *sample)
{
	/* Linux 6.1 takes no key from the argument of a global function. */
	struct row_key key = sample->key;
	struct sum *row;

	if (key.stack & STACK_USED_ONCE)
		return NULL;
	row = bpf_map_lookup_elem(table, &key);
	if (row)
		return row;
	/* NOEXIST, or a second CPU would reset what the first has counted. */
	bpf_map_update_elem(table, &key, &empty_row, BPF_NOEXIST);
	row = bpf_map_lookup_elem(table, &key);
	if (row)
		__builtin_memcpy(row->thread, sample->thread, sizeof(row->thread));
	return row;
}

static __always_inline void add_to_sum(struct sum *sum, const struct sample *sample)
{
	__u64 max = sum->max_ns,
	      last_at = sample->started_at + (sample->flags & SAMPLE_IS_WAIT ? sample->ns : 0);

	__sync_fetch_and_add(&sum->count, sample->weight);
	__sync_fetch_and_add(&sum->total_ns, sample->new_ns * sample->weight);
	if (sample->part_ns)
		__sync_fetch_and_add(&sum->part_ns, sample->part_ns * sample->weight);
	if (sample->weight > 1 || sample->flags & SAMPLE_THINNED)
		sum->sampled = 1;
	if (sample->guesses)
		__sync_fetch_and_add(&sum->guesses, sample->guesses * sample->weight);
	/* Less 1, an unset 0 is later than any time. */
	sum->first_at = least(sum->first_at - 1, sample->started_at - 1) + 1;
	if (last_at > sum->last_at)
		sum->last_at = last_at;
	for (int attempt = 0; attempt < 3 && sample->ns > max; attempt++)
		max = __sync_val_compare_and_swap(&sum->max_ns, max, sample->ns);
}

/* As Histogram::bucket_of in the model. Global, so that the verifier sees its branches only once. */
__noinline __u64 histogram_bucket(__u64 ns)
{
	__u64 shift = 0;

	if (ns < 4)
		return ns;
	for (__u64 step = 32; step; step /= 2) {
		if (ns >> (shift + step) >= 4)
			shift += step;
	}
	return shift * 4 + (ns >> shift);
}

/* Unlocked: a race costs at most one place in the list, and never the longest wait. */
static __always_inline void admit_to_worst(struct timing *row, __u64 ns)
{
	int at = WORST_PER_ROW - 1;

	for (; at > 0 && row->worst_ns[at - 1] < ns; at--)
		row->worst_ns[at] = row->worst_ns[at - 1];
	row->worst_ns[at] = ns;
}

/* Adds a sample to a row with a histogram. */
__noinline int record_timing(struct sample *sample)
{
	struct timing *row;
	__u64 bucket;

	if (!sample)
		return 0;
	if (control.epoch & 1)
		row = (struct timing *)find_row(&timings_odd, sample);
	else
		row = (struct timing *)find_row(&timings_even, sample);
	if (!row)
		return send_sample(sample);
	add_to_sum(&row->sum, sample);
	if (sample->round_group)
		__sync_fetch_and_add(&row->in_round_groups_ns[below(ROUND_GROUPS, sample->round_group - 1)],
				     sample->new_ns * sample->weight);
	/* Unlocked: a race leaves a duration that did occur. */
	if (sample->ns < row->min_ns - 1)
		row->min_ns = sample->ns ?: 1;
	bucket = histogram_bucket(sample->ns);
	if (bucket >= HISTOGRAM_BUCKETS)
		bucket = HISTOGRAM_BUCKETS - 1;
	__sync_fetch_and_add(&row->buckets[bucket], sample->weight);
	if (!(sample->flags & SAMPLE_IS_WAIT))
		return 0;
	if (sample->ns > row->worst_ns[WORST_PER_ROW - 1])
		admit_to_worst(row, sample->ns);
	else if (sample->ns < control.long_wait_ns)
		return 0;
	sample->flags |= SAMPLE_COUNTED;
	return send_sample(sample);
}

/* Adds a sample to a row without one. */
__noinline int record_sum(struct sample *sample)
{
	struct sum *row;

	if (!sample)
		return 0;
	sample->flags &= SAMPLE_THINNED;
	row = control.epoch & 1 ? find_row(&sums_odd, sample) : find_row(&sums_even, sample);
	if (!row)
		return send_sample(sample);
	add_to_sum(row, sample);
	return 0;
}
