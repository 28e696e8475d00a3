// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Waits for the locks of files, and of their pages. */
#include "files/pages.h"
#include "files/waits.h"
#include "shared/awaited.h"

/* A sleep that no try has followed for this long is reported as it stands. */
#define RETRY_AWAITED_NS 1000000000

static __always_inline bool sleeps_on_timer(enum awaited awaited, const struct system_call *call)
{
	return awaited == AWAITS_TIMER || (awaited == AWAITS_SELECTED && !(__u32)call->arguments[0]) ||
	       (awaited == AWAITS_POLLED && !(__u32)call->arguments[1]);
}

static __always_inline enum claim files_claims(struct files_thread *state, struct task_struct *task,
					       __u32 task_state)
{
	struct system_call call;

	if (state->locked_page)
		return CLAIM_BY_CALL;
	if (!(task_state & TASK_INTERRUPTIBLE))
		return CLAIM_NONE;
	read_system_call(&call, user_registers(task));
	if (blocks_on_file(&call))
		return runs_user_code(task) ? CLAIM_BY_CALL : CLAIM_NONE;
	if (!(state->refusal.file || has_seen_database) || !sleeps_on_timer(awaited_by(task), &call))
		return CLAIM_NONE;
	return follows_failed_try(state, task) || database_in_use(state->thread.space) ? CLAIM_BY_CALL
										       : CLAIM_NONE;
}

/* Global, so that the verifier does not multiply its paths by those of the other sources. */
__noinline int note_departure_for_files(struct files_thread *state, bool is_ours, __u32 task_state)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct system_call call;

	if (!state)
		return 0;
	if (state->thread.window != WINDOW_OPEN)
		state->hold.has_gaps = true;
	else if (state->hold.range.inode)
		file_holder_leaves(&state->hold, state->thread.space, task_state);
	end_timed_wait(&state->page_wait, &state->thread, task);
	notice_unseen_return(&state->wait, task);
	read_system_call(&call, user_registers(task));
	if (state->locked_page || !is_ours) {
		if (is_ours)
			begin_page_wait(state);
		state->locked_page = 0;
		if (task_state)
			note_sleep_beside_file(state, task, &call, task_state);
	} else if (blocks_on_file(&call)) {
		note_blocked_call(state, task, &call, bpf_ktime_get_ns());
	} else {
		note_sleep_for_file(state, task, bpf_ktime_get_ns());
	}
	return 0;
}

static __always_inline void files_switched_out(struct files_thread *state, struct task_struct *task,
					       bool is_ours, __u32 task_state)
{
	if (is_ours | state->wait.reported_until | state->refusal.file | state->hold.range.inode |
	    state->page_wait.reported_until | state->locked_page)
		note_departure_for_files(state, is_ours, task_state);
}

static __always_inline bool files_awaits_lock(struct files_thread *state)
{
	return true;
}

static __always_inline void files_switched_in(struct files_thread *state)
{
	timed_wait_switched_in(&state->wait);
	timed_wait_switched_in(&state->page_wait);
	if (state->hold.left_at)
		file_holder_returns(&state->hold);
}

static __always_inline void files_waking(struct files_thread *state, void *context)
{
	if (timed_wait_waking(&state->page_wait))
		blame_page_waker(&state->page_wait, context);
	else if (timed_wait_waking(&state->wait) && state->cause.request)
		blame_file_waker(state);
}

__noinline int describe_found_call(struct files_thread *state, __u64 task, const struct system_call *call)
{
	struct file *file;
	__u64 inode;

	if (!state || !call)
		return 0;
	file = file_of((struct task_struct *)task, (__u32)call->arguments[0]);
	inode = (__u64)BPF_CORE_READ(file, f_inode);
	state->refusal.request =
		request_of_sleeper(task, inode, call->number == SYSCALL_FLOCK ? FL_FLOCK : FL_POSIX);
	read_file_range(&state->refusal.range, inode, state->refusal.request);
	return describe_blocked_call(state, task, call);
}

static __always_inline void files_found(struct files_thread *state, struct task_struct *task, bool is_ours,
					__u64 now)
{
	struct registers registers;
	struct system_call call;
	__u64 stack;

	if (task->pid == task->tgid && threads_beside(number_of(task)))
		find_database_writers(state->thread.space, number_of(task));
	if (!is_ours)
		return;
	read_registers(&registers, user_registers(task));
	stack = sleeper_stack_id(state->thread.space, &registers);
	if (state->wait.reported_until || has_woken(&state->thread, task))
		return;
	read_system_call(&call, user_registers(task));
	if (!blocks_on_file(&call))
		return begin_sleep_for_file(state, task, stack, flags_of_found_wait(), now);
	describe_found_call(state, number_of(task), &call);
	state->wait.key.stack = stack;
	begin_timed_wait(&state->wait, &state->thread, task, flags_of_found_wait(), now);
}

static __always_inline bool files_visited(struct files_thread *state, struct task_struct *task, __u64 now)
{
	/* A look cannot tell a wait for a page, so even a long one stands for those outside its window. */
	bool keeps_weight = is_off_cpu(&state->page_wait) &&
			    window_of_wait(&state->page_wait) != WINDOW_OPEN && control.walk != WALK_LAST;
	bool must_stay = keeps_weight || timed_wait_visited(&state->page_wait, &state->thread, task, now);

	if (!state->wait.reported_until)
		return must_stay;
	if (!state->wait.resumed_at && is_left_for_its_end(&state->thread))
		return true;
	if (!state->wait.resumed_at && control.walk == WALK_TO_LOOK)
		state->wait.share = SHARE_EXACT;
	if (state->awaits_retry && control.walk != WALK_LAST &&
	    elapsed(state->wait.started_at, now) < RETRY_AWAITED_NS)
		return true;
	charge_for_sleep(state, now);
	if (!state->wait.resumed_at)
		report_file_owner(state, now);
	return timed_wait_visited(&state->wait, &state->thread, task, now) || must_stay;
}

static __always_inline void files_ending(struct files_thread *state, struct task_struct *task, __u64 now)
{
	struct system_call call;

	read_system_call(&call, user_registers(task));
	if (blocks_on_file(&call) && state->refusal.request)
		state->wait.flags |= SAMPLE_ABANDONED;
	end_file_wait(state, task);
	end_timed_wait(&state->page_wait, &state->thread, task);
	state->refusal.file = state->refusal.request = 0;
}

static __always_inline void files_describe_wait(const struct files_thread *state, struct lock_wait *described)
{
	if (is_off_cpu(&state->wait) && is_woken_by_release(state->cause.request))
		describe_timed_wait(&state->wait, described);
	describe_timed_wait(&state->page_wait, described);
}

HOOKS(files) = {
	.claims = files_claims,
	.found = files_found,
	.switching = files_switching,
	.switched_out = files_switched_out,
	.awaits_lock = files_awaits_lock,
	.switched_in = files_switched_in,
	.describe_wait = files_describe_wait,
	.waking = files_waking,
	.visited = files_visited,
	.ending = files_ending,
};

/* Both tracepoints have the inode, the request and the result. */
static __always_inline int on_lock_call(__u64 *arguments)
{
	struct files_thread *state = files_thread_of(bpf_get_current_task_btf());
	void *request = (void *)arguments[1];
	__u64 run;

	if (!state || !request)
		return 0;
	run = run_begins();
	state->asked = FILE_RANGE_OF(READ_DIRECTLY, arguments[0], request);
	state->asked_in = (__u64)request;
	note_lock_call(state, arguments[2]);
	return run_ends(run, TRAP_TRACEPOINT);
}

SEC("?tp_btf/flock_lock_inode")
int on_flock(__u64 *arguments)
{
	return on_lock_call(arguments);
}

SEC("?tp_btf/posix_lock_inode")
int on_posix_lock(__u64 *arguments)
{
	return on_lock_call(arguments);
}
