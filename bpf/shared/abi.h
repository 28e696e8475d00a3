/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and user space share. The build generates the Rust side from this file's BTF. */
#pragma once

#include <linux/types.h>

enum limits {
	/* Four buckets to each power of two, up to 2^41 ns (37 minutes). */
	HISTOGRAM_BUCKETS = 160,
	WORST_PER_ROW = 8,
	MAX_KERNEL_FRAMES = 32,
	MAX_CODE_RANGES = 1024,
	MAX_USER_FRAMES = 48,
	MAX_STACK_BYTES = 32768,
	THREAD_NAME_SIZE = 16,
	/* The rate of a lock's events is counted in periods of 134 ms. A round of windows is about as long.
	 */
	THINNING_PERIOD_BITS = 27,
	/* The rounds of windows are dealt into so many groups, whose differences give the intervals. */
	ROUND_GROUPS = 8,
	/* Where a window has its round's group, and its weight. */
	WINDOW_GROUP_SHIFT = 20,
	WINDOW_WEIGHT_SHIFT = 24,
	NUMBERS_PER_SOURCE = 16,
	SYSTEM_CALLS = 512,
	CHECKPOINTS = 16,
	/* A sleep that a look finds this old stands for itself, in or out of a window. */
	STALLED_NS = 1 << 25,
};

/* The build defines EACH_SOURCE from the files in sources/. */
#define NUMBER_SOURCE(name) SOURCE_##name,
enum source_number {
	SHARED_CODE,
	EACH_SOURCE(NUMBER_SOURCE) SOURCES_END,
};

/* A source counts its metrics, events and counters from here, so a number tells whose it is. */
#define FIRST_OF(name) (SOURCE_##name * NUMBERS_PER_SOURCE)

enum scope {
	SCOPE_COMMAND,
	SCOPE_PID,
	SCOPE_CGROUP,
	SCOPE_ALL,
};

/* How a program is reached, which takes time that it cannot measure. */
enum trap {
	TRAP_TRACEPOINT,
	TRAP_UPROBE,
	TRAP_TIMER,
	TRAPS,
};

/* Every process and thread id that leaves the kernel is in the profiler's PID namespace. */
struct settings {
	__u64 cgroup_id;
	/* The bits of a saved return address that are no signature; all of them on x86. */
	__u64 address_mask;
	__u32 scope;
	__u32 pid_namespace;
	__u32 own_pid;
	__u32 target_pid;
	/* Set where reading user memory into anything but the thread's own kernel stack can take a lock. */
	__u32 guards_user_reads;
	/* For the times of the windows. */
	__u32 seed;
	/* The length of the kernel's tick, and the power of two of them that makes a round. */
	__u32 tick_ns;
	__u32 round_bits;
	__u32 trap_ns[TRAPS];
	__u32 unused;
};

/* What a thread that sleeps in a system call waits for. */
enum awaited {
	AWAITS_UNKNOWN,
	/* A connection, a signal or a child. */
	AWAITS_NEWS,
	/* The same, as an event loop does. */
	AWAITS_EVENTS,
	AWAITS_MESSAGE,
	/* Whatever the descriptor in the first argument stands for. */
	AWAITS_READ,
	AWAITS_WRITE,
	/* News from as many descriptors as the first or the second argument says. With none, a timer. */
	AWAITS_SELECTED,
	AWAITS_POLLED,
	AWAITS_TIMER,
	AWAITS_IO,
};

/* Why user space walks over the tasks. */
enum walk_purpose {
	WALK_FIRST,
	WALK_BEFORE_DRAIN,
	/* To find the stalls that windows would miss. */
	WALK_TO_LOOK,
	WALK_LAST,
};

/* How many events there may be on one CPU in a round, before they are followed only in windows. */
struct quota {
	__u32 of_stream;
	/* Of all the streams together that have no rate of their own. */
	__u32 of_crowd;
};

/* What changes while the programs run. */
struct control {
	/* Every sleep that was long by this time has been found. */
	__u64 looked_at;
	/* The time of the look that is going on. All of its walks must agree on what is long. */
	__u64 looking_at;
	/* From this length on, each wait is sent whole, with the release that ends it. */
	__u64 long_wait_ns;
	/* Its low bit picks the pair of tables to fill; user space drains the other pair. */
	__u32 epoch;
	/* A process forked by this thread is the launched command. */
	__u32 launcher_tid;
	__u32 walk;
	/* How many recent events a lock may have on one CPU before they are thinned. */
	__u32 allowance;
	struct quota lock_waits, other_sleeps, kernel_sleeps;
	/* The programs set this, and user space clears it. */
	__u32 has_used_windows;
	/* Changes when an unwind rule or an announcement is withdrawn, which empties their caches. */
	__u32 generation;
};

/*
 * A space names one process image: the process id in its low half, and above it a tag that differs
 * after an exec or a reuse of the id. The kernel's is 0.
 *
 * A layout names the code that a space has mapped. The first equals the space, and a library that is loaded
 * later changes the tag.
 *
 * A stack id is a hash of the stack, announced once in a stack event. 0 is a lost stack.
 */
enum stack_id_bits {
	/* Only user space could unwind this stack, so its id is used once and would waste a row. */
	STACK_USED_ONCE = 1,
};

enum access {
	ACCESS_EXCLUSIVE,
	ACCESS_READ,
	ACCESS_WRITE,
};

/* Each source's metrics say what `lock`, `detail` and `aux` hold. */
struct row_key {
	__u64 space;
	__u64 lock;
	__u64 stack;
	__u64 detail;
	__u32 aux;
	__u16 metric;
	__u16 access;
};

struct sum {
	__u64 count;
	__u64 total_ns;
	/* A part of the total, which the metric defines. */
	__u64 part_ns;
	__u64 max_ns;
	/* When the first sample began, and the last one began or, for a wait, ended. 0 if they do not say. */
	__u64 first_at;
	__u64 last_at;
	__u32 sampled;
	/* As in struct sample. */
	__u32 guesses;
	/* Of the thread that made the row. */
	__u8 thread[THREAD_NAME_SIZE];
};

struct timing {
	struct sum sum;
	/* Never 0 once there is a sample. */
	__u64 min_ns;
	/* The longest waits so far, in descending order; a wait that enters here is sent whole. */
	__u64 worst_ns[WORST_PER_ROW];
	/* The part of the total that comes from windows. */
	__u64 in_round_groups_ns[ROUND_GROUPS];
	__u32 buckets[HISTOGRAM_BUCKETS];
};

/* A timed wait fills three rows, whose metrics follow each other. They share their space and `lock`. */
enum timed_row {
	/* part_ns: waiting for a CPU. The source chooses the rest of the key. */
	TIMED_ROW_WAIT,
	/* aux: thread id. */
	TIMED_ROW_THREAD,
	/* stack: the waker's; aux: its process id; detail: for a lock, the source's, and else its thread id.
	 */
	TIMED_ROW_BLAME,
	TIMED_ROWS,
};

enum event_type {
	EVENT_SAMPLE,
	EVENT_USER_STACK,
	EVENT_KERNEL_STACK,
	EVENT_FORK,
	EVENT_EXEC,
	/* A process was found running, or has mapped more code. */
	EVENT_CODE_MAPPED,
	EVENT_EXIT,
	EVENT_HANDOVER,
};

enum sample_flags {
	/* A candidate for the worst waits. */
	SAMPLE_IS_WAIT = 1,
	/* A row has it already. */
	SAMPLE_COUNTED = 2,
	/* The thread is still waiting. */
	SAMPLE_OPEN = 4,
	SAMPLE_BEGAN_BEFORE_TRACE = 8,
	/* The wait ended only because its thread was killed. */
	SAMPLE_ABANDONED = 16,
	/* Others like it are being left out, whatever its own weight. */
	SAMPLE_THINNED = 32,
};

/* One measurement. It goes into a row, and through the ring when no row can take it. */
struct sample {
	__u16 type;
	__u16 flags;
	__u32 weight;
	struct row_key key;
	__u64 ns;
	/* What the totals gain: less than ns when earlier intervals have had their part of an open wait. */
	__u64 new_ns;
	__u64 part_ns;
	__u64 started_at;
	__u64 holder_stack;
	/* Sleeps of this wait of which it is not certain whether they began it or were retries. */
	__u32 guesses;
	/* 0 unless the weight includes that of a window. Then 1 more than the group of its round. */
	__u32 round_group;
	__u32 pid;
	__u32 tid;
	__u8 thread[THREAD_NAME_SIZE];
};

struct registers {
	__u64 ip;
	__u64 sp;
	__u64 fp;
	__u64 lr;
};

/* `size` bytes of stack from `base` follow. With none, the thread is asleep and can be read at leisure. */
struct user_stack_event {
	__u16 type;
	__u16 unused;
	__u32 size;
	__u64 id;
	__u64 space;
	__u64 layout;
	__u64 base;
	struct registers registers;
};

/* Return addresses, from the innermost outwards. */
struct kernel_stack_event {
	__u16 type;
	__u16 unused;
	__u32 depth;
	__u64 id;
	__u64 frames[MAX_KERNEL_FRAMES];
};

struct process_event {
	__u16 type;
	__u16 unused[3];
	__u64 space;
	/* The parent's space after a fork; the space that ends after an exec. */
	__u64 previous_space;
	/* The parent's, after a fork. */
	__u64 layout;
	/* After an exec, the id of the program and the number of its inode. 0 for one that is known to be
	 * plain. */
	__u64 new_program;
	__u64 inode;
	__u64 at;
	__u8 name[THREAD_NAME_SIZE];
};

enum checkpoint_call {
	CALL_PREEMPTED = 0x7fffffff,
};

/* The scheduler's counters for a thread. */
struct checkpoint {
	__u64 at;
	__u64 cpu_ns;
	/* All ones where the kernel does not count it. */
	__u64 runnable_ns;
	__u32 sleeps;
	/* The system call that it is in, or less than 0 for none. */
	__s32 call;
};

/* From its latest departures from the CPU, in no order. An unused one is all zeros. */
struct checkpoints {
	struct checkpoint slots[CHECKPOINTS];
	/* When a look last found the thread stalled. */
	__u64 found_at;
};

struct lock_wait {
	/* The same for all who wait for one lock. A kernel lock's is its address, and no other has the top
	 * bit. */
	__u64 lock;
	__u64 since;
	/* Until then, those ahead of it may have been outside a window, and their wake-ups unseen. */
	__u64 followed_since;
	__u32 tid;
	/* 0 for a thread. Otherwise `tid` is a goroutine's number, and this is that of the one that releases.
	 */
	__u32 releasing_goroutine;
};

/* The current thread has released a lock, and ends a long wait for it. */
struct handover_event {
	__u16 type;
	__u16 in_target;
	__u32 pid;
	__u32 tid;
	__u32 unused;
	struct lock_wait wait;
	/* The last release that was seen before, or 0. */
	__u64 previous_at;
	/* Only for a kernel lock. */
	__u64 user_stack;
	/* Since it last got a CPU, or less. */
	__u64 on_cpu_ns;
	struct checkpoint now;
	/* Only in the target. */
	struct checkpoints past;
	__u8 thread[THREAD_NAME_SIZE];
	__u8 process[THREAD_NAME_SIZE];
	/* The file of /proc that it is reading or writing, if any. */
	__u8 proc_directory[16];
	__u8 proc_file[32];
};

struct code_address {
	__u64 layout;
	__u64 address;
};

enum unwind_flags {
	UNWIND_END = 1,
	UNWIND_CFA_FROM_FP = 2,
	UNWIND_RETURN_IN_LR = 4,
	UNWIND_FP_SAVED = 8,
};

/* How to step out of the frame at one code address. Slots are offsets from the CFA. */
struct unwind_rule {
	__u32 flags;
	__s32 cfa_offset;
	__s32 return_slot;
	__s32 fp_slot;
};

/* What a kernel stack passes through. */
enum code_marks {
	/* One of our programs, which may hold a lock of the very maps that we would write to. */
	MARK_OWN_PROGRAM = 1,
	/* Another program, or a map's code: another tracer may hold our locks and wait for those. */
	MARK_OTHER_BPF = 2,
	/* With either on the stack, nothing that takes a lock may be done. */
	MARKS_OF_BPF = 3,
	/* A source gives the rest their meaning: a flag, and a number of which the innermost counts. */
	MARK_FLAG = 4,
	MARK_NUMBER_SHIFT = 3,
	MARK_BITS = 0x1ff,
};

struct address_range {
	__u64 start;
	__u64 end;
};

struct code_range {
	struct address_range addresses;
	__u64 marks;
};

enum counter {
	/* Samples that found neither a row nor room in the ring, and the waiting among them. */
	COUNTER_LOST_SAMPLES,
	COUNTER_LOST_WAIT_NS,
	COUNTER_LOST_STACKS,
	COUNTER_LOST_PROCESS_EVENTS,
	COUNTER_LOST_TASKS,
	COUNTER_LOST_BLAME,
	COUNTER_THREAD_NS,
	COUNTER_CPU_NS,
	/* Runs of events for which one is recorded, and those of them that are longer than one. */
	COUNTER_RUNS_OF_EVENTS,
	COUNTER_THINNED_RUNS,
	/* The time of the programs with their traps: in the runs that windows can spare, and in all others.
	 */
	COUNTER_FOLLOWING_NS,
	COUNTER_STEADY_NS,
	/* Layouts that have sent their first stack. */
	COUNTER_NEWCOMERS,
};

/* The build gives Rust every type that a variable named exported_* has as a member. */
struct {
	enum limits limits;
	enum source_number source_number;
	enum scope scope;
	enum trap trap;
	enum walk_purpose walk_purpose;
	enum awaited awaited;
	enum stack_id_bits stack_id_bits;
	enum access access;
	enum timed_row timed_row;
	enum event_type event_type;
	enum sample_flags sample_flags;
	enum unwind_flags unwind_flags;
	enum code_marks code_marks;
	enum counter counter;
	struct row_key row_key;
	struct sum sum;
	struct timing timing;
	struct sample sample;
	struct user_stack_event user_stack_event;
	struct kernel_stack_event kernel_stack_event;
	struct process_event process_event;
	struct handover_event handover_event;
	enum checkpoint_call checkpoint_call;
	struct code_address code_address;
	struct unwind_rule unwind_rule;
} exported_shared_types;
