/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Charges the waiting for a file to whoever wakes a waiter, or else to the process that the lock names. */
#pragma once

#include "holds.h"

__noinline int record_file_owner(const struct timed_wait *wait, const struct file_owner *owner, __u64 ns)
{
	struct sample sample = {.ns = ns, .new_ns = ns};

	if (!wait || !owner || !owner->threads || !ns)
		return 0;
	set_share(&sample, SHARE_EXACT | window_of_wait(wait));
	sample.key.space = wait->key.space;
	sample.key.lock = wait->key.lock;
	sample.key.aux = owner->pid;
	sample.key.metric = METRIC_FILE_OWNER;
	__builtin_memcpy(sample.thread, owner->name, sizeof(sample.thread));
	return record_sum(&sample);
}

/* A wait on a timer is the fault of the process that was in the way of the last try. */
static __always_inline void charge_for_sleep(struct files_thread *state, __u64 now)
{
	__u64 since = state->charged_until, until = state->wait.resumed_at ?: now;

	if (since && since < until && claim(&state->charged_until, since, until))
		record_file_owner(&state->wait, &state->cause.owner, until - since);
}

/*
 * Finds who is in the way of a blocked call, and charges it. A traced holder is better left to its release,
 * which has a stack, unless that will wake no traced thread.
 */
__noinline int charge_file_owner(struct files_thread *state, struct file_owner *owner, __u64 now)
{
	struct ledger *ledger;
	__u64 taker;

	if (!state || !owner)
		return 0;
	taker = taker_in_way_of(&state->cause.range);
	describe_file_owner(owner, taker);
	ledger = ledger_at(state->wait.ledger);
	if (!ledger || !owner->threads)
		return 0;
	if (control.walk == WALK_LAST || !has_waiters(ledger) ||
	    !BPF_CORE_READ((struct task_struct *)taker, bpf_storage))
		record_file_owner(&state->wait, owner, ledger_take(&ledger->word, now));
	return 0;
}

/* And not by a signal, or by a waiter ahead that gives up. */
__noinline int is_woken_by_release(__u64 request)
{
	return request && is_unblocked(request) && was_behind_held_lock(request);
}

/* The current thread is the waker. */
__noinline int blame_file_waker(struct files_thread *sleeper)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct files_thread *waker = files_thread_of(task);

	if (!sleeper)
		return 0;
	sleeper->may_go_on = is_unblocked(sleeper->cause.request);
	/* A signal ends the wait, as for a timeout. */
	if (!sleeper->may_go_on)
		return charge_file_owner(sleeper, &sleeper->cause.owner, sleeper->wait.woken_at);
	if (!was_behind_held_lock(sleeper->cause.request))
		return 0;
	/* A process that ends lets go of its files after its memory, and so has no stack. */
	blame_timed_waker(&sleeper->wait, waker && task->mm ? waker->thread.space : 0, 0);
	if (waker && waker->hold.range.inode == sleeper->cause.range.inode)
		end_file_hold(waker, &sleeper->wait);
	return 0;
}

/* For a wait that a drain finds open. */
__noinline int report_file_owner(struct files_thread *state, __u64 now)
{
	struct file_owner_event event = {.type = EVENT_FILE_OWNER};

	if (!state)
		return 0;
	event.waiter_tid = state->thread.tid;
	event.owner = state->cause.owner;
	if (state->cause.request && !state->wait.woken_at)
		charge_file_owner(state, &event.owner, now);
	bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP);
	return 0;
}
