/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Threads of one process settle their conflicts over an SQLite database in memory, and the loser sleeps with
 * no system call that names the file. So each process's databases are known from the winners' locks.
 */
#pragma once

#include "records.h"
#include "paths.h"
#include "shared/descriptors.h"

/* The bytes that SQLite's file format sets aside for locks, in a database and in its WAL index. */
#define SQLITE_PENDING_BYTE 0x40000000
#define SQLITE_RESERVED_BYTE (SQLITE_PENDING_BYTE + 1)
#define SQLITE_LAST_BYTE (SQLITE_PENDING_BYTE + 511)
#define WAL_WRITER_BYTE 120
#define WAL_LAST_BYTE 128

/* The winner may be done, and the loser preempted, before the loser sleeps. */
#define DATABASE_IN_USE_NS 100000000
#define DATABASE_SLOTS 16
#define MOST_DESCRIPTORS_SEARCHED 4096

struct database {
	__u64 inode;
	__u64 file;
};

struct databases {
	/* Those with a writer in this process, by a hash of the inode. */
	struct database written[DATABASE_SLOTS];
	__u64 last_file;
	__u64 last_used_at;
};

/* By space. */
DEFINE_MAP(databases_in_use, BPF_MAP_TYPE_LRU_HASH, __u64, struct databases, 1024);
static const struct databases no_databases;
/* Spares the lookup in most traces. */
static bool has_seen_database;

static __always_inline bool is_of_wal_index(const struct file_range *range)
{
	return range->family == FL_POSIX && range->start >= WAL_WRITER_BYTE && range->end <= WAL_LAST_BYTE;
}

static __always_inline bool is_of_sqlite(const struct file_range *range)
{
	return is_of_wal_index(range) || (range->family == FL_POSIX && range->start >= SQLITE_PENDING_BYTE &&
					  range->end <= SQLITE_LAST_BYTE);
}

/* SQLite tries its other locks in passing, as for a checkpoint, and goes on without them. */
static __always_inline bool is_needed_by_sqlite(const struct file_range *range)
{
	return range->start == WAL_WRITER_BYTE || range->start == SQLITE_PENDING_BYTE ||
	       range->start == SQLITE_RESERVED_BYTE;
}

static __always_inline bool concerns_database_writer(const struct file_range *range)
{
	return range->family == FL_POSIX && (has_seen_database || is_of_sqlite(range)) &&
	       (covers_byte(range, WAL_WRITER_BYTE) || covers_byte(range, SQLITE_RESERVED_BYTE));
}

/* The process has been granted `range` of `file`, or has given it up. */
__noinline int note_database_lock(__u64 space, const struct file_range *range, __u64 file, __u64 task)
{
	struct databases *all;
	struct database *slot;
	bool is_writer;

	if (!range)
		return 0;
	is_writer = range->access == ACCESS_WRITE && is_of_sqlite(range);
	all = bpf_map_lookup_elem(&databases_in_use, &space);
	if (!all && is_writer) {
		has_seen_database = true;
		bpf_map_update_elem(&databases_in_use, &space, &no_databases, BPF_NOEXIST);
		all = bpf_map_lookup_elem(&databases_in_use, &space);
	}
	if (!all)
		return 0;
	slot = &all->written[below(DATABASE_SLOTS, mix(0, range->inode) >> 32)];
	if (is_writer) {
		slot->inode = range->inode;
		all->last_file = slot->file = announce_file(file, task, is_of_wal_index(range));
	} else if (slot->inode == range->inode) {
		all->last_file = slot->file;
		*slot = (struct database){};
	} else {
		return 0;
	}
	all->last_used_at = bpf_ktime_get_ns();
	return 0;
}

/* What database_in_use gives beside the id of a file, which is odd. */
#define NO_DATABASE 0
#define SEVERAL_DATABASES 2

/* The database for which a thread of this process may be waiting. */
__noinline __u64 database_in_use(__u64 space)
{
	struct databases *all = bpf_map_lookup_elem(&databases_in_use, &space);
	__u64 writers = 0, file = 0;

	if (!all)
		return NO_DATABASE;
	/* No branches, which the verifier would multiply. */
	for (int i = 0; i < DATABASE_SLOTS; i++) {
		__u64 written = all->written[i].file;

		writers += written & 1;
		file |= written;
	}
	if (writers)
		return writers == 1 ? file : SEVERAL_DATABASES;
	return elapsed(all->last_used_at, bpf_ktime_get_ns()) < DATABASE_IN_USE_NS ? all->last_file
										   : NO_DATABASE;
}

/* A writer from before the trace, of which no tracepoint will tell until it is done. */
__noinline int find_database_writer(__u64 space, __u64 task, __u64 file)
{
	struct file_range range = {.family = FL_POSIX, .access = ACCESS_READ};
	__u64 lock;

	range.inode = (__u64)BPF_CORE_READ((struct file *)file, f_inode);
	if (!held_locks_of(range.inode, FL_POSIX))
		return 0;
	range.start = range.end = WAL_WRITER_BYTE;
	lock = conflicting_lock(&range);
	range.start = range.end = SQLITE_RESERVED_BYTE;
	lock = lock ?: conflicting_lock(&range);
	if (!lock || LOCK_FIELD(lock, pid) != BPF_CORE_READ((struct task_struct *)task, tgid))
		return 0;
	read_file_range(&range, range.inode, lock);
	return note_database_lock(space, &range, file, task);
}

struct descriptor_search {
	__u64 space, task;
};

static long check_descriptor(__u32 descriptor, struct descriptor_search *search)
{
	__u64 file = (__u64)file_of((struct task_struct *)search->task, descriptor);

	if (file)
		find_database_writer(search->space, search->task, file);
	return 0;
}

static __always_inline void find_database_writers(__u64 space, __u64 task)
{
	struct descriptor_search search = {space, task};
	__u32 descriptors = BPF_CORE_READ((struct task_struct *)task, files, fdt, max_fds);

	bpf_loop(least(descriptors, MOST_DESCRIPTORS_SEARCHED), check_descriptor, &search, 0);
}
