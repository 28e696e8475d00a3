// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Follows the target's threads from fork to exit, and tells every source what happens to them. The build
 * compiles this file with each sources/NAME.bpf.c included before it, and lists their names in EACH_SOURCE.
 */
#include "shared/cpu.h"
#include "shared/handovers.h"
#include "shared/kernel_stacks.h"
#include "shared/programs.h"
#include "shared/scope.h"
#include "shared/source.h"
#include "shared/tables.h"
#include "shared/user_stacks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Having this is what makes a thread part of the target. */
#define THREAD_MEMBER(name) struct name##_thread name;
struct task_state {
	EACH_SOURCE(THREAD_MEMBER)
	/* That of its latest time off the CPU. While it is not closed, the thread has a ticket. */
	__u32 window;
	__u32 ticket;
	__u64 space;
	__u64 alive_until;
	__u64 cpu_ns;
	__u64 code_pages;
	struct checkpoints past;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_state);
} tasks SEC(".maps");

/* Most tasks outside the target have no storage at all, and so cost one load instead of a call. */
static __always_inline bool may_be_traced(struct task_struct *task)
{
	return task->bpf_storage;
}

static __always_inline struct task_state *traced(struct task_struct *task)
{
	return may_be_traced(task) ? bpf_task_storage_get(&tasks, task, 0, 0) : NULL;
}

#define DEFINE_THREAD_OF(name)                                                                               \
	static __always_inline                                                                               \
		__attribute__((unused)) struct name##_thread *name##_thread_of(struct task_struct *task)     \
	{                                                                                                    \
		struct task_state *state = traced(task);                                                     \
                                                                                                             \
		if (!state)                                                                                  \
			return NULL;                                                                         \
		/* Or clang adds before it tests, which the verifier refuses. */                             \
		barrier_var(state);                                                                          \
		return &state->name;                                                                         \
	}
EACH_SOURCE(DEFINE_THREAD_OF)

/* Calls one hook of each source that has it, with that source's part of `state`. */
#define CALL_HOOK(name, hook, ...)                                                                           \
	if (name##_hooks.hook)                                                                               \
		name##_hooks.hook(&state->name, ##__VA_ARGS__);
#define NOTIFY(...) ({ EACH_SOURCE(CALL_HOOK, __VA_ARGS__) })

/* The same for a hook that learns whether its source is the `owner` of the thread's sleep. */
#define CALL_WITH_OWNER(name, hook, task, last)                                                              \
	if (name##_hooks.hook)                                                                               \
		name##_hooks.hook(&state->name, task, owner == SOURCE_##name, last);

#define WEIGH_CLAIM(name)                                                                                    \
	claim = name##_hooks.claims ? name##_hooks.claims(&state->name, task, task_state) : CLAIM_NONE;      \
	if (claim > highest) {                                                                               \
		highest = claim;                                                                             \
		owner = SOURCE_##name;                                                                       \
	}

/* Of equal claims, the first in the alphabet wins. Its frame is kept out of the deepest chains of calls. */
static __noinline __u32 owner_of_sleep(struct task_state *state, struct task_struct *task, __u32 task_state)
{
	enum claim claim, highest = CLAIM_NONE;
	__u32 owner = SHARED_CODE;

	if (task_state) {
		EACH_SOURCE(WEIGH_CLAIM)
	}
	return owner;
}

#define SET_THREAD(name) state->name.thread = thread;
static __always_inline void identify(struct task_state *state, struct task_struct *task)
{
	struct thread thread = thread_from(task);

	state->space = thread.space;
	thread.window = state->window;
	EACH_SOURCE(SET_THREAD)
}

#define SET_WINDOW(name) state->name.thread.window = window;
static __always_inline void set_window(struct task_state *state, struct task_struct *task, __u32 window)
{
	if (state->window == window)
		return;
	state->window = window;
	EACH_SOURCE(SET_WINDOW)
	if (window == WINDOW_CLOSED)
		stop_following(&state->ticket);
	else
		follow(&state->ticket, task);
}

static __always_inline struct task_state *adopt(struct task_struct *task)
{
	__u32 pid = visible_id(leader_of(task));
	struct task_state *state;

	if (!pid || pid == settings.own_pid || task->flags & PF_EXITING)
		return NULL;
	state = bpf_task_storage_get(&tasks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state) {
		count(COUNTER_LOST_TASKS, 1);
		return NULL;
	}
	follow(&state->ticket, task);
	identify(state, task);
	state->alive_until = bpf_ktime_get_ns();
	state->cpu_ns = task->se.sum_exec_runtime;
	return state;
}

static __always_inline void announce(__u16 type, struct task_struct *task, __u64 space, __u64 previous_space)
{
	struct process_event event = {.type = type, .space = space, .previous_space = previous_space};

	event.at = bpf_ktime_get_ns();
	/* User space takes the parent's mappings for the child's, so from now on a load matters to both. */
	if (type == EVENT_FORK && previous_space) {
		event.layout = layout_of(previous_space);
		layout_of(space);
	}
	bpf_probe_read_kernel(event.name, sizeof(event.name), task->group_leader->comm);
	if (type == EVENT_EXEC)
		note_new_program(&event, task);
	/* In a new program there may be a probe header to attach to, and no time to lose. */
	if (bpf_ringbuf_output(&events, &event, sizeof(event),
			       event.new_program ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count(COUNTER_LOST_PROCESS_EVENTS, 1);
}

static __always_inline void count_time(struct task_state *state, struct task_struct *task, __u64 now)
{
	__u64 cpu_ns = task->se.sum_exec_runtime;

	/* Kernel threads mostly sleep, and would only dilute the share of time that locks cost. */
	if (task->mm || task->flags & PF_EXITING)
		count(COUNTER_THREAD_NS, elapsed(__sync_lock_test_and_set(&state->alive_until, now), now));
	count(COUNTER_CPU_NS, elapsed(__sync_lock_test_and_set(&state->cpu_ns, cpu_ns), cpu_ns));
}

static __always_inline void note_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct task_state *parent_state = traced(parent), *state;
	__u32 launcher = control.launcher_tid;
	bool belongs;

	if (settings.scope == SCOPE_COMMAND)
		belongs = parent_state || (launcher && visible_id(number_of(parent)) == launcher);
	else
		belongs = (settings.scope == SCOPE_PID && parent_state) || in_scope(child);
	state = belongs ? adopt(child) : NULL;
	if (!state || child->pid != child->tgid)
		return;
	state->code_pages = BPF_CORE_READ(child, mm, exec_vm);
	announce(EVENT_FORK, child, state->space, parent_state ? parent_state->space : 0);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	__u64 run = run_begins();

	note_fork(arguments);
	return run_ends(run, TRAP_TRACEPOINT);
}

static __always_inline void note_exec(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct task_state *state = traced(task);
	__u64 previous_space = 0;

	if (state) {
		NOTIFY(ending, task, bpf_ktime_get_ns());
		/* Its id may have changed. */
		set_window(state, task, WINDOW_CLOSED);
		set_window(state, task, WINDOW_OPEN);
		previous_space = state->space;
		identify(state, task);
	} else if (in_scope(task)) {
		/* It joined the cgroup between its fork and now, as services and containers do. */
		state = adopt(task);
	}
	if (!state)
		return;
	state->code_pages = BPF_CORE_READ(task, mm, exec_vm);
	announce(EVENT_EXEC, task, state->space, previous_space);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	__u64 run = run_begins();

	note_exec(arguments);
	return run_ends(run, TRAP_TRACEPOINT);
}

static __always_inline void note_exit(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct task_state *state = traced(task);
	__u64 now;

	if (!state)
		return;
	now = bpf_ktime_get_ns();
	NOTIFY(ending, task, now);
	set_window(state, task, WINDOW_CLOSED);
	count_time(state, task, now);
	if (!BPF_CORE_READ(task, signal, live.counter))
		announce(EVENT_EXIT, task, state->space, 0);
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
	__u64 run = run_begins();

	note_exit(arguments);
	return run_ends(run, TRAP_TRACEPOINT);
}

SEC("tp_btf/vm_unmapped_area")
int on_mapping(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 run = run_begins();
	struct task_state *state = may_be_traced(task) && loads_library(task) ? traced(task) : NULL;

	if (state)
		renew_layout(state->space);
	return run_ends(run, TRAP_TRACEPOINT);
}

#define ASK_OWNER_FOR_LOCK(name)                                                                             \
	if (name##_hooks.awaits_lock && owner == SOURCE_##name)                                              \
		awaits_lock = name##_hooks.awaits_lock(&state->name);

#define ASK_IF_IT_WAITS(name)                                                                                \
	still_waits |= name##_hooks.still_waits && name##_hooks.still_waits(&state->name);

/* A signal can wake a stalled thread for a moment, and must not cut its wait in two. */
static __noinline bool stays_followed(struct task_state *state)
{
	bool still_waits = false;

	EACH_SOURCE(ASK_IF_IT_WAITS)
	return still_waits;
}

/* Gives whether the thread is followed, or was until now. */
static __always_inline bool see_off(struct cpu_state *cpu, struct task_struct *task, __u64 *arguments)
{
	__u32 task_state = (__u8)arguments[0] ? 0 : arguments[3], owner = SHARED_CODE;
	struct rate *rate = rate_of(cpu, WINDOWED_SLEEPS, task_state ? stream_of_call(task) : 0);
	__u32 window = window_for(cpu, rate, &control.lock_waits, WITH_SLEEPS);
	bool awaits_lock = false;
	struct task_state *state;

	if (task_state)
		compare_clocks(cpu, task);
	if (window == WINDOW_CLOSED && !may_be_followed(task))
		return false;
	state = traced(task);
	if (!state || task->flags & PF_EXITING || (window == WINDOW_CLOSED && !state->ticket))
		return false;
	if (window != WINDOW_OPEN && state->window == WINDOW_OPEN && stays_followed(state))
		window = WINDOW_OPEN;
	set_window(state, task, window);
	if (window != WINDOW_CLOSED) {
		note_departure(&state->past, task, task_state, bpf_ktime_get_ns());
		NOTIFY(switching, task, arguments);
		owner = owner_of_sleep(state, task, task_state);
	}
	EACH_SOURCE(CALL_WITH_OWNER, switched_out, task, task_state)
	EACH_SOURCE(ASK_OWNER_FOR_LOCK)
	if (window != WINDOW_CLOSED)
		rate->seen |= awaits_lock ? SEEN_LOCK_WAIT : SEEN_OTHER_SLEEP;
	return true;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	struct cpu_state *cpu = this_cpu();
	__u64 run = run_begins_on(cpu);
	bool has_followed = cpu && may_be_traced(previous) && see_off(cpu, previous, arguments);
	struct task_state *state = may_be_followed(next) ? traced(next) : NULL;

	if (state)
		NOTIFY(switched_in);
	return windowed_run_ends(run, has_followed || state);
}

/* Its frame is kept apart from those of the sources. */
static __noinline int note_handover(struct task_state *state, struct task_struct *task)
{
	struct task_struct *waker = bpf_get_current_task_btf();
	__u64 now, previous_at, user_stack = 0;
	struct task_state *waker_state;
	struct lock_wait wait = {};

	NOTIFY(describe_wait, &wait);
	if (!wait.lock || has_signal(task) || !may_be_release(wait.lock))
		return 0;
	now = bpf_ktime_get_ns();
	previous_at = note_release_time(wait.lock, now);
	if (elapsed(wait.since, now) < control.long_wait_ns)
		return 0;
	wait.followed_since = state->window == WINDOW_OPEN ? state->past.found_at : now;
	wait.tid = visible_id(number_of(task));
	waker_state = traced(waker);
	if (!waker_state)
		return send_handover(&wait, NULL, 0, previous_at, now);
	if (is_kernel_lock(wait.lock) && waker->mm && runs_user_code(waker))
		user_stack = user_stack_id(waker_state->space);
	return send_handover(&wait, &waker_state->past, user_stack, previous_at, now);
}

#define TELL_OF_WAKER(name) has_followed |= name##_hooks.wakes && name##_hooks.wakes(cpu);

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct cpu_state *cpu = this_cpu();
	__u64 run = run_begins_on(cpu);
	struct task_state *state;
	bool has_followed = false;

	if (cpu) {
		EACH_SOURCE(TELL_OF_WAKER)
	}
	state = may_be_followed(task) ? traced(task) : NULL;
	if (state) {
		note_handover(state, task);
		NOTIFY(waking, arguments);
	}
	return windowed_run_ends(run, has_followed || state);
}

static __always_inline __attribute__((unused)) bool may_be_found(struct task_struct *task)
{
	struct task_state *state;

	if (control.walk != WALK_TO_LOOK)
		return true;
	state = traced(task);
	return state && state->window == WINDOW_CLOSED && stalled_since(task);
}

/* The steps of the walk have frames of their own, as a whole chain of calls may use only 512 bytes of stack.
 */
static __noinline int tell_of_find(struct task_state *state, struct task_struct *task, __u32 owner,
				   __u64 since)
{
	EACH_SOURCE(CALL_WITH_OWNER, found, task, since)
	return 0;
}

/* Follows a thread that is new to the target, and gives the time; otherwise 0. */
static __noinline __u64 greet(struct task_struct *task)
{
	/* Tasks enter a cgroup at any time, but any other target only by a fork. */
	bool may_be_new = control.walk == WALK_FIRST || settings.scope == SCOPE_CGROUP;
	struct task_state *state = may_be_new && !traced(task) && in_scope(task) ? adopt(task) : NULL;

	return state ? bpf_ktime_get_ns() : 0;
}

/* Makes a stalled thread stand for itself. Gives the start of its sleep if that went unseen; otherwise 0. */
static __noinline __u64 look_at(struct task_struct *task, bool *has_stalled)
{
	struct task_state *state = traced(task);
	__u64 since;
	bool was_unseen;

	if (!state || state->window == WINDOW_OPEN)
		return 0;
	since = stalled_since(task);
	if (!since)
		return 0;
	*has_stalled = true;
	state->past.found_at = control.looking_at;
	was_unseen = state->window == WINDOW_CLOSED;
	set_window(state, task, WINDOW_OPEN);
	if (was_unseen)
		note_departure(&state->past, task, true, since);
	return was_unseen ? since : 0;
}

#define VISIT(name) must_stay |= name##_hooks.visited && name##_hooks.visited(&state->name, task, now);

static __noinline bool visit(struct task_state *state, struct task_struct *task, __u64 now)
{
	bool must_stay = false;

	EACH_SOURCE(VISIT)
	return must_stay;
}

static __always_inline int notice_code(struct task_state *state, struct task_struct *task)
{
	__u64 code_pages = BPF_CORE_READ(task, mm, exec_vm);

	if (code_pages != state->code_pages) {
		state->code_pages = code_pages;
		announce(EVENT_CODE_MAPPED, task, state->space, 0);
	}
	return 0;
}

static __noinline int keep_up_with(struct task_state *state, struct task_struct *task)
{
	if (task->pid == task->tgid)
		notice_code(state, task);
	if (control.walk != WALK_FIRST)
		count_time(state, task, bpf_ktime_get_ns());
	return 0;
}

static __noinline int let_go_if_outside(struct task_state *state, struct task_struct *task)
{
	if (settings.scope != SCOPE_CGROUP || in_scope(task))
		return 0;
	stop_following(&state->ticket);
	return bpf_task_storage_delete(&tasks, task);
}

/* User space runs this to collect what no event has reported; see enum walk_purpose. */
SEC("iter/task")
int walk_tasks(struct bpf_iter__task *walk)
{
	struct task_struct *task = walk->task;
	bool is_due = control.walk != WALK_TO_LOOK, must_stay;
	struct task_state *state;
	__u64 found_since;

	if (!task || task->flags & PF_EXITING)
		return 0;
	found_since = is_due ? greet(task) : look_at(task, &is_due);
	state = is_due ? traced(task) : NULL;
	if (!state)
		return 0;
	keep_up_with(state, task);
	/* Before a find, as a wait that has ended may still be in its place. */
	must_stay = control.walk == WALK_FIRST || visit(state, task, bpf_ktime_get_ns());
	if (found_since)
		tell_of_find(state, task, owner_of_sleep(state, task, task->__state), found_since);
	else if (!must_stay)
		let_go_if_outside(state, task);
	return 0;
}
