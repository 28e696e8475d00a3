// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The locks of Go, Java and Python. As a thread sleeps, this reads from its runtime's own structures what it
 * waits for, and its stack in that language. User space finds the runtimes, and says how they are laid out.
 */
#include "runtimes/blame.h"
#include "runtimes/goroutines.h"

/* A woken waiter that finds the lock taken again is back asleep within this time. */
#define RUNTIME_RETRY_NS 50000

/* 0 for any other sleep. After a signal, a wait with a deadline goes on in a call of another number. */
static __always_inline __u64 awaited_word(struct task_struct *task)
{
	struct system_call call;

	read_system_call(&call, user_registers(task));
	if (call.number == SYSCALL_FUTEX)
		return call.arguments[0];
	if (call.number != SYSCALL_RESTART)
		return 0;
	return call.arguments[0] == (__u64)BPF_CORE_READ(task, restart_block.futex.uaddr) ? call.arguments[0]
											  : 0;
}

static __always_inline void look_at_sleep(struct sighting *seen, struct identity *identity,
					  const struct thread *thread, const struct runtime *runtime,
					  struct task_struct *task)
{
	*seen = (struct sighting){.word = awaited_word(task ?: bpf_get_current_task_btf())};
	if (runtime->language == LANGUAGE_GO)
		return look_at_go(seen, runtime, task);
	if (!seen->word)
		return;
	find_record(identity, thread, runtime, task);
	if (runtime->language == LANGUAGE_PYTHON)
		look_at_python(seen, identity, runtime, task);
	else if (identity->record)
		look_at_java(seen, identity->record, runtime, task);
}

__noinline int look_at_current_sleep(struct runtimes_thread *state)
{
	const struct runtime *runtime = state ? runtime_of(state->thread.space) : NULL;

	if (runtime)
		look_at_sleep(&state->seen, &state->identity, &state->thread, runtime, NULL);
	return 0;
}

/* Writes the space of each of the target's processes, for user space to look at before the first walk. */
SEC("?iter/task")
int list_processes(struct bpf_iter__task *walk)
{
	struct task_struct *task = walk->task;
	__u64 space;

	if (!task || task->pid != task->tgid || !task->mm || !in_scope(task))
		return 0;
	space = thread_from(task).space;
	bpf_seq_write(walk->meta->seq, &space, sizeof(space));
	return 0;
}

struct early_sleep {
	/* It is stale once the thread has run again. */
	__u64 cpu_ns;
	__u64 stack;
	struct identity identity;
	struct sighting seen;
};

/* By the kernel's task id, for the engine's walks, which cannot read the threads themselves. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MOST_THREADS_SEARCHED);
	__type(key, __u32);
	__type(value, struct early_sleep);
} early_sleeps SEC(".maps");

SEC("?iter.s/task")
int find_runtime_sleepers(struct bpf_iter__task *walk)
{
	struct task_struct *task = walk->task;
	struct early_sleep early = {};
	const struct runtime *runtime;
	struct thread thread;
	__u32 id;

	if (!task || !(task->__state & TASK_INTERRUPTIBLE) || !may_be_found(task))
		return 0;
	thread = thread_from(task);
	runtime = runtime_of(thread.space);
	if (!runtime)
		return 0;
	id = task->pid;
	early.cpu_ns = task->se.sum_exec_runtime;
	look_at_sleep(&early.seen, &early.identity, &thread, runtime, task);
	if (early.seen.lock && runtime->language == LANGUAGE_GO)
		early.stack = go_stack_id(task, thread.space, 0, 0, false);
	else if (early.seen.lock && runtime->language == LANGUAGE_JAVA)
		early.stack = java_stack_id(task, thread.space, early.identity.record, early.seen.lock_class,
					    false);
	else if (early.seen.lock)
		early.stack = python_stack_id(task, thread.space, early.identity.record,
					      early.seen.lock_class, false);
	bpf_map_update_elem(&early_sleeps, &id, &early, BPF_ANY);
	return 0;
}

static __always_inline void recall_early_sleep(struct runtimes_thread *state, struct task_struct *task)
{
	__u32 id = task->pid;
	struct early_sleep *early = bpf_map_lookup_elem(&early_sleeps, &id);

	if (!early)
		return;
	if (early->cpu_ns == task->se.sum_exec_runtime) {
		state->identity = early->identity;
		state->seen = early->seen;
		state->early_stack = early->stack;
	}
	bpf_map_delete_elem(&early_sleeps, &id);
}

static __always_inline enum claim runtimes_claims(struct runtimes_thread *state, struct task_struct *task,
						  __u32 task_state)
{
	if (!knows_runtimes || !(task_state & TASK_INTERRUPTIBLE))
		return CLAIM_NONE;
	state->seen.sort = NO_RUNTIME_WAIT;
	if (task->pid == (int)bpf_get_current_pid_tgid())
		look_at_current_sleep(state);
	else
		recall_early_sleep(state, task);
	return state->seen.sort ? CLAIM_BY_PROGRAM : CLAIM_NONE;
}

static __always_inline void await_seen_lock(struct runtimes_thread *state)
{
	state->awaited = state->seen;
	state->was_woken_by_release = false;
	if (state->awaited.holder == state->identity.record)
		state->awaited.holder = 0;
}

static __always_inline void begin_runtime_wait(struct runtimes_thread *state, struct task_struct *task,
					       __u64 stack, __u32 flags, __u64 now)
{
	struct timed_wait *wait = &state->wait;

	await_seen_lock(state);
	wait->key.space = state->thread.space;
	wait->key.lock = state->seen.lock;
	wait->key.stack = stack;
	wait->key.detail = state->seen.lock_class;
	wait->key.aux = state->seen.sort;
	wait->key.metric = METRIC_RUNTIME_THREAD_WAIT;
	wait->ledger_tag = state->seen.lock ? ledger_tag(state->thread.space, state->seen.lock) : 0;
	begin_timed_wait(wait, &state->thread, task, flags, now);
}

static __always_inline bool looks_like_retry(const struct runtimes_thread *state, __u64 now)
{
	const struct timed_wait *wait = &state->wait;
	__u64 window_ns = RUNTIME_RETRY_NS;

	/* After a timeout it may spin for longer. Should it have had the lock, the error is a hundredth. */
	if (!state->was_woken_by_release)
		window_ns += elapsed(wait->started_at, wait->resumed_at) / 100;
	return state->seen.place && state->seen.place == state->awaited.place &&
	       state->seen.lock == state->awaited.lock && elapsed(wait->resumed_at, now) < window_ns;
}

/* Global, so that the verifier does not multiply its paths by those of the other sources. */
__noinline int note_runtime_switch(struct runtimes_thread *state, bool is_ours)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 now = bpf_ktime_get_ns();
	struct ledger *ledger;
	bool is_guess;

	if (!state)
		return 0;
	notice_unseen_return(&state->wait, task);
	ledger = ledger_at(state->wait.ledger);
	/* Had it got the lock, its release would have woken another waiter. With none, that does not show. */
	is_guess = state->was_woken_by_release && ledger && !has_waiters(ledger);
	if (is_ours && looks_like_retry(state, now) &&
	    retry_timed_wait(&state->wait, &state->thread, task, now)) {
		/* A condition variable has two words. A sleep on any other is for its mutex. */
		state->wait.guesses += is_guess && (state->seen.word ^ state->awaited.word) < 8;
		await_seen_lock(state);
		return 0;
	}
	blame_last_gil_holder(state);
	end_timed_wait(&state->wait, &state->thread, task);
	if (!is_ours)
		return 0;
	begin_runtime_wait(state, task, 0, 0, now);
	state->wait.key.stack =
		current_stack_id(state->seen.sort, state->thread.space, state->identity.record,
				 state->seen.lock_class, !weight_of(state->wait.share));
	return 0;
}

static __always_inline void runtimes_switched_out(struct runtimes_thread *state, struct task_struct *task,
						  bool is_ours, __u32 task_state)
{
	if (knows_runtimes && (is_ours || state->wait.reported_until || state->awaited.holder))
		note_runtime_switch(state, is_ours);
}

static __always_inline void runtimes_found(struct runtimes_thread *state, struct task_struct *task,
					   bool is_ours, __u64 now)
{
	if (is_ours && !state->wait.reported_until && !has_woken(&state->thread, task))
		begin_runtime_wait(state, task, state->early_stack, flags_of_found_wait(), now);
}

static __always_inline bool runtimes_awaits_lock(struct runtimes_thread *state)
{
	return state->awaited.lock;
}

static __always_inline void runtimes_switched_in(struct runtimes_thread *state)
{
	if (knows_runtimes)
		timed_wait_switched_in(&state->wait);
}

static __always_inline void runtimes_waking(struct runtimes_thread *state, void *context)
{
	if (knows_runtimes && timed_wait_waking(&state->wait) && state->wait.ledger)
		blame_runtime_waker(state);
}

static __always_inline bool runtimes_visited(struct runtimes_thread *state, struct task_struct *task,
					     __u64 now)
{
	if (knows_runtimes)
		note_go_process(state->thread.space, task, true, now);
	/* It must see its wait out, or the ledger would keep a waiter for ever. */
	return timed_wait_visited(&state->wait, &state->thread, task, now) && state->wait.ledger;
}

static __always_inline void runtimes_ending(struct runtimes_thread *state, struct task_struct *task,
					    __u64 now)
{
	if (!knows_runtimes)
		return;
	if (!state->was_woken_by_release && state->awaited.word && awaited_word(task) == state->awaited.word)
		state->wait.flags |= SAMPLE_ABANDONED;
	/* Whatever the sampler would say, so that the report has each wait that never ended. */
	state->wait.share = SHARE_EXACT | window_of_share(state->wait.share);
	end_timed_wait(&state->wait, &state->thread, task);
	state->identity = (struct identity){};
	state->awaited = (struct sighting){};
	note_go_process(state->thread.space, task, false, now);
}

static __always_inline void runtimes_describe_wait(const struct runtimes_thread *state,
						   struct lock_wait *described)
{
	if (knows_runtimes && is_off_cpu(&state->wait) && is_runtimes_release(state))
		describe_timed_wait(&state->wait, described);
}

HOOKS(runtimes) = {
	.claims = runtimes_claims,
	.found = runtimes_found,
	.switched_out = runtimes_switched_out,
	.awaits_lock = runtimes_awaits_lock,
	.switched_in = runtimes_switched_in,
	.describe_wait = runtimes_describe_wait,
	.waking = runtimes_waking,
	.visited = runtimes_visited,
	.ending = runtimes_ending,
};
