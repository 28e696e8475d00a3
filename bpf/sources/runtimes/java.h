/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a thread of HotSpot waits for. */
#pragma once

#include "java_frames.h"

static __always_inline bool has_stack(const struct java_layout *java, struct task_struct *task, __u64 thread,
				      __u64 sp)
{
	return word_at(task, thread + java->stack_base) - sp < word_at(task, thread + java->stack_size);
}

/* Threads are mostly looked for in the order of their list, so a search begins where the last one ended. */
static __u32 last_java_thread;

/* `fp` is the list, and `pc` its length. */
DEFINE_STEP(check_java_thread)
{
	__u32 place = (reader->first + index) % (__u32)reader->pc;
	__u64 thread = word_at(task, reader->fp + place * sizeof(__u64));

	if (!has_stack(&reader->runtime->java, task, thread, reader->sp))
		return false;
	reader->result = thread;
	last_java_thread = place;
	return true;
}

static __always_inline __u64 find_java_thread(struct identity *identity, const struct thread *thread,
					      const struct runtime *runtime, struct task_struct *task)
{
	struct reader reader = {.task = task, .runtime = runtime, .sp = registers_of(task)->sp};
	const struct java_layout *java = &runtime->java;
	struct java_thread_event event;
	__u64 list, length;

	if (identity->record && has_stack(java, task, identity->record, reader.sp))
		return identity->record;
	if (!is_worth_a_search(identity))
		return 0;
	list = word_at(task, java->thread_list);
	reader.first = last_java_thread;
	reader.pc = length = number_at(task, list + java->list_length, 4);
	reader.fp = word_at(task, list + java->list_threads);
	REPEAT(least(length, MOST_THREADS_SEARCHED), check_java_thread, &reader, task);
	if (!reader.result)
		return 0;
	*identity = (struct identity){.record = reader.result};
	event = (struct java_thread_event){EVENT_JAVA_THREAD, 0, thread->tid, thread->space, reader.result};
	bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_FORCE_WAKEUP);
	return reader.result;
}

static __always_inline __u64 without_colour(const struct java_layout *java, __u64 reference)
{
	/* One of bits 12 to 15 is set, and the address begins just above it. */
	__u64 lowest_bit = reference << 1 & 0x1e000;

	return java->has_coloured_pointers && lowest_bit ? reference / lowest_bit : reference;
}

static __always_inline __u64 expand(const struct pointer_form *form, __u64 stored)
{
	__u64 value = form->size == 4 ? (__u32)stored : stored;

	return value ? form->base + (value << form->shift) : 0;
}

static __always_inline __u64 object_in_handle(const struct java_layout *java, struct task_struct *task,
					      __u64 handle)
{
	return without_colour(java, word_at(task, word_at(task, handle)));
}

static __always_inline __u64 class_of_object(const struct java_layout *java, struct task_struct *task,
					     __u64 object)
{
	return expand(&java->classes, word_at(task, object + java->object_class) >> java->class_bit);
}

static __always_inline void look_at_java(struct sighting *seen, __u64 thread, const struct runtime *runtime,
					 struct task_struct *task)
{
	const struct java_layout *java = &runtime->java;
	__u64 entered, monitor, object;

	seen->place = word_at(task, thread + java->last_sp);
	if (!seen->place)
		return;
	entered = word_at(task, thread + java->pending_monitor);
	monitor = entered ?: word_at(task, thread + java->waiting_monitor);
	if (monitor) {
		object = object_in_handle(java, task, monitor + java->monitor_object);
		seen->sort = entered ? IN_JAVA_MONITOR : IN_JAVA_WAIT;
		/* The waiting for a notification must not be blamed on the monitor's holders. */
		seen->lock = entered ?: monitor + 1;
		seen->lock_class = class_of_object(java, task, object);
		if (seen->lock_class == java->class_of_classes)
			seen->lock_class = word_at(task, object + java->mirrored_class) | 1;
		return;
	}
	object = object_in_handle(java, task, thread + java->thread_object);
	seen->lock = without_colour(java, expand(&java->objects, word_at(task, object + java->park_blocker)));
	if (!seen->lock)
		return;
	seen->sort = IN_JAVA_PARK;
	seen->lock_class = class_of_object(java, task, seen->lock);
}
