/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reads the kernel's records of file locks: those that are held, and the requests that wait behind them. */
#pragma once

#include "abi.h"
#include "shared/scope.h"
#include "types.h"

#define HAS_LOCK_CORE bpf_core_type_exists(struct file_lock_core)
#define READ_LOCK_FIELD(READ, lock, name)                                                                    \
	(HAS_LOCK_CORE ? READ((struct file_lock_core *)(lock), flc_##name)                                   \
		       : READ((struct file_lock___flat *)(lock), fl_##name))
#define LOCK_FIELD(lock, name) READ_LOCK_FIELD(BPF_CORE_READ, lock, name)
#define LOCK_OFFSET(name)                                                                                    \
	(HAS_LOCK_CORE ? bpf_core_field_offset(struct file_lock_core, flc_##name)                            \
		       : bpf_core_field_offset(struct file_lock___flat, fl_##name))

#define FL_POSIX 1
#define FL_FLOCK 2
#define F_WRLCK 1
#define F_UNLCK 2

/* A part of a file, as a lock or a request has it. Addresses are kept as numbers. */
struct file_range {
	__u64 inode;
	__u64 start, end;
	__u64 owner;
	/* ACCESS_EXCLUSIVE for an unlock, or where it is not known. */
	__u32 access;
	/* FL_POSIX or FL_FLOCK. The two do not see each other. */
	__u32 family;
};

static __always_inline enum access access_of_lock(__u8 type)
{
	return type >= F_UNLCK ? ACCESS_EXCLUSIVE : type == F_WRLCK ? ACCESS_WRITE : ACCESS_READ;
}

/* READ is BPF_CORE_READ for an address, or READ_DIRECTLY where the verifier knows the type, which is cheaper.
 */
#define READ_DIRECTLY(pointer, field) (pointer)->field
#define FILE_RANGE_OF(READ, of_inode, lock)                                                                  \
	(struct file_range)                                                                                  \
	{                                                                                                    \
		.inode = (__u64)(of_inode), .start = READ((struct file_lock *)(lock), fl_start),             \
		.end = READ((struct file_lock *)(lock), fl_end),                                             \
		.owner = (__u64)READ_LOCK_FIELD(READ, lock, owner),                                          \
		.access = access_of_lock(READ_LOCK_FIELD(READ, lock, type)),                                 \
		.family = READ_LOCK_FIELD(READ, lock, flags) & (FL_POSIX | FL_FLOCK),                        \
	}

__noinline int read_file_range(struct file_range *range, __u64 inode, __u64 lock)
{
	if (range)
		*range = FILE_RANGE_OF(BPF_CORE_READ, inode, lock);
	return 0;
}

static __always_inline bool covers_byte(const struct file_range *range, __u64 byte)
{
	return range->start <= byte && byte <= range->end;
}

static __always_inline bool covers_start_of(const struct file_range *range, const struct file_range *other)
{
	return range->inode == other->inode && range->family == other->family &&
	       covers_byte(range, other->start);
}

static __always_inline __u64 next_link(__u64 link)
{
	return (__u64)BPF_CORE_READ((struct list_head *)link, next);
}

/* The head of the list, or 0 for a file that was never locked. */
static __always_inline __u64 held_locks_of(__u64 inode, __u32 family)
{
	__u64 context = (__u64)BPF_CORE_READ((struct inode___files *)inode, i_flctx);

	if (!context)
		return 0;
	return context + (family == FL_FLOCK ? bpf_core_field_offset(struct file_lock_context, flc_flock)
					     : bpf_core_field_offset(struct file_lock_context, flc_posix));
}

#define MOST_LOCKS_SEARCHED 512

struct lock_search {
	struct file_range wanted, seen;
	__u64 head, link;
	__u64 found;
};

static long check_held_lock(__u32 step, struct lock_search *search)
{
	const struct file_range *wanted = &search->wanted, *seen = &search->seen;
	__u64 lock;

	search->link = next_link(search->link);
	if (!search->link || search->link == search->head)
		return 1;
	lock = search->link - LOCK_OFFSET(list);
	read_file_range(&search->seen, wanted->inode, lock);
	/* The list may change meanwhile, so only what still looks like one of its locks is followed. */
	if (seen->family != wanted->family || !seen->access || seen->start > seen->end)
		return 1;
	if (seen->owner == wanted->owner || seen->start > wanted->end || wanted->start > seen->end ||
	    (seen->access != ACCESS_WRITE && wanted->access != ACCESS_WRITE))
		return 0;
	search->found = lock;
	return 1;
}

/* The first lock that keeps `wanted` from being granted, or 0. */
__noinline __u64 conflicting_lock(const struct file_range *wanted)
{
	struct lock_search search = {};

	if (!wanted)
		return 0;
	search.wanted = *wanted;
	search.head = search.link = held_locks_of(wanted->inode, wanted->family);
	bpf_loop(MOST_LOCKS_SEARCHED, check_held_lock, &search, 0);
	return search.found;
}

/* Requests hang in a tree under each held lock. */
struct request_search {
	__u64 task, head, lock;
	bool is_leaving, is_found;
};

static __always_inline __u64 sleeper_behind(__u64 request)
{
	__u64 head = request + LOCK_OFFSET(wait) + bpf_core_field_offset(struct wait_queue_head, head);
	__u64 link = next_link(head), entry = link - bpf_core_field_offset(struct wait_queue_entry, entry);

	return link && link != head ? (__u64)BPF_CORE_READ((struct wait_queue_entry *)entry, private) : 0;
}

static long visit_request(__u32 step, struct request_search *search)
{
	__u64 lock = search->lock, parent = (__u64)LOCK_FIELD(lock, blocker), link;

	if (!(LOCK_FIELD(lock, flags) & (FL_POSIX | FL_FLOCK)))
		return 1;
	if (!search->is_leaving) {
		if (parent && sleeper_behind(lock) == search->task)
			return search->is_found = true;
		link = next_link(lock + LOCK_OFFSET(blocked_requests));
		search->is_leaving = link == lock + LOCK_OFFSET(blocked_requests);
		if (!search->is_leaving)
			search->lock = link - LOCK_OFFSET(blocked_member);
	} else if (parent) {
		link = next_link(lock + LOCK_OFFSET(blocked_member));
		search->is_leaving = link == parent + LOCK_OFFSET(blocked_requests);
		search->lock = search->is_leaving ? parent : link - LOCK_OFFSET(blocked_member);
	} else {
		link = next_link(lock + LOCK_OFFSET(list));
		search->is_leaving = false;
		search->lock = link - LOCK_OFFSET(list);
		return link == search->head;
	}
	return 0;
}

/* The request in which a task was blocked before any tracepoint could show it, or 0. */
__noinline __u64 request_of_sleeper(__u64 task, __u64 inode, __u32 family)
{
	struct request_search search = {.task = task, .head = held_locks_of(inode, family)};
	__u64 first = next_link(search.head);

	if (!first || first == search.head)
		return 0;
	search.lock = first - LOCK_OFFSET(list);
	bpf_loop(4 * MOST_LOCKS_SEARCHED, visit_request, &search, 0);
	return search.is_found ? search.lock : 0;
}

/* As its thread is woken: a signal leaves a request in its tree. */
static __always_inline bool is_unblocked(__u64 request)
{
	__u64 link = request + LOCK_OFFSET(blocked_member);

	return next_link(link) == link;
}

/* The same: a request that gives up, or has lost a race, wakes those under it but frees nothing. */
static __always_inline bool was_behind_held_lock(__u64 request)
{
	__u64 blocker = (__u64)LOCK_FIELD(request, blocker);

	return blocker && !LOCK_FIELD(blocker, blocker);
}

static __always_inline __u32 threads_beside(__u64 task)
{
	return BPF_CORE_READ((struct task_struct___files *)task, signal, nr_threads) - 1;
}

/* An entry of the kernel's tree of ids that points to a further node has this in its two low bits. */
#define XA_NODE_TAG 2
#define XA_SLOTS 64
#define PID_TREE_DEPTH 4

/* The task with this id in the first PID namespace, or 0. Linux 6.1 has no helper for it. */
__noinline __u64 task_with_id(__u32 id)
{
	struct upid *outermost = number_at_level(BPF_CORE_READ(bpf_get_current_task_btf(), thread_pid), 0);
	struct pid_namespace___files *first = (void *)BPF_CORE_READ(outermost, ns);
	__u64 entry, link;

	if (!bpf_core_field_exists(first->idr.idr_rt.xa_head))
		return 0;
	entry = (__u64)BPF_CORE_READ(first, idr.idr_rt.xa_head);
	for (int level = 0; level < PID_TREE_DEPTH && (entry & 3) == XA_NODE_TAG; level++) {
		struct xa_node *node = (void *)(entry - XA_NODE_TAG);
		__u64 slot = (id >> (BPF_CORE_READ(node, shift) & 31)) % XA_SLOTS;

		bpf_probe_read_kernel(&entry, sizeof(entry), &node->slots[0] + slot);
	}
	outermost = number_at_level((struct pid *)entry, 0);
	if (!entry || entry & 3 || (__u32)BPF_CORE_READ(outermost, nr) != id)
		return 0;
	link = (__u64)BPF_CORE_READ((struct pid___files *)entry, tasks[0].first);
	return link ? link - bpf_core_field_offset(struct task_struct___files, pid_links) : 0;
}

__noinline int describe_file_owner(struct file_owner *owner, __u64 leader)
{
	struct task_struct *task = (void *)leader;

	if (!owner)
		return 0;
	*owner = (struct file_owner){};
	if (!leader || !BPF_CORE_READ(task, signal, live.counter))
		return 0;
	owner->pid = visible_id(leader);
	owner->threads = threads_beside(leader) + 1;
	BPF_CORE_READ_STR_INTO(&owner->name, task, comm);
	return 0;
}

/*
 * The leader of the process that took the lock which is in the way, or 0. It may have passed the open file on
 * and ended, as flock(1) does for a shell.
 */
static __always_inline __u64 taker_in_way_of(const struct file_range *wanted)
{
	__u64 lock = conflicting_lock(wanted);
	int id = lock ? LOCK_FIELD(lock, pid) : 0;

	return id > 0 ? task_with_id(id) : 0;
}
