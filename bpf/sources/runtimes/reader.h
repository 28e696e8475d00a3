/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Reads a runtime's structures, and walks its stacks. `task` is null for the current thread. Only a program
 * that may sleep can read another, so each function is inlined, and each loop exists in both forms.
 */
#pragma once

#include "abi.h"

/* By space. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 16384);
	__type(key, __u64);
	__type(value, struct runtime);
} known_runtimes SEC(".maps");

/* Spares the lookup in most traces. */
volatile __u32 knows_runtimes;

static __always_inline const struct runtime *runtime_of(__u64 space)
{
	return bpf_map_lookup_elem(&known_runtimes, &space);
}

/* What a runtime says of a thread's sleep. */
struct sighting {
	__u64 lock;
	__u64 lock_class;
	/* The futex, which is seldom the lock. */
	__u64 word;
	/* The same for each sleep of one wait. */
	__u64 place;
	/* The runtime's record of the thread that has the lock, or 0. */
	__u64 holder;
	__u32 sort;
};

/* The runtime's own record of a thread. */
struct identity {
	__u64 record;
	/* Sleeps since it was last found. */
	__u32 misses;
	/* Python: the slot of its stack in which a lock's object was last found. */
	__u32 object_slot;
};

/* A new thread is soon on its runtime's list, but the runtime's helpers never are. */
static __always_inline bool is_worth_a_search(struct identity *identity)
{
	__u32 misses = identity->misses++;

	identity->record = 0;
	return misses < 8 || !(misses & (misses - 1));
}

#define MOST_THREADS_SEARCHED 32768

struct reader {
	struct task_struct *task;
	const struct runtime *runtime;
	union {
		/* Of a stack, and of a search. */
		__u64 space;
		__u32 first;
	};
	__u64 sp, fp, pc;
	/* What a search has found, or the hash of the frames so far. */
	__u64 result;
	/* Null unless the frames are to be sent. */
	struct runtime_stack_event *event;
};

/* Zeros where nothing is mapped. */
static __always_inline void read_memory(struct task_struct *task, void *into, __u32 size, __u64 address)
{
	if (task)
		bpf_copy_from_user_task(into, size, (void *)address, task, 0);
	else
		bpf_probe_read_user(into, size, (void *)address);
}

static __always_inline __u64 number_at(struct task_struct *task, __u64 address, __u32 size)
{
	__u64 value = 0;

	read_memory(task, &value, size, address);
	return value;
}

static __always_inline __u64 word_at(struct task_struct *task, __u64 address)
{
	return number_at(task, address, sizeof(__u64));
}

/* What a frame pointer points to. */
struct frame_link {
	__u64 fp;
	__u64 return_address;
};

static __always_inline struct frame_link link_at(struct task_struct *task, __u64 address)
{
	struct frame_link link;

	read_memory(task, &link, sizeof(link), address);
	return link;
}

static __always_inline bool lies_in(const struct address_range *range, __u64 address)
{
	return address - range->start < range->end - range->start;
}

/* Begins the body of a loop, which returns true to end it. */
#define DEFINE_STEP(name)                                                                                    \
	static __always_inline bool name(__u32 index, struct reader *reader, struct task_struct *task);      \
	static long name##_here(__u32 index, struct reader *reader)                                          \
	{                                                                                                    \
		return name(index, reader, NULL) ? 1 : 0;                                                    \
	}                                                                                                    \
	static long name##_there(__u32 index, struct reader *reader)                                         \
	{                                                                                                    \
		struct task_struct *task = reader->task;                                                     \
                                                                                                             \
		__builtin_assume(task);                                                                      \
		return name(index, reader, task) ? 1 : 0;                                                    \
	}                                                                                                    \
	static __always_inline bool name(__u32 index, struct reader *reader, struct task_struct *task)

#define REPEAT(times, name, reader, task) bpf_loop(times, (task) ? name##_there : name##_here, reader, 0)

static __always_inline const struct pt_regs *registers_of(struct task_struct *task)
{
	return user_registers(task ?: bpf_get_current_task_btf());
}
