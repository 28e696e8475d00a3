/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Unwinds user stacks that have no frame pointers, from a cache of rules by code address. At an address
 * without a rule the stack's bytes go to user space, which unwinds them from .eh_frame and adds the
 * rules. So bytes are copied for the first few events at a place, and after that only a hash is made.
 */
#pragma once

#include "layouts.h"
#include "ring.h"

/*
 * How much of the ring the bytes of stacks may fill while user space is behind. The rest is kept for the
 * waits themselves. The stack of a futex wait gives way last, because it tells the lock, or that it is idle.
 */
#define BACKLOG_FOR_STACKS (5 << 20)
#define BACKLOG_FOR_WAIT_STACKS (15 << 19)

DEFINE_MAP(unwind_rules, BPF_MAP_TYPE_LRU_HASH, struct code_address, struct unwind_rule, 32768);

/* Layouts that have sent their first stack. Its reader does nothing slow, unlike that of the events. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} newcomers SEC(".maps");

/* Stacks are copied in pieces, because one page that was never touched would fail a single read. */
#define CHUNK_BYTES 1024
/* The part of a chunk for which the BPF stack has room. */
#define PIECE_WORDS 8

#define RECENT_RULES 8192
/* A rule fills the low bits of a word, and a hash of its address the rest. */
#define PACKED_RULE_BITS 36

/* One word each, so that no reader can see half of an update. */
static __u64 recent_rules[RECENT_RULES];

static __always_inline struct unwind_rule unpack(__u64 packed)
{
	return (struct unwind_rule){packed & 15, (__s16)(packed >> 4) * 8, (__s8)(packed >> 20) * 8,
				    (__s8)(packed >> 28) * 8};
}

static __always_inline bool find_rule(struct unwind_rule *rule, const struct code_address *at, __u64 salt)
{
	__u64 hash = mix(salt, at->address), packed;
	__u64 *recent = &recent_rules[below(RECENT_RULES, hash)], tag = hash >> PACKED_RULE_BITS | 1;
	struct unwind_rule *stored, round_trip;

	packed = *(volatile __u64 *)recent;
	if (packed >> PACKED_RULE_BITS == tag) {
		*rule = unpack(packed);
		return true;
	}
	stored = bpf_map_lookup_elem(&unwind_rules, at);
	if (!stored)
		return false;
	*rule = *stored;
	packed = (rule->flags & 15) | (__u64)(__u16)(rule->cfa_offset >> 3) << 4 |
		 (__u64)(__u8)(rule->return_slot >> 3) << 20 | (__u64)(__u8)(rule->fp_slot >> 3) << 28;
	round_trip = unpack(packed);
	if (!((round_trip.cfa_offset ^ rule->cfa_offset) | (round_trip.return_slot ^ rule->return_slot) |
	      (round_trip.fp_slot ^ rule->fp_slot)))
		*recent = tag << PACKED_RULE_BITS | packed;
	return true;
}

struct walk {
	struct code_address at;
	__u64 sp, fp, lr;
	/* Where the frame pointer was last saved, or 0. Few frames need it, so it is read late. */
	__u64 fp_saved_at;
	__u64 limit;
	__u64 salt;
	__u64 hash;
	bool rule_missing;
};

_Static_assert(sizeof(struct walk) >= PIECE_WORDS * sizeof(__u64), "a walk lends its room to a piece");

static long step_out(__u32 depth, struct walk *walk)
{
	__u64 cfa = walk->sp, return_address = walk->lr;
	struct unwind_rule rule;

	walk->hash = mix(walk->hash, walk->at.address);
	if (!find_rule(&rule, &walk->at, walk->salt)) {
		walk->rule_missing = true;
		return 1;
	}
	if (rule.flags & UNWIND_END)
		return 1;
	if (rule.flags & UNWIND_CFA_FROM_FP) {
		if (walk->fp_saved_at)
			bpf_probe_read_user(&walk->fp, sizeof(walk->fp), (void *)walk->fp_saved_at);
		walk->fp_saved_at = 0;
		cfa = walk->fp;
	}
	cfa += rule.cfa_offset;
	/* User space never sees past the limit, so it could never supply the next rule. */
	if (cfa < walk->sp || cfa > walk->limit)
		return 1;
	if (!(rule.flags & UNWIND_RETURN_IN_LR))
		bpf_probe_read_user(&return_address, sizeof(return_address),
				    (void *)(cfa + rule.return_slot));
	if (rule.flags & UNWIND_FP_SAVED)
		walk->fp_saved_at = cfa + rule.fp_slot;
	walk->sp = cfa;
	walk->at.address = return_address & settings.address_mask;
	return !return_address;
}

/* See guards_user_reads. An interrupt of kernel code runs on a stack of its own. */
__noinline int is_on_thread_stack(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 bottom = (__u64)BPF_CORE_READ(task, stack), here = 0;

	return number_of(&here) - bottom < number_of(user_registers(task)) - bottom;
}

static __always_inline void copy_through_stack(__u64 *to, __u64 from, __u64 *piece)
{
	for (__u32 word = 0; word < CHUNK_BYTES / sizeof(__u64); word += PIECE_WORDS) {
		bpf_probe_read_user(piece, PIECE_WORDS * sizeof(__u64), (__u64 *)from + word);
		__builtin_memcpy(to + word, piece, PIECE_WORDS * sizeof(__u64));
	}
}

/* Reads no chunk past head->size: the mapping above a stack may be a device's, on which a read acts. */
static __always_inline bool send_stack(const struct user_stack_event *head, const __u32 room, __u64 *piece)
{
	struct user_stack_event *event = bpf_ringbuf_reserve(&events, sizeof(*event) + room, 0);

	if (!event)
		return false;
	*event = *head;
	event->type = EVENT_USER_STACK;
	for (__u32 offset = 0; offset < room && offset < head->size; offset += CHUNK_BYTES) {
		void *to = (__u8 *)(event + 1) + offset;

		if (settings.guards_user_reads)
			copy_through_stack(to, head->base + offset, piece);
		else
			bpf_probe_read_user(to, CHUNK_BYTES, (void *)(head->base + offset));
	}
	/* At once: until the rules come, each event here copies its stack. */
	bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);
	return true;
}

static __always_inline __u64 single_use_id(void)
{
	return mix(bpf_ktime_get_ns(), bpf_get_prandom_u32()) | STACK_USED_ONCE;
}

/* A C library keeps a thread's control block just above its stack; the first thread's end is known. */
static __always_inline __u64 stack_end(struct task_struct *task, __u64 base)
{
	/* Two direct reads become one load from two kinds of pointer, which Linux 6.2 and 6.3 refuse. */
	__u64 end = task->pid == task->tgid ? BPF_CORE_READ(task, mm, start_stack) : thread_pointer(task);

	return end - base <= MAX_STACK_BYTES ? end : base + MAX_STACK_BYTES;
}

/* The id of the current thread's user stack, or 0 if it is lost. */
__noinline __u64 user_stack_id_within(__u64 space, __u64 most_backlog)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct user_stack_event head = {.space = space, .layout = layout_of(space)};
	struct walk walk = {.at.layout = head.layout, .hash = mix(0, head.layout)};
	/* The walk is over by the time of the copy, and the BPF stack is short. */
	__u64 size, backlog, *piece = (void *)&walk;
	bool sent;

	if (settings.guards_user_reads && !is_on_thread_stack()) {
		count(COUNTER_LOST_STACKS, 1);
		return 0;
	}
	read_registers(&head.registers, user_registers(task));
	head.base = head.registers.sp & ~(__u64)(CHUNK_BYTES - 1);
	walk.salt = mix(walk.hash, control.generation);
	walk.at.address = head.registers.ip;
	walk.sp = head.registers.sp;
	walk.fp = head.registers.fp;
	walk.lr = head.registers.lr;
	walk.limit = stack_end(task, head.base);
	bpf_loop(MAX_USER_FRAMES, step_out, &walk, 0);

	head.id = walk.rule_missing ? single_use_id() : walk.hash & ~(__u64)STACK_USED_ONCE;
	if (!walk.rule_missing && was_announced(head.id))
		return head.id;
	/* The process may be about to exit, and its mappings with it. */
	if (!was_announced(head.layout) &&
	    !bpf_ringbuf_output(&newcomers, &head.layout, sizeof(head.layout), BPF_RB_FORCE_WAKEUP)) {
		set_announced(head.layout);
		count(COUNTER_NEWCOMERS, 1);
	}
	size = walk.limit - head.base;
	backlog = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
	/* While user space is behind, the inner frames of many stacks are worth more than all of a few. */
	if (walk.rule_missing && backlog > 1 << 20)
		size = least(size, backlog > 2 << 20 ? 2048 : 8192);
	head.size = size;
	/* One call for each size, because the verifier wants a constant for a reservation. */
	if (backlog > most_backlog)
		sent = false;
	else if (size <= 2048)
		sent = send_stack(&head, 2048, piece);
	else if (size <= 8192)
		sent = send_stack(&head, 8192, piece);
	else
		sent = send_stack(&head, MAX_STACK_BYTES, piece);
	if (!sent) {
		count(COUNTER_LOST_STACKS, 1);
		return 0;
	}
	if (!(head.id & STACK_USED_ONCE))
		set_announced(head.id);
	return head.id;
}

static __always_inline __u64 user_stack_id(__u64 space)
{
	return user_stack_id_within(space, BACKLOG_FOR_STACKS);
}

/* The id of a sleeping thread's stack, which user space reads from the process itself. */
__noinline __u64 sleeper_stack_id(__u64 space, struct registers *registers)
{
	struct user_stack_event head = {.id = single_use_id(), .space = space, .layout = layout_of(space)};

	if (!registers)
		return 0;
	head.registers = *registers;
	head.base = registers->sp;
	if (send_stack(&head, 0, NULL))
		return head.id;
	count(COUNTER_LOST_STACKS, 1);
	return 0;
}
