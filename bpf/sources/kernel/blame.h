/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Charges the waiting in a kernel lock's ledger to its holders. A release that is seen, through its
 * tracepoint or through the wake-up that it makes, gives the releasing stack. Spinners are handed the
 * lock with neither, so they fall back on the previous acquirer and then on the owner field.
 * The time from a release until the woken waiter runs is nobody's fault.
 *
 * A write to the ledger moves its cache line, at up to 260 ns. So of thinned waits only picked ones
 * enter it, for the short stretches. The rest works the other way round: the holder behind a stall, or a
 * picked acquirer, is put up with its stretch, and each waiter charges its own overlap as it ends.
 *
 * Naming a holder delays it, so the waiting that gets a name is longer than the waiting it stands for.
 * Such charges are flagged as sampled, and user space fits them to the recorded waits.
 */
#pragma once

#include "shared/sampler.h"
#include "shared/scope.h"
#include "shared/tables.h"
#include "state.h"
#include "types.h"

#define OWNER_FLAGS 7ull
/*
 * A spinlock has no owner field, and uncontended acquisitions are invisible. So its previous acquirer is
 * taken for the holder only if it got the lock at most this long before the wait began.
 */
#define RECENT_ACQUISITION_NS 20000

/* A gap between releases from which on its holder is named, whether or not a waiter has been picked. */
#define STALL_NS (1 << 20)

/* Most shelves have one ledger at most, and this finds it without a call. */
static __always_inline struct ledger *find_kernel_ledger(__u64 address)
{
	__u64 tag = ledger_tag(0, address);
	__u32 number = shelf_number(tag);
	struct ledger_shelf *shelf = bpf_map_lookup_elem(&ledgers, &number);

	if (!shelf || !shelf->tags[0])
		return NULL;
	return shelf->tags[0] == tag ? &shelf->ledgers[0] : ledger_at(find_ledger(tag));
}

static __always_inline bool is_handed_to_spinners(__u32 kind)
{
	return kind == KERNEL_SPINLOCK || kind == KERNEL_RWLOCK || kind == KERNEL_MUTEX;
}

static __always_inline void identify_holder(struct kernel_holder *holder, __u64 task)
{
	struct task_struct *leader = BPF_CORE_READ((struct task_struct *)task, group_leader);

	holder->pid = visible_id((__u64)leader);
	BPF_CORE_READ_INTO(&holder->name, leader, comm);
}

/* Without the helper calls, which add up on this path. */
static __always_inline void identify_current(struct kernel_holder *holder, __u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();

	holder->pid = pid;
	__builtin_memcpy(holder->name, task->group_leader->comm, sizeof(holder->name));
}

/* A flag beside a share. */
#define SHARE_SAMPLED_HOLDER (SHARE_THINNED << 1)

__noinline int charge_holder(const struct kernel_holder *holder, __u64 group, __u32 kind, __u64 ns,
			     __u32 share)
{
	struct sample sample = {.ns = ns, .new_ns = ns};

	if (!holder || !ns)
		return 0;
	sample.key = (struct row_key){
		.lock = group,
		.stack = holder->stack,
		.detail = holder->pid,
		.aux = holder->source | (share & SHARE_SAMPLED_HOLDER ? KERNEL_BLAME_SAMPLED : 0),
		.metric = METRIC_KERNEL_BLAME,
		.access = kind,
	};
	set_share(&sample, share);
	__builtin_memcpy(sample.thread, holder->name, sizeof(sample.thread));
	return record_sum(&sample);
}

__noinline int note_owner(struct kernel_wait *wait)
{
	struct kernel_holder holder;
	struct rt_mutex_base *lock;
	__u64 owner = 0;

	if (!wait)
		return 0;
	lock = (void *)wait->address;
	if (wait->kind == KERNEL_MUTEX)
		bpf_probe_read_kernel(&owner, sizeof(owner), lock);
	else if (wait->kind == KERNEL_RT_MUTEX && bpf_core_type_exists(struct rt_mutex_base))
		owner = (__u64)BPF_CORE_READ(lock, owner);
	wait->owner_task = owner & ~OWNER_FLAGS;
	if (!wait->owner_task)
		return 0;
	identify_holder(&holder, wait->owner_task);
	wait->owner_pid = holder.pid;
	__builtin_memcpy(wait->owner_name, holder.name, sizeof(holder.name));
	return 0;
}

/* The releaser may be outside the target. */
static __always_inline void identify_releaser(struct kernel_holder *holder)
{
	struct kernel_thread *state = kernel_thread_of(bpf_get_current_task_btf());

	if (state)
		identify_current(holder, state->thread.space);
	else
		identify_holder(holder, bpf_get_current_task());
}

__noinline int blame_releaser(__u64 address, struct ledger *ledger, __u64 stack, __u32 source, __u64 now)
{
	struct kernel_holder holder = {.stack = stack, .source = source};
	__u64 previous_at, ns, picked_ns;
	struct kernel_lock *lock;

	if (!ledger)
		return 0;
	previous_at = kernel_history_of(ledger)->released_at;
	kernel_history_of(ledger)->released_at = now;
	ns = ledger_take(&ledger->word, now);
	picked_ns = ledger_take(&ledger->picked_word, now);
	lock = bpf_map_lookup_elem(&kernel_locks, &address);
	if (!lock)
		return 0;
	identify_releaser(&holder);
	lock->releaser_stack = stack;
	if (elapsed(previous_at, now) >= STALL_NS) {
		lock->staller = holder;
		lock->stall_began_at = previous_at;
		lock->stall_ended_at = now;
		picked_ns = 0;
	}
	if (picked_ns)
		charge_holder(&holder, lock->group, kernel_history_of(ledger)->kind, picked_ns,
			      SHARE_SAMPLED_HOLDER | 1);
	return charge_holder(&holder, lock->group, kernel_history_of(ledger)->kind, ns, SHARE_EXACT);
}

/* With no address there is no ledger, so the waker answers for this one sleep. */
__noinline int blame_queue_waker(struct kernel_wait *sleeper, __u64 stack)
{
	struct kernel_holder holder = {.stack = stack, .source = KERNEL_BLAME_WAKER};

	if (!sleeper)
		return 0;
	identify_releaser(&holder);
	sleeper->holder_stack = stack;
	return charge_holder(&holder, sleeper->group, KERNEL_WAIT_QUEUE,
			     elapsed(sleeper->started_at, bpf_ktime_get_ns()), SHARE_EXACT);
}

/* Several such must fit a ledger's word. */
#define MOST_FOR_ONE_WAITER 4096

static __always_inline __u32 picked_waiters(const struct kernel_wait *wait)
{
	return least(weight_of(wait->ledger_share), MOST_FOR_ONE_WAITER);
}

/* For a wait whose share in the ledger has a weight. */
__noinline int join_kernel_ledger(struct kernel_wait *wait)
{
	struct ledger *ledger;

	if (!wait)
		return 0;
	wait->ledger = open_ledger(ledger_tag(0, wait->address), wait->started_at);
	ledger = ledger_at(wait->ledger);
	if (!ledger)
		return 0;
	if (wait->ledger_share == SHARE_EXACT)
		ledger_join(&ledger->word, 1, wait->started_at, 0);
	else
		ledger_join(&ledger->picked_word, picked_waiters(wait), wait->started_at, 0);
	if (kernel_history_of(ledger)->kind != wait->kind)
		kernel_history_of(ledger)->kind = wait->kind;
	return 0;
}

__noinline int leave_kernel_ledger(const struct kernel_wait *wait, __u64 now)
{
	struct ledger *ledger = wait ? ledger_at(wait->ledger) : NULL;

	if (!ledger)
		return 0;
	if (wait->ledger_share == SHARE_EXACT)
		ledger_leave(&ledger->word, 1, now);
	else
		ledger_leave(&ledger->picked_word, picked_waiters(wait), now);
	return 0;
}

static __always_inline bool acquirer_held_it(const struct kernel_history *past,
					     const struct kernel_wait *wait)
{
	if (past->acquired_at >= wait->started_at)
		return true;
	if (wait->owner_task)
		return wait->owner_task == past->acquirer_task;
	return wait->started_at - past->acquired_at < RECENT_ACQUISITION_NS &&
	       past->acquirer_task != bpf_get_current_task();
}

static __always_inline __u64 overlap(const struct kernel_wait *wait, __u64 from, __u64 to)
{
	return least(elapsed(from, to), elapsed(wait->started_at, to));
}

/* For a thinned wait: what it would have waited for the last recorded acquirer, had we not delayed that. */
static __always_inline __u64 behind_acquirer(const struct kernel_wait *wait,
					     const struct kernel_history *past, __u64 now)
{
	return overlap(wait, past->acquired_at, (past->superseded_at ?: now) - past->acquirer_delay_ns);
}

/* An interrupted hold is rare, and times a weight it would dwarf the waits that it is meant to explain. */
#define MOST_FOR_ONE_SAMPLE_NS (1 << 25)

static __always_inline __u64 weighted(__u64 ns, __u32 share)
{
	return ns < MOST_FOR_ONE_SAMPLE_NS ? least(ns * weight_of(share), MOST_FOR_ONE_SAMPLE_NS) : ns;
}

__noinline int blame_acquirer(struct kernel_wait *wait, __u64 ns, __u32 share)
{
	struct kernel_lock *lock = awaited_lock(wait);

	if (!lock)
		return 0;
	wait->holder_stack = lock->acquirer.stack;
	return charge_holder(&lock->acquirer, lock->group, wait->kind, ns, share);
}

__noinline int blame_nobody(__u64 address, __u32 kind, __u64 picked_ns)
{
	struct kernel_lock *lock = bpf_map_lookup_elem(&kernel_locks, &address);
	struct kernel_holder nobody = {.source = KERNEL_BLAME_NOBODY};

	return lock ? charge_holder(&nobody, lock->group, kind, picked_ns, SHARE_SAMPLED_HOLDER | 1) : 0;
}

__noinline int blame_owner(const struct kernel_wait *wait, __u64 ns, __u32 share)
{
	struct kernel_holder owner = {.source = KERNEL_BLAME_OWNER};

	if (!wait)
		return 0;
	owner.pid = wait->owner_pid;
	__builtin_memcpy(owner.name, wait->owner_name, sizeof(owner.name));
	return charge_holder(&owner, wait->group, wait->kind, ns, share);
}

/* For a recorded wait in which a release was seen. */
__noinline int name_releaser(struct kernel_wait *wait, __u32 share)
{
	struct kernel_lock *lock = awaited_lock(wait);
	__u64 stalled_ns;

	if (!lock)
		return false;
	stalled_ns = overlap(wait, lock->stall_began_at, lock->stall_ended_at);
	if (stalled_ns > elapsed(lock->stall_ended_at, bpf_ktime_get_ns()))
		wait->holder_stack = lock->staller.stack;
	else if (wait->ledger)
		wait->holder_stack = lock->releaser_stack;
	if (wait->share == SHARE_EXACT)
		return true;
	wait->stalled_ns = stalled_ns;
	charge_holder(&lock->staller, wait->group, wait->kind, stalled_ns, share);
	return true;
}

__noinline int note_acquirer(const struct kernel_wait *wait, __u32 pid)
{
	struct kernel_lock *lock = awaited_lock(wait);

	if (!lock)
		return false;
	identify_current(&lock->acquirer, pid);
	lock->acquirer.stack = wait->stack;
	lock->acquirer.source = KERNEL_BLAME_ACQUIRER;
	return true;
}

/* Thinned waiters for a lock that only sleeps go by its releases, and each write here costs those a miss. */
static __always_inline bool needs_acquirer(const struct kernel_wait *wait, __u32 share)
{
	return share == SHARE_EXACT ||
	       (weight_of(share) && (is_handed_to_spinners(wait->kind) || kernel_settings.samples_holds));
}

/* The waiter has the lock now, so what has built up is the last holder's. `share` is the wait's final one. */
__noinline int settle_kernel_wait(struct kernel_wait *wait, __u32 pid, __u64 now, __u32 share)
{
	struct kernel_history *past;
	struct ledger *ledger;
	__u64 ns = 0, picked_ns;

	if (!wait)
		return 0;
	ledger = find_kernel_ledger(wait->address);
	if (!ledger)
		return 0;
	past = kernel_history_of(ledger);
	if (share == SHARE_EXACT)
		ns = ledger_take(&ledger->word, now);
	else if (is_handed_to_spinners(wait->kind))
		ns = behind_acquirer(wait, past, now);
	picked_ns = wait->ledger ? ledger_take(&ledger->picked_word, now) : 0;
	if (picked_ns)
		blame_nobody(wait->address, wait->kind, picked_ns);
	if (past->released_at >= wait->started_at && past->released_at >= past->acquired_at) {
		if (weight_of(share))
			name_releaser(wait, share);
	} else if (ns && acquirer_held_it(past, wait)) {
		if (share != SHARE_EXACT)
			blame_acquirer(wait, weighted(ns, past->acquirer_share), SHARE_SAMPLED_HOLDER | 1);
		else if (!past->superseded_at)
			blame_acquirer(wait, ns, SHARE_EXACT);
	} else if (wait->owner_task && share == SHARE_EXACT) {
		blame_owner(wait, ns, share);
	} else if (wait->owner_task && weight_of(share)) {
		blame_owner(wait, elapsed(wait->started_at, now), SHARE_SAMPLED_HOLDER | share);
	}
	/* Readers come in together, and do not hold each other up. */
	if (wait->access == ACCESS_READ) {
		/* The writer's release went unseen, and its next one must not end this hold. */
		if (kernel_settings.samples_holds && past->hold_is_timed)
			past->hold_is_timed = false;
		return 0;
	}
	if (needs_acquirer(wait, share) && note_acquirer(wait, pid)) {
		past->acquired_at = now;
		past->acquirer_task = bpf_get_current_task();
		past->superseded_at = 0;
		past->acquirer_share = share;
		past->acquirer_delay_ns = 0;
		past->hold_is_timed = kernel_settings.samples_holds && has_waiters(ledger);
	} else if (!past->superseded_at) {
		past->superseded_at = now;
		past->hold_is_timed = false;
	}
	return 0;
}

/* Once a thinned wait, which ended at `acquired_at`, has been recorded. */
__noinline int note_acquirer_delay(__u64 address, __u64 acquired_at)
{
	struct ledger *ledger = find_kernel_ledger(address);

	if (ledger && kernel_history_of(ledger)->acquired_at == acquired_at)
		kernel_history_of(ledger)->acquirer_delay_ns = elapsed(acquired_at, bpf_ktime_get_ns());
	return 0;
}
