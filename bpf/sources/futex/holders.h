/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Holds of locks that carry no probe. User space lists the hottest locks that record their owner. A timer
 * finds the owner while it runs, and the context switch finds it as it leaves the CPU: BPF can read a
 * process's memory only while one of its threads is current. The timer also finds spinning.
 */
#pragma once

#include "shared/awaited.h"
#include "shared/descriptors.h"
#include "shared/sampler.h"
#include "shared/tables.h"
#include "shared/user_stacks.h"
#include "state.h"

DEFINE_MAP(watch_lists, BPF_MAP_TYPE_HASH, __u64, struct watch_list, 256);
/* The kernel does not update a timer sample's own period when the period changes. */
DEFINE_MAP(timer_periods, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64, 1);

/* Plain CPU samples are thinned to about this period, to keep their rows few. */
#define CPU_SAMPLE_PERIOD_NS 5000000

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
	result.cause.has_sent = has_sent;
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
	/* A rare long one would dwarf the rest if it stood for others. */
	if (absence.share != SHARE_EXACT)
		share = elapsed(absence.began_at, now) < ALWAYS_LONG_NS ? absence.share : SHARE_THINNED | 1;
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

/* User space knows the names, and decides whether the code really is a spinlock or a lock function. */
__noinline int sample_lock_code(__u64 space, __u64 period_ns)
{
	struct sample sample = {.key.space = space, .weight = 1, .ns = period_ns, .new_ns = period_ns};
	struct pt_regs *regs = user_registers(bpf_get_current_task_btf());
	struct system_call call;
	struct registers at;

	read_system_call(&call, regs);
	read_registers(&at, regs);
	if (call.number < 0 && near_spin_hint(at.ip)) {
		sample.key.metric = METRIC_SPIN;
		sample.started_at = bpf_ktime_get_ns();
		sample.key.lock = first_argument(regs);
		sample.key.stack = user_stack_id(space);
		record_sum(&sample);
	}
	if (call.number >= 0 && call.number != SYSCALL_FUTEX)
		return 0;
	if (period_ns < CPU_SAMPLE_PERIOD_NS) {
		if (bpf_get_prandom_u32() % CPU_SAMPLE_PERIOD_NS >= period_ns)
			return 0;
		sample.ns = sample.new_ns = CPU_SAMPLE_PERIOD_NS;
	}
	sample.key =
		(struct row_key){.space = space, .detail = call.number < 0 ? at.ip : 0, .metric = METRIC_CPU};
	return record_sum(&sample);
}

/* A virtual CPU that is paused misses ticks, while its thread goes on holding; the next tick makes up. */
static __always_inline __u64 sample_weight_ns(struct futex_thread *state, __u64 period_ns)
{
	__u64 now = now_if_sampling_holders(), gap_ns = 0;

	if (state->sampled_until && !state->cpu_ns_at_departure)
		gap_ns = elapsed(state->sampled_until, now);
	state->sampled_until = now;
	return gap_ns > 2 * period_ns ? gap_ns - gap_ns % period_ns : period_ns;
}

/* User space changes each CPU's period at random, so that no periodic workload can lock on to it. */
SEC("?perf_event")
int on_timer(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 run = run_begins(), *period_ns;
	struct futex_thread *state = futex_thread_of(task);
	__u32 only_key = 0;

	period_ns = bpf_map_lookup_elem(&timer_periods, &only_key);
	if (period_ns && state && task->mm && runs_user_code(task) && !(task->flags & PF_EXITING)) {
		if (futex_control.watches_locks)
			sample_holder(state, sample_weight_ns(state, *period_ns));
		sample_lock_code(state->thread.space, *period_ns);
	}
	return run_ends(run);
}
