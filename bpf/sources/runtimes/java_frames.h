/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The Java frames of a thread of HotSpot, interpreted and compiled. */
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

#define RECENT_PLACES 2048
/* Code is freed and its room used again, so what is known of it lasts only some tenths of a second. */
#define PLACE_LIFE_SHIFT 6

/* A return address in generated code. A torn or a stale entry fails its check. */
static struct compiled_place {
	struct runtime_frame frame;
	__s64 frame_words;
	__u64 check;
} recent_places[RECENT_PLACES];

static __always_inline __u64 check_of(const struct compiled_place *place, __u64 key)
{
	return key ^ place->frame.code ^ place->frame.position ^ place->frame_words;
}

/* This uses up the reader's `pc`. */
static __always_inline void find_place(struct compiled_place *place, struct reader *reader,
				       struct task_struct *task)
{
	const struct java_layout *java = &reader->runtime->java;
	__u64 pc = reader->pc, key = mix(mix(reader->space, bpf_jiffies64() >> PLACE_LIFE_SHIFT), pc), blob;
	struct compiled_place *recent = &recent_places[below(RECENT_PLACES, key >> 32)];

	*place = *recent;
	if (place->check == check_of(place, key))
		return;
	blob = take_blob(reader, task);
	place->frame_words = blob ? (__s32)number_at(task, blob + java->frame_size, 4) : 0;
	place->frame.code = blob | 1;
	place->frame.position = blob ? word_at(task, blob + java->compile_id) << 32 | (pc - blob) : 0;
	place->check = check_of(place, key);
	*recent = *place;
}

DEFINE_STEP(leave_java_frame)
{
	struct interpreted_frame interpreted;
	struct compiled_place compiled;
	struct frame_link link;

	if (lies_in(&reader->runtime->java.interpreter, reader->pc)) {
		read_memory(task, &interpreted, sizeof(interpreted),
			    reader->fp + sizeof(link) - sizeof(interpreted));
		add_frame(reader, index, interpreted.method, interpreted.bytecode);
		reader->sp = interpreted.sender_sp;
		link = interpreted.link;
	} else {
		find_place(&compiled, reader, task);
		/* The stub through which native code calls Java has no size. */
		if (compiled.frame_words <= 0)
			return true;
		add_frame(reader, index, compiled.frame.code, compiled.frame.position);
		reader->sp += 8 * compiled.frame_words;
		link = link_at(task, reader->sp - sizeof(link));
	}
	reader->pc = link.return_address;
	reader->fp = link.fp;
	return false;
}

DEFINE_STACK_ID(java, 8)
