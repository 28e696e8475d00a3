// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Waits and holds that a lock has timed itself, through the probe header. */
#include "cpu_state.h"
#include "header_records.h"
#include "user_stacks.h"

/* The length from which the header reports every hold that it times. */
#define LONG_HOLD_NS (1 << 17)

static __always_inline __u64 class_id(const struct lockscope_event *event)
{
	struct class_event *announcement;
	__u64 id = event->kind;

	for (unsigned int i = 0; i < sizeof(event->name) / sizeof(__u64); i++)
		id = mix(id, ((const __u64 *)event->name)[i]);
	if (was_announced(id))
		return id;
	announcement = bpf_ringbuf_reserve(&events, sizeof(*announcement), 0);
	if (!announcement)
		return id;
	announcement->type = EVENT_CLASS;
	announcement->kind = event->kind;
	announcement->id = id;
	__builtin_memcpy(announcement->name, event->name, sizeof(announcement->name));
	bpf_ringbuf_submit(announcement, BPF_RB_NO_WAKEUP);
	set_announced(id);
	return id;
}

static __always_inline void set_row(struct sample *sample, __u16 metric, __u64 stack, __u64 detail, __u32 aux)
{
	sample->key.metric = metric;
	sample->key.stack = stack;
	sample->key.detail = detail;
	sample->key.aux = aux;
}

__noinline int record_header_event(struct lockscope_event *event, struct sample *sample)
{
	bool all_timed;
	__u64 stack;

	if (!event || !sample)
		return 0;
	stack = sample->key.stack;
	sample->key.lock = class_id(event);
	sample->key.access = event->mode & (LOCKSCOPE_READ | LOCKSCOPE_WRITE);
	if (event->failure_weight) {
		sample->weight = event->failure_weight;
		set_row(sample, METRIC_HEADER_FAILURE, stack, 0, 0);
		record_sum(sample);
	}
	if (event->wait_weight) {
		sample->flags = SAMPLE_IS_WAIT;
		sample->weight = event->wait_weight;
		sample->ns = sample->new_ns = event->wait_ns;
		set_row(sample, METRIC_HEADER_WAIT, stack, event->acquire_pc, event->members);
		record_timing(sample);
		set_row(sample, METRIC_HEADER_MEMBER_WAIT, 0, event->address, event->index);
		record_sum(sample);
		set_row(sample, METRIC_HEADER_THREAD, 0, 0, sample->tid);
		record_sum(sample);
	}
	if (!event->hold_weight)
		return 0;
	all_timed = event->flags & LOCKSCOPE_ALL_HOLDS_TIMED;
	sample->flags = 0;
	sample->weight = event->hold_weight;
	sample->ns = sample->new_ns = event->hold_ns;
	/*
	 * One preempted holder among holds sampled 1 in 10,000 would stand for minutes. So busy a lock
	 * cannot have many such holds: count it once, and say so.
	 */
	if (!all_timed && event->mode == LOCKSCOPE_EXCLUSIVE && event->hold_ns >= LONG_HOLD_NS) {
		sample->weight = 1;
		count(COUNTER_OUTLYING_HOLDS, 1);
	}
	set_row(sample, METRIC_HEADER_HOLD, stack, all_timed, event->members);
	record_timing(sample);
	set_row(sample, METRIC_HEADER_MEMBER_HOLD, 0, event->address, event->index);
	return record_sum(sample);
}

/* Apart from the probe program, so that its frame and the unwinder's are never on the stack together. */
__noinline int read_user_record(__u64 stack, __u64 fired_at)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = traced(task);
	struct lockscope_event event;
	struct sample sample = {};

	if (!state)
		return 0;
	bpf_probe_read_user(&event, sizeof(event), (void *)first_argument(user_registers(task)));
	if (!is_readable(&event))
		return 0;
	sample.key.space = state->space;
	sample.key.stack = stack;
	set_thread(&sample, state, task);
	sample.started_at = wait_started_at(&event, fired_at);
	return record_header_event(&event, &sample);
}

__noinline int take_header_event(void)
{
	__u64 run = run_begins();
	struct task_state *state = traced(bpf_get_current_task_btf());

	if (state) {
		__u64 now = bpf_ktime_get_ns();

		read_user_record(user_stack_id(state->space), now);
	}
	return run_ends(run);
}

extern void bpf_preempt_disable(void) __weak __ksym;
extern void bpf_preempt_enable(void) __weak __ksym;

/* This field came with the verifier that lets a global function be called with preemption off. */
struct bpf_subprog_info {
	bool might_sleep : 1;
} __attribute__((preserve_access_index));

DEFINE_MAP(no_programs, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, 1);

/*
 * From Linux 6.13, large frames lie on a stack of which each CPU has one for each program. Nothing keeps a
 * uprobe's program from being preempted by another run of itself, which would overwrite the pointers there.
 * So preemption goes off. In 6.13 and 6.14 it cannot, but there a program that has a tail call, even one
 * that never runs, keeps its frames on the thread's stack.
 */
static __always_inline int header_probe_fired(void *context)
{
	if (settings.makes_tail_call)
		bpf_tail_call(context, &no_programs, 0);
	if (bpf_core_field_exists(struct bpf_subprog_info, might_sleep)) {
		bpf_preempt_disable();
		take_header_event();
		bpf_preempt_enable();
	} else {
		take_header_event();
	}
	return 0;
}

/* One link for all the probes of a file detaches in one grace period, and not in one for each. */
SEC("uprobe.multi")
int on_header_probes(void *context)
{
	return header_probe_fired(context);
}

SEC("uprobe")
int on_header_probe(void *context)
{
	return header_probe_fired(context);
}
