/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A holder that waits for input is an idle worker, unless it has sent a request first. No tracepoint of
 * Linux 6.1 fires for each send, but a send wakes its reader or else queues a packet.
 */
#pragma once

#include "holders.h"

/* Global, so that its frame is not part of the engine's. */
__noinline int note_locks_of_sender(void)
{
	struct futex_thread *state = futex_thread_of(bpf_get_current_task_btf());
	struct absence held;

	if (state && find_held_locks(state, &held))
		state->sent_under = held.locks[0];
	return 0;
}

/* Gives whether it has looked at the sender. */
static __always_inline bool note_send(struct cpu_state *cpu)
{
	struct task_struct *task;

	if (!futex_control.watches_sends || !futex_control.watches_locks || settings.guards_user_reads)
		return false;
	task = bpf_get_current_task_btf();
	if (!task->bpf_storage || awaited_by(task) != AWAITS_WRITE ||
	    window_for(cpu, rate_of(cpu, WINDOWED_SENDS, stream_of_call(task)), &control.lock_waits,
		       WITH_SLEEPS) == WINDOW_CLOSED)
		return false;
	note_locks_of_sender();
	return true;
}

SEC("?tp_btf/net_dev_queue")
int on_packet_queued(void *context)
{
	struct cpu_state *cpu = this_cpu();
	__u64 run = run_begins_on(cpu);

	return windowed_run_ends(run, cpu && note_send(cpu));
}
