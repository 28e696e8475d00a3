/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the files source shares with user space. */
#pragma once

#include "shared/abi.h"

enum files_limits {
	/* A longer path loses its start. */
	MAX_PATH_BYTES = 1024,
	MAX_NAME_BYTES = 256,
};

enum files_metric {
	/* A timed wait. lock and detail: the file's id. */
	METRIC_FILE_WAIT = FIRST_OF(files),
	/*
	 * A timed wait on a timer, which is for a file only if its stack says so. lock: any number; detail:
	 * the file's id, or 0 where it could be one of several databases.
	 */
	METRIC_FILE_SLEEP = METRIC_FILE_WAIT + TIMED_ROWS,
	/* A timed wait with kernel stacks. */
	METRIC_PAGE_WAIT = METRIC_FILE_SLEEP + TIMED_ROWS,

	/* The rest have the space and the lock of a wait for a file. aux: the process that the lock names. */
	METRIC_FILE_OWNER = METRIC_PAGE_WAIT + TIMED_ROWS,
	/* stack: the one that released it. */
	METRIC_FILE_HOLD,
	/* aux: enum file_activity; detail: the system call of a sleep, or -1. */
	METRIC_FILE_ACTIVITY,
};

enum file_activity {
	FILE_HOLDER_RUNS,
	FILE_HOLDER_IS_PREEMPTED,
	FILE_HOLDER_SLEEPS,
};

enum files_event {
	EVENT_FILE_PATH = FIRST_OF(files),
	EVENT_FILE_OWNER,
};

struct file_path_event {
	__u16 type;
	/* The names reach up to the root that the process sees. */
	__u8 is_whole;
	/* SQLite's `-shm`, which stands for its database. */
	__u8 is_wal_index;
	__u32 length;
	__u64 id;
	/* From the file outwards, each ended by a zero. */
	__u8 names[MAX_PATH_BYTES + MAX_NAME_BYTES];
};

struct file_owner {
	__u32 pid;
	/* 0 if the process is not known. */
	__u32 threads;
	__u8 name[THREAD_NAME_SIZE];
};

/* For each wait that a drain finds open. */
struct file_owner_event {
	__u16 type;
	__u16 unused;
	__u32 waiter_tid;
	struct file_owner owner;
};

/* Where the function that wakes a page's waiters lies. */
volatile __u64 page_wake_function;
/* While this is 0, the verifier skips the search for pages. */
const volatile __u32 sees_pages = 0;

struct {
	enum files_metric files_metric;
	enum file_activity file_activity;
	enum files_event files_event;
	struct file_path_event file_path_event;
	struct file_owner_event file_owner_event;
} exported_files_types;
