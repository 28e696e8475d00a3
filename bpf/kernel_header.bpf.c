// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The kernel form of the probe header: a module's lockscope_event tracepoint. */
#include "header_records.h"
#include "kernel_locks.h"

/* Apart from the program, so that its frame and the unwinder's are never on the stack together. */
__noinline int read_kernel_record(__u64 record, __u64 stack)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = traced(task);
	struct lockscope_event event;
	struct sample sample = {};

	bpf_probe_read_kernel(&event, sizeof(event), (void *)record);
	if (!is_readable(&event))
		return 0;
	sample.key.stack = stack;
	if (state)
		set_thread(&sample, state, task);
	sample.started_at = wait_started_at(&event, bpf_ktime_get_ns());
	return record_header_event(&event, &sample);
}

SEC("?raw_tp/lockscope_event")
int on_module_probe(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 run = run_begins();

	if (is_of_interest(traced(task), task))
		read_kernel_record(arguments[0],
				   without_marks(marked_kernel_stack(arguments, UNWINDER_RELEASES, 0)));
	return run_ends(run);
}
