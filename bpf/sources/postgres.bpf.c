// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * PostgreSQL's wait events. A backend notes what it is about to wait for, and this reads the note as the
 * backend leaves the CPU. User space finds the servers, and says where their variables are.
 */
#include "postgres/blame.h"

struct early_wait {
	/* It is stale once the backend has run again. */
	__u64 cpu_ns;
	struct backend_wait wait;
};

/* By the kernel's task id, for the engine's walks, which cannot read the backends themselves. */
DEFINE_MAP(early_waits, BPF_MAP_TYPE_LRU_HASH, __u32, struct early_wait, 8192);

SEC("?iter.s/task")
int find_sleeping_backends(struct bpf_iter__task *walk)
{
	struct task_struct *task = walk->task;
	struct postgres_server *server;
	struct postgres_image image;
	struct early_wait early;
	__u32 id;

	if (!task || task->pid != task->tgid || !may_be_found(task))
		return 0;
	image = image_of(task);
	server = bpf_map_lookup_elem(&postgres_servers, &image);
	if (!server || !in_scope(task))
		return 0;
	id = task->pid;
	early.cpu_ns = task->se.sum_exec_runtime;
	read_wait_event(task, server, &early.wait);
	bpf_map_update_elem(&early_waits, &id, &early, BPF_ANY);
	if (reads_statements)
		read_statement(task, server, visible_id(leader_of(task)));
	return 0;
}

static __always_inline void recall_early_wait(struct postgres_thread *state, struct task_struct *task)
{
	__u32 id = task->pid;
	struct early_wait *early = bpf_map_lookup_elem(&early_waits, &id);

	state->said.event = 0;
	if (early && early->cpu_ns == task->se.sum_exec_runtime)
		state->said = early->wait;
}

/* Until the lock is granted it is one wait, through the check for deadlocks and whatever that waits for. */
static __always_inline bool still_requests_lock(const struct postgres_thread *state)
{
	struct lock_request request;

	if (!state->wait.reported_until || !state->awaited.started_at)
		return false;
	read_backend(NULL, &request, sizeof(request), state->awaited.proc + PGPROC_WAIT_LOCK);
	return request.lock && request.started_at == state->awaited.started_at;
}

/* The current task is a backend, and is leaving the CPU. */
__noinline int ask_backend(struct postgres_thread *state)
{
	if (!state)
		return 0;
	state->goes_on = still_requests_lock(state);
	if (state->goes_on)
		state->said = state->awaited;
	else
		read_wait_event(NULL, &state->server, &state->said);
	return 0;
}

static __always_inline enum claim postgres_claims(struct postgres_thread *state, struct task_struct *task,
						  __u32 task_state)
{
	if (!is_backend(state, task))
		return CLAIM_NONE;
	if (task->pid == (int)bpf_get_current_pid_tgid())
		ask_backend(state);
	else
		recall_early_wait(state, task);
	if (!state->said.event)
		return CLAIM_NONE;
	/* A write may meet a lock of the kernel, which must not pass for I/O. */
	return task_state & TASK_INTERRUPTIBLE ? CLAIM_BY_PROGRAM : CLAIM_BY_CONTEXT;
}

static __always_inline bool event_needs_stack(__u32 event)
{
	enum event_class class = class_of_event(event);

	return class != CLASS_ACTIVITY && class != CLASS_CLIENT && class != CLASS_IO;
}

static __always_inline void choose_event_row(struct postgres_thread *state, __u64 stack)
{
	const struct backend_wait *said = &state->said;

	state->awaited = *said;
	state->wait.ledger_tag = said->ledger_tag;
	state->wait.key = (struct row_key){
		.space = state->thread.space,
		.lock = (__u64)state->server.number << 32 | said->event,
		.stack = stack,
		.detail = said->relation,
		.metric = METRIC_POSTGRES_WAIT,
	};
	if (class_of_event(said->event) == CLASS_LOCK)
		state->wait.key.aux = said->mode;
	else
		state->wait.key.access = said->mode;
}

static __always_inline void begin_charging_statement(struct postgres_thread *state, __u64 now)
{
	if (reads_statements && is_lock_event(state->awaited.event))
		PUBLISH(state->statement_charged_until, now);
}

static __always_inline void end_wait_event(struct postgres_thread *state, struct task_struct *task)
{
	struct timed_wait *wait = &state->wait;
	__u32 share = end_timed_wait(wait, &state->thread, task);

	correct_total(METRIC_POSTGRES_SAMPLED_WAITS, wait->key.lock,
		      elapsed(wait->started_at, wait->resumed_at), share);
}

/* A backend needs less than this to get into a wait event's sleep, or out of it. */
#define WITHIN_EVENT_CPU_NS 20000

/* Whether only a preemption has cut the last wait in two. */
static __always_inline bool is_same_wait(const struct postgres_thread *state, struct task_struct *task,
					 bool is_preempted)
{
	return state->said.event == state->awaited.event && !state->said.started_at &&
	       (is_preempted || state->was_preempted) &&
	       task->se.sum_exec_runtime - state->wait.cpu_ns_at_departure < WITHIN_EVENT_CPU_NS;
}

/* Global, so that the verifier does not multiply its paths by those of the other sources. */
__noinline int note_wait_event(struct postgres_thread *state, bool is_preempted, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!state)
		return 0;
	if (!(state->goes_on || is_same_wait(state, task, is_preempted)) ||
	    !retry_timed_wait(&state->wait, &state->thread, task, now)) {
		end_wait_event(state, task);
		choose_event_row(state, 0);
		begin_timed_wait(&state->wait, &state->thread, task, 0, now);
		if (event_needs_stack(state->said.event))
			state->wait.key.stack = stack_of_event(state, state->said.event, state->wait.share);
	}
	state->was_preempted = is_preempted;
	if (is_preempted)
		wake_up(&state->wait, now);
	begin_charging_statement(state, now);
	return 0;
}

static __always_inline void postgres_switched_out(struct postgres_thread *state, struct task_struct *task,
						  bool is_ours, __u32 task_state)
{
	if (!is_backend(state, task))
		return;
	state->statement_charged_until = 0;
	if (state->thread.window == WINDOW_CLOSED)
		return end_wait_event(state, task);
	if (reads_statements)
		note_statement(state);
	/* pg_stat_activity also counts a backend that is preempted inside a wait event. */
	if (!task_state)
		ask_backend(state);
	if (task_state ? is_ours : state->said.event)
		note_wait_event(state, !task_state, bpf_ktime_get_ns());
	else
		end_wait_event(state, task);
}

static __always_inline void postgres_found(struct postgres_thread *state, struct task_struct *task,
					   bool is_ours, __u64 now)
{
	struct registers registers;
	__u64 stack = 0;

	if (!is_ours)
		return;
	read_registers(&registers, user_registers(task));
	if (event_needs_stack(state->said.event))
		stack = sleeper_stack_id(state->thread.space, &registers);
	if (state->wait.reported_until || has_woken(&state->thread, task))
		return;
	choose_event_row(state, stack);
	begin_timed_wait(&state->wait, &state->thread, task, flags_of_found_wait(), now);
	begin_charging_statement(state, now);
}

static __always_inline bool postgres_awaits_lock(struct postgres_thread *state)
{
	return is_lock_event(state->awaited.event);
}

static __always_inline void postgres_switched_in(struct postgres_thread *state)
{
	timed_wait_switched_in(&state->wait);
	if (reads_statements && state->statement_charged_until)
		charge_statement(state);
}

static __always_inline void postgres_waking(struct postgres_thread *state, void *context)
{
	if (timed_wait_waking(&state->wait))
		blame_backend(state);
}

static __always_inline bool postgres_visited(struct postgres_thread *state, struct task_struct *task,
					     __u64 now)
{
	if (is_off_cpu(&state->wait) && task->se.sum_exec_runtime == state->wait.cpu_ns_at_departure) {
		if (reads_statements && state->statement_charged_until && state->thread.window == WINDOW_OPEN)
			charge_statement_so_far(state, now);
		if (control.walk == WALK_LAST)
			record_unreleased(state, now);
	}
	/* It must see its wait out, or the ledger would keep a waiter for ever. */
	return timed_wait_visited(&state->wait, &state->thread, task, now) && state->wait.ledger;
}

static __always_inline void postgres_ending(struct postgres_thread *state, struct task_struct *task,
					    __u64 now)
{
	__u64 pid = state->thread.tid;

	end_wait_event(state, task);
	if (reads_statements && state->server.number)
		bpf_map_delete_elem(&transactions, &pid);
	state->generation = state->server.number = 0;
}

static __always_inline void postgres_describe_wait(const struct postgres_thread *state,
						   struct lock_wait *described)
{
	if (is_off_cpu(&state->wait) && state->wait.ledger && is_grant(state))
		describe_timed_wait(&state->wait, described);
}

HOOKS(postgres) = {
	.claims = postgres_claims,
	.found = postgres_found,
	.still_waits = still_requests_lock,
	.switched_out = postgres_switched_out,
	.awaits_lock = postgres_awaits_lock,
	.switched_in = postgres_switched_in,
	.describe_wait = postgres_describe_wait,
	.waking = postgres_waking,
	.visited = postgres_visited,
	.ending = postgres_ending,
};
