/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Waits for kernel locks, from the contention tracepoints. Every wait is timed, if outside the windows only
 * to find the stalls. One that is recorded also gets details, a stack and a name: as it begins, when the
 * thread could not go on anyway, or for a thinned lock at its end, which runs with the lock held.
 *
 * A sleeping wait belongs to its thread. A spinning one belongs to its CPU, where interrupts nest them.
 */
#pragma once

#include "blame.h"
#include "names.h"
#include "origins.h"
#include "shared/kernel_stacks.h"

/* The tracepoint's flags, from include/trace/events/lock.h. */
#define FLAG_SPIN 1
#define FLAG_READ 2
#define FLAG_WRITE 4
#define FLAG_RT 8
#define FLAG_PERCPU 16
#define FLAG_MUTEX 32

/* A mutex that spins may go on to sleep, so its flag comes first. */
static __always_inline __u32 kind_of_flags(__u32 flags)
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

static __always_inline bool only_spins(__u32 flags)
{
	return (flags & (FLAG_SPIN | FLAG_MUTEX)) == FLAG_SPIN;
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

static __always_inline void describe_wait(struct sample *sample, const struct kernel_wait *wait, __u64 now)
{
	sample->key = (struct row_key){
		.lock = wait->group,
		.stack = wait->stack,
		.aux = wait->kind,
		.metric = METRIC_KERNEL_WAIT,
		.access = wait->access,
	};
	sample->flags = SAMPLE_IS_WAIT;
	sample->started_at = wait->started_at;
	sample->ns = elapsed(wait->started_at, now);
	sample->holder_stack = wait->holder_stack;
}

/* Only the waiter may write details, so for a wait without them `sample` also brings the stack. */
__noinline int report_open_kernel_wait(struct kernel_wait *wait, struct sample *sample, __u64 since,
				       __u64 now)
{
	struct kernel_lock *lock;
	struct row_key given;
	bool is_detailed;

	if (!wait || !sample)
		return 0;
	is_detailed = OBSERVE(wait->is_detailed);
	given = sample->key;
	describe_wait(sample, wait, now);
	sample->key.detail = wait->instance;
	if (!is_detailed) {
		lock = described_lock(wait->address, wait->kind, now);
		sample->key.lock = lock ? lock->group : wait->address;
		sample->key.detail = lock ? lock->instance : wait->address;
		sample->key.stack = given.stack;
		sample->holder_stack = 0;
	}
	sample->flags |= SAMPLE_OPEN;
	sample->weight = 1;
	sample->key.metric = METRIC_KERNEL_OPEN_WAIT;
	sample->key.space = given.space;
	sample->key.aux |= sample->tid << 8;
	sample->new_ns = elapsed(since, now);
	/* After the copy: if the claim holds, the thread has not begun another wait in the meantime. */
	return claim(&wait->reported_until, since, now) ? send_sample(sample) : 0;
}

/* `sample` comes with the thread and its space filled in. */
__noinline int record_kernel_wait(struct kernel_wait *wait, struct sample *sample, __u64 now)
{
	__u64 space;

	if (!wait || !sample)
		return 0;
	space = sample->key.space;
	describe_wait(sample, wait, now);
	set_share(sample, wait->share);
	sample->new_ns = elapsed(__sync_lock_test_and_set(&wait->reported_until, 0), now);
	sample->part_ns = wait->spinning_ns + (wait->spinning_since ? elapsed(wait->spinning_since, now) : 0);
	record_timing(sample);
	sample->part_ns = 0;
	if (wait->share != SHARE_EXACT)
		sample->part_ns = elapsed(wait->stalled_ns, sample->ns);
	sample->key = (struct row_key){
		.space = space,
		.lock = wait->group,
		.detail = wait->instance,
		.aux = sample->tid,
		.metric = METRIC_KERNEL_THREAD,
		.access = wait->kind,
	};
	return record_sum(sample);
}

/* Leaving as of its start takes back what it has added to the ledger. */
__noinline int withdraw(struct kernel_wait *wait)
{
	if (!wait || !__sync_lock_test_and_set(&wait->reported_until, 0))
		return false;
	leave_kernel_ledger(wait, wait->started_at);
	return true;
}

/* For a wait whose end was never seen. */
static __always_inline void abandon(struct kernel_wait *wait)
{
	if (wait->reported_until && withdraw(wait))
		count(COUNTER_UNPAIRED_WAITS, 1);
}

__noinline int name_wait(struct kernel_wait *wait, __u64 stack, __u64 now)
{
	struct kernel_lock *lock;

	if (!wait)
		return 0;
	lock = described_lock(wait->address, wait->kind, now);
	wait->group = lock ? lock->group : wait->address;
	wait->instance = lock ? lock->instance : wait->address;
	wait->stack = stack;
	wait->holder_stack = wait->stalled_ns = 0;
	PUBLISH(wait->is_detailed, true);
	return 0;
}

/* False inside BPF, where writing to a map could deadlock. */
static __always_inline bool add_details(void *context, struct kernel_wait *wait, __u64 now)
{
	__u64 stack = marked_kernel_stack(context, UNWINDER_WAITS, wait->flags);

	if (stack & MARKS_OF_BPF) {
		if (withdraw(wait) && !(stack & MARK_OWN_PROGRAM))
			count(COUNTER_WAITS_INSIDE_BPF, weight_of(wait->share) ?: 1);
		return false;
	}
	name_wait(wait, without_marks(stack), now);
	return true;
}

/* To one that is left out. */
static __always_inline void reset_wait(struct kernel_wait *wait, __u64 address, __u32 flags, __u64 began_at)
{
	wait->address = address;
	wait->started_at = began_at;
	wait->spinning_since = flags & FLAG_SPIN ? began_at : 0;
	wait->spinning_ns = 0;
	wait->share = wait->ledger_share = WINDOW_CLOSED;
	wait->flags = flags;
	wait->kind = kind_of_flags(flags);
	/* FLAG_READ and FLAG_WRITE are ACCESS_READ and ACCESS_WRITE, one bit up. */
	wait->access = flags >> 1 & 3;
	wait->is_detailed = false;
	wait->ledger = wait->owner_task = 0;
}

/* Gives whether the wait should have its details now. */
static __always_inline bool begin_kernel_wait(struct kernel_wait *wait, __u64 address, __u32 flags,
					      __u32 window)
{
	__u32 stream = stream_of(address, STREAM_KERNEL_WAITS);
	__u64 now;

	abandon(wait);
	now = bpf_ktime_get_ns();
	reset_wait(wait, address, flags, now);
	if (window != WINDOW_CLOSED) {
		__u32 share = draw_share(stream, now);

		wait->share = share | window;
		wait->ledger_share = (share == SHARE_EXACT ? SHARE_EXACT : second_share(stream)) | window;
	}
	if (weight_of(wait->share))
		note_owner(wait);
	if (weight_of(wait->ledger_share))
		join_kernel_ledger(wait);
	/* Last, because it shows the wait to the task walk. */
	PUBLISH(wait->reported_until, now);
	/* Details take microseconds, and would make the picked waits longer than those they stand for. */
	return wait->share == SHARE_EXACT;
}

static __always_inline void change_phase(struct kernel_wait *wait, __u32 flags)
{
	__u64 now = bpf_ktime_get_ns();

	if (wait->spinning_since)
		wait->spinning_ns += elapsed(wait->spinning_since, now);
	wait->spinning_since = flags & FLAG_SPIN ? now : 0;
}

/* The slot for a new spin, or NESTED_SPINS if the spin is part of a wait that is counted already. */
__noinline __u64 find_spin_slot(struct kernel_cpu *cpu, __u64 address)
{
	__u64 oldest = 0, oldest_at = -1;

	for (int i = 0; cpu && i < NESTED_SPINS; i++) {
		__u64 began_at = cpu->spin_addresses[i] ? cpu->spins[i].reported_until : 0;

		if (cpu->spin_addresses[i] == address)
			return i;
		if (began_at && is_inside(&cpu->spins[i], address))
			return NESTED_SPINS;
		if (began_at < oldest_at) {
			oldest_at = began_at;
			oldest = i;
		}
	}
	return oldest;
}

/* Where the wait is to be kept; null if there is nothing more to do. */
static __always_inline struct kernel_wait *place_wait(struct kernel_cpu *cpu, struct kernel_thread *state,
						      __u64 address, __u32 flags)
{
	struct kernel_wait *sleep = state ? &state->wait : NULL;
	__u64 slot;

	if (!only_spins(flags)) {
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
	if (cpu->is_ending_wait)
		return NULL;
	slot = find_spin_slot(cpu, address);
	if (slot >= NESTED_SPINS)
		return NULL;
	cpu->spin_addresses[slot] = address;
	if (!sleep || !sleep->reported_until || !is_inside(sleep, address))
		return &cpu->spins[slot];
	/* A semaphore starts with its spinlock, whose end must not be taken for the semaphore's. */
	abandon(&cpu->spins[slot]);
	return NULL;
}

/* False if an interrupt has come during another such spin. One of another thread has ended unseen. */
static __always_inline bool let_spin_pass(struct passing_spin *passing, struct task_struct *task,
					  __u64 address, __u32 flags)
{
	if (passing->address && passing->address != address && passing->pid == task->pid)
		return false;
	*passing = (struct passing_spin){address, flags, bpf_jiffies64(), task->pid};
	return true;
}

/* A rwlock that is being passed over has a spinlock inside. */
static __always_inline bool is_inside_passing_spin(const struct passing_spin *passing, __u64 address)
{
	return address - passing->address == 4 && passing->flags & (FLAG_READ | FLAG_WRITE);
}

SEC("?raw_tp/contention_begin")
int on_wait_begin(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct cpu_state *shared = this_cpu();
	__u64 run = run_begins_on(shared), address = arguments[0];
	struct kernel_cpu *cpu = is_of_interest(task->bpf_storage, task) ? this_kernel_cpu() : NULL;
	__u32 flags = arguments[1], window;
	struct kernel_thread *state;
	struct kernel_wait *wait;

	if (!shared || !cpu || is_inside_passing_spin(&cpu->passing, address))
		return windowed_run_ends(run, false);
	window = window_for(shared, rate_of(shared, WINDOWED_KERNEL_WAITS, address),
			    only_spins(flags) ? &control.lock_waits : &control.kernel_sleeps,
			    only_spins(flags) ? AWAY_FROM_SLEEPS : WITH_SLEEPS);
	if (window == WINDOW_CLOSED && only_spins(flags) && !cpu->is_ending_wait &&
	    let_spin_pass(&cpu->passing, task, address, flags))
		return windowed_run_ends(run, false);
	/* The end of that one went unseen. */
	if (cpu->passing.address == address)
		cpu->passing.address = 0;
	state = kernel_thread_of(task);
	wait = is_of_interest(state, task) ? place_wait(cpu, state, address, flags) : NULL;
	if (wait && window != WINDOW_CLOSED && !only_spins(flags))
		follow(&wait->ticket, task);
	if (wait && begin_kernel_wait(wait, address, flags, window))
		add_details(arguments, wait, wait->started_at);
	return windowed_run_ends(run, window != WINDOW_CLOSED);
}

static __always_inline void record_own_wait(struct kernel_wait *wait, const struct kernel_thread *state,
					    struct task_struct *task, __u64 now)
{
	struct sample sample = {};

	__builtin_memcpy(sample.thread, task->comm, sizeof(sample.thread));
	if (state) {
		sample.key.space = state->thread.space;
		set_thread(&sample, &state->thread, task);
	}
	record_kernel_wait(wait, &sample, now);
}

/* Apart, because the stack of Linux 6.1 has no room for both its sample and a holder's. */
__noinline int record_settled_wait(struct kernel_wait *wait, struct kernel_thread *state, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (wait)
		record_own_wait(wait, state, task, now);
	return 0;
}

static __always_inline void record_current_wait(struct kernel_wait *wait, __u64 now, __u32 share,
						bool settles)
{
	struct kernel_thread *state = kernel_thread_of(bpf_get_current_task_btf());

	leave_kernel_ledger(wait, now);
	if (settles)
		settle_kernel_wait(wait, state ? state->thread.space : 0, now, share);
	wait->share = share;
	record_settled_wait(wait, state, now);
	if (state)
		sample_origin(wait, state->thread.space, now);
	if (settles && share != SHARE_EXACT)
		note_acquirer_delay(wait->address, now);
}

static __always_inline void end_kernel_wait(__u64 *arguments, struct kernel_wait *wait)
{
	/* After a signal or a timeout the time is lost all the same, but the lock is not held. */
	bool settles = !(int)arguments[1];
	__u64 now = bpf_ktime_get_ns();
	__u32 share = wait->share;

	if (share != SHARE_EXACT && elapsed(wait->started_at, now) >= ALWAYS_LONG_NS)
		share = SHARE_THINNED | 1;
	else if (share != SHARE_EXACT && share != WINDOW_CLOSED)
		share = settle_share(stream_of(wait->address, STREAM_KERNEL_WAITS), share,
				     elapsed(wait->started_at, now));
	if (!weight_of(share)) {
		if (wait->ledger)
			leave_kernel_ledger(wait, now);
		/* It has no stack, but a lock with an acquirer to blame is none of those in a BPF map. */
		if (settles && share != WINDOW_CLOSED && (wait->spinning_since || wait->ledger))
			settle_kernel_wait(wait, 0, now, share);
		wait->reported_until = 0;
	} else if (wait->is_detailed || add_details(arguments, wait, now)) {
		record_current_wait(wait, now, share, settles);
	}
}

/* The passing spin has lasted for so many ticks, and becomes a wait if its thread is of interest. */
__noinline int recall_stalled_spin(struct kernel_cpu *cpu, __u64 address, __u64 ticks)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!cpu || cpu->passing.pid != task->pid || !is_of_interest(kernel_thread_of(task), task))
		return 0;
	reset_wait(&cpu->stalled_spin, address, cpu->passing.flags,
		   bpf_ktime_get_ns() - ticks * settings.tick_ns);
	cpu->stalled_spin.reported_until = cpu->stalled_spin.started_at;
	return 0;
}

/* Null, or one that is over already, if there is nothing to end. */
static __always_inline struct kernel_wait *wait_that_ends(struct kernel_cpu *cpu, __u64 address)
{
	struct kernel_thread *state;
	__u64 slot = 0;

	if (cpu->passing.address == address) {
		__u64 ticks = (__u32)bpf_jiffies64() - cpu->passing.began_in_tick;

		cpu->passing.address = 0;
		if (ticks * settings.tick_ns < ALWAYS_LONG_NS)
			return NULL;
		recall_stalled_spin(cpu, address, ticks);
		return &cpu->stalled_spin;
	}
	while (slot < NESTED_SPINS && cpu->spin_addresses[slot] != address)
		slot++;
	if (slot < NESTED_SPINS) {
		cpu->spin_addresses[below(NESTED_SPINS, slot)] = 0;
		return &cpu->spins[below(NESTED_SPINS, slot)];
	}
	state = kernel_thread_of(bpf_get_current_task_btf());
	return state && state->wait.address == address ? &state->wait : NULL;
}

SEC("?raw_tp/contention_end")
int on_wait_end(__u64 *arguments)
{
	__u64 run = run_begins();
	struct task_struct *task = bpf_get_current_task_btf();
	struct kernel_cpu *cpu = is_of_interest(task->bpf_storage, task) ? this_kernel_cpu() : NULL;
	struct kernel_wait *wait;
	bool was_followed = false;

	if (!cpu)
		return run_ends(run, TRAP_TRACEPOINT);
	cpu->is_ending_wait = 1;
	barrier();
	wait = wait_that_ends(cpu, arguments[0]);
	if (wait)
		stop_following(&wait->ticket);
	if (wait && wait->reported_until) {
		was_followed = wait->share != WINDOW_CLOSED;
		end_kernel_wait(arguments, wait);
	}
	barrier();
	cpu->is_ending_wait = 0;
	return windowed_run_ends(run, was_followed);
}

static __always_inline void end_queue_wait(struct kernel_thread *state, struct task_struct *task)
{
	stop_following(&state->wait.ticket);
	record_own_wait(&state->wait, state, task, bpf_ktime_get_ns());
}

/*
 * Locks that are built on wait queues fire no tracepoint. For them, a wait is a sleep inside one of the
 * functions that user space has marked. Loaded only when there are any, as it takes a stack at each sleep.
 */
SEC("?tp_btf/sched_switch")
int on_queue_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	struct kernel_thread *state = kernel_thread_of(next);
	__u64 run = run_begins(), stack, now;

	if (state && state->wait.reported_until && state->wait.kind == KERNEL_WAIT_QUEUE)
		end_queue_wait(state, next);
	state = kernel_thread_of(previous);
	/* Its return to the CPU went unseen; the wait must not run on through the next sleep. */
	if (state && state->wait.reported_until && state->wait.kind == KERNEL_WAIT_QUEUE)
		end_queue_wait(state, previous);
	if (!state || (__u8)arguments[0] || !(__u32)arguments[3] || state->wait.reported_until)
		return run_ends(run, TRAP_TRACEPOINT);
	stack = marked_kernel_stack(arguments, UNWINDER_SCHEDULER, KERNEL_WAIT_QUEUE);
	if (!((stack & MARK_BITS) >> MARK_NUMBER_SHIFT))
		return run_ends(run, TRAP_TRACEPOINT);
	now = bpf_ktime_get_ns();
	stop_following(&state->wait.ticket);
	state->wait = (struct kernel_wait){
		.started_at = now,
		.group = (stack & MARK_BITS) >> MARK_NUMBER_SHIFT,
		.stack = without_marks(stack),
		.kind = KERNEL_WAIT_QUEUE,
		.share = SHARE_EXACT,
		.is_detailed = true,
	};
	follow(&state->wait.ticket, previous);
	PUBLISH(state->wait.reported_until, now);
	return run_ends(run, TRAP_TRACEPOINT);
}
