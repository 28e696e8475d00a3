/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a thread of CPython waits for, and its Python frames. */
#pragma once

#include <linux/futex.h>

#include "stacks.h"

/* The GIL has its last holder, the condition variable that a release signals, and three more primitives. */
#define GIL_HOLDER 8
#define GIL_CONDITION 32
#define GIL_CONDITION_END 80
#define GIL_END 208

/* An object has its type, and then a lock or a pointer to a semaphore. */
#define OBJECT_TYPE 8
#define OBJECT_LOCK 16

/* The native frames from a lock's method to the system call. */
#define LOCK_CALL_SLOTS 128

/* `fp` runs through the interpreter's list, and `pc` is the thread id to look for. */
DEFINE_STEP(check_python_thread)
{
	const struct python_layout *python = &reader->runtime->python;

	if (word_at(task, reader->fp + python->thread_id) == reader->pc) {
		reader->result = reader->fp;
		return true;
	}
	reader->fp = word_at(task, reader->fp + python->thread_next);
	return !reader->fp;
}

static __always_inline __u64 find_python_thread(struct identity *identity, const struct thread *thread,
						const struct runtime *runtime, struct task_struct *task)
{
	struct reader reader = {.task = task, .runtime = runtime, .pc = thread->own_tid};

	if (identity->record && word_at(task, identity->record + runtime->python.thread_id) == reader.pc)
		return identity->record;
	if (!is_worth_a_search(identity))
		return 0;
	reader.fp = word_at(task, runtime->python.thread_list);
	REPEAT(MOST_THREADS_SEARCHED, check_python_thread, &reader, task);
	if (reader.result)
		*identity = (struct identity){.record = reader.result};
	return reader.result;
}

static __always_inline bool is_word_of_gil(const struct runtime *runtime, __u64 word)
{
	return word - runtime->python.gil < GIL_END;
}

static __always_inline bool is_release_of_gil(const struct sighting *seen)
{
	return seen->word - seen->lock - GIL_CONDITION < GIL_CONDITION_END - GIL_CONDITION;
}

/* `pc` is a semaphore. The method that waits for it has its object in some slot, which `fp` runs through. */
DEFINE_STEP(check_for_lock_object)
{
	__u64 object = word_at(task, reader->sp + reader->fp * sizeof(__u64));

	reader->fp = (reader->fp + 1) % LOCK_CALL_SLOTS;
	/* A read that fails is dear, and few words can be an object's address. */
	if (object % 16 || object < 1 << 20 || object >> 48 || object - reader->sp < MAX_STACK_BYTES)
		return false;
	if (word_at(task, object + OBJECT_LOCK) != reader->pc)
		return false;
	reader->result = object;
	return true;
}

/* Both C libraries count a semaphore's waiters in the word after its value. */
static __always_inline bool is_private_semaphore(struct task_struct *task, __u64 word)
{
	struct system_call call;

	read_system_call(&call, registers_of(task));
	return call.arguments[1] & FUTEX_PRIVATE_FLAG && (__s32)call.arguments[2] <= 0 && word % 8 == 0 &&
	       number_at(task, word + 4, 4) - 1 < MOST_THREADS_SEARCHED;
}

static __always_inline void look_at_python_lock(struct sighting *seen, struct identity *identity,
						struct task_struct *task)
{
	struct reader reader = {.task = task, .sp = registers_of(task)->sp, .pc = seen->word};

	seen->sort = IN_PYTHON_LOCK;
	seen->place = reader.sp;
	/* From 3.13 a waiter has a semaphore on its own stack, just after the address of the lock. */
	if (seen->word - reader.sp < LOCK_CALL_SLOTS * sizeof(__u64)) {
		seen->lock = word_at(task, seen->word - 8);
		reader.result = seen->lock - OBJECT_LOCK;
	} else {
		seen->lock = seen->word;
		reader.fp = identity->object_slot;
		REPEAT(LOCK_CALL_SLOTS, check_for_lock_object, &reader, task);
		identity->object_slot = (reader.fp - 1) % LOCK_CALL_SLOTS;
	}
	if (reader.result && reader.result % 16 == 0)
		seen->lock_class = word_at(task, reader.result + OBJECT_TYPE);
}

static __always_inline void look_at_python(struct sighting *seen, struct identity *identity,
					   const struct runtime *runtime, struct task_struct *task)
{
	if (is_word_of_gil(runtime, seen->word)) {
		seen->sort = IN_PYTHON_GIL;
		seen->lock = seen->place = runtime->python.gil;
		seen->holder = word_at(task, seen->lock + GIL_HOLDER);
	} else if (identity->record && is_private_semaphore(task, seen->word)) {
		look_at_python_lock(seen, identity, task);
	}
}

static __always_inline bool find_first_python_frame(struct reader *reader, struct task_struct *task,
						    __u64 thread)
{
	const struct python_layout *python;

	if (!reader->runtime)
		return false;
	python = &reader->runtime->python;
	reader->sp = thread;
	/* A thread that is starting has no frame, and one of a C library may have no record. */
	reader->fp = thread ? word_at(task, thread + python->thread_frame) : 0;
	if (python->has_frame_record && reader->fp)
		reader->fp = word_at(task, reader->fp + python->record_frame);
	return true;
}

DEFINE_STEP(leave_python_frame)
{
	const struct python_layout *python = &reader->runtime->python;

	if (!reader->fp)
		return true;
	/* From 3.14, the low bits of a reference are flags. */
	add_frame(reader, index, word_at(task, reader->fp + python->frame_code) & ~7ULL,
		  word_at(task, reader->fp + python->frame_instruction));
	reader->fp = word_at(task, reader->fp + python->frame_previous);
	return false;
}

DEFINE_STACK_ID(python, 3)
