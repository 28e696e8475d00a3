// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Waits for kernel locks, from the contention tracepoints. The stack is taken and the lock is named as
 * the wait begins, when the thread could not go on anyway; the end runs with the lock held, and only adds.
 *
 * A sleeping wait belongs to its thread. A spinning one belongs to its CPU, where interrupts nest them.
 */
#include "kernel_locks.h"

/* The tracepoint's flags, from include/trace/events/lock.h. */
#define FLAG_SPIN 1
#define FLAG_READ 2
#define FLAG_WRITE 4
#define FLAG_RT 8
#define FLAG_PERCPU 16
#define FLAG_MUTEX 32

/* A thread, a soft and a hard interrupt, and the inner lock of an rwlock. */
#define NESTED_SPINS 4

struct cpu_waits {
	/* The kernel skips a program that is already running on this CPU, so no end would be seen now. */
	__u64 ending;
	struct kernel_wait spins[NESTED_SPINS];
};

DEFINE_MAP(cpu_waits, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct cpu_waits, 1);

static __always_inline struct cpu_waits *this_cpu(void)
{
	__u32 only = 0;

	return bpf_map_lookup_elem(&cpu_waits, &only);
}

/* A mutex that spins may go on to sleep, so its flag comes first. */
__noinline __u32 kind_of_flags(__u32 flags)
{
	bool has_readers = flags & (FLAG_READ | FLAG_WRITE);

	if (flags & FLAG_MUTEX)
		return KERNEL_MUTEX;
	if (flags & FLAG_SPIN)
		return has_readers ? KERNEL_RWLOCK : KERNEL_SPINLOCK;
	if (flags & FLAG_RT)
		return has_readers ? KERNEL_RT_RWBASE : KERNEL_RT_MUTEX;
	if (flags & FLAG_PERCPU)
		return KERNEL_PERCPU_RWSEM;
	return has_readers ? KERNEL_RWSEM : KERNEL_SEMAPHORE;
}

/* Whether a lock is one of the parts of the lock that is being waited for, such as its wait_lock. */
__noinline int is_inside(const struct kernel_wait *outer, __u64 address)
{
	__u64 distance;

	if (!outer || !outer->reported_until)
		return false;
	distance = address - outer->address;
	switch (outer->kind) {
	case KERNEL_SPINLOCK:
	case KERNEL_WAIT_QUEUE:
		return false;
	case KERNEL_RWLOCK:
		return distance == 4;
	case KERNEL_PERCPU_RWSEM:
		return distance < 128;
	default:
		return distance < 24;
	}
}

/* `sample` comes with the thread and its space filled in. */
__noinline int report_kernel_wait(struct kernel_wait *wait, struct sample *sample, __u64 now, bool ended)
{
	__u64 since, space, instance;

	if (!wait || !sample)
		return 0;
	since = *(volatile __u64 *)&wait->reported_until;
	space = sample->key.space;
	instance = wait->instance;
	sample->key = (struct row_key){
		.lock = wait->group,
		.stack = wait->stack,
		.aux = wait->kind,
		.metric = METRIC_KERNEL_WAIT,
		.access = wait->access,
	};
	sample->flags = SAMPLE_IS_WAIT;
	sample->weight = 1;
	sample->started_at = wait->started_at;
	sample->ns = elapsed(wait->started_at, now);
	sample->holder_stack = wait->holder_stack;
	if (!ended) {
		sample->flags |= SAMPLE_OPEN;
		sample->key.metric = METRIC_KERNEL_OPEN_WAIT;
		sample->key.space = space;
		sample->key.detail = instance;
		sample->key.aux |= sample->tid << 8;
		sample->new_ns = elapsed(since, now);
		/* After the copy: if the claim holds, the thread has not begun another wait in the meantime.
		 */
		return claim(&wait->reported_until, since, now) ? send_sample(sample) : 0;
	}
	sample->new_ns = elapsed(__sync_lock_test_and_set(&wait->reported_until, 0), now);
	sample->part_ns = wait->spinning_ns + (wait->spinning_since ? elapsed(wait->spinning_since, now) : 0);
	record_timing(sample);
	sample->part_ns = 0;
	sample->key = (struct row_key){
		.space = space,
		.lock = wait->group,
		.detail = instance,
		.aux = sample->tid,
		.metric = METRIC_KERNEL_THREAD,
		.access = wait->kind,
	};
	return record_sum(sample);
}

/* Its end was never seen. Leaving as of its start takes back what it has added to the ledger. */
static __always_inline void abandon(struct kernel_wait *wait)
{
	if (!__sync_lock_test_and_set(&wait->reported_until, 0))
		return;
	settle_kernel_wait(wait, 0, wait->started_at, false);
	count(COUNTER_UNPAIRED_WAITS, 1);
}

__noinline int begin_kernel_wait(struct kernel_wait *wait, __u64 address, __u32 flags, __u64 stack, __u64 now)
{
	__u32 kind = kind_of_flags(flags);
	struct kernel_lock *lock;

	if (!wait)
		return 0;
	abandon(wait);
	lock = bpf_map_lookup_elem(&kernel_locks, &address);
	if (!lock || !is_described(lock, now)) {
		describe_kernel_lock(address, kind, now);
		lock = bpf_map_lookup_elem(&kernel_locks, &address);
	}
	*wait = (struct kernel_wait){
		.address = address,
		.started_at = now,
		.group = address,
		.instance = address,
		.stack = stack,
		.spinning_since = flags & FLAG_SPIN ? now : 0,
		.kind = kind,
		/* FLAG_READ and FLAG_WRITE are LOCKSCOPE_READ and LOCKSCOPE_WRITE, one bit up. */
		.access = flags >> 1 & 3,
	};
	if (lock && lock->described_at) {
		wait->group = lock->group;
		wait->instance = lock->instance;
		wait->ledger_opened_at = lock->ledger.opened_at;
		__sync_fetch_and_add(&lock->ledger.word, 1 - ledger_units(now));
	}
	read_kernel_owner(wait);
	/* Last, because it shows the wait to the task walk. */
	barrier();
	wait->reported_until = now;
	return 0;
}

static __always_inline void change_phase(struct kernel_wait *wait, __u32 flags)
{
	__u64 now = bpf_ktime_get_ns();

	if (wait->spinning_since)
		wait->spinning_ns += elapsed(wait->spinning_since, now);
	wait->spinning_since = flags & FLAG_SPIN ? now : 0;
}

/* The slot for a new spin, or NESTED_SPINS if the spin is part of a wait that is counted already. */
__noinline __u64 find_spin_slot(struct cpu_waits *cpu, __u64 address)
{
	__u64 oldest = 0, oldest_at = -1;

	for (int i = 0; cpu && i < NESTED_SPINS; i++) {
		struct kernel_wait *spin = &cpu->spins[i];

		if (spin->address == address)
			return i;
		if (spin->reported_until && is_inside(spin, address))
			return NESTED_SPINS;
		if (spin->reported_until < oldest_at) {
			oldest_at = spin->reported_until;
			oldest = i;
		}
	}
	return oldest;
}

/* Where the wait is to be kept; null if there is nothing more to do. */
static __always_inline struct kernel_wait *place_wait(struct task_state *state, __u64 address, __u32 flags)
{
	struct kernel_wait *sleep = state ? &state->kernel_wait : NULL;
	struct cpu_waits *cpu = this_cpu();
	__u64 slot;

	if (!cpu)
		return NULL;
	if ((flags & (FLAG_SPIN | FLAG_MUTEX)) != FLAG_SPIN) {
		if (!sleep || !sleep->reported_until)
			return sleep;
		if (sleep->address != address)
			return is_inside(sleep, address) ? NULL : sleep;
		/* A mutex begins again at each change between spinning and sleeping. */
		if (!(flags & FLAG_MUTEX) || !sleep->spinning_since == !(flags & FLAG_SPIN))
			return sleep;
		change_phase(sleep, flags);
		return NULL;
	}
	if (cpu->ending)
		return NULL;
	slot = find_spin_slot(cpu, address);
	if (slot >= NESTED_SPINS)
		return NULL;
	if (!sleep || !is_inside(sleep, address))
		return &cpu->spins[slot];
	/* A semaphore starts with its spinlock, whose end must not be taken for the semaphore's. */
	abandon(&cpu->spins[slot]);
	cpu->spins[slot].address = address;
	return NULL;
}

SEC("?raw_tp/contention_begin")
int on_wait_begin(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 run = run_begins(), address = arguments[0], now, stack;
	struct task_state *state = traced(task);
	__u32 flags = arguments[1];
	struct kernel_wait *wait;

	wait = is_of_interest(state, task) ? place_wait(state, address, flags) : NULL;
	if (!wait)
		return run_ends(run);
	now = bpf_ktime_get_ns();
	stack = marked_kernel_stack(arguments, UNWINDER_WAITS, flags);
	if (!(stack & MARK_OWN_PROGRAM))
		begin_kernel_wait(wait, address, flags, without_marks(stack), now);
	return run_ends(run);
}

__noinline int end_kernel_wait(struct kernel_wait *wait, struct task_state *state, bool acquired)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 now = bpf_ktime_get_ns();
	struct sample sample = {};

	__builtin_memcpy(sample.thread, task->comm, sizeof(sample.thread));
	if (state) {
		sample.key.space = state->space;
		set_thread(&sample, state, task);
	}
	settle_kernel_wait(wait, sample.pid, now, acquired);
	return report_kernel_wait(wait, &sample, now, true);
}

SEC("?raw_tp/contention_end")
int on_wait_end(__u64 *arguments)
{
	__u64 run = run_begins(), address = arguments[0];
	struct task_state *state = traced(bpf_get_current_task_btf());
	struct cpu_waits *cpu = this_cpu();
	struct kernel_wait *wait = NULL;

	if (!cpu)
		return run_ends(run);
	cpu->ending = 1;
	barrier();
	if (state && state->kernel_wait.address == address)
		wait = &state->kernel_wait;
	for (int i = 0; i < NESTED_SPINS; i++) {
		if (cpu->spins[i].address == address) {
			wait = &cpu->spins[i];
			break;
		}
	}
	if (wait) {
		/* After a signal or a timeout the time is lost all the same, but the lock is not held. */
		if (wait->reported_until)
			end_kernel_wait(wait, state, !(int)arguments[1]);
		wait->address = 0;
	}
	barrier();
	cpu->ending = 0;
	return run_ends(run);
}

/*
 * Locks that are built on wait queues fire no tracepoint. For them, a wait is a sleep inside one of the
 * functions that user space has marked. Loaded only when there are any, as it takes a stack at each sleep.
 */
SEC("?tp_btf/sched_switch")
int on_queue_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	struct task_state *state = traced(next);
	__u64 run = run_begins(), stack, now;

	if (state && state->kernel_wait.reported_until && state->kernel_wait.kind == KERNEL_WAIT_QUEUE)
		report_thread_kernel_wait(state, next, bpf_ktime_get_ns(), true);
	state = traced(previous);
	/* Its return to the CPU went unseen; the wait must not run on through the next sleep. */
	if (state && state->kernel_wait.reported_until && state->kernel_wait.kind == KERNEL_WAIT_QUEUE)
		report_thread_kernel_wait(state, previous, bpf_ktime_get_ns(), true);
	if (!state || (__u8)arguments[0] || !(__u32)arguments[3] || state->kernel_wait.reported_until)
		return run_ends(run);
	stack = marked_kernel_stack(arguments, UNWINDER_SCHEDULER, KERNEL_WAIT_QUEUE);
	if (!((stack & MARK_BITS) >> MARK_WAIT_QUEUE_SHIFT))
		return run_ends(run);
	now = bpf_ktime_get_ns();
	state->kernel_wait = (struct kernel_wait){
		.started_at = now,
		.group = (stack & MARK_BITS) >> MARK_WAIT_QUEUE_SHIFT,
		.stack = without_marks(stack),
		.kind = KERNEL_WAIT_QUEUE,
	};
	barrier();
	state->kernel_wait.reported_until = now;
	return run_ends(run);
}
