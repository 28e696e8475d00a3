/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Books the waiting for a futex in its lock's ledger, and charges it to the thread that wakes a waiter. */
#pragma once

#include "calls.h"
#include "shared/sampler.h"
#include "shared/tables.h"
#include "shared/user_stacks.h"
#include "state.h"

/* A rwlock has several words, and some libraries give each thread its own; their waiters share a ledger. */
DEFINE_MAP(ledger_choices, BPF_MAP_TYPE_LRU_HASH, struct wait_site, struct ledger_choice, 4096);

static __always_inline void join_futex_ledger(struct futex_thread *state, __u64 now, __u64 owed_ns)
{
	struct futex_wait *wait = &state->wait;
	struct wait_site site = {wait->stack, wait->value};
	struct ledger_choice *choice =
		futex_control.chooses_ledgers ? bpf_map_lookup_elem(&ledger_choices, &site) : NULL;
	__u64 lock = choice ? choice->lock ?: wait->address - choice->offset : wait->address;
	struct futex_history *past;
	struct ledger *ledger;

	wait->slept_at = now;
	wait->is_granted = choice && choice->is_granted;
	/* Processes that share a futex through fork see it at one address, and so share its ledger. */
	wait->ledger =
		open_ledger(ledger_tag(wait->op & FUTEX_PRIVATE_FLAG ? state->thread.space : 0, lock), now);
	ledger = ledger_at(wait->ledger);
	if (!ledger)
		return;
	past = futex_history_of(ledger);
	if (ledger_join(&ledger->word, 1, now, owed_ns))
		past->stretch_began_at = now;
	if (!__sync_fetch_and_add(&past->sleepers, 1))
		past->queued_since = now;
}

/* Had the thread got a mutex since it woke, its release would have woken one of those who slept on. */
static __always_inline bool lost_the_race(const struct futex_wait *wait)
{
	struct ledger *ledger = ledger_at(wait->ledger);
	bool is_mutex = wait->value == 2 || wait->value == 0x80000010 || wait->value == 0x80000004;

	return is_mutex && wait->woken_by_release && ledger && futex_history_of(ledger)->sleepers > 0 &&
	       futex_history_of(ledger)->queued_since < wait->resumed_at;
}

static __always_inline void leave_queue(const struct futex_thread *state)
{
	struct ledger *ledger = ledger_at(state->wait.ledger);

	if (ledger)
		__sync_fetch_and_add(&futex_history_of(ledger)->sleepers, -1);
}

/* At a release by `stack`: updates who has kept a waiter, who began at `started_at`, waiting longest. */
static __always_inline void find_culprit(struct futex_history *past, struct culprit *culprit,
					 __u64 started_at, __u64 stack, __u64 now)
{
	struct culprit latest = {stack, elapsed(past->stretch_began_at, now)};
	__u64 overlap = least(past->longest.ns, elapsed(started_at, past->longest_ended_at));

	past->stretch_began_at = now;
	if (latest.ns >= overlap) {
		past->longest = latest;
		past->longest_ended_at = now;
		overlap = least(latest.ns, elapsed(started_at, now));
	}
	if (overlap >= culprit->ns)
		*culprit = (struct culprit){past->longest.stack, overlap};
}

/* As the C libraries and Rust make it. Telling its wakers apart would only fill rows. */
static __always_inline bool is_mutex_wait(const struct futex_wait *wait)
{
	return wait->value == 2;
}

/*
 * A waker that has run for only a small part of the waiting since it came out of epoll, or since its own
 * wait timed out, held nothing meanwhile: it brings work. Those that it wakes may pass that on in turn.
 */
static __always_inline bool passes_on_event(const struct futex_thread *waker, struct task_struct *task,
					    __u64 waited_ns)
{
	__u64 since = waker->cpu_ns_at_event;

	/* Outside a window, its last sleep is taken to be like the last that was seen. */
	if (since && waker->thread.window == WINDOW_CLOSED)
		since = task->se.prev_sum_exec_runtime;
	return since && 2 * elapsed(since, task->se.sum_exec_runtime) < waited_ns;
}

__noinline __u64 charge_waker(const struct futex_thread *sleeper, const struct thread *waker, __u64 ns,
			      __u32 share)
{
	struct sample sample = {.ns = ns, .new_ns = ns};
	__u64 stack;

	if (!sleeper || !waker)
		return 0;
	stack = user_stack_id(waker->space);
	sample.started_at = sleeper->wait.woken_at;
	sample.key = (struct row_key){
		.space = sleeper->thread.space,
		.lock = sleeper->wait.address,
		.stack = stack,
		.detail = is_mutex_wait(&sleeper->wait) ? 0 : waker->tid,
		.aux = sleeper->cpu_ns_at_event && !is_mutex_wait(&sleeper->wait),
		.metric = METRIC_FUTEX_BLAME,
	};
	set_share(&sample, share);
	record_sum(&sample);
	return stack;
}

/*
 * A waiter that times out again and again may get the lock between two sleeps, and no wake-up shows that
 * release. Its waiting is then still in the ledger when it releases the lock itself.
 */
static __always_inline void note_unreleased(struct futex_thread *state, __u64 now)
{
	struct futex_wait *wait = &state->wait;
	__u64 earlier_ns = state->unreleased_ledger == wait->ledger ? state->unreleased_ns : 0;

	if (!wait->woken_by_release) {
		state->unreleased_ns = earlier_ns + elapsed(wait->slept_at, now);
		state->unreleased_ledger = wait->ledger;
		wait->slept_at = now;
	} else if (earlier_ns) {
		state->unreleased_ns = 0;
	}
}

/* Of the current thread. A timeout or a signal wakes from whichever thread happens to be running. */
__noinline int is_waking_call(const struct futex_wait *wait)
{
	struct futex_call call;

	return wait && read_futex_call(&call, bpf_get_current_task_btf()) && !is_futex_wait(call.op) &&
	       (!(wait->op & FUTEX_PRIVATE_FLAG) || call.address == wait->address);
}

/* The waker has just released the lock, so it answers for all the waiting since the last release. */
static __always_inline void blame_waker(struct futex_thread *sleeper, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct futex_wait *wait = &sleeper->wait;
	struct futex_thread *waker = futex_thread_of(task);
	struct ledger *ledger;
	__u64 ns, stack = 0;
	__u32 share;

	if (!waker || !is_waking_call(wait))
		return;
	wait->woken_by_release = true;
	/* It got the lock, so its next sleep is a new wait, however soon that comes. */
	waker->wait.registers_digest = 0;
	if (waker->sent_under == wait->address)
		waker->sent_under = 0;
	ledger = ledger_at(wait->ledger);
	if (!ledger)
		return;
	ns = ledger_take(&ledger->word, now);
	if (!passes_on_event(waker, task, ns))
		sleeper->cpu_ns_at_event = 0;
	/* No program may have seen the waker come back from its own wait. */
	if (waker->wait.reported_until && !waker->wait.resumed_at)
		note_unreleased(waker, now);
	if (waker->unreleased_ledger == wait->ledger) {
		ns = elapsed(waker->unreleased_ns, ns);
		waker->unreleased_ns = 0;
	}
	share = share_of(stream_of(wait->ledger, STREAM_RELEASES), ns, now) |
		window_of_blame(window_of_futex_wait(wait), wait->ledger, ns, now - wait->started_at);
	if (weight_of(share))
		stack = charge_waker(sleeper, &waker->thread, ns, share);
	find_culprit(futex_history_of(ledger), &wait->culprit, wait->started_at, stack, now);
}
