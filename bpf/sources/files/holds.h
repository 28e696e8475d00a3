/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What a traced thread does while it holds a file lock. A hold is recorded if its end wakes a waiter. */
#pragma once

#include "state.h"

static __always_inline void begin_file_hold(struct files_thread *holder, const struct file_range *range)
{
	holder->hold = (struct file_hold){
		.range = *range,
		.began_at = bpf_ktime_get_ns(),
		.has_gaps = holder->thread.window != WINDOW_OPEN,
	};
}

static __always_inline bool is_same_sleep(const struct holder_sleep *one, const struct holder_sleep *other)
{
	return one->call == other->call && one->sp == other->sp;
}

__noinline int file_holder_leaves(struct file_hold *hold, __u64 space, __u32 task_state)
{
	struct pt_regs *regs = user_registers(bpf_get_current_task_btf());
	struct system_call call;

	if (!hold)
		return 0;
	hold->left_at = bpf_ktime_get_ns();
	hold->is_asleep = task_state;
	if (!task_state)
		return 0;
	read_system_call(&call, regs);
	hold->latest = (struct holder_sleep){.call = call.number, .sp = regs->sp};
	if (is_same_sleep(&hold->latest, &hold->chief) && hold->chief.stack)
		return 0;
	/* Most locks, such as that of a server's pid file, never have a waiter. */
	if (find_ledger(file_ledger_tag(&hold->range)))
		hold->latest.stack = user_stack_id(space);
	return 0;
}

__noinline int file_holder_returns(struct file_hold *hold)
{
	__u64 ns;

	if (!hold)
		return 0;
	ns = elapsed(hold->left_at, bpf_ktime_get_ns());
	hold->left_at = 0;
	if (!hold->is_asleep) {
		hold->preempted_ns += ns;
		return 0;
	}
	hold->asleep_ns += ns;
	hold->latest.ns = ns;
	if (is_same_sleep(&hold->latest, &hold->chief)) {
		hold->chief.ns += ns;
		hold->chief.stack = hold->chief.stack ?: hold->latest.stack;
	} else if (ns > hold->chief.ns) {
		hold->chief = hold->latest;
	}
	return 0;
}

static __always_inline void record_file_activity(struct sample *sample, enum file_activity activity, __u64 ns)
{
	sample->key.aux = activity;
	sample->ns = sample->new_ns = ns;
	if (ns)
		record_sum(sample);
}

__noinline int record_file_hold(const struct file_hold *hold, const struct timed_wait *wait, __u32 share)
{
	struct sample sample = {};
	__u64 held_ns;

	if (!hold || !wait)
		return 0;
	sample.ns = sample.new_ns = held_ns = elapsed(hold->began_at, wait->woken_at);
	sample.key.space = wait->key.space;
	sample.key.lock = wait->key.lock;
	sample.key.stack = wait->holder_stack;
	sample.key.access = ACCESS_WRITE;
	sample.key.metric = METRIC_FILE_HOLD;
	set_share(&sample, share);
	record_timing(&sample);
	if (hold->has_gaps)
		return 0;
	sample.key.metric = METRIC_FILE_ACTIVITY;
	sample.key.stack = 0;
	sample.key.detail = -1;
	record_file_activity(&sample, FILE_HOLDER_RUNS,
			     elapsed(hold->asleep_ns + hold->preempted_ns, held_ns));
	record_file_activity(&sample, FILE_HOLDER_IS_PREEMPTED, hold->preempted_ns);
	record_file_activity(&sample, FILE_HOLDER_SLEEPS, hold->asleep_ns - hold->chief.ns);
	sample.key.stack = hold->chief.stack;
	sample.key.detail = hold->chief.call;
	record_file_activity(&sample, FILE_HOLDER_SLEEPS, hold->chief.ns);
	return 0;
}

/* The current thread, `holder`, wakes the waiter of `wait` as it releases the lock. */
static __always_inline void end_file_hold(struct files_thread *holder, struct timed_wait *wait)
{
	__u64 now = wait->woken_at;
	__u32 share =
		share_of(timed_stream(wait, STREAM_ABSENCES), elapsed(holder->hold.began_at, now), now) |
		window_of_wait(wait);

	holder->hold.range.inode = 0;
	if (!weight_of(share))
		return;
	if (!wait->holder_stack && bpf_get_current_task_btf()->mm)
		wait->holder_stack = user_stack_id(holder->thread.space);
	record_file_hold(&holder->hold, wait, share);
}
