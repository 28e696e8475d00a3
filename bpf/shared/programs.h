/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells program files apart, so that user space looks at each once, and not at every exec. */
#pragma once

#include "common.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct timespec64 {
	__s64 tv_sec;
	long tv_nsec;
};

struct inode___program {
	unsigned long i_ino;
	__u32 i_generation;
	__s64 i_size;
	/* The change time until Linux 6.5, until 6.10, and since. */
	struct timespec64 i_ctime;
	struct timespec64 __i_ctime;
	__s64 i_ctime_sec;
	__u32 i_ctime_nsec;
};

struct super_block___program {
	__u32 s_dev;
};

#pragma clang attribute pop

/* From Linux 6.13, a `stat` sets this bit among the nanoseconds. */
#define I_CTIME_QUERIED (1U << 31)

/* The ids of those in which no source has found anything to prepare. User space adds them. */
DEFINE_MAP(plain_programs, BPF_MAP_TYPE_LRU_HASH, __u64, __u8, 4096);

static __always_inline __u64 change_stamp(struct inode___program *inode)
{
	if (bpf_core_field_exists(inode->i_ctime_sec))
		return mix(BPF_CORE_READ(inode, i_ctime_sec),
			   (__u64)(BPF_CORE_READ(inode, i_ctime_nsec) & ~I_CTIME_QUERIED) << 32);
	if (bpf_core_field_exists(inode->__i_ctime))
		return mix(BPF_CORE_READ(inode, __i_ctime.tv_sec), BPF_CORE_READ(inode, __i_ctime.tv_nsec)
									   << 32);
	if (bpf_core_field_exists(inode->i_ctime))
		return mix(BPF_CORE_READ(inode, i_ctime.tv_sec), BPF_CORE_READ(inode, i_ctime.tv_nsec) << 32);
	/* Where a change cannot be seen, every exec counts as one. */
	return bpf_ktime_get_ns();
}

/* Unless it is known to be plain. The process's name is part of the id, as sources go by that too. */
static __always_inline void note_new_program(struct process_event *event, struct task_struct *task)
{
	struct inode *file = BPF_CORE_READ(task, mm, exe_file, f_inode);
	struct super_block___program *volume = (void *)BPF_CORE_READ(file, i_sb);
	struct inode___program *inode = (void *)file;
	__u64 name[2], number = BPF_CORE_READ(inode, i_ino), id = mix(change_stamp(inode), number);

	__builtin_memcpy(name, event->name, sizeof(name));
	id = mix(mix(id, BPF_CORE_READ(volume, s_dev)), BPF_CORE_READ(inode, i_generation));
	id = mix(mix(mix(id, BPF_CORE_READ(inode, i_size)), name[0]), name[1]) | 1;
	if (bpf_map_lookup_elem(&plain_programs, &id))
		return;
	event->new_program = id;
	event->inode = number;
}
