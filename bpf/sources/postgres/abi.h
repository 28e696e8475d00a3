/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the postgres source shares with user space. */
#pragma once

#include "shared/abi.h"

enum postgres_limits {
	MAX_SERVERS = 1024,
	RELATION_NAME_SIZE = 64,
	STATEMENT_SIZE = 1024,
	TRANSACTION_SIZE = 4096,
	/* A shorter wait may be over before user space can look for its holder. */
	LASTING_WAIT_NS = 100000000,
};

/* The top byte of a wait event. The low bytes count within the class. */
enum event_class {
	CLASS_LWLOCK = 1,
	CLASS_LOCK = 3,
	CLASS_BUFFER_PIN = 4,
	CLASS_ACTIVITY = 5,
	CLASS_CLIENT = 6,
	CLASS_IO = 10,
};

/* Of a heavyweight lock. It is also the event's number within its class. */
enum lock_type {
	LOCK_RELATION = 0,
	LOCK_EXTEND = 1,
	LOCK_PAGE = 3,
	LOCK_TUPLE = 4,
	LOCK_TRANSACTION = 5,
};

/* The fields that lie at one offset in all known versions, by their structure. */
enum postgres_offset {
	PGPROC_WAIT_LOCK = 112,
	PGPROC_WAIT_LOCK_MODE = 128,
	PGPROC_WAIT_EVENT = 712,
	LOCK_PROC_LOCKS = 24,
	PROCLOCK_PROC = 8,
	PROCLOCK_HOLD_MASK = 24,
	PROCLOCK_LINK = 32,
	RELATION_CLASS_ROW = 56,
	RELATION_LOCK_ID = 76,
	BACKEND_STATUS_ACTIVITY = 248,
};

/* The same in all processes that were forked after one exec, and so tells a server. */
struct postgres_image {
	__u64 start_code;
	__u64 end_code;
	__u64 start_stack;
};

/* The addresses of a server's variables, each a pointer. */
struct postgres_server {
	__u64 my_wait_event_info;
	__u64 my_proc;
	__u64 error_context_stack;
	__u64 my_be_entry;
	/* The postmaster's, once it is traced. */
	__u64 space;
	__u32 number;
	__u32 lw_wait_mode_offset;
};

/* The statements of a backend's transaction so far. */
struct transaction {
	__u64 started_at;
	__u64 statement_started_at;
	/* Where the latest statement begins and ends. Each ends in a 0. */
	__u32 latest;
	__u32 length;
	/* Some before the latest had no room. */
	__u64 has_gap;
	__u8 text[TRANSACTION_SIZE];
};

const volatile __u32 reads_statements = 0;
/* Changes with the table of servers. */
volatile __u32 postgres_generation;

/* In each, `lock` has the server's number in its high half, and the wait event in its low half. */
enum postgres_metric {
	/* A timed wait. detail: the database above the relation, or 0; aux: a heavyweight lock's mode. */
	METRIC_POSTGRES_WAIT = FIRST_OF(postgres),
	/* stack: the holder's; aux: its process id. */
	METRIC_POSTGRES_RELEASE = METRIC_POSTGRES_WAIT + TIMED_ROWS,
	/* At the end of the trace, waiting that no release has answered for. The space is a waiter's. */
	METRIC_POSTGRES_UNRELEASED,
	/* The true total of what was sampled. part_ns: the estimate that the other rows have for it. */
	METRIC_POSTGRES_SAMPLED_WAITS,
	METRIC_POSTGRES_SAMPLED_RELEASES,
};

enum postgres_event {
	EVENT_RELATION = FIRST_OF(postgres),
	EVENT_WAITING_STATEMENT,
	EVENT_BLOCKING_STATEMENTS,
};

struct relation_event {
	__u16 type;
	__u16 unused;
	__u32 server;
	__u64 relation;
	__u8 name[RELATION_NAME_SIZE];
};

/* `length` bytes of a transaction's text follow. */
struct statements_event {
	__u16 type;
	__u16 has_gap;
	__u32 length;
	__u64 lock;
	__u64 ns;
	/* When the event was made, and by which process: for a release, the holder. */
	__u64 at;
	__u64 sender;
};

enum postgres_counter {
	COUNTER_STRANGE_LAYOUTS = FIRST_OF(postgres),
	COUNTER_LOST_STATEMENTS,
};

struct {
	enum postgres_limits postgres_limits;
	enum event_class event_class;
	enum lock_type lock_type;
	enum postgres_offset postgres_offset;
	enum postgres_metric postgres_metric;
	enum postgres_event postgres_event;
	enum postgres_counter postgres_counter;
	struct postgres_image postgres_image;
	struct postgres_server postgres_server;
	struct transaction transaction;
	struct relation_event relation_event;
	struct statements_event statements_event;
} exported_postgres_types;
