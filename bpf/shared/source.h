/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What a source of waits is. sources/NAME.bpf.c defines `struct NAME_thread`, of which each traced thread
 * has one, and HOOKS(NAME). It may have programs of its own too, for events that no hook covers.
 */
#pragma once

#include "following.h"
#include "scope.h"

/* The first member of each `struct NAME_thread`. The engine fills it in, and the rest starts as zeros. */
struct thread {
	__u64 space;
	__u32 tid;
	/* In the thread's own PID namespace, as a lock's owner field has it. */
	__u32 own_tid;
	/* That of its latest time off the CPU; see windows.h. */
	__u32 window;
};

static __always_inline struct thread thread_from(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *innermost = number_at_level(pid, BPF_CORE_READ(pid, level));
	__u64 image = mix(BPF_CORE_READ(task, group_leader, start_time), task->self_exec_id);

	return (struct thread){
		.space = image << 32 | visible_id(leader_of(task)),
		.tid = visible_id(number_of(task)),
		.own_tid = BPF_CORE_READ(innermost, nr),
	};
}

/* Each sleep has one owner, the source with the highest claim, which reports all of its time. */
enum claim {
	CLAIM_NONE,
	/* No source knows better. */
	CLAIM_BY_DEFAULT,
	/* The program tells what the thread is doing, which may be to wait for something else. */
	CLAIM_BY_CONTEXT,
	/* The kernel tells what the thread waits for. */
	CLAIM_BY_CALL,
	/* The lock itself does, or the function that the user has named as one. */
	CLAIM_BY_LOCK,
	/* The program does. */
	CLAIM_BY_PROGRAM,
};

/*
 * Each hook is optional. They are inlined into the engine's programs, so one program and one lookup of the
 * thread serve every source.
 */
#define HOOKS(name)                                                                                          \
	static const struct {                                                                                \
		/* Before `found` and `switched_out`, if the thread is asleep or about to be. */             \
		enum claim (*claims)(struct name##_thread *, struct task_struct *, __u32 task_state);        \
		/* The thread may be waiting already: since before the trace, or outside a window. */        \
		void (*found)(struct name##_thread *, struct task_struct *, bool is_ours, __u64 since);      \
		/* As its window is to close: true if its wait goes on, which is then followed still. */     \
		bool (*still_waits)(const struct name##_thread *);                                           \
		/* Before `claims`, for what needs the context of the tracepoint. */                         \
		void (*switching)(struct name##_thread *, struct task_struct *, void *context);              \
		/* `task_state` is 0 if it was preempted. If its window is closed, nothing may begin, */     \
		/* and no further switch is told until a window is open. */                                  \
		void (*switched_out)(struct name##_thread *, struct task_struct *, bool is_ours,             \
				     __u32 task_state);                                                      \
		/* After that, if the sleep is its own. True gives sleeps like it wider windows. */          \
		bool (*awaits_lock)(struct name##_thread *);                                                 \
		void (*switched_in)(struct name##_thread *);                                                 \
		/* Before `waking`: names the lock and the wait, if the current thread releases it. */       \
		void (*describe_wait)(const struct name##_thread *, struct lock_wait *);                     \
		/* The current thread is the waker. */                                                       \
		void (*waking)(struct name##_thread *, void *context);                                       \
		/* The current thread wakes any other. It need not be of the target, or be followed. */      \
		/* True if it was worth a closer look. */                                                    \
		bool (*wakes)(struct cpu_state *);                                                           \
		/* Before each drain, to report open waits. True keeps a thread that has left the target. */ \
		bool (*visited)(struct name##_thread *, struct task_struct *, __u64 now);                    \
		/* At its exit, or an exec. */                                                               \
		void (*ending)(struct name##_thread *, struct task_struct *, __u64 now);                     \
	} name##_hooks

static __always_inline bool is_kernel_lock(__u64 lock)
{
	return lock >> 63;
}

/* For a wait that `found` begins. */
static __always_inline __u32 flags_of_found_wait(void)
{
	return control.walk == WALK_TO_LOOK ? SAMPLE_THINNED : SAMPLE_BEGAN_BEFORE_TRACE;
}

/* `found` asks this last, as the thread may have woken meanwhile. */
static __always_inline bool has_woken(const struct thread *thread, struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) ||
	       *(volatile __u32 *)&thread->window != WINDOW_OPEN;
}

/* For a source's own walk, which reads what `found` will need: whether `found` may follow. */
static __always_inline bool may_be_found(struct task_struct *task);

/* A sleep in a window stands for others, unless a look finds it stalled. So no drain may have a part of it.
 */
static __always_inline bool is_left_for_its_end(const struct thread *thread)
{
	return thread->window != WINDOW_OPEN && control.walk != WALK_LAST;
}

/* NAME_thread_of(task) is null for a task outside the target. */
#define DECLARE_THREAD_OF(name)                                                                              \
	static __always_inline struct name##_thread *name##_thread_of(struct task_struct *task);
EACH_SOURCE(DECLARE_THREAD_OF)

/* For events in the kernel. Under -a, interrupts that hit an idle CPU count too. */
static __always_inline bool is_of_interest(const void *thread, const struct task_struct *task)
{
	return thread || (settings.scope == SCOPE_ALL && !task->pid);
}

static __always_inline void set_thread(struct sample *sample, const struct thread *thread,
				       struct task_struct *task)
{
	sample->pid = thread->space;
	sample->tid = thread->tid;
	__builtin_memcpy(sample->thread, task->comm, sizeof(sample->thread));
}
