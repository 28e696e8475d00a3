// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Charges the waiting in a kernel lock's ledger to its holders. A release that is seen, through its
 * tracepoint or through the wake-up that it makes, gives the releasing stack. Spinners are handed the
 * lock with neither, so they fall back on the previous acquirer and then on the owner field.
 * The time from a release until the woken waiter runs is nobody's fault.
 */
#include "kernel_locks.h"

#define OWNER_FLAGS 7ull
/*
 * A spinlock has no owner field, and uncontended acquisitions are invisible. So its previous acquirer is
 * taken for the holder only if it got the lock at most this long before the wait began.
 */
#define RECENT_ACQUISITION_NS 20000

static __always_inline void identify_holder(struct kernel_holder *holder, __u64 task)
{
	struct task_struct *leader = BPF_CORE_READ((struct task_struct *)task, group_leader);

	holder->task = task;
	holder->pid = visible_id((__u64)leader);
	BPF_CORE_READ_INTO(&holder->name, leader, comm);
}

/* Without the helper calls, which add up on this path. */
static __always_inline void identify_current(struct kernel_holder *holder, __u32 pid)
{
	struct task_struct *task = bpf_get_current_task_btf();

	holder->task = bpf_get_current_task();
	holder->pid = pid;
	__builtin_memcpy(holder->name, task->group_leader->comm, sizeof(holder->name));
}

__noinline int charge_holder(const struct kernel_holder *holder, __u64 group, __u32 kind, __u64 ns)
{
	struct sample sample = {.weight = 1, .ns = ns, .new_ns = ns};

	if (!holder || !ns)
		return 0;
	sample.key = (struct row_key){
		.lock = group,
		.stack = holder->stack,
		.detail = holder->pid,
		.aux = holder->source,
		.metric = METRIC_KERNEL_BLAME,
		.access = kind,
	};
	__builtin_memcpy(sample.thread, holder->name, sizeof(sample.thread));
	return record_sum(&sample);
}

__noinline int read_kernel_owner(struct kernel_wait *wait)
{
	struct rt_mutex_base *lock;
	__u64 owner = 0;

	if (!wait)
		return 0;
	lock = (void *)wait->address;
	if (wait->kind == KERNEL_MUTEX)
		bpf_probe_read_kernel(&owner, sizeof(owner), lock);
	else if (wait->kind == KERNEL_RT_MUTEX && bpf_core_type_exists(struct rt_mutex_base))
		owner = (__u64)BPF_CORE_READ(lock, owner);
	if (owner & ~OWNER_FLAGS) {
		identify_holder(&wait->owner, owner & ~OWNER_FLAGS);
		wait->owner.source = KERNEL_BLAME_OWNER;
	}
	return 0;
}

static __always_inline __u64 waiters_of(const struct kernel_lock *lock)
{
	return lock->ledger.word & ((1 << LEDGER_WAITER_BITS) - 1);
}

/* `sleeper` is the wait that the release ends, where that is known. */
__noinline int blame_current_thread(__u64 address, struct kernel_wait *sleeper, __u64 stack, __u32 source)
{
	struct kernel_holder holder = {.stack = stack, .source = source};
	struct task_state *state = traced(bpf_get_current_task_btf());
	__u64 now = bpf_ktime_get_ns();
	struct kernel_lock *lock;

	if (state)
		identify_current(&holder, state->space);
	else
		identify_holder(&holder, bpf_get_current_task());
	if (sleeper && sleeper->kind == KERNEL_WAIT_QUEUE) {
		/* With no address there is no ledger, so the waker answers for this one sleep. */
		sleeper->holder_stack = stack;
		return charge_holder(&holder, sleeper->group, KERNEL_WAIT_QUEUE,
				     elapsed(sleeper->started_at, now));
	}
	lock = bpf_map_lookup_elem(&kernel_locks, &address);
	if (!lock)
		return 0;
	lock->releaser_stack = stack;
	lock->released_at = now;
	return charge_holder(&holder, lock->group, lock->kind, ledger_take(&lock->ledger, now));
}

static __always_inline bool acquirer_held_it(const struct kernel_lock *lock, const struct kernel_wait *wait)
{
	if (lock->acquired_at >= wait->started_at)
		return true;
	if (wait->owner.task)
		return wait->owner.task == lock->acquirer.task;
	return wait->started_at - lock->acquired_at < RECENT_ACQUISITION_NS &&
	       lock->acquirer.task != bpf_get_current_task();
}

/* Takes a waiter out of the ledger. If it has the lock now, what has built up is the last holder's. */
__noinline int settle_kernel_wait(struct kernel_wait *wait, __u32 pid, __u64 now, bool acquired)
{
	struct kernel_lock *lock;
	__u64 address, unassigned_ns;

	if (!wait || wait->kind == KERNEL_WAIT_QUEUE)
		return 0;
	address = wait->address;
	lock = bpf_map_lookup_elem(&kernel_locks, &address);
	if (!lock || !wait->ledger_opened_at || lock->ledger.opened_at != wait->ledger_opened_at) {
		count(COUNTER_LOST_BLAME, 1);
		return 0;
	}
	ledger_leave(&lock->ledger, now);
	if (!acquired)
		return 0;
	unassigned_ns = ledger_take(&lock->ledger, now);
	if (lock->released_at >= wait->started_at && lock->released_at >= lock->acquired_at) {
		wait->holder_stack = lock->releaser_stack;
	} else if (acquirer_held_it(lock, wait)) {
		wait->holder_stack = lock->acquirer.stack;
		charge_holder(&lock->acquirer, wait->group, wait->kind, unassigned_ns);
	} else if (wait->owner.task) {
		charge_holder(&wait->owner, wait->group, wait->kind, unassigned_ns);
	}
	/* Readers come in together, and do not hold each other up. */
	if (wait->access == LOCKSCOPE_READ)
		return 0;
	lock->acquired_at = now;
	lock->hold_is_timed = waiters_of(lock);
	identify_current(&lock->acquirer, pid);
	lock->acquirer.stack = wait->stack;
	lock->acquirer.source = KERNEL_BLAME_ACQUIRER;
	return 0;
}

__noinline int sample_contended_hold(struct kernel_lock *lock)
{
	struct sample sample = {.weight = 1};

	if (!lock || !lock->hold_is_timed || lock->acquirer.task != bpf_get_current_task())
		return 0;
	lock->hold_is_timed = 0;
	sample.ns = sample.new_ns = elapsed(lock->acquired_at, bpf_ktime_get_ns());
	sample.key = (struct row_key){
		.lock = lock->group,
		.stack = lock->acquirer.stack,
		.aux = lock->kind,
		.metric = METRIC_KERNEL_CONTENDED_HOLD,
		.access = lock->kind == KERNEL_RWSEM ? LOCKSCOPE_WRITE : LOCKSCOPE_EXCLUSIVE,
	};
	return record_timing(&sample);
}

/* The holder may be any process; what matters is that the target is waiting. */
SEC("?raw_tp/contended_release")
int on_release(__u64 *arguments)
{
	__u64 run = run_begins(), address = arguments[0], stack;
	struct kernel_lock *lock = bpf_map_lookup_elem(&kernel_locks, &address);

	if (!lock || !waiters_of(lock))
		return run_ends(run);
	stack = marked_kernel_stack(arguments, UNWINDER_RELEASES, lock->kind);
	if (stack & MARK_OWN_PROGRAM)
		return run_ends(run);
	if (kernel_setup.samples_holds)
		sample_contended_hold(lock);
	blame_current_thread(address, NULL, without_marks(stack), KERNEL_BLAME_RELEASE);
	return run_ends(run);
}
