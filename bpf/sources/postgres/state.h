/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the postgres source remembers of a thread. */
#pragma once

#include "backend.h"
#include "shared/timed_wait.h"

struct postgres_thread {
	struct thread thread;
	/* Its server as of this generation, or zeros. A copy spares a lookup at each switch. */
	__u64 generation;
	struct postgres_server server;
	__u64 start_stack;
	/* What it said as it last left the CPU, and as `wait` began. */
	struct backend_wait said, awaited;
	/* Whether that last departure carries on `wait`, and whether it was a preemption. */
	__u32 goes_on;
	__u32 was_preempted;
	/* The time up to which its statement has been charged with the wait, or 0 while it runs. */
	__u64 statement_charged_until;
	struct timed_wait wait;
};

static __always_inline bool is_backend(struct postgres_thread *state, struct task_struct *task)
{
	__u32 generation = postgres_generation;

	if (state->generation != generation) {
		struct postgres_image image = image_of(task);
		struct postgres_server *server = bpf_map_lookup_elem(&postgres_servers, &image);

		state->generation = generation;
		state->start_stack = image.start_stack;
		/* A thread that an extension has started shares the variables, but not the waits. */
		if (server && task->pid == task->tgid)
			state->server = *server;
	}
	return state->server.number;
}

/* The same event of the same server, or else this one. */
static __always_inline __u64 with_event(__u64 lock, __u32 event)
{
	return lock >> 32 << 32 | event;
}
