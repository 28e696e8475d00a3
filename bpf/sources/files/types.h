/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel's types for files, their locks and their pages. A ___suffix is a second view of one type. */
#pragma once

#include "shared/kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next;
};

struct wait_queue_head {
	struct list_head head;
};

struct wait_queue_entry {
	unsigned int flags;
	void *private;
	void *func;
	struct list_head entry;
};

struct wait_page_queue {
	struct folio *folio;
	int bit_nr;
	struct wait_queue_entry wait;
};

enum pageflags {
	PG_locked,
	PG_uptodate,
};

/* From Linux 6.9, a file_lock begins with this. */
struct file_lock_core {
	void *flc_blocker;
	struct list_head flc_list, flc_blocked_requests, flc_blocked_member;
	void *flc_owner;
	unsigned int flc_flags;
	unsigned char flc_type;
	int flc_pid;
	struct wait_queue_head flc_wait;
	struct file *flc_file;
};

struct file_lock___flat {
	void *fl_blocker;
	struct list_head fl_list, fl_blocked_requests, fl_blocked_member;
	void *fl_owner;
	unsigned int fl_flags;
	unsigned char fl_type;
	int fl_pid;
	struct wait_queue_head fl_wait;
	struct file *fl_file;
};

struct file_lock {
	long long fl_start, fl_end;
};

struct file_lock_context {
	struct list_head flc_flock, flc_posix;
};

struct super_block___files {
	__u32 s_dev;
};

struct inode___files {
	struct super_block___files *i_sb;
	unsigned long i_ino;
	__u32 i_generation;
	struct file_lock_context *i_flctx;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct file___files {
	struct path f_path;
	struct inode___files *f_inode;
};

struct fs_struct {
	struct path root;
};

struct xa_node {
	unsigned char shift;
	void *slots[64];
};

struct pid_namespace___files {
	struct {
		struct {
			void *xa_head;
		} idr_rt;
	} idr;
};

struct hlist_node {
	struct hlist_node *next;
};

struct pid___files {
	struct {
		struct hlist_node *first;
	} tasks[1];
};

struct signal_struct___files {
	int nr_threads;
};

struct task_struct___files {
	struct fs_struct *fs;
	struct signal_struct___files *signal;
	struct hlist_node pid_links[1];
};

#pragma clang attribute pop
