/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A wait as the scheduler sees it: from the switch at which a thread sleeps, through any retries, to the
 * one at which it runs again. A source keeps one for each thread, and calls these from its hooks. The wait
 * is recorded only at the thread's next switch, when the source can tell whether it is over.
 */
#pragma once

#include "ledger.h"
#include "sampler.h"
#include "scope.h"
#include "source.h"
#include "tables.h"
#include "user_stacks.h"

/* A wait that ended this long ago can no longer turn out to be retried. */
#define SETTLED_NS 1000000

struct timed_wait {
	/*
	 * The time up to which reports have had this wait, or 0 for no wait. The thread and the task
	 * walk both claim time by swapping this field, so no stretch counts twice.
	 */
	__u64 reported_until;
	__u64 started_at;
	/* 0 while the thread is still asleep, or still without a CPU. */
	__u64 woken_at;
	__u64 resumed_at;
	__u64 runnable_ns;
	__u64 cpu_ns_at_departure;
	/* The source sets these two before the wait begins. With tag 0, nobody is blamed. */
	struct row_key key;
	__u64 ledger_tag;
	__u64 holder_stack;
	__u32 ledger;
	__u32 share;
	__u32 flags;
	/* The source may count here the retries of which it is not certain. */
	__u32 guesses;
};

static __always_inline bool is_off_cpu(const struct timed_wait *wait)
{
	return wait->reported_until && !wait->resumed_at;
}

static __always_inline __u32 timed_stream(const struct timed_wait *wait, enum stream sort)
{
	return stream_of(mix(wait->key.lock, wait->key.metric), sort);
}

/* A wait of which the task walk has had a part stands for itself. */
static __always_inline __u32 window_of_wait(const struct timed_wait *wait)
{
	return wait->reported_until == wait->started_at ? window_of_share(wait->share) : WINDOW_OPEN;
}

static __always_inline void fall_asleep(struct timed_wait *wait, struct task_struct *task, __u64 owed_ns,
					__u64 now)
{
	struct ledger *ledger;

	wait->cpu_ns_at_departure = task->se.sum_exec_runtime;
	wait->ledger = wait->ledger_tag ? open_ledger(wait->ledger_tag, now) : 0;
	ledger = ledger_at(wait->ledger);
	if (ledger && (__u16)ledger->word >= MOST_LEDGER_WAITERS) {
		count(COUNTER_LOST_BLAME, 1);
		wait->ledger = 0;
	} else if (ledger) {
		ledger_join(&ledger->word, 1, now, owed_ns);
	}
	wait->woken_at = wait->resumed_at = 0;
}

/* From `switched_out` after end_timed_wait, or from `found` with flags_of_found_wait(). */
static __always_inline void begin_timed_wait(struct timed_wait *wait, const struct thread *thread,
					     struct task_struct *task, __u32 flags, __u64 now)
{
	wait->started_at = now;
	wait->runnable_ns = wait->holder_stack = 0;
	wait->flags = flags;
	wait->guesses = 0;
	wait->share =
		flags ? SHARE_EXACT : draw_share(timed_stream(wait, STREAM_WAITS), now) | thread->window;
	fall_asleep(wait, task, 0, now);
	/* Last, because it shows the wait to the task walk. */
	PUBLISH(wait->reported_until, now);
}

static __always_inline void wake_up(struct timed_wait *wait, __u64 now)
{
	struct ledger *ledger = ledger_at(wait->ledger);

	wait->woken_at = now;
	if (ledger)
		ledger_leave(&ledger->word, 1, now);
}

/* From `describe_wait`. */
static __always_inline void describe_timed_wait(const struct timed_wait *wait, struct lock_wait *described)
{
	if (is_off_cpu(wait) && wait->ledger_tag) {
		described->lock = wait->ledger_tag >> 1;
		described->since = wait->started_at;
	}
}

/* From `waking`. Gives whether this ends the wait's sleep, so that the source may blame the waker. */
static __always_inline bool timed_wait_waking(struct timed_wait *wait)
{
	if (!is_off_cpu(wait) || wait->woken_at)
		return false;
	wake_up(wait, bpf_ktime_get_ns());
	return true;
}

__noinline int resume_timed_wait(struct timed_wait *wait, __u64 ago_ns)
{
	__u64 now = bpf_ktime_get_ns() - ago_ns;

	if (!wait)
		return 0;
	if (!wait->woken_at)
		wake_up(wait, now);
	wait->runnable_ns += elapsed(wait->woken_at, now);
	wait->resumed_at = now;
	return 0;
}

static __always_inline void timed_wait_switched_in(struct timed_wait *wait)
{
	if (is_off_cpu(wait))
		resume_timed_wait(wait, 0);
}

/* Some hosts run no program at a few switches. The thread's CPU time tells when such a one was. */
static __always_inline void notice_unseen_return(struct timed_wait *wait, struct task_struct *task)
{
	if (is_off_cpu(wait))
		resume_timed_wait(wait, elapsed(wait->cpu_ns_at_departure, task->se.sum_exec_runtime));
}

/* From `switched_out`: the last wait goes on, and so the time since counts too. False if it cannot. */
static __always_inline bool retry_timed_wait(struct timed_wait *wait, const struct thread *thread,
					     struct task_struct *task, __u64 now)
{
	__u64 since;

	notice_unseen_return(wait, task);
	if (!have_like_weights(window_of_wait(wait), thread->window))
		return false;
	since = __sync_lock_test_and_set(&wait->reported_until, 0);
	if (!since)
		return false;
	fall_asleep(wait, task, elapsed(wait->woken_at, now), now);
	/* A nanosecond earlier, so that a task walk that has seen the wait as ended loses its claim. */
	wait->started_at--;
	PUBLISH(wait->reported_until, since - 1);
	return true;
}

/* Records a wait that has ended, or else the part of it up to `now`. `sample` comes with its thread. */
__noinline int report_timed_wait(struct timed_wait *wait, struct sample *sample, __u64 now, __u32 share)
{
	__u64 since, resumed_at, until;

	if (!wait || !sample)
		return 0;
	since = OBSERVE(wait->reported_until);
	resumed_at = wait->resumed_at;
	until = resumed_at ?: now;
	sample->key = wait->key;
	sample->flags = SAMPLE_IS_WAIT | wait->flags;
	set_share(sample, share);
	sample->started_at = wait->started_at;
	sample->ns = elapsed(wait->started_at, until);
	sample->new_ns = elapsed(since, until);
	sample->holder_stack = wait->holder_stack;
	sample->part_ns = resumed_at ? wait->runnable_ns : 0;
	sample->guesses = resumed_at ? wait->guesses : 0;
	/* After the copy: if the claim holds, the thread has not begun another wait in the meantime. */
	if (!claim(&wait->reported_until, since, resumed_at ? 0 : now))
		return 0;
	if (!resumed_at)
		sample->flags |= SAMPLE_OPEN;
	if (sample->flags & (SAMPLE_OPEN | SAMPLE_ABANDONED))
		return send_sample(sample);
	record_timing(sample);
	sample->key.stack = sample->key.detail = sample->key.access = 0;
	sample->key.aux = sample->tid;
	sample->key.metric += TIMED_ROW_THREAD;
	return record_sum(sample);
}

__noinline __u32 record_ended_wait(struct timed_wait *wait, const struct thread *thread)
{
	__u32 share = SHARE_EXACT;
	struct sample sample;
	__u64 started_at;

	if (!wait || !thread)
		return share;
	started_at = wait->started_at;
	/* A wait of which the task walk has had a part stands for itself. */
	if (wait->reported_until == started_at && wait->share != SHARE_EXACT)
		share = settle_share(timed_stream(wait, STREAM_WAITS), wait->share,
				     elapsed(started_at, wait->resumed_at));
	if (!weight_of(share) && claim(&wait->reported_until, started_at, 0))
		return share;
	sample = (struct sample){};
	set_thread(&sample, thread, bpf_get_current_task_btf());
	if (weight_of(share))
		report_timed_wait(wait, &sample, 0, share);
	/* The task walk may have claimed a part just then; the rest is still ours. */
	if (!wait->reported_until)
		return weight_of(share) ? share : SHARE_EXACT;
	report_timed_wait(wait, &sample, 0, SHARE_EXACT);
	return SHARE_EXACT;
}

/* From `switched_out` and `ending`: the last wait, if there is one, is over. Gives its share. */
static __always_inline __u32 end_timed_wait(struct timed_wait *wait, const struct thread *thread,
					    struct task_struct *task)
{
	if (!wait->reported_until)
		return SHARE_EXACT;
	notice_unseen_return(wait, task);
	return record_ended_wait(wait, thread);
}

/* From `visited`, which may return what this does. */
static __always_inline bool timed_wait_visited(struct timed_wait *wait, const struct thread *thread,
					       struct task_struct *task, __u64 now)
{
	struct sample sample = {};

	if (!wait->reported_until)
		return false;
	/* It is back unseen, and its next switch will tell since when. */
	if (!wait->resumed_at && task->se.sum_exec_runtime > wait->cpu_ns_at_departure)
		return true;
	if (!wait->resumed_at && is_left_for_its_end(thread))
		return true;
	if (control.walk == WALK_LAST || elapsed(wait->resumed_at, now) > SETTLED_NS) {
		set_thread(&sample, thread, task);
		report_timed_wait(wait, &sample, now,
				  SHARE_EXACT | (wait->resumed_at ? window_of_wait(wait)
								  : window_of_share(thread->window)));
	}
	return wait->reported_until;
}

__noinline int record_waker(const struct timed_wait *wait, __u64 detail, __u64 ns, __u32 share)
{
	struct sample sample = {.ns = ns, .new_ns = ns};
	__u64 leader = leader_of(bpf_get_current_task_btf());

	if (!wait)
		return 0;
	sample.started_at = wait->woken_at;
	sample.key = (struct row_key){
		.space = wait->key.space,
		.lock = wait->key.lock,
		.stack = wait->holder_stack,
		.detail = detail,
		.aux = visible_id(leader),
		.metric = wait->key.metric + TIMED_ROW_BLAME,
	};
	BPF_CORE_READ_STR_INTO(&sample.thread, (struct task_struct *)leader, comm);
	set_share(&sample, share);
	return record_sum(&sample);
}

static __always_inline __u32 share_of_blame(const struct timed_wait *wait, __u64 ns)
{
	if (!ns)
		return 0;
	return share_of(timed_stream(wait, STREAM_RELEASES), ns, wait->woken_at) |
	       window_of_blame(window_of_wait(wait), wait->ledger, ns, wait->woken_at - wait->started_at);
}

/*
 * After timed_wait_waking: the current thread has released the lock, and answers for all the waiting since
 * the last release. `space` is its own, or 0 outside the target, where it has no stack.
 */
static __always_inline void blame_timed_waker(struct timed_wait *wait, __u64 space, __u64 detail)
{
	struct ledger *ledger = ledger_at(wait->ledger);
	__u64 ns = ledger ? ledger_take(&ledger->word, wait->woken_at) : 0;
	__u32 share = share_of_blame(wait, ns);

	if (!weight_of(share))
		return;
	wait->holder_stack = space ? user_stack_id(space) : 0;
	record_waker(wait, detail, ns, share);
}
