/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Charges the waiting for a runtime's lock to the stack, in its own language, that releases the lock. */
#pragma once

#include "go.h"
#include "java.h"
#include "python.h"
#include "state.h"

/* When the lock was last released, in its ledger's history. */
#define LAST_RELEASE 0

/* After timed_wait_waking: the waiting since the last release. */
static __always_inline __u64 take_blame(const struct timed_wait *wait)
{
	struct ledger *ledger = ledger_at(wait->ledger);

	if (!ledger)
		return 0;
	ledger->history[LAST_RELEASE] = wait->woken_at;
	return ledger_take(&ledger->word, wait->woken_at);
}

static __always_inline __u64 current_stack_id(enum runtime_wait sort, __u64 space, __u64 record,
					      __u64 lock_class, bool is_spare)
{
	if (sort == IN_GO_RUNTIME_LOCK)
		return current_go_stack_id(space, record, lock_class, is_spare);
	if (sort == IN_JAVA_MONITOR || sort == IN_JAVA_WAIT || sort == IN_JAVA_PARK)
		return current_java_stack_id(space, record, lock_class, is_spare);
	return sort == IN_GO_SCHEDULER ? 0 : current_python_stack_id(space, record, lock_class, is_spare);
}

/*
 * A waiter for the GIL wakes on a timer to ask for it, and often has it before it can sleep again. No wake-up
 * shows that release, so the waiter charges the holder that it last saw, which has stopped where it let go.
 */
static __always_inline void blame_last_gil_holder(struct runtimes_thread *state)
{
	struct timed_wait *wait = &state->wait;
	__u64 holder = state->awaited.holder, now, all_ns, ns;
	struct ledger *ledger;
	__u32 share;

	state->awaited.holder = 0;
	ledger = holder && !state->was_woken_by_release ? ledger_at(wait->ledger) : NULL;
	if (!ledger || !wait->woken_at)
		return;
	now = bpf_ktime_get_ns();
	all_ns = ledger_take(&ledger->word, now);
	ns = least(elapsed(wait->started_at, wait->woken_at),
		   elapsed(ledger->history[LAST_RELEASE], wait->woken_at));
	ns = least(ns, all_ns);
	ledger_join(&ledger->word, 0, now, all_ns - ns);
	share = share_of_blame(wait, ns);
	if (!weight_of(share))
		return;
	wait->holder_stack = current_python_stack_id(state->thread.space, holder, 0, false);
	record_waker(wait, 0, ns, share);
}

static __always_inline __u64 find_record(struct identity *identity, const struct thread *thread,
					 const struct runtime *runtime, struct task_struct *task)
{
	if (runtime->language == LANGUAGE_JAVA)
		return find_java_thread(identity, thread, runtime, task);
	return runtime->language == LANGUAGE_PYTHON ? find_python_thread(identity, thread, runtime, task) : 0;
}

/* Global, so that its frame and that of a stack's walk are never on the stack together. */
__noinline __u64 find_current_record(struct runtimes_thread *state)
{
	const struct runtime *runtime = state ? runtime_of(state->thread.space) : NULL;

	return runtime ? find_record(&state->identity, &state->thread, runtime, NULL) : 0;
}

/* The current thread, if it is waking the sleeper's word. A timeout wakes from whichever happens to run. */
static __always_inline struct runtimes_thread *releaser_of(const struct runtimes_thread *sleeper)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct runtimes_thread *waker = runtimes_thread_of(task);
	struct system_call call;

	read_system_call(&call, user_registers(task));
	if (!waker || waker->thread.space != sleeper->thread.space || call.number != SYSCALL_FUTEX ||
	    (call.arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAKE || call.arguments[0] != sleeper->awaited.word)
		return NULL;
	if (sleeper->awaited.sort == IN_PYTHON_GIL && !is_release_of_gil(&sleeper->awaited))
		return NULL;
	if (settings.guards_user_reads && !is_on_thread_stack())
		return NULL;
	notice_unseen_return(&waker->wait, task);
	return waker;
}

__noinline int is_runtimes_release(const struct runtimes_thread *sleeper)
{
	return sleeper && releaser_of(sleeper);
}

__noinline int blame_runtime_waker(struct runtimes_thread *sleeper)
{
	struct runtimes_thread *waker = sleeper ? releaser_of(sleeper) : NULL;
	__u64 ns, record;
	__u32 share, sort, tid = 0;

	if (!waker)
		return 0;
	sleeper->was_woken_by_release = true;
	if (waker->awaited.lock == sleeper->awaited.lock) {
		blame_last_gil_holder(waker);
		/* It got the lock, so its next sleep is a new wait, however soon that comes. */
		waker->awaited.place = 0;
	}
	ns = take_blame(&sleeper->wait);
	share = share_of_blame(&sleeper->wait, ns);
	if (!weight_of(share))
		return 0;
	record = find_current_record(waker);
	sort = sleeper->awaited.sort;
	/* Who wakes whom tells a lock from a queue, where the runtime does not. */
	if (sort == IN_JAVA_WAIT || sort == IN_JAVA_PARK || sort == IN_PYTHON_LOCK)
		tid = waker->thread.tid;
	sleeper->wait.holder_stack = current_stack_id(sort, waker->thread.space, record, 0, false);
	return record_waker(&sleeper->wait, tid, ns, share);
}
