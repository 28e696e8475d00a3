/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Gives a file an id, and tells user space its path once, while the file is sure to be open. */
#pragma once

#include "abi.h"
#include "shared/ring.h"
#include "types.h"

#define MOST_PATH_STEPS 128

struct path_climb {
	struct file_path_event *event;
	__u64 dentry, mount;
	__u64 root_dentry, root_mount;
};

static __always_inline __u64 mount_around(struct vfsmount *inner)
{
	return (__u64)inner - bpf_core_field_offset(struct mount, mnt);
}

static long climb_path(__u32 step, struct path_climb *climb)
{
	struct file_path_event *event = climb->event;
	struct dentry *dentry = (void *)climb->dentry;
	struct mount *mount = (void *)climb->mount;
	__u64 length = event->length;
	long added;

	if (climb->dentry == climb->root_dentry && climb->mount == climb->root_mount)
		return event->is_whole = true;
	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		climb->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		climb->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
		return event->is_whole = climb->mount == (__u64)mount;
	}
	if (length >= MAX_PATH_BYTES)
		return 1;
	added = bpf_probe_read_kernel_str(&event->names[below(MAX_PATH_BYTES, length)], MAX_NAME_BYTES,
					  BPF_CORE_READ(dentry, d_name.name));
	if (added <= 0)
		return 1;
	event->length = length + added;
	climb->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
	/* A file such as a memfd is its own parent. */
	return event->is_whole = climb->dentry == (__u64)dentry;
}

/* The name is a part of the id, as a file may be renamed, and some file systems soon reuse a number. */
static __always_inline __u64 id_of_file(struct file___files *file)
{
	struct inode___files *inode = BPF_CORE_READ(file, f_inode);
	__u64 id =
		mix(BPF_CORE_READ(inode, i_sb, s_dev), BPF_CORE_READ(file, f_path.dentry, d_name.hash_len));

	return mix(mix(id, BPF_CORE_READ(inode, i_ino)), BPF_CORE_READ(inode, i_generation)) | 1;
}

/* Gives the id, which is never 0. The path is the one that `task` sees, also in a container. */
__noinline __u64 announce_file(__u64 file_address, __u64 task, bool is_wal_index)
{
	struct file___files *file = (void *)file_address;
	__u64 id = id_of_file(file);
	struct file_path_event *event;
	struct path_climb climb;
	struct fs_struct *view;

	if (!file || was_announced(id))
		return id;
	event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event)
		return id;
	event->type = EVENT_FILE_PATH;
	event->is_whole = false;
	event->is_wal_index = is_wal_index;
	event->length = 0;
	event->id = id;
	view = BPF_CORE_READ((struct task_struct___files *)task, fs);
	climb.event = event;
	climb.dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
	climb.mount = mount_around(BPF_CORE_READ(file, f_path.mnt));
	climb.root_dentry = (__u64)BPF_CORE_READ(view, root.dentry);
	climb.root_mount = mount_around(BPF_CORE_READ(view, root.mnt));
	bpf_loop(MOST_PATH_STEPS, climb_path, &climb, 0);
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	set_announced(id);
	return id;
}
