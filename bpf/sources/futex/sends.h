/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A holder that waits for input is an idle worker, unless it has sent a request first. No tracepoint of
 * Linux 6.1 fires for each send, but a send wakes its reader or else queues a packet.
 */
#pragma once

#include "holders.h"

static __always_inline int note_send(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct futex_thread *state;
	struct absence held;
	__u64 run;

	if (!futex_control.watches_locks || !task->bpf_storage || awaited_by(task) != AWAITS_WRITE)
		return 0;
	run = run_begins();
	state = futex_thread_of(task);
	if (state && find_held_locks(state, &held))
		state->sent_under = held.locks[0];
	return run_ends(run);
}

SEC("?tp_btf/sched_waking")
int on_reader_woken(void *context)
{
	return note_send();
}

SEC("?tp_btf/net_dev_queue")
int on_packet_queued(void *context)
{
	return note_send();
}
