// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * User lock waits, seen from the scheduler: a wait runs from the switch at which a thread sleeps in a
 * futex call to the one at which it runs again. Uncontended locks and other system calls cost nothing.
 * Calls that return without sleeping are invisible, unless the two system call programs are loaded.
 */
#include "futex/holders.h"
#include "futex/sends.h"
#include "futex/timer.h"
#include "futex/waits.h"
#include "shared/timed_wait.h"

/* The thread has been back on a CPU for `ago_ns`. */
__noinline int note_return(struct futex_thread *state, __u64 ago_ns)
{
	struct futex_wait *wait;
	struct ledger *ledger;
	__u64 now = now_if_sampling_holders();
	bool waiting;

	if (!state)
		return 0;
	state->cpu_ns_at_departure = 0;
	state->sampled_until = now;
	wait = &state->wait;
	waiting = wait->reported_until && !wait->resumed_at;
	if (!waiting && !state->absence.reported_until)
		return 0;
	now = (now ?: bpf_ktime_get_ns()) - ago_ns;
	if (state->absence.reported_until)
		report_absence(state, now, false);
	if (!waiting)
		return 0;
	if (wait->woken_at)
		wait->runnable_ns += elapsed(wait->woken_at, now);
	else
		leave_queue(state);
	wait->resumed_at = now;
	wait->handover_ns = 0;
	ledger = ledger_at(wait->ledger);
	if (!ledger)
		return 0;
	ledger_leave(&ledger->word, 1, now);
	note_unreleased(state, now);
	/* After a timeout or a signal the lock is still held, and what has built up stays for its holder. */
	if (wait->woken_by_release)
		wait->handover_ns = ledger_take(&ledger->word, now);
	return 0;
}

/* For how long a thread has run since a return to the CPU that no program saw; otherwise 0. */
static __always_inline __u64 run_unseen_ns(const struct futex_thread *state, struct task_struct *task)
{
	__u64 at_departure = state->cpu_ns_at_departure;

	return at_departure ? elapsed(at_departure, task->se.sum_exec_runtime) : 0;
}

/* Some hosts run no program at a few switches. The thread's CPU time tells when such a one was. */
static __always_inline void catch_up(struct futex_thread *state, struct task_struct *task)
{
	if (state->cpu_ns_at_departure)
		note_return(state, run_unseen_ns(state, task));
}

static __always_inline enum claim futex_claims(struct futex_thread *state, struct task_struct *task,
					       __u32 task_state)
{
	struct futex_call call;

	if (task_state & TASK_INTERRUPTIBLE && task->mm && read_futex_call(&call, task) &&
	    is_futex_wait(call.op))
		return CLAIM_BY_CALL;
	return CLAIM_NONE;
}

/* Reading the owners costs a cache miss for each, so most waits for a busy lock go without. */
__noinline __u32 share_of_absence(const struct futex_thread *state, bool is_ours, __u32 task_state)
{
	struct futex_call call;

	if (!state)
		return 0;
	if (is_ours)
		return state->wait.share;
	if (!task_state || !read_futex_call(&call, bpf_get_current_task_btf()))
		return SHARE_EXACT | state->thread.window;
	return draw_share(stream_of(state->thread.space, STREAM_ABSENCES), bpf_ktime_get_ns()) |
	       state->thread.window;
}

/* Global, to keep its frame out of the deepest chains of calls. */
__noinline int may_await_event(void)
{
	return awaited_by(bpf_get_current_task_btf()) == AWAITS_EVENTS;
}

static __always_inline void futex_switched_out(struct futex_thread *state, struct task_struct *task,
					       bool is_ours, __u32 task_state)
{
	__u32 share;

	catch_up(state, task);
	if (is_ours)
		note_sleep(state, bpf_ktime_get_ns());
	else if (state->wait.reported_until)
		finish_wait(state, bpf_ktime_get_ns());
	if (state->thread.window == WINDOW_CLOSED) {
		/* A send often makes its reader preempt the sender. */
		if (task_state)
			state->sent_under = 0;
		return;
	}
	if (task_state)
		state->cpu_ns_at_event = is_ours || may_await_event() ? task->se.sum_exec_runtime | 1 : 0;
	if (!futex_control.watches_locks)
		return;
	share = share_of_absence(state, is_ours, task_state);
	if (weight_of(share))
		note_absence(state, task_state ? HOLDER_ASLEEP : HOLDER_PREEMPTED,
			     is_ours ? state->wait.stack : 0, share);
	state->cpu_ns_at_departure = task->se.sum_exec_runtime | 1;
}

static __always_inline bool futex_awaits_lock(struct futex_thread *state)
{
	return true;
}

static __always_inline void futex_switched_in(struct futex_thread *state)
{
	if (state->cpu_ns_at_departure || futex_control.watches_locks)
		note_return(state, 0);
}

static __always_inline void futex_waking(struct futex_thread *state, void *context)
{
	if (!state->wait.reported_until || state->wait.woken_at || state->wait.resumed_at)
		return;
	state->wait.woken_at = bpf_ktime_get_ns();
	state->wait.woken_by_release = false;
	leave_queue(state);
	blame_waker(state, state->wait.woken_at);
}

/* A thread that was blocked before it was followed will have no switch to begin its wait. */
static __always_inline void futex_found(struct futex_thread *state, struct task_struct *task, bool is_ours,
					__u64 now)
{
	struct registers registers;
	struct futex_call call;
	__u64 stack;

	if (!is_ours || !read_futex_call(&call, task))
		return;
	read_registers(&registers, user_registers(task));
	stack = sleeper_stack_id(state->thread.space, &registers);
	if (state->wait.reported_until || has_woken(&state->thread, task))
		return;
	state->cpu_ns_at_departure = task->se.sum_exec_runtime | 1;
	begin_futex_wait(state, &call, stack, flags_of_found_wait(), now);
}

static __always_inline void report_wait(struct futex_thread *state, struct task_struct *task, __u64 now)
{
	__u32 window = state->wait.resumed_at ? window_of_futex_wait(&state->wait)
					      : window_of_share(state->thread.window);
	struct sample sample = {};

	set_thread(&sample, &state->thread, task);
	report_futex_wait(state, &sample, now, SHARE_EXACT | window);
}

static __always_inline bool futex_visited(struct futex_thread *state, struct task_struct *task, __u64 now)
{
	if (run_unseen_ns(state, task))
		return true;
	if (state->wait.reported_until && (state->wait.resumed_at || !is_left_for_its_end(&state->thread)) &&
	    (control.walk == WALK_LAST || elapsed(state->wait.resumed_at, now) > SETTLED_NS))
		report_wait(state, task, now);
	if (state->absence.reported_until)
		report_absence(state, now, true);
	return state->wait.reported_until;
}

static __always_inline void futex_ending(struct futex_thread *state, struct task_struct *task, __u64 now)
{
	struct futex_call call;

	catch_up(state, task);
	if (!state->wait.woken_by_release && read_futex_call(&call, task) && is_futex_wait(call.op))
		state->wait.flags |= SAMPLE_ABANDONED;
	report_wait(state, task, now);
}

static __always_inline void futex_describe_wait(const struct futex_thread *state, struct lock_wait *described)
{
	if (state->wait.reported_until && !state->wait.resumed_at && state->wait.ledger &&
	    is_waking_call(&state->wait)) {
		described->lock = state->wait.is_granted
					  ? ledger_tag(state->thread.space, state->wait.address) >> 1
					  : state->wait.ledger;
		described->since = state->wait.started_at;
	}
}

HOOKS(futex) = {
	.claims = futex_claims,
	.found = futex_found,
	.switched_out = futex_switched_out,
	.awaits_lock = futex_awaits_lock,
	.switched_in = futex_switched_in,
	.describe_wait = futex_describe_wait,
	.waking = futex_waking,
	.wakes = note_send,
	.visited = futex_visited,
	.ending = futex_ending,
};

SEC("?tp_btf/sys_enter")
int on_syscall_entry(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct futex_thread *state;
	struct futex_call call;

	if (!is_futex_syscall(arguments[1]))
		return 0;
	state = futex_thread_of(task);
	if (state && read_futex_call(&call, task) && is_futex_wait(call.op))
		state->call_started_at = bpf_ktime_get_ns();
	return 0;
}

SEC("?tp_btf/sys_exit")
int on_syscall_exit(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sample sample = {.flags = SAMPLE_IS_WAIT, .weight = 1};
	struct futex_thread *state;
	struct futex_call call;
	__u64 run;

	if (!read_futex_call(&call, task))
		return 0;
	state = futex_thread_of(task);
	if (!state || !state->call_started_at)
		return 0;
	run = run_begins();
	find_only_word(&call);
	sample.started_at = state->call_started_at;
	sample.ns = sample.new_ns = bpf_ktime_get_ns() - sample.started_at;
	state->call_started_at = 0;
	sample.key = (struct row_key){
		.space = state->thread.space,
		.lock = call.address,
		.stack = user_stack_id(state->thread.space),
		.detail = reduced_futex_value(call.value),
		.aux = call.op,
		.metric = METRIC_FUTEX_CALL,
	};
	set_thread(&sample, &state->thread, task);
	record_timing(&sample);
	return run_ends(run, TRAP_TRACEPOINT);
}
