/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The ring buffer to user space, and what has been sent through it already. */
#pragma once

#include "common.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 8 << 20);
} events SEC(".maps");

/* The ids of stacks, classes and spaces that user space has been told about. */
DEFINE_MAP(announced, BPF_MAP_TYPE_LRU_HASH, __u64, __u8, 32768);

#define RECENT_IDS 4096

/* Spares a lookup in the map for the ids in use. */
static __u64 recent_ids[RECENT_IDS];

__noinline int was_announced(__u64 id)
{
	__u64 *recent = &recent_ids[below(RECENT_IDS, id >> 8 ^ id >> 32)],
	      token = id + control.generation + 1;

	if (*recent == token)
		return true;
	if (!bpf_map_lookup_elem(&announced, &id))
		return false;
	*recent = token;
	return true;
}

static __always_inline void set_announced(__u64 id)
{
	__u8 present = 1;

	bpf_map_update_elem(&announced, &id, &present, BPF_ANY);
}

#define WAKE_READER_AT_BYTES (1 << 20)

__noinline int send_sample(struct sample *sample)
{
	/* The reader also wakes by itself, and a wake-up for each sample would cost more than the sample. */
	bool filling = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > WAKE_READER_AT_BYTES;

	if (!sample)
		return 0;
	sample->type = EVENT_SAMPLE;
	if (!bpf_ringbuf_output(&events, sample, sizeof(*sample),
				filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		return 0;
	count(COUNTER_LOST_SAMPLES, 1);
	if ((sample->flags & (SAMPLE_IS_WAIT | SAMPLE_COUNTED)) == SAMPLE_IS_WAIT)
		count(COUNTER_LOST_WAIT_NS, sample->new_ns * sample->weight);
	return 0;
}
