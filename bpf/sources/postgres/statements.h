/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * With --statements. A lock is mostly released by a COMMIT, and was taken some statements before. So each
 * backend's statements are kept until its transaction ends. User space removes their literals.
 */
#pragma once

#include "backend.h"

/* By process id. User space gives it room only if statements are read. */
DEFINE_MAP(transactions, BPF_MAP_TYPE_LRU_HASH, __u64, struct transaction, 1);

/* Too large for the stack. */
static const struct transaction empty_transaction;

/* The start of PgBackendStatus. */
struct backend_status {
	/* Odd while the rest is being written. */
	__u32 changes;
	__u32 unused[5];
	__u64 transaction_started_at;
	__u64 statement_started_at;
};

#define TEXT_PIECE 64
#define LAST_STATEMENT_AT (TRANSACTION_SIZE - STATEMENT_SIZE - TEXT_PIECE)

static __always_inline void append_statement(struct task_struct *other, struct transaction *to, __u64 text)
{
	__u8 piece[TEXT_PIECE + 1];
	__u64 at = to->length, done;

	if (at > LAST_STATEMENT_AT) {
		at = to->latest;
		to->has_gap = true;
	}
	barrier_var(at);
	if (at > LAST_STATEMENT_AT)
		return;
	to->latest = at;
	piece[TEXT_PIECE] = 0;
	for (done = 0; done < STATEMENT_SIZE; done += TEXT_PIECE) {
		long copied;

		read_backend(other, piece, TEXT_PIECE, text + done);
		copied = bpf_probe_read_kernel_str(to->text + at + done, sizeof(piece), piece);
		to->length = at + done + copied;
		if (copied <= TEXT_PIECE)
			break;
	}
}

/* Adds the statement that pg_stat_activity shows, if that is new. */
static __always_inline void read_statement(struct task_struct *other, const struct postgres_server *server,
					   __u64 pid)
{
	__u64 entry = READ_BACKEND(__u64, other, server->my_be_entry);
	struct transaction *transaction;
	struct backend_status status;

	read_backend(other, &status, sizeof(status), entry);
	/* Half of one statement and half of another could show a literal as if it were none. */
	if (!status.statement_started_at || status.changes & 1)
		return;
	transaction = bpf_map_lookup_elem(&transactions, &pid);
	if (!transaction) {
		bpf_map_update_elem(&transactions, &pid, &empty_transaction, BPF_NOEXIST);
		transaction = bpf_map_lookup_elem(&transactions, &pid);
	}
	if (!transaction || transaction->statement_started_at == status.statement_started_at)
		return;
	if (!status.transaction_started_at || transaction->started_at != status.transaction_started_at)
		transaction->has_gap = transaction->latest = transaction->length = 0;
	transaction->started_at = status.transaction_started_at;
	transaction->statement_started_at = status.statement_started_at;
	append_statement(other, transaction, READ_BACKEND(__u64, other, entry + BACKEND_STATUS_ACTIVITY));
	/* Another task may have gone on during the copy. */
	if (other && READ_BACKEND(__u32, other, entry) != status.changes)
		bpf_map_delete_elem(&transactions, &pid);
}

/* Stacks and waits come first. */
#define BACKLOG_FOR_STATEMENTS (2 << 20)
#define SHORT_TEXT 512

static __always_inline struct statements_event *copy_statements(const struct transaction *of, __u64 from,
								__u64 length, const __u32 room)
{
	struct statements_event *event = bpf_ringbuf_reserve(&events, sizeof(*event) + room, 0);

	barrier_var(length);
	if (length > room)
		length = room;
	if (event) {
		bpf_probe_read_kernel(event + 1, length, of->text + from);
		event->length = length;
		event->has_gap = !from && of->has_gap;
	}
	return event;
}

/* A backend's latest statement, or its whole transaction. The caller submits the event, or discards it. */
static __always_inline struct statements_event *reserve_statements(__u64 pid, bool is_whole, __u16 type,
								   __u64 lock, __u64 ns)
{
	struct transaction *transaction = bpf_map_lookup_elem(&transactions, &pid);
	struct statements_event *event;
	__u64 from, length;

	if (!transaction)
		return NULL;
	from = is_whole ? 0 : below(TRANSACTION_SIZE, transaction->latest);
	length = transaction->length - from;
	if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > BACKLOG_FOR_STATEMENTS)
		event = NULL;
	else if (length <= SHORT_TEXT)
		event = copy_statements(transaction, from, length, SHORT_TEXT);
	else
		event = copy_statements(transaction, from, length, TRANSACTION_SIZE);
	if (!event) {
		count(COUNTER_LOST_STATEMENTS, 1);
		return NULL;
	}
	event->type = type;
	event->lock = lock;
	event->ns = ns;
	event->at = bpf_ktime_get_ns();
	event->sender = visible_id(leader_of(bpf_get_current_task_btf()));
	return event;
}

static __always_inline void submit_statements(struct statements_event *event)
{
	bool is_filling = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > BACKLOG_FOR_STATEMENTS / 4;

	bpf_ringbuf_submit(event, is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}
