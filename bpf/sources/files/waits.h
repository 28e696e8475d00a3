/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A wait for a file lock is a sleep in a call that blocks, or the sleeps on a timer between tries. Either
 * can be several sleeps, since a woken waiter may find the lock taken again.
 */
#pragma once

#include "blame.h"
#include "sqlite.h"

#define F_SETLKW 7
#define F_OFD_SETLKW 38
#define FLOCK_SHARED 1

/* CPU time. With more than the first, two sleeps are two waits; with more than the second, a try is
 * forgotten. */
#define LONGEST_RETRY_NS 500000
#define TRY_REMEMBERED_NS 10000000

static __always_inline bool blocks_on_file(const struct system_call *call)
{
	__u32 command = call->arguments[1];

	return call->number == SYSCALL_FLOCK ||
	       (call->number == SYSCALL_FCNTL && (command == F_SETLKW || command == F_OFD_SETLKW));
}

static __always_inline bool follows_failed_try(const struct files_thread *state, struct task_struct *task)
{
	return state->refusal.file && task->se.sum_exec_runtime - state->refusal.cpu_ns < TRY_REMEMBERED_NS;
}

static __always_inline void end_file_wait(struct files_thread *state, struct task_struct *task)
{
	state->may_go_on = state->awaits_retry = false;
	if (!state->wait.reported_until)
		return;
	notice_unseen_return(&state->wait, task);
	charge_for_sleep(state, 0);
	end_timed_wait(&state->wait, &state->thread, task);
}

static __always_inline bool may_join_sleep(const struct files_thread *state, struct task_struct *task)
{
	return state->may_go_on &&
	       task->se.sum_exec_runtime - state->wait.cpu_ns_at_departure < LONGEST_RETRY_NS;
}

/* Describes the wait of a task that is blocked in a call, but for its stack. */
__noinline int describe_blocked_call(struct files_thread *state, __u64 task, const struct system_call *call)
{
	__u64 file, inode;

	if (!state || !call)
		return 0;
	file = (__u64)file_of((struct task_struct *)task, (__u32)call->arguments[0]);
	inode = (__u64)BPF_CORE_READ((struct file *)file, f_inode);
	state->cause = (struct refusal){};
	/* Where a server grants the locks, as for NFS, no tracepoint has told the request. */
	if (state->refusal.request && state->refusal.range.inode == inode) {
		state->cause.range = state->refusal.range;
		state->cause.request = state->refusal.request;
	} else if (call->number == SYSCALL_FLOCK) {
		state->cause.range.access = call->arguments[1] & FLOCK_SHARED ? ACCESS_READ : ACCESS_WRITE;
	}
	state->wait.key = (struct row_key){
		.space = state->thread.space,
		.metric = METRIC_FILE_WAIT,
		.access = state->cause.range.access,
	};
	state->wait.key.lock = state->wait.key.detail = announce_file(file, task, false);
	state->wait.ledger_tag = state->cause.request ? file_ledger_tag(&state->cause.range) : 0;
	state->charged_until = 0;
	return 0;
}

static __always_inline void note_blocked_call(struct files_thread *state, struct task_struct *task,
					      const struct system_call *call, __u64 now)
{
	if (state->cause.request && state->cause.request == state->refusal.request &&
	    may_join_sleep(state, task) && retry_timed_wait(&state->wait, &state->thread, task, now)) {
		state->may_go_on = false;
		return;
	}
	end_file_wait(state, task);
	describe_blocked_call(state, number_of(task), call);
	state->wait.key.stack = user_stack_id_within(state->thread.space, BACKLOG_FOR_WAIT_STACKS);
	begin_timed_wait(&state->wait, &state->thread, task, 0, now);
}

/* A sleep follows the failed try, if there is one, or else a conflict inside the process. */
static __always_inline void take_cause_of_sleep(struct files_thread *state, struct task_struct *task,
						__u64 now)
{
	if (follows_failed_try(state, task)) {
		state->cause = state->refusal;
	} else {
		state->cause = (struct refusal){};
		describe_file_owner(&state->cause.owner, leader_of(task));
	}
	state->refusal.file = 0;
	state->charged_until = state->charged_until ?: now;
	state->sleep_sp = user_registers(task)->sp;
	state->may_go_on = true;
}

static __always_inline void begin_sleep_for_file(struct files_thread *state, struct task_struct *task,
						 __u64 stack, __u32 flags, __u64 now)
{
	__u64 file;

	state->charged_until = 0;
	take_cause_of_sleep(state, task, now);
	file = state->cause.file ?: database_in_use(state->thread.space);
	state->wait.key = (struct row_key){
		.space = state->thread.space,
		.lock = mix(file, stack),
		.stack = stack,
		.detail = file == SEVERAL_DATABASES ? 0 : file,
		.metric = METRIC_FILE_SLEEP,
		.access = state->cause.range.access,
	};
	state->wait.ledger_tag = 0;
	state->awaits_retry = state->cause.file && (!is_of_sqlite(&state->cause.range) ||
						    is_needed_by_sqlite(&state->cause.range));
	begin_timed_wait(&state->wait, &state->thread, task, flags, now);
}

/*
 * The first stacks at a place have ids of their own. Then the stack pointer must do, but only SQLite is known
 * to have no other sleep at the same depth.
 */
static __always_inline bool sleeps_at_same_place(const struct files_thread *state, __u64 stack, __u64 sp)
{
	__u64 before = state->wait.key.stack;

	if (stack && before && !((stack | before) & STACK_USED_ONCE))
		return stack == before;
	return sp == state->sleep_sp && (!state->cause.file || is_of_sqlite(&state->cause.range));
}

static __always_inline void note_sleep_for_file(struct files_thread *state, struct task_struct *task,
						__u64 now)
{
	__u64 stack = user_stack_id_within(state->thread.space, BACKLOG_FOR_WAIT_STACKS);

	if (state->charged_until && may_join_sleep(state, task) &&
	    sleeps_at_same_place(state, stack, user_registers(task)->sp)) {
		charge_for_sleep(state, now);
		if (retry_timed_wait(&state->wait, &state->thread, task, now)) {
			state->awaits_retry = false;
			take_cause_of_sleep(state, task, now);
			return;
		}
	}
	end_file_wait(state, task);
	begin_sleep_for_file(state, task, stack, 0, now);
}

/* The thread sleeps for something else. On the way to its next try, that may be a mutex or the disk. */
static __always_inline void note_sleep_beside_file(struct files_thread *state, struct task_struct *task,
						   const struct system_call *call, __u32 task_state)
{
	bool has_moved_on = task_state & TASK_INTERRUPTIBLE && call->number != SYSCALL_FUTEX;

	state->may_go_on = false;
	if (has_moved_on)
		state->refusal.file = 0;
	if (has_moved_on || !state->awaits_retry)
		end_file_wait(state, task);
}

/* What a call on the way out of a wait shows of it. */
static __always_inline void judge_wait_by(struct files_thread *state, struct task_struct *task,
					  const struct file_range *asked, bool is_refused)
{
	bool is_retry = covers_start_of(asked, &state->cause.range);

	if (is_retry && state->awaits_retry &&
	    task->se.sum_exec_runtime - state->wait.cpu_ns_at_departure < TRY_REMEMBERED_NS) {
		state->wait.key.lock = state->wait.key.detail;
		state->wait.key.metric = METRIC_FILE_WAIT;
		state->awaits_retry = false;
	}
	if (!is_refused && (is_retry || (!state->cause.range.inode && asked->access == ACCESS_WRITE)))
		state->may_go_on = false;
}

#define FILE_LOCK_DEFERRED 1
#define FILE_LOCK_TAKEN -11

static __always_inline __u64 asked_file(const struct files_thread *state)
{
	__u64 request = state->asked_in;

	return (__u64)LOCK_FIELD(request, file);
}

/* The current thread has asked for a lock, or let one go. */
__noinline int note_lock_call(struct files_thread *state, int result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct file_range *asked;

	if (!state)
		return 0;
	asked = &state->asked;
	if (!result && concerns_database_writer(asked) && threads_beside(number_of(task)))
		note_database_lock(state->thread.space, asked, asked_file(state), number_of(task));
	if (!result && covers_start_of(asked, &state->hold.range))
		state->hold.range.inode = 0;
	if (!asked->access)
		return 0;
	judge_wait_by(state, task, asked, result == FILE_LOCK_DEFERRED || result == FILE_LOCK_TAKEN);
	state->refusal.range = *asked;
	state->refusal.request = result == FILE_LOCK_DEFERRED ? state->asked_in : 0;
	state->refusal.file = 0;
	if (result == FILE_LOCK_TAKEN) {
		state->refusal.file =
			announce_file(asked_file(state), number_of(task), is_of_wal_index(asked));
		state->refusal.cpu_ns = task->se.sum_exec_runtime;
		describe_file_owner(&state->refusal.owner, taker_in_way_of(asked));
	} else if (!result && asked->access == ACCESS_WRITE && !is_of_sqlite(asked)) {
		begin_file_hold(state, asked);
	}
	return 0;
}
