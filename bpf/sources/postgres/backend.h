/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reads what a backend says that it waits for. `other` is null for the current task. Only a program that
 * may sleep can read another, so all of this is inline.
 */
#pragma once

#include "abi.h"
#include "shared/ledger.h"
#include "shared/ring.h"

DEFINE_MAP(postgres_servers, BPF_MAP_TYPE_HASH, struct postgres_image, struct postgres_server, MAX_SERVERS);

struct backend_wait {
	/* 0 for none. */
	__u32 event;
	/* Of a heavyweight lock, or else an enum access. */
	__u32 mode;
	/* The rest is for locks only, and 0 where it is not known. */
	__u64 proc;
	__u64 relation;
	__u64 ledger_tag;
	/* That of the tuple lock, on which those queue that want the same row as this wait for a transaction.
	 */
	__u64 row_ledger_tag;
	/* As the backend noted it, which tells one wait for a heavyweight lock from the next. */
	__u64 started_at;
};

static __always_inline enum event_class class_of_event(__u32 event)
{
	return event >> 24;
}

static __always_inline bool is_lock_event(__u32 event)
{
	return event && class_of_event(event) <= CLASS_BUFFER_PIN;
}

static __always_inline struct postgres_image image_of(struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	return (struct postgres_image){BPF_CORE_READ(mm, start_code), BPF_CORE_READ(mm, end_code),
				       BPF_CORE_READ(mm, start_stack)};
}

/* `to` must be on the stack; see guards_user_reads. A failure leaves zeros. */
static __always_inline void read_backend(struct task_struct *other, void *to, __u32 size, __u64 from)
{
	if (other)
		bpf_copy_from_user_task(to, size, (void *)from, other, 0);
	else
		bpf_probe_read_user(to, size, (void *)from);
}

#define READ_BACKEND(type, other, from)                                                                      \
	({                                                                                                   \
		type value;                                                                                  \
		read_backend(other, &value, sizeof(value), from);                                            \
		value;                                                                                       \
	})

struct lock_tag {
	__u32 database, relation, block;
	__u16 offset;
	__u8 type, method;
};

/* PGPROC from its waitLock on. */
struct lock_request {
	__u64 lock, unused;
	__u32 mode, held_modes;
	__u64 started_at;
};

static __always_inline __u64 relation_in(struct lock_tag tag)
{
	return (__u64)tag.database << 32 | tag.relation;
}

static __always_inline __u64 ledger_tag_of(const struct postgres_server *server, struct lock_tag tag)
{
	return ledger_tag(mix(server->number, relation_in(tag)),
			  (__u64)tag.block << 32 | (__u64)tag.offset << 8 | tag.type);
}

static __always_inline void announce_relation(struct task_struct *other, __u32 server, __u64 relation,
					      __u64 cache_entry)
{
	struct relation_event event = {.type = EVENT_RELATION, .server = server, .relation = relation};
	__u64 id = mix(mix(EVENT_RELATION, server), relation), row;

	if (was_announced(id))
		return;
	/* A row of pg_class begins with its id and its name. */
	row = READ_BACKEND(__u64, other, cache_entry + RELATION_CLASS_ROW);
	if (READ_BACKEND(__u32, other, row) != (__u32)relation)
		return;
	read_backend(other, event.name, sizeof(event.name), row + sizeof(__u32));
	if (!bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		set_announced(id);
}

#define LAST_ROW_OPERATION 8
#define WITHIN_ONE_FRAME 64

/*
 * A wait for a transaction has no relation in its tag. But XactLockTableWait notes the row for the context
 * of an error, beside the callback in its frame.
 */
static __always_inline void read_awaited_row(struct task_struct *other, const struct postgres_server *server,
					     struct backend_wait *wait)
{
	struct row_context {
		__u32 operation;
		__u64 relation, position;
	} context;
	struct position {
		__u16 block_high, block_low, offset;
	} position;
	struct lock_tag tag = {.type = LOCK_TUPLE};
	__u64 callback = READ_BACKEND(__u64, other, server->error_context_stack);
	__u64 argument = READ_BACKEND(__u64, other, callback + 2 * sizeof(__u64));

	if (!callback || argument - callback + WITHIN_ONE_FRAME > 2 * WITHIN_ONE_FRAME)
		return;
	read_backend(other, &context, sizeof(context), argument);
	if (!context.operation || context.operation > LAST_ROW_OPERATION)
		return;
	read_backend(other, &position, sizeof(position), context.position);
	/* A LockRelId has the relation, and then the database. */
	wait->relation = READ_BACKEND(__u64, other, context.relation + RELATION_LOCK_ID);
	tag.relation = wait->relation;
	tag.database = wait->relation >> 32;
	tag.block = (__u32)position.block_high << 16 | position.block_low;
	tag.offset = position.offset;
	wait->row_ledger_tag = ledger_tag_of(server, tag);
	announce_relation(other, server->number, wait->relation, context.relation);
}

static __always_inline void read_heavyweight_lock(struct task_struct *other,
						  const struct postgres_server *server,
						  struct backend_wait *wait)
{
	struct lock_request request;
	struct lock_tag tag;

	read_backend(other, &request, sizeof(request), wait->proc + PGPROC_WAIT_LOCK);
	/* It has been granted, and the backend is about to find out. */
	if (!request.lock)
		return;
	read_backend(other, &tag, sizeof(tag), request.lock);
	wait->mode = request.mode;
	wait->started_at = request.started_at;
	wait->ledger_tag = ledger_tag_of(server, tag);
	if (tag.type == LOCK_TRANSACTION)
		read_awaited_row(other, server, wait);
	else if (tag.type <= LOCK_TUPLE && tag.relation)
		wait->relation = relation_in(tag);
}

#define LW_SHARED 1
#define LARGEST_PGPROC 4096

static __always_inline void read_wait_event(struct task_struct *other, const struct postgres_server *server,
					    struct backend_wait *wait)
{
	__u64 event_at = READ_BACKEND(__u64, other, server->my_wait_event_info), proc;

	*wait = (struct backend_wait){.event = READ_BACKEND(__u32, other, event_at)};
	if (!is_lock_event(wait->event))
		return;
	proc = READ_BACKEND(__u64, other, server->my_proc);
	/* The event is kept elsewhere while a backend starts and ends. */
	if (event_at - proc >= LARGEST_PGPROC)
		return;
	if (event_at - proc != PGPROC_WAIT_EVENT) {
		count(COUNTER_STRANGE_LAYOUTS, 1);
		wait->event = 0;
		return;
	}
	wait->proc = proc;
	if (class_of_event(wait->event) == CLASS_LOCK)
		return read_heavyweight_lock(other, server, wait);
	/* Only registers have the address of an LWLock, so all locks of one name share a ledger. */
	wait->ledger_tag = ledger_tag(server->number, wait->event);
	if (class_of_event(wait->event) == CLASS_LWLOCK) {
		__u8 mode = READ_BACKEND(__u8, other, proc + server->lw_wait_mode_offset);

		wait->mode = mode == LW_SHARED ? ACCESS_READ : ACCESS_WRITE;
	}
}
