/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A library may be loaded at the addresses of one that was unloaded, and have the very same stacks. So each
 * load gives its process a new layout, whose stacks and unwind rules share nothing with those before.
 */
#pragma once

#include "arch.h"

/* The kernel ignores this flag of mmap, and only glibc's loader still sets it. musl unloads nothing. */
#define MAP_DENYWRITE 0x800

/* By space. Until a layout is first asked for, loads need no new one. */
DEFINE_MAP(layouts, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 16384);

__noinline __u64 layout_of(__u64 space)
{
	__u64 *layout = bpf_map_lookup_elem(&layouts, &space);

	if (layout)
		return *layout;
	bpf_map_update_elem(&layouts, &space, &space, BPF_NOEXIST);
	return space;
}

/* For a thread that is mapping something. */
static __always_inline bool loads_library(struct task_struct *task)
{
	struct system_call call;

	read_system_call(&call, user_registers(task));
	return call.number == SYSCALL_MMAP && call.arguments[3] & MAP_DENYWRITE;
}

static __always_inline void renew_layout(__u64 space)
{
	__u64 *layout = bpf_map_lookup_elem(&layouts, &space);

	if (layout)
		*layout = mix(*layout, bpf_ktime_get_ns()) << 32 | (__u32)space;
}
