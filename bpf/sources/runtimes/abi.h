/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the runtimes source shares with user space, which reads all the addresses and offsets from the target.
 */
#pragma once

#include "shared/timed_wait.h"

enum runtime_limits {
	MAX_RUNTIME_FRAMES = 64,
	MAX_CODE_HEAPS = 4,
};

/* Both are timed waits. lock: its address; detail: its class; aux: an enum runtime_wait. */
enum runtime_metric {
	METRIC_RUNTIME_THREAD_WAIT = FIRST_OF(runtimes),
	/* A goroutine's number stands in for the thread id. */
	METRIC_GOROUTINE_WAIT = METRIC_RUNTIME_THREAD_WAIT + TIMED_ROWS,
};

enum runtime_event {
	EVENT_RUNTIME_STACK = FIRST_OF(runtimes),
	EVENT_JAVA_THREAD,
};

enum language {
	LANGUAGE_GO,
	LANGUAGE_JAVA,
	LANGUAGE_PYTHON,
};

enum runtime_wait {
	NO_RUNTIME_WAIT,
	/* A thread that has no goroutine to run. */
	IN_GO_SCHEDULER,
	IN_GO_RUNTIME_LOCK,
	/* Of a goroutine, at the semaphore inside a lock. */
	IN_GO_SEMAPHORE,
	/* The class is the object's, or with its lowest bit set the one that a Class object stands for. */
	IN_JAVA_MONITOR,
	/* In Object.wait, with the class as above. */
	IN_JAVA_WAIT,
	/* The class is that of the object that LockSupport.park was given. */
	IN_JAVA_PARK,
	IN_PYTHON_GIL,
	/* The class is the type of the object that has the lock, or 0. */
	IN_PYTHON_LOCK,
};

enum go_probe {
	GO_PARKS,
	GO_RESUMES,
	GO_READIES,
};

/* The cookie of a probe. The slots count from the stack pointer, and the id from a goroutine's start. */
struct go_cookie {
	__u16 probe;
	__u16 semaphore_slot;
	__u16 retry_slot;
	__u16 goroutine_id;
};

struct go_layout {
	struct address_range futex;
	struct address_range usleep;
	struct address_range lock;
};

struct code_heap {
	struct address_range code;
	/* A byte for each segment, which says how many to go back towards the start of its block. */
	__u64 segment_map;
};

/* A compressed pointer is shifted, and added to the base. */
struct pointer_form {
	__u64 base;
	__u32 shift;
	__u32 size;
};

struct java_layout {
	__u64 thread_list;
	__u64 class_of_classes;
	struct address_range interpreter;
	struct code_heap heaps[MAX_CODE_HEAPS];
	struct pointer_form objects;
	struct pointer_form classes;
	/* Generational ZGC keeps its state in the low bits of each reference. */
	__u32 has_coloured_pointers;
	/* A compact header has the class in its upper bits. */
	__u32 class_bit;
	__u32 segment_shift;
	/* The rest are offsets. */
	__u32 object_class;
	__u32 mirrored_class;
	__u32 list_length;
	__u32 list_threads;
	__u32 stack_base;
	__u32 stack_size;
	__u32 last_sp;
	__u32 last_fp;
	__u32 last_pc;
	__u32 pending_monitor;
	__u32 waiting_monitor;
	__u32 monitor_object;
	__u32 thread_object;
	__u32 park_blocker;
	__u32 block_blob;
	__u32 frame_size;
	__u32 compile_id;
};

struct python_layout {
	__u64 gil;
	__u64 thread_list;
	/* Before 3.13, a thread points to a record that has its frame. */
	__u32 has_frame_record;
	/* The rest are offsets. */
	__u32 record_frame;
	__u32 thread_next;
	__u32 thread_id;
	__u32 thread_frame;
	__u32 frame_previous;
	__u32 frame_code;
	__u32 frame_instruction;
};

struct runtime {
	__u64 language;
	struct go_layout go;
	struct java_layout java;
	struct python_layout python;
};

/*
 * Go: a return address. Python: a code object and an instruction's address. Interpreted Java: a method and
 * a bytecode's address. Compiled Java: a blob plus 1, and the compilation's id above the offset in the blob.
 */
struct runtime_frame {
	__u64 code;
	__u64 position;
};

struct runtime_stack_event {
	__u16 type;
	__u16 unused;
	__u32 depth;
	__u64 id;
	__u64 space;
	/* Of the lock that is awaited, for user space to read while the process lives. */
	__u64 lock_class;
	struct runtime_frame frames[MAX_RUNTIME_FRAMES];
};

struct java_thread_event {
	__u16 type;
	__u16 unused;
	__u32 tid;
	__u64 space;
	__u64 java_thread;
};

/* One that a walk over the tasks does not find has ended, or has left the target. */
struct go_process {
	__u64 alive_until;
	/* The visit to the goroutines for which it counts as alive, from 1. */
	__u64 visit;
};

struct goroutine_key {
	__u64 space;
	__u64 address;
};

struct goroutine {
	struct thread as_thread;
	struct timed_wait wait;
};

struct {
	enum runtime_metric runtime_metric;
	enum runtime_event runtime_event;
	enum language language;
	enum runtime_wait runtime_wait;
	enum go_probe go_probe;
	struct go_cookie go_cookie;
	struct runtime runtime;
	struct runtime_stack_event runtime_stack_event;
	struct java_thread_event java_thread_event;
	struct go_process go_process;
	struct goroutine_key goroutine_key;
	struct goroutine goroutine;
} exported_runtimes_types;
