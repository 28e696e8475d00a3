/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* A futex wait, from its first sleep through any retries to its row. */
#pragma once

#include "blame.h"

/*
 * A woken waiter that finds the lock taken again is back asleep within a few microseconds, with the same
 * registers. So a wait is recorded only at the thread's next switch, when it is known to be over.
 */
#define RETRY_WINDOW_NS 50000

static __always_inline __u32 futex_stream(const struct futex_thread *state, __u64 address)
{
	return stream_of(address ^ state->thread.space, STREAM_WAITS);
}

static __always_inline void begin_futex_wait(struct futex_thread *state, const struct futex_call *call,
					     __u64 stack, __u32 flags, __u64 now)
{
	state->wait = (struct futex_wait){
		.started_at = now,
		.address = call->address,
		.stack = stack,
		.op = call->op,
		.value = reduced_futex_value(call->value),
		.flags = flags,
		.has_deadline = call->has_deadline,
		.share = flags ? SHARE_EXACT
			       : draw_share(futex_stream(state, call->address), now) | state->thread.window,
	};
	join_futex_ledger(state, now, 0);
	/* Last, because it shows the wait to the task walk. */
	PUBLISH(state->wait.reported_until, now);
}

/* Records a wait that has ended, or else the part of it up to `now`. */
__noinline int report_futex_wait(struct futex_thread *state, struct sample *sample, __u64 now, __u32 share)
{
	__u64 since, resumed_at, until;
	struct futex_wait *wait;
	__u8 end;

	if (!state || !sample)
		return 0;
	wait = &state->wait;
	since = OBSERVE(wait->reported_until);
	resumed_at = wait->resumed_at;
	until = resumed_at ?: now;
	sample->key = (struct row_key){
		.space = state->thread.space,
		.lock = wait->address,
		.stack = wait->stack,
		.detail = wait->value,
		.aux = wait->op,
		.metric = METRIC_FUTEX_WAIT,
	};
	sample->flags = SAMPLE_IS_WAIT | wait->flags;
	set_share(sample, share);
	sample->started_at = wait->started_at;
	sample->ns = elapsed(wait->started_at, until);
	sample->new_ns = elapsed(since, until);
	sample->holder_stack = wait->culprit.stack;
	sample->guesses = resumed_at ? wait->guesses : 0;
	sample->part_ns = resumed_at ? wait->runnable_ns : 0;
	end = wait->has_deadline && wait->woken_at && !wait->woken_by_release ? WAIT_TIMED_OUT : WAIT_IN_TIME;
	if (!(wait->op & FUTEX_PRIVATE_FLAG))
		end = WAIT_END_UNKNOWN;
	/* After the copy: if the claim holds, the thread has not begun another wait in the meantime. */
	if (!claim(&wait->reported_until, since, resumed_at ? 0 : now))
		return 0;
	if (!resumed_at)
		sample->flags |= SAMPLE_OPEN;
	if (sample->flags & (SAMPLE_OPEN | SAMPLE_ABANDONED))
		return send_sample(sample);
	record_timing(sample);
	sample->key = (struct row_key){
		.space = state->thread.space,
		.lock = sample->key.lock,
		.detail = end,
		.aux = state->thread.tid,
		.metric = METRIC_FUTEX_THREAD,
	};
	return record_sum(sample);
}

__noinline int finish_wait(struct futex_thread *state, __u64 now)
{
	__u32 share = SHARE_EXACT;
	struct futex_wait *wait;
	struct sample sample;
	__u64 started_at;

	if (!state)
		return 0;
	wait = &state->wait;
	started_at = wait->started_at;
	/* A wait of which the task walk has had a part stands for itself. */
	if (wait->reported_until == started_at && wait->share != SHARE_EXACT)
		share = settle_share(futex_stream(state, wait->address), wait->share,
				     elapsed(started_at, wait->resumed_at));
	if (!weight_of(share) && claim(&wait->reported_until, started_at, 0))
		return 0;
	sample = (struct sample){};
	set_thread(&sample, &state->thread, bpf_get_current_task_btf());
	if (weight_of(share))
		report_futex_wait(state, &sample, now, share);
	/* The task walk may have claimed a part just then; the rest is still ours. */
	if (wait->reported_until)
		report_futex_wait(state, &sample, now, SHARE_EXACT);
	return 0;
}

/* A stack that only user space could unwind has an id of its own each time. */
static __always_inline bool are_comparable(__u64 stack, __u64 other)
{
	return stack && other && !((stack | other) & STACK_USED_ONCE);
}

static __always_inline void retry_wait(struct futex_thread *state, const struct futex_call *call,
				       bool is_guess, __u64 now)
{
	struct futex_wait *wait = &state->wait;

	wait->address = call->address;
	wait->value = reduced_futex_value(call->value);
	wait->guesses += is_guess;
	join_futex_ledger(state, now, wait->handover_ns + (now - wait->resumed_at));
	wait->woken_at = wait->resumed_at = 0;
}

/* A writer of a glibc rwlock waits for other writers on one word, then for readers on the one before. */
static __always_inline bool is_second_phase(const struct futex_wait *wait, const struct futex_call *call)
{
	return wait->op == call->op && wait->value == 3 && call->value == 2 &&
	       call->address == wait->address - 4;
}

/*
 * Decides whether a sleep retries the last wait or begins another. The scheduler does not see a release
 * that wakes nobody, so a thread that took the lock, let it go and is back at once can look like a retry.
 */
static __always_inline void retry_or_begin(struct futex_thread *state, const struct futex_call *call,
					   bool same_registers, bool same_frames, __u64 now)
{
	struct futex_wait *wait = &state->wait;
	bool is_soon = wait->reported_until && wait->registers_digest &&
		       now - wait->resumed_at < RETRY_WINDOW_NS &&
		       have_like_weights(window_of_futex_wait(wait), state->thread.window);
	bool is_alike = is_soon && same_registers, has_lost = is_alike && lost_the_race(wait), is_compared,
	     is_guess;
	__u64 stack = 0;

	if (is_soon && is_second_phase(wait, call))
		return retry_wait(state, call, true, now);
	if (!has_lost || !same_frames)
		stack = user_stack_id_within(state->thread.space, BACKLOG_FOR_WAIT_STACKS);
	is_compared = are_comparable(stack, wait->stack);
	is_alike = is_alike && (!is_compared || stack == wait->stack);
	/* A signal or a timeout frees no lock, so then the frames are enough to tell. */
	is_guess = is_alike && !has_lost && (wait->woken_by_release || !wait->woken_at);
	/* A guess joins only sleeps that are known to have one caller. */
	if (is_alike && (has_lost || (same_frames && (is_compared || !is_guess))))
		return retry_wait(state, call, is_guess, now);
	if (wait->reported_until)
		finish_wait(state, now);
	begin_futex_wait(state, call, stack, 0, now);
	wait->guesses = is_guess;
}

/* Enough for the frames of a C library and of its caller. */
#define DIGESTED_BYTES 512

/* The innermost frames often hold a counter or a time, which a retry leaves alone. */
__noinline __u64 digest_frames(__u64 sp)
{
	__u64 words[16], digest = 0, size = stack_end(bpf_get_current_task_btf(), sp) - sp;

	for (__u64 offset = 0; offset < DIGESTED_BYTES; offset += sizeof(words)) {
		/* Or clang makes one inequality of the two limits, which Linux 6.1 cannot bound. */
		barrier_var(size);
		if (offset >= size)
			break;
		bpf_probe_read_user(words, sizeof(words), (void *)(sp + offset));
		for (int i = 0; i < 16; i++)
			digest = digest * 0x9e3779b97f4a7c15 + words[i];
	}
	return digest;
}

/* Global, so that the verifier does not multiply its paths by those of the caller. */
__noinline int note_sleep(struct futex_thread *state, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *regs = user_registers(task);
	__u64 registers, frames = digest_frames(regs->sp);
	struct futex_call call;

	if (!state || !read_futex_call(&call, task))
		return 0;
	/* Before the wait shows, for the task walk to tell a thread that is back unseen. */
	state->cpu_ns_at_departure = task->se.sum_exec_runtime | 1;
	state->call_started_at = 0;
	find_only_word(&call);
	registers = mix(mix(digest_callee_saved(regs), regs->sp), call.address);
	retry_or_begin(state, &call, registers == state->wait.registers_digest,
		       frames == state->wait.frames_digest, now);
	state->wait.registers_digest = registers;
	state->wait.frames_digest = frames;
	return 0;
}
