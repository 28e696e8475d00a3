/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The two ways in which a release is seen: through its tracepoint, or the wake-up that it makes. */
#pragma once

#include "blame.h"
#include "shared/kernel_stacks.h"

/* The current thread is releasing. Mostly this only reads the ledger, which keeps it in every cache. */
static __always_inline void note_release(void *context, __u32 source, struct ledger *ledger, __u64 address)
{
	__u32 use = source == KERNEL_BLAME_WAKER ? UNWINDER_SCHEDULER : UNWINDER_RELEASES;
	__u64 now = bpf_ktime_get_ns(), gap_ns = elapsed(kernel_history_of(ledger)->released_at, now), stack;

	if (!has_waiters(ledger) && gap_ns < STALL_NS) {
		/* A spinner must know of any release, or it would blame the previous acquirer as well. */
		if (gap_ns > STALL_NS / 4 || is_handed_to_spinners(kernel_history_of(ledger)->kind))
			kernel_history_of(ledger)->released_at = now;
		return;
	}
	stack = marked_kernel_stack(context, use, kernel_history_of(ledger)->kind);
	if (stack & MARKS_OF_BPF)
		kernel_history_of(ledger)->released_at = now;
	else
		blame_releaser(address, ledger, without_marks(stack), source, now);
}

/* Whoever wakes a thread that sleeps on a lock has just released that lock. */
static __always_inline void kernel_waking(struct kernel_thread *sleeper, void *context)
{
	struct kernel_wait *wait = &sleeper->wait;
	struct ledger *ledger;
	__u64 stack;

	if (!wait->reported_until)
		return;
	if (kernel_settings.has_wait_queues && wait->kind == KERNEL_WAIT_QUEUE) {
		stack = marked_kernel_stack(context, UNWINDER_SCHEDULER, wait->kind);
		if (!(stack & MARKS_OF_BPF))
			blame_queue_waker(wait, without_marks(stack));
		return;
	}
	if (kernel_settings.sees_releases)
		return;
	ledger = find_kernel_ledger(wait->address);
	if (ledger)
		note_release(context, KERNEL_BLAME_WAKER, ledger, wait->address);
}

__noinline int sample_contended_hold(struct ledger *ledger, __u64 address)
{
	struct kernel_lock *lock = bpf_map_lookup_elem(&kernel_locks, &address);
	struct sample sample = {};

	if (!ledger || !lock)
		return 0;
	kernel_history_of(ledger)->hold_is_timed = false;
	set_share(&sample, kernel_history_of(ledger)->acquirer_share);
	sample.ns = sample.new_ns =
		elapsed(kernel_history_of(ledger)->acquired_at + kernel_history_of(ledger)->acquirer_delay_ns,
			bpf_ktime_get_ns());
	sample.key = (struct row_key){
		.lock = lock->group,
		.stack = lock->acquirer.stack,
		.aux = kernel_history_of(ledger)->kind,
		.metric = METRIC_KERNEL_CONTENDED_HOLD,
		.access = kernel_history_of(ledger)->kind == KERNEL_RWSEM ? ACCESS_WRITE : ACCESS_EXCLUSIVE,
	};
	return record_timing(&sample);
}

/* The holder may be any process; what matters is that the target is waiting. */
SEC("?raw_tp/contended_release")
int on_release(__u64 *arguments)
{
	__u64 run = run_begins(), address = arguments[0];
	struct ledger *ledger = find_kernel_ledger(address);

	if (!ledger)
		return run_ends(run, TRAP_TRACEPOINT);
	/*
	 * It was recorded as it got the lock, so this is not inside BPF. The setting spares the
	 * verifier the call.
	 */
	if (kernel_settings.samples_holds && kernel_history_of(ledger)->hold_is_timed &&
	    kernel_history_of(ledger)->acquirer_task == bpf_get_current_task())
		sample_contended_hold(ledger, address);
	note_release(arguments, KERNEL_BLAME_RELEASE, ledger, address);
	return run_ends(run, TRAP_TRACEPOINT);
}
