/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Charges the waiting for a lock to the backend that releases it, and to the statements on both sides. */
#pragma once

#include "sampling.h"
#include "state.h"
#include "statements.h"

#define FUTEX_WAKE_ONE 1

/* The current task is a backend. */
__noinline int note_statement(const struct postgres_thread *state)
{
	if (state)
		read_statement(NULL, &state->server, state->thread.tid);
	return 0;
}

__noinline int send_statements(__u64 pid, bool is_whole, __u32 type, __u64 lock, __u64 ns)
{
	struct statements_event *event = reserve_statements(pid, is_whole, type, lock, ns);

	if (event)
		submit_statements(event);
	return 0;
}

/* The backend is back on a CPU. */
__noinline int charge_statement(struct postgres_thread *state)
{
	__u64 now = bpf_ktime_get_ns(), since, ns;
	__u32 weight;

	if (!state)
		return 0;
	since = __sync_lock_test_and_set(&state->statement_charged_until, 0);
	ns = since ? elapsed(since, now) : 0;
	weight = weight_of(share_of(stream_of(~state->wait.key.lock, STREAM_WAITS), ns, now) |
			   window_of_wait(&state->wait));
	if (ns && weight)
		send_statements(state->thread.tid, false, EVENT_WAITING_STATEMENT, state->wait.key.lock,
				ns * weight);
	return 0;
}

__noinline int charge_statement_so_far(struct postgres_thread *state, __u64 now)
{
	struct statements_event *event;
	__u64 since;

	if (!state)
		return 0;
	since = OBSERVE(state->statement_charged_until);
	event = reserve_statements(state->thread.tid, false, EVENT_WAITING_STATEMENT, state->wait.key.lock,
				   elapsed(since, now));
	if (!event)
		return 0;
	/* After the copy: if the claim holds, the backend has not run, and so its text is whole. */
	if (since < now && claim(&state->statement_charged_until, since, now))
		submit_statements(event);
	else
		bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
	return 0;
}

/* Whether the current task wakes the sleeper to hand it a lock. A timeout or a cancellation does not. */
__noinline int is_grant(const struct postgres_thread *sleeper)
{
	struct task_struct *task = bpf_get_current_task_btf();
	enum event_class class;
	struct system_call call;

	if (!sleeper || BPF_CORE_READ(task, mm, start_stack) != sleeper->start_stack ||
	    (settings.guards_user_reads && !is_on_thread_stack()))
		return false;
	class = class_of_event(sleeper->awaited.event);
	read_system_call(&call, user_registers(task));
	if (class == CLASS_LWLOCK)
		return call.number == SYSCALL_FUTEX && (__u32)call.arguments[1] == FUTEX_WAKE_ONE;
	if (call.number != SYSCALL_KILL || (__u32)call.arguments[0] != sleeper->thread.own_tid)
		return false;
	/* Shared memory is at one address in all backends. */
	return class != CLASS_LOCK || !READ_BACKEND(__u64, NULL, sleeper->awaited.proc + PGPROC_WAIT_LOCK);
}

/* The current task is the holder, and may be outside the target. */
__noinline int record_release(__u64 lock, __u64 stack, __u64 ns, __u32 share)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct sample sample = {.ns = ns, .new_ns = ns};

	sample.key = (struct row_key){
		.lock = lock,
		.stack = stack,
		.aux = visible_id(leader_of(task)),
		.metric = METRIC_POSTGRES_RELEASE,
	};
	__builtin_memcpy(sample.thread, task->comm, sizeof(sample.thread));
	set_share(&sample, share);
	return record_sum(&sample);
}

/* The current task answers for all that has built up in the ledger at `place`, which is that of `event`. */
__noinline int charge_backend(struct postgres_thread *sleeper, __u32 place, __u32 event)
{
	struct postgres_thread *holder = postgres_thread_of(bpf_get_current_task_btf());
	struct ledger *ledger = ledger_at(place);
	__u64 lock, ns;
	__u32 share;

	if (!sleeper || !ledger)
		return 0;
	lock = with_event(sleeper->wait.key.lock, event);
	ns = ledger_take(&ledger->word, sleeper->wait.woken_at);
	if (!ns)
		return 0;
	share = share_of(stream_of(lock, STREAM_RELEASES), ns, sleeper->wait.woken_at) |
		window_of_blame(window_of_wait(&sleeper->wait), place, ns,
				sleeper->wait.woken_at - sleeper->wait.started_at);
	correct_total(METRIC_POSTGRES_SAMPLED_RELEASES, lock, ns, share);
	if (!weight_of(share))
		return 0;
	sleeper->wait.holder_stack = holder ? stack_of_backend(holder) : 0;
	record_release(lock, sleeper->wait.holder_stack, ns, share);
	if (!reads_statements || !holder)
		return 0;
	note_statement(holder);
	/* No LWLock is held from one statement to the next. */
	return send_statements(holder->thread.tid, class_of_event(event) != CLASS_LWLOCK,
			       EVENT_BLOCKING_STATEMENTS, lock, ns * weight_of(share));
}

static __always_inline void blame_backend(struct postgres_thread *sleeper)
{
	if (!sleeper->wait.ledger || !is_grant(sleeper))
		return;
	/* Its next sleep is another wait. */
	sleeper->awaited.started_at = 0;
	charge_backend(sleeper, sleeper->wait.ledger, sleeper->awaited.event);
	/* The sleeper holds the row's tuple lock, but those behind it have been waiting for this release too.
	 */
	if (sleeper->awaited.row_ledger_tag)
		charge_backend(sleeper, find_ledger(sleeper->awaited.row_ledger_tag),
			       CLASS_LOCK << 24 | LOCK_TUPLE);
}

/* At the end of the trace. User space looks up the holder in the server's table of locks. */
__noinline int record_unreleased(const struct postgres_thread *state, __u64 now)
{
	struct sample sample = {.weight = 1, .key.metric = METRIC_POSTGRES_UNRELEASED};
	struct ledger *ledger;

	if (!state || class_of_event(state->awaited.event) != CLASS_LOCK ||
	    elapsed(state->wait.started_at, now) < LASTING_WAIT_NS)
		return 0;
	ledger = ledger_at(state->wait.ledger);
	sample.ns = sample.new_ns = ledger ? ledger_take(&ledger->word, now) : 0;
	sample.key.space = state->thread.space;
	sample.key.lock = state->wait.key.lock;
	return sample.ns ? record_sum(&sample) : 0;
}
