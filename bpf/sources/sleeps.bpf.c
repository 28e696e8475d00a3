// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The net under all other sources. It times every sleep, up to its wake-up, and owns those that no other
 * source claims. What is plainly idle or I/O only adds to a counter. The rest gets a row with a stack.
 */
#include "shared/timed_wait.h"
#include "sleeps/polling.h"
#include "sleeps/sorts.h"

/* After a program has woken its own thread from input, so many of those sleeps get rows. */
#define DOUBTED_INPUTS 8

struct sleeps_thread {
	struct thread thread;
	/* The time up to which `counter` has had the sleep, or 0 while the thread is awake. */
	__u64 counted_until;
	__u64 cpu_ns_at_departure;
	__u32 counter;
	__u32 weight;
	__u16 awaits_input;
	__u16 doubted_inputs;
	struct timed_wait wait;
	struct polling polling;
};

static __always_inline bool needs_stack(enum sleep_sort sort)
{
	return sort != SLEEP_IDLE && sort != SLEEP_IO;
}

static __always_inline void begin_count(struct sleeps_thread *state, struct task_struct *task,
					enum sleep_sort sort, __u64 now)
{
	if (sort == SLEEP_IDLE || sort == SLEEP_TIMER)
		state->counter = COUNTER_IDLE_NS;
	else
		state->counter = sort == SLEEP_IO ? COUNTER_IO_NS : COUNTER_SLEEP_IN_ROWS_NS;
	state->weight = weight_of_window(state->thread.window);
	state->cpu_ns_at_departure = task->se.sum_exec_runtime;
	PUBLISH(state->counted_until, now);
}

static __always_inline void end_count(struct sleeps_thread *state, __u64 ago_ns)
{
	__u64 since = state->counted_until ? __sync_lock_test_and_set(&state->counted_until, 0) : 0;

	if (since)
		count(state->counter, elapsed(since, bpf_ktime_get_ns() - ago_ns) * state->weight);
}

static __always_inline void begin_row(struct sleeps_thread *state, struct task_struct *task,
				      enum sleep_sort sort, __u64 stack, __u32 flags, __u64 now)
{
	struct timed_wait *wait = &state->wait;
	struct system_call call;

	read_system_call(&call, user_registers(task));
	wait->key = (struct row_key){
		.space = state->thread.space,
		.lock = mix(mix(stack, call.number), sort),
		.stack = stack,
		.detail = call.number < 0 ? -1 : call.number,
		.aux = sort,
		.metric = METRIC_SLEEP,
	};
	wait->ledger_tag = sort == SLEEP_INPUT ? ledger_tag(METRIC_SLEEP, state->thread.tid) : 0;
	if (sort == SLEEP_PIPE) {
		struct file *file = file_of(task, call.arguments[0]);

		/* The same for all that have the pipe open. */
		wait->ledger_tag = ledger_tag(METRIC_SLEEP, (__u64)BPF_CORE_READ(file, private_data));
	}
	begin_timed_wait(wait, &state->thread, task, flags, now);
}

/* Kernel threads have no part in thread time. */
static __always_inline enum claim sleeps_claims(struct sleeps_thread *state, struct task_struct *task,
						__u32 task_state)
{
	return task->mm ? CLAIM_BY_DEFAULT : CLAIM_NONE;
}

static __always_inline void sleeps_ending(struct sleeps_thread *state, struct task_struct *task, __u64 now)
{
	end_count(state, elapsed(state->cpu_ns_at_departure, task->se.sum_exec_runtime));
	end_timed_wait(&state->wait, &state->thread, task);
}

/* Global, so that the verifier does not multiply its paths by those of the other sources. */
__noinline int note_own_sleep(struct sleeps_thread *state, __u32 task_state, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum sleep_sort sort = sort_of_sleep(task, task_state);
	__u64 stack;

	if (!state)
		return 0;
	state->awaits_input = sort == SLEEP_INPUT;
	if (sort == SLEEP_INPUT && state->doubted_inputs)
		state->doubted_inputs--;
	else if (sort == SLEEP_INPUT)
		sort = SLEEP_IDLE;
	stack = needs_stack(sort) && runs_user_code(task) ? user_stack_id(state->thread.space) : 0;
	if (sort != SLEEP_TIMER)
		end_streak(&state->polling);
	else if (is_polling(&state->polling, stack, now))
		sort = SLEEP_POLLING;
	begin_count(state, task, sort, now);
	if (state->counter == COUNTER_SLEEP_IN_ROWS_NS)
		begin_row(state, task, sort, stack, 0, now);
	return 0;
}

static __always_inline void sleeps_switched_out(struct sleeps_thread *state, struct task_struct *task,
						bool is_ours, __u32 task_state)
{
	sleeps_ending(state, task, 0);
	state->awaits_input = false;
	if (is_ours)
		note_own_sleep(state, task_state, bpf_ktime_get_ns());
	else if (task_state && task->mm && state->thread.window != WINDOW_CLOSED)
		begin_count(state, task, SLEEP_UNKNOWN, bpf_ktime_get_ns());
}

static __always_inline void sleeps_found(struct sleeps_thread *state, struct task_struct *task, bool is_ours,
					 __u64 now)
{
	__u32 task_state = task->__state;
	enum sleep_sort sort = SLEEP_UNKNOWN;
	struct registers registers;
	__u64 stack = 0;

	if (!task_state || !task->mm)
		return;
	if (is_ours)
		sort = sort_of_sleep(task, task_state);
	if (sort == SLEEP_INPUT || sort == SLEEP_TIMER)
		sort = SLEEP_IDLE;
	if (is_ours && needs_stack(sort)) {
		read_registers(&registers, user_registers(task));
		stack = sleeper_stack_id(state->thread.space, &registers);
	}
	if (state->counted_until || has_woken(&state->thread, task))
		return;
	begin_count(state, task, sort, now);
	if (is_ours && needs_stack(sort))
		begin_row(state, task, sort, stack, flags_of_found_wait(), now);
}

static __always_inline void sleeps_switched_in(struct sleeps_thread *state)
{
	end_count(state, 0);
	timed_wait_switched_in(&state->wait);
}

static __always_inline void *program_of(struct task_struct *task)
{
	return BPF_CORE_READ(task, mm, exe_file, f_inode);
}

static __always_inline void sleeps_waking(struct sleeps_thread *state, void *context)
{
	struct task_struct *task = bpf_get_current_task_btf(), *sleeper = *(struct task_struct **)context;
	struct sleeps_thread *waker;
	bool has_ledger;

	end_count(state, 0);
	has_ledger = timed_wait_waking(&state->wait) && state->wait.ledger;
	/* A timer, a signal or the closing of a pipe hands nothing over. */
	if ((!has_ledger && !state->awaits_input) || awaited_by(task) != AWAITS_WRITE)
		return;
	waker = sleeps_thread_of(task);
	/* An interrupt, as from a network card, wakes from whichever thread happens to be running. */
	if (!waker || !is_on_thread_stack())
		return;
	if (state->awaits_input && program_of(task) == program_of(sleeper))
		state->doubted_inputs = DOUBTED_INPUTS;
	if (has_ledger)
		blame_timed_waker(&state->wait, waker->thread.space, waker->thread.tid);
}

static __always_inline bool sleeps_visited(struct sleeps_thread *state, struct task_struct *task, __u64 now)
{
	__u64 since = OBSERVE(state->counted_until);
	__u32 counter = state->counter;

	/* A thread that has run is back unseen, and its next switch will tell since when. */
	if (task->se.sum_exec_runtime == state->cpu_ns_at_departure && since < now &&
	    !is_left_for_its_end(&state->thread) && claim(&state->counted_until, since, now)) {
		state->weight = weight_of_window(state->thread.window);
		count(counter, (now - since) * state->weight);
	}
	timed_wait_visited(&state->wait, &state->thread, task, now);
	return false;
}

static __always_inline void sleeps_describe_wait(const struct sleeps_thread *state,
						 struct lock_wait *described)
{
	if (is_off_cpu(&state->wait) && awaited_by(bpf_get_current_task_btf()) == AWAITS_WRITE)
		describe_timed_wait(&state->wait, described);
}

HOOKS(sleeps) = {
	.claims = sleeps_claims,
	.found = sleeps_found,
	.switched_out = sleeps_switched_out,
	.switched_in = sleeps_switched_in,
	.describe_wait = sleeps_describe_wait,
	.waking = sleeps_waking,
	.visited = sleeps_visited,
	.ending = sleeps_ending,
};
