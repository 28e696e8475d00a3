/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Gives a stack in a runtime's own language an id, and sends its frames the first time. */
#pragma once

#include "reader.h"

static __always_inline void add_frame(struct reader *reader, __u32 index, __u64 code, __u64 position)
{
	struct runtime_stack_event *event = reader->event;

	reader->result = mix(mix(reader->result, code), position);
	if (!event)
		return;
	event->frames[below(MAX_RUNTIME_FRAMES, index)] = (struct runtime_frame){code, position};
	event->depth = index + 1;
}

static __always_inline struct runtime_stack_event *reserve_stack(__u64 space, __u64 lock_class)
{
	struct runtime_stack_event *event = NULL;

	if (bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < BACKLOG_FOR_WAIT_STACKS)
		event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
	if (!event) {
		count(COUNTER_LOST_STACKS, 1);
		return NULL;
	}
	event->type = EVENT_RUNTIME_STACK;
	event->depth = 0;
	event->space = space;
	event->lock_class = lock_class;
	return event;
}

#define RECENT_STACKS 1024

/* The whole stacks that were last seen around some inner frames. A torn entry fails its check. */
static struct recent_stack {
	__u64 id;
	__u64 check;
} recent_stacks[RECENT_STACKS];

static __always_inline struct recent_stack *recent_stack_of(__u64 inner)
{
	return &recent_stacks[below(RECENT_STACKS, inner >> 32)];
}

static __always_inline __u64 stack_around(__u64 inner)
{
	volatile struct recent_stack *recent = recent_stack_of(inner);
	__u64 id = recent->id;

	return recent->check == (id ^ inner) && was_announced(id) ? id : 0;
}

static __always_inline __u64 id_of_frames(const struct reader *reader)
{
	return reader->result & ~(__u64)STACK_USED_ONCE;
}

/*
 * Defines LANGUAGE_stack_id, which gives 0 if the stack is lost or has no such frame. A first walk only
 * hashes the frames. If they are new a second one sends them, and at once, as their names are in the
 * process's memory.
 *
 * A wait that the sampler has left out needs a stack only if it turns out long. So that a storm costs the
 * same however deep its stacks are, only so many `inner_frames` of such a `spare` one are read, which reach
 * its caller. The rest are taken to be as they last were around those, at that stack pointer.
 */
#define DEFINE_STACK_ID(language, inner_frames)                                                              \
	static __always_inline __u64 language##_stack_id(struct task_struct *task, __u64 space,              \
							 __u64 record, __u64 lock_class, bool is_spare)      \
	{                                                                                                    \
		struct reader reader = {.task = task, .runtime = runtime_of(space), .space = space};         \
		struct runtime_stack_event *event;                                                           \
		struct registers first;                                                                      \
		__u64 inner, id;                                                                             \
                                                                                                             \
		if (!find_first_##language##_frame(&reader, task, record))                                   \
			return 0;                                                                            \
		first = (struct registers){.ip = reader.pc, .sp = reader.sp, .fp = reader.fp};               \
		reader.result = mix(mix(0, space), lock_class);                                              \
		REPEAT(inner_frames, leave_##language##_frame, &reader, task);                               \
		inner = mix(reader.result, first.sp);                                                        \
		id = is_spare ? stack_around(inner) : 0;                                                     \
		if (id)                                                                                      \
			return id;                                                                           \
		REPEAT(MAX_RUNTIME_FRAMES - inner_frames, leave_##language##_frame, &reader, task);          \
		id = id_of_frames(&reader);                                                                  \
		*recent_stack_of(inner) = (struct recent_stack){id, id ^ inner};                             \
		if (was_announced(id))                                                                       \
			return id;                                                                           \
		event = reader.event = reserve_stack(space, lock_class);                                     \
		if (!event)                                                                                  \
			return 0;                                                                            \
		reader.pc = first.ip, reader.sp = first.sp, reader.fp = first.fp;                            \
		reader.result = mix(mix(0, space), lock_class);                                              \
		REPEAT(MAX_RUNTIME_FRAMES, leave_##language##_frame, &reader, task);                         \
		id = event->id = id_of_frames(&reader);                                                      \
		bpf_ringbuf_submit(event, BPF_RB_FORCE_WAKEUP);                                              \
		set_announced(id);                                                                           \
		return id;                                                                                   \
	}                                                                                                    \
	__noinline __u64 current_##language##_stack_id(__u64 space, __u64 record, __u64 lock_class,          \
						       bool is_spare)                                        \
	{                                                                                                    \
		return language##_stack_id(NULL, space, record, lock_class, is_spare);                       \
	}
