/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What all the programs use. A function that is not static is checked by the verifier once for a program,
 * and not once for each call; in return it must test its pointers for null.
 */
#pragma once

#include "kernel_types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi.h"
#include "ordering.h"

static __always_inline __u64 mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ (hash >> 29);
}

/* Clang drops a mask that it can prove needless, and older verifiers cannot follow the proof. */
static __always_inline __u64 below(__u64 limit, __u64 index)
{
	barrier_var(index);
	return index & (limit - 1);
}

/* The verifier lets no pointer be used as a number; the same bits read from memory are one. */
static __always_inline __u64 number_of(const void *pointer)
{
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}

#define DEFINE_MAP(name, map_type, key_type, value_type, entries)                                            \
	struct {                                                                                             \
		__uint(type, map_type);                                                                      \
		__uint(max_entries, entries);                                                                \
		__type(key, key_type);                                                                       \
		__type(value, value_type);                                                                   \
	} name SEC(".maps")

const volatile struct settings settings = {};
volatile struct control control;

DEFINE_MAP(counters, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64, (SOURCES_END * NUMBERS_PER_SOURCE));

static __always_inline void count(__u32 counter, __u64 amount)
{
	__u64 *value = bpf_map_lookup_elem(&counters, &counter);

	/* Atomic although it is per CPU: programs interrupt each other. */
	if (value)
		__sync_fetch_and_add(value, amount);
}

static __always_inline __u64 elapsed(__u64 from, __u64 to)
{
	return to > from ? to - from : 0;
}

static __always_inline __u64 least(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

/* Takes the time from `*until` to `now`, unless another program has just changed it. */
static __always_inline bool claim(__u64 *until, __u64 seen, __u64 next)
{
	return seen && __sync_val_compare_and_swap(until, seen, next) == seen;
}
