/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The timer finds running holders, and the CPU time that locks burn. A sample first tells only its
 * instruction. If that turns out to be in a lock function, user space lists the whole function, and its
 * further samples have a stack and the lock.
 */
#pragma once

#include "calls.h"
#include "holders.h"

/* The kernel does not update a timer sample's own period when the period changes. */
DEFINE_MAP(timer_periods, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64, 1);
/* The layout in its keys is the space: an entry that a new library has outdated costs only a stack. */
DEFINE_MAP(lock_instructions, BPF_MAP_TYPE_LRU_HASH, struct code_address, struct lock_instruction, 8192);

/* CPU samples are thinned to about this period, to keep their rows few. */
#define CPU_SAMPLE_PERIOD_NS 5000000

__noinline int record_cpu_sample(const struct thread *thread, __u32 metric, __u64 lock, __u64 ns)
{
	struct sample sample = {.weight = 1, .ns = ns, .new_ns = ns, .started_at = bpf_ktime_get_ns()};

	if (!thread)
		return 0;
	sample.key = (struct row_key){.space = thread->space, .metric = metric};
	if (metric == METRIC_CPU) {
		sample.key.detail = lock;
		return record_sum(&sample);
	}
	sample.key.lock = lock;
	sample.key.stack = user_stack_id(thread->space);
	if (metric != METRIC_SPIN) {
		sample.key.aux = thread->tid;
		sample.key.detail = bpf_get_smp_processor_id();
	}
	return record_sum(&sample);
}

static __always_inline void sample_lock_code(const struct thread *thread, struct task_struct *task, __u64 ns)
{
	struct pt_regs *regs = user_registers(task);
	struct lock_instruction *known = NULL;
	struct code_address place;
	struct system_call call;
	struct registers at;

	read_system_call(&call, regs);
	read_registers(&at, regs);
	if (call.number >= 0 && call.number != SYSCALL_FUTEX)
		return;
	place = (struct code_address){.layout = thread->space, .address = at.ip};
	if (call.number < 0)
		known = bpf_map_lookup_elem(&lock_instructions, &place);
	if (known && known->spins)
		record_cpu_sample(thread, METRIC_SPIN, saved_register(regs, known->lock_register), ns);
	else if (!known && call.number < 0 && near_spin_hint(at.ip))
		record_cpu_sample(thread, METRIC_SPIN, first_argument(regs), ns);
	if (ns < CPU_SAMPLE_PERIOD_NS) {
		if (bpf_get_prandom_u32() % CPU_SAMPLE_PERIOD_NS >= ns)
			return;
		ns = CPU_SAMPLE_PERIOD_NS;
	}
	if (call.number == SYSCALL_FUTEX)
		record_cpu_sample(thread, METRIC_FUTEX_CPU, call.arguments[0], ns);
	else if (known && !known->spins)
		record_cpu_sample(thread, METRIC_LOCK_CPU, saved_register(regs, known->lock_register), ns);
	else
		record_cpu_sample(thread, METRIC_CPU, at.ip, ns);
}

/* A virtual CPU that is paused misses ticks, while its thread goes on holding; the next tick makes up. */
static __always_inline __u64 sample_weight_ns(struct futex_thread *state, __u64 period_ns)
{
	__u64 now = now_if_sampling_holders(), gap_ns = 0;

	if (state->sampled_until && !state->cpu_ns_at_departure && state->thread.window != WINDOW_CLOSED)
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
		sample_lock_code(&state->thread, task, *period_ns);
	}
	return run_ends(run, TRAP_TIMER);
}
