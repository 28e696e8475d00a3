/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Holds of locks that carry no probe. User space lists the hottest locks that record their owner. A timer
 * finds the owner while it runs, and the context switch finds it as it leaves the CPU: BPF can read a
 * process's memory only while one of its threads is current.
 */
#pragma once

#include "shared/awaited.h"
#include "shared/descriptors.h"
#include "shared/sampler.h"
#include "shared/tables.h"
#include "shared/user_stacks.h"
#include "state.h"

DEFINE_MAP(watch_lists, BPF_MAP_TYPE_HASH, __u64, struct watch_list, 256);

struct owner_search {
	struct watch_list *list;
	__u64 held[NESTED_HOLDS];
	__u32 tid;
};

static long check_owner(__u32 index, struct owner_search *search)
{
	struct watched_lock *watched;
	__u64 slot = index;
	__u32 owner;

	barrier_var(slot);
	if (slot >= WATCHED_LOCKS)
		return 1;
	watched = &search->list->locks[slot];
	if (!bpf_probe_read_user(&owner, sizeof(owner), (void *)watched->owner_address) &&
	    (owner & watched->owner_mask) == search->tid) {
		for (int i = NESTED_HOLDS - 1; i > 0; i--)
			search->held[i] = search->held[i - 1];
		search->held[0] = watched->lock;
	}
	return 0;
}

/* Fills absence->locks with the watched locks that the current thread holds; false if there are none. */
static __always_inline bool find_held_locks(const struct futex_thread *state, struct absence *absence)
{
	__u64 space = state->thread.space;
	struct owner_search search = {.list = bpf_map_lookup_elem(&watch_lists, &space),
				      .tid = state->thread.own_tid};

	if (!search.list)
		return false;
	bpf_loop(search.list->count, check_owner, &search, 0);
	for (int i = 0; i < NESTED_HOLDS; i++)
		absence->locks[i] = search.held[i];
	return search.held[0];
}

static __always_inline bool is_among(const struct absence *absence, __u64 lock)
{
	bool is_found = false;

	for (int i = 0; i < NESTED_HOLDS; i++)
		is_found |= absence->locks[i] == lock;
	return is_found;
}

static __always_inline __u64 sleep_cause_of(struct task_struct *task, bool has_sent)
{
	union {
		struct sleep_cause cause;
		__u64 packed;
	} result = {};
	struct system_call call;

	read_system_call(&call, user_registers(task));
	result.cause.syscall = call.number;
	if (call.number < 0)
		return result.packed;
	if (futex_control.watches_sends)
		result.cause.sending = has_sent ? SENDING_SEEN : SENDING_NONE;
	result.cause.zero_arguments = !call.arguments[0] | !call.arguments[1] << 1;
	result.cause.file_type = type_of_file(file_of(task, call.arguments[0]));
	return result.packed;
}

static __always_inline void record_holds(__u64 space, const struct absence *absence, __u64 ns, __u32 share)
{
	struct sample sample = {.ns = ns, .new_ns = ns, .started_at = absence->began_at};

	set_share(&sample, share);
	sample.key = (struct row_key){
		.space = space,
		.stack = absence->stack,
		.detail = absence->cause,
		.aux = absence->state,
		.metric = METRIC_HOLDER,
	};
	for (int i = 0; i < NESTED_HOLDS && absence->locks[i]; i++) {
		sample.key.lock = absence->locks[i];
		record_sum(&sample);
	}
}

/* The current thread is leaving the CPU. `stack` is its stack id if the caller has one already. */
__noinline int note_absence(struct futex_thread *state, __u32 holder_state, __u64 stack, __u32 share)
{
	if (!state)
		return 0;
	if (!find_held_locks(state, &state->absence))
		return state->sent_under = 0;
	if (!is_among(&state->absence, state->sent_under))
		state->sent_under = 0;
	state->absence.state = holder_state;
	state->absence.cause = holder_state == HOLDER_ASLEEP
				       ? sleep_cause_of(bpf_get_current_task_btf(), state->sent_under)
				       : 0;
	state->absence.stack = stack ?: user_stack_id(state->thread.space);
	state->absence.share = share;
	state->absence.began_at = bpf_ktime_get_ns();
	PUBLISH(state->absence.reported_until, state->absence.began_at);
	return 0;
}

#define LONGEST_WEIGHTED_ABSENCE_NS (1 << 27)

__noinline int report_absence(struct futex_thread *state, __u64 now, bool continues)
{
	__u32 share = SHARE_EXACT;
	struct absence absence;
	__u64 ns, since;

	if (!state)
		return 0;
	since = OBSERVE(state->absence.reported_until);
	absence = state->absence;
	if (!continues)
		since = __sync_lock_test_and_set(&state->absence.reported_until, 0);
	else if (!claim(&state->absence.reported_until, since, now))
		return 0;
	if (!since)
		return 0;
	ns = elapsed(since, now);
	/* A rare long one would dwarf the rest if it stood for others. No look finds those outside a window.
	 */
	if (absence.share != SHARE_EXACT && elapsed(absence.began_at, now) < ALWAYS_LONG_NS)
		share = absence.share;
	else if (absence.share != SHARE_EXACT)
		share = SHARE_THINNED | 1 |
			(now - absence.began_at < LONGEST_WEIGHTED_ABSENCE_NS ? window_of_share(absence.share)
									      : 0);
	else if (!continues && since == absence.began_at)
		share = share_of(stream_of(absence.locks[0] ^ state->thread.space, STREAM_ABSENCES), ns, now);
	if (weight_of(share))
		record_holds(state->thread.space, &absence, ns, share);
	return 0;
}

__noinline int sample_holder(struct futex_thread *state, __u64 period_ns)
{
	struct absence running = {.state = HOLDER_RUNNING};

	if (!state || !find_held_locks(state, &running))
		return 0;
	running.began_at = bpf_ktime_get_ns();
	running.stack = user_stack_id(state->thread.space);
	record_holds(state->thread.space, &running, period_ns, SHARE_EXACT);
	return 0;
}
