/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The ids of tasks, and which tasks belong to the target. */
#pragma once

#include "common.h"

#define MAX_PID_NAMESPACE_DEPTH 8
#define MAX_ANCESTORS 64

static __always_inline struct upid *number_at_level(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* A task's id in the profiler's PID namespace, or 0 outside it. */
__noinline __u32 visible_id(__u64 task_address)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)task_address, thread_pid);
	__u32 depth = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level < MAX_PID_NAMESPACE_DEPTH && level <= depth; level++) {
		struct upid *number = number_at_level(pid, level);

		/* Or clang makes one inequality of the two limits, which Linux 6.1 cannot bound. */
		barrier_var(depth);
		if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

/* The verifier lets no kernel pointer into a global function; the same bits read from memory may pass. */
static __always_inline __u64 leader_of(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, group_leader);
}

struct climb {
	void *at;
	bool found;
};

static long climb_to_parent_process(__u32 step, struct climb *climb)
{
	struct task_struct *task = climb->at;
	__u32 pid = visible_id(leader_of(task));

	climb->found = pid == settings.target_pid;
	climb->at = BPF_CORE_READ(task, real_parent);
	return climb->found || !pid;
}

static long climb_to_parent_cgroup(__u32 step, struct climb *climb)
{
	struct cgroup *cgroup = climb->at;

	climb->found = BPF_CORE_READ(cgroup, kn, id) == settings.cgroup_id;
	climb->at = BPF_CORE_READ(cgroup, self.parent, cgroup);
	return climb->found || !climb->at;
}

/* Whether a task belongs to the target by where it is. A launched command belongs by descent alone. */
static __always_inline bool in_scope(struct task_struct *task)
{
	struct climb climb = {};

	if (settings.scope == SCOPE_PID) {
		climb.at = (void *)leader_of(task);
		bpf_loop(MAX_ANCESTORS, climb_to_parent_process, &climb, 0);
	} else if (settings.scope == SCOPE_CGROUP) {
		climb.at = BPF_CORE_READ(task, cgroups, dfl_cgrp);
		bpf_loop(MAX_ANCESTORS, climb_to_parent_cgroup, &climb, 0);
	}
	return climb.found || settings.scope == SCOPE_ALL;
}
