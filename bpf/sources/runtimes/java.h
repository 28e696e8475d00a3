/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a thread of HotSpot waits for, and its Java frames. */
#pragma once

#include "stacks.h"

/* The fixed part of an interpreted frame on x86-64, which ends where its frame pointer points. */
struct interpreted_frame {
	__u64 bytecode;
	__u64 unused[4];
	__u64 method;
	__u64 last_sp;
	__u64 sender_sp;
	struct frame_link link;
};

#define FREE_SEGMENT 0xff
#define MOST_SEGMENT_HOPS 256

static __always_inline bool has_stack(const struct java_layout *java, struct task_struct *task, __u64 thread,
				      __u64 sp)
{
	return word_at(task, thread + java->stack_base) - sp < word_at(task, thread + java->stack_size);
}

/* `fp` runs backwards through the list, which has the newest threads last. */
DEFINE_STEP(check_java_thread)
{
	__u64 thread = word_at(task, reader->fp -= sizeof(__u64));

	if (!has_stack(&reader->runtime->java, task, thread, reader->sp))
		return false;
	reader->result = thread;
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
	length = number_at(task, list + java->list_length, 4);
	reader.fp = word_at(task, list + java->list_threads) + length * sizeof(__u64);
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

/* Global, so that the verifier sees its branches only once. Gives MAX_CODE_HEAPS for native code. */
__noinline __u64 code_heap_of(const struct runtime *runtime, __u64 pc)
{
	for (__u64 heap = 0; runtime && heap < MAX_CODE_HEAPS; heap++) {
		if (lies_in(&runtime->java.heaps[heap].code, pc))
			return heap;
	}
	return MAX_CODE_HEAPS;
}

#define SEARCHED_SLOTS 32
#define MOST_NATIVE_FRAMES 16
#define MOST_NATIVE_BYTES 16384

/*
 * HotSpot keeps frame pointers and the C library does not, so the last one is in its register or in one of
 * the innermost slots. Each candidate gets so many steps to lead to Java code.
 */
DEFINE_STEP(leave_native_frame)
{
	struct frame_link link;
	__u64 fp;

	if (index % MOST_NATIVE_FRAMES == 0 && index)
		reader->fp = word_at(task, reader->sp + (index / MOST_NATIVE_FRAMES - 1) * sizeof(__u64));
	fp = reader->fp;
	if (fp - reader->sp > MOST_NATIVE_BYTES || fp % 16)
		return false;
	link = link_at(task, fp);
	reader->fp = link.fp;
	if (code_heap_of(reader->runtime, link.return_address) == MAX_CODE_HEAPS)
		return false;
	reader->pc = link.return_address;
	reader->sp = fp + 16;
	return true;
}

static __always_inline bool find_first_java_frame(struct reader *reader, struct task_struct *task,
						  __u64 thread)
{
	const struct java_layout *java;
	struct registers at;

	if (!reader->runtime || !thread)
		return false;
	java = &reader->runtime->java;
	reader->sp = word_at(task, thread + java->last_sp);
	if (reader->sp) {
		reader->fp = word_at(task, thread + java->last_fp);
		reader->pc = word_at(task, thread + java->last_pc) ?: word_at(task, reader->sp - 8);
		return true;
	}
	/* The call that leaves a monitor records no frame. */
	read_registers(&at, registers_of(task));
	reader->sp = at.sp;
	reader->fp = at.fp;
	REPEAT(SEARCHED_SLOTS * MOST_NATIVE_FRAMES, leave_native_frame, reader, task);
	return reader->pc;
}

/* `pc` runs backwards through a heap's map of segments, and is 0 in a free block. */
DEFINE_STEP(approach_block)
{
	__u64 back = number_at(task, reader->pc, 1);

	reader->pc = back == FREE_SEGMENT ? 0 : reader->pc - back;
	return !back || !reader->pc;
}

/* The piece of generated code around the reader's `pc`, which this uses up, or 0. */
static __always_inline __u64 take_blob(struct reader *reader, struct task_struct *task)
{
	const struct java_layout *java = &reader->runtime->java;
	__u64 number = code_heap_of(reader->runtime, reader->pc);
	const struct code_heap *heap = &java->heaps[below(MAX_CODE_HEAPS, number)];

	if (number == MAX_CODE_HEAPS)
		return 0;
	reader->pc = heap->segment_map + ((reader->pc - heap->code.start) >> java->segment_shift);
	if (REPEAT(MOST_SEGMENT_HOPS, approach_block, reader, task) == MOST_SEGMENT_HOPS || !reader->pc)
		return 0;
	return heap->code.start + ((reader->pc - heap->segment_map) << java->segment_shift) +
	       java->block_blob;
}

DEFINE_STEP(leave_java_frame)
{
	const struct java_layout *java = &reader->runtime->java;
	__u64 pc = reader->pc, blob, words;
	struct interpreted_frame frame;

	if (lies_in(&java->interpreter, pc)) {
		read_memory(task, &frame, sizeof(frame), reader->fp + sizeof(frame.link) - sizeof(frame));
		add_frame(reader, index, frame.method, frame.bytecode);
		reader->sp = frame.sender_sp;
	} else {
		blob = take_blob(reader, task);
		words = blob ? number_at(task, blob + java->frame_size, 4) : 0;
		/* The stub through which native code calls Java has no size. */
		if ((__s32)words <= 0)
			return true;
		add_frame(reader, index, blob | 1,
			  word_at(task, blob + java->compile_id) << 32 | (pc - blob));
		reader->sp += 8 * words;
		read_memory(task, &frame.link, sizeof(frame.link), reader->sp - sizeof(frame.link));
	}
	reader->pc = frame.link.return_address;
	reader->fp = frame.link.fp;
	return false;
}

DEFINE_STACK_ID(java, 8)
