/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The files that a thread has open. */
#pragma once

#include "common.h"

#define S_IFMT 0170000

/* Null for a number that is no open descriptor. */
static __always_inline struct file *file_of(struct task_struct *task, __u64 descriptor)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (descriptor < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
	return file;
}

static __always_inline __u32 type_of_file(struct file *file)
{
	return BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
}
