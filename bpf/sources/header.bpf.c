// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Waits and holds that a lock has timed itself, through the probe header. */
#include "include/lockscope.h"
#include "shared/cpu.h"
#include "shared/kernel_stacks.h"
#include "shared/source.h"
#include "shared/tables.h"
#include "shared/uprobes.h"
#include "shared/user_stacks.h"

enum header_metric {
	/* lock: class id; detail: where the wait began; aux: size of the class. */
	METRIC_HEADER_WAIT = FIRST_OF(header),
	/* lock: class id; detail: whether all holds were timed; aux: size of the class. */
	METRIC_HEADER_HOLD,
	/* lock: class id. */
	METRIC_HEADER_FAILURE,
	/* lock: class id; detail: process id; aux: thread id. */
	METRIC_HEADER_THREAD,
	/* lock: class id; detail: the lock's address; aux: its index. */
	METRIC_HEADER_MEMBER_WAIT,
	METRIC_HEADER_MEMBER_HOLD,
};

enum header_counter {
	COUNTER_UNREADABLE_RECORDS = FIRST_OF(header),
	COUNTER_OUTLYING_HOLDS,
};

struct class_event {
	__u16 type;
	__u16 unused;
	__u32 kind;
	__u64 id;
	__u8 name[48];
};

struct {
	enum header_metric header_metric;
	enum header_counter header_counter;
	struct class_event class_event;
} exported_header_types;

struct header_thread {
	struct thread thread;
};

HOOKS(header) = {};

/* The length from which the header reports every hold that it times. */
#define LONG_HOLD_NS (1 << 17)

/* The record has only durations, because a target's clock may be that of another time namespace. */
static __always_inline __u64 wait_started_at(const struct lockscope_event *event, __u64 fired_at)
{
	return fired_at - event->age_ns - event->wait_ns;
}

/* A later version only appends, so any record at least as large as ours can be read. */
static __always_inline bool is_readable(const struct lockscope_event *event)
{
	if (event->version >= LOCKSCOPE_VERSION && event->size >= sizeof(*event))
		return true;
	count(COUNTER_UNREADABLE_RECORDS, 1);
	return false;
}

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
	announcement->type = FIRST_OF(header);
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

/*
 * `sample` comes with its thread, started_at, key.space and key.stack filled in. The record is large, so
 * callers keep the rest of their frame small.
 */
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
		set_row(sample, METRIC_HEADER_THREAD, 0, sample->pid, sample->tid);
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
	struct header_thread *state = header_thread_of(task);
	struct lockscope_event event;
	struct sample sample = {};

	if (!state)
		return 0;
	bpf_probe_read_user(&event, sizeof(event), (void *)first_argument(user_registers(task)));
	if (!is_readable(&event))
		return 0;
	sample.key.space = state->thread.space;
	sample.key.stack = stack;
	set_thread(&sample, &state->thread, task);
	sample.started_at = wait_started_at(&event, fired_at);
	return record_header_event(&event, &sample);
}

__noinline int take_header_event(void)
{
	__u64 run = run_begins();
	struct header_thread *state = header_thread_of(bpf_get_current_task_btf());

	if (state) {
		__u64 now = bpf_ktime_get_ns();

		read_user_record(user_stack_id(state->thread.space), now);
	}
	return run_ends(run, TRAP_UPROBE);
}

DEFINE_NO_PROGRAMS(no_header_programs);

/* One link for all the probes of a file detaches in one grace period, and not in one for each. */
SEC("?uprobe.multi")
int on_header_probes(void *context)
{
	WITH_OWN_FRAMES(context, no_header_programs, take_header_event());
	return 0;
}

SEC("?uprobe")
int on_header_probe(void *context)
{
	WITH_OWN_FRAMES(context, no_header_programs, take_header_event());
	return 0;
}

/* Apart from the program, so that its frame and the unwinder's are never on the stack together. */
__noinline int read_kernel_record(__u64 record, __u64 stack)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct header_thread *state = header_thread_of(task);
	struct lockscope_event event;
	struct sample sample = {};

	bpf_probe_read_kernel(&event, sizeof(event), (void *)record);
	if (!is_readable(&event))
		return 0;
	sample.key.stack = stack;
	if (state)
		set_thread(&sample, &state->thread, task);
	sample.started_at = wait_started_at(&event, bpf_ktime_get_ns());
	return record_header_event(&event, &sample);
}

/* The kernel form of the header: a module's tracepoint. */
SEC("?raw_tp/lockscope_event")
int on_module_probe(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 run = run_begins();

	if (is_of_interest(header_thread_of(task), task))
		read_kernel_record(arguments[0],
				   without_marks(marked_kernel_stack(arguments, UNWINDER_RELEASES, 0)));
	return run_ends(run, TRAP_TRACEPOINT);
}
