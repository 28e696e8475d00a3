/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A goroutine that waits leaves its thread, so the scheduler's tracepoints show nothing. Three probes on call
 * instructions in the slow path of Go's semaphores stand in for them. The kernel emulates a call, and so
 * neither steps through the program nor touches its stack, which Go may move.
 */
#pragma once

#include "blame.h"
#include "go.h"
#include "shared/handovers.h"
#include "shared/uprobes.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 17);
	__type(key, struct goroutine_key);
	__type(value, struct goroutine);
} goroutines SEC(".maps");

/* By space. */
DEFINE_MAP(go_processes, BPF_MAP_TYPE_LRU_HASH, __u64, struct go_process, 4096);

static __u64 goroutine_visits;

static const struct goroutine new_goroutine;

/* So long after its last wait, a goroutine gives up its entry. */
#define GOROUTINE_KEPT_NS 10000000000ULL
/* A woken goroutine that finds the mutex taken spins for a moment, and may be preempted meanwhile. */
#define GOROUTINE_SETTLED_NS (10 * SETTLED_NS)

/* By their numbers in DWARF. */
#define GO_ARGUMENT_REGISTER 0
#define GO_GOROUTINE_REGISTER 14

static __always_inline struct goroutine *goroutine_at(__u64 space, __u64 address)
{
	struct goroutine_key key = {space, address};
	struct goroutine *goroutine = bpf_map_lookup_elem(&goroutines, &key);
	struct go_process process;

	if (goroutine)
		return goroutine;
	process = (struct go_process){bpf_ktime_get_ns(), goroutine_visits + 1};
	bpf_map_update_elem(&go_processes, &space, &process, BPF_NOEXIST);
	bpf_map_update_elem(&goroutines, &key, &new_goroutine, BPF_NOEXIST);
	return bpf_map_lookup_elem(&goroutines, &key);
}

static __always_inline void park_goroutine(struct goroutine *goroutine, __u64 space, __u64 address,
					   struct go_cookie cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct timed_wait *wait = &goroutine->wait;
	__u64 now = bpf_ktime_get_ns(), semaphore;
	struct registers at;
	bool is_retry;

	read_registers(&at, user_registers(task));
	semaphore = word_at(NULL, at.sp + cookie.semaphore_slot);
	/* Only a goroutine that has waited already asks for the front of the queue. */
	is_retry = number_at(NULL, at.sp + cookie.retry_slot, 1) && semaphore == wait->key.lock;
	/* A file can have two sets of probes for a moment. */
	if (is_off_cpu(wait) || (is_retry && retry_timed_wait(wait, &goroutine->as_thread, task, now)))
		return;
	end_timed_wait(wait, &goroutine->as_thread, task);
	goroutine->as_thread.space = wait->key.space = space;
	goroutine->as_thread.tid = word_at(NULL, address + cookie.goroutine_id);
	wait->key.lock = semaphore;
	wait->key.stack = 0;
	wait->key.aux = IN_GO_SEMAPHORE;
	wait->key.metric = METRIC_GOROUTINE_WAIT;
	wait->ledger_tag = ledger_tag(space, semaphore);
	begin_timed_wait(wait, &goroutine->as_thread, task, 0, now);
	wait->key.stack = current_go_stack_id(space, 0, 0, !weight_of(wait->share));
}

/* The current goroutine has unlocked. */
static __always_inline void ready_goroutine(struct goroutine *goroutine, __u64 space)
{
	struct timed_wait *wait = &goroutine->wait;
	__u32 share;
	__u64 ns;

	if (!timed_wait_waking(wait))
		return;
	/* A wait that user space has found is in no ledger. */
	ns = wait->ledger_tag ? take_blame(wait) : elapsed(wait->started_at, wait->woken_at);
	share = share_of_blame(wait, ns);
	if (!weight_of(share))
		return;
	wait->holder_stack = current_go_stack_id(space, 0, 0, false);
	record_waker(wait, 0, ns, share);
}

static __always_inline __u64 go_register(__u32 number)
{
	return saved_register(user_registers(bpf_get_current_task_btf()), number);
}

/* Before ready_goroutine. `id_offset` is where a goroutine has its number. */
__noinline int note_go_handover(const struct goroutine *goroutine, __u64 id_offset)
{
	__u64 now = bpf_ktime_get_ns(), previous_at;
	struct lock_wait wait = {};

	if (!goroutine)
		return 0;
	describe_timed_wait(&goroutine->wait, &wait);
	if (!wait.lock)
		return 0;
	previous_at = note_release_time(wait.lock, now);
	if (elapsed(wait.since, now) < control.long_wait_ns)
		return 0;
	wait.tid = goroutine->as_thread.tid;
	wait.releasing_goroutine = word_at(NULL, go_register(GO_GOROUTINE_REGISTER) + id_offset);
	return wait.releasing_goroutine ? send_handover(&wait, NULL, 0, previous_at, now) : 0;
}

__noinline int take_go_event(__u64 packed_cookie)
{
	/* The leader's, so that all of a process joins the target at one moment. */
	struct runtimes_thread *state = runtimes_thread_of(bpf_get_current_task_btf()->group_leader);
	struct go_cookie cookie = *(struct go_cookie *)&packed_cookie;
	enum go_probe probe = cookie.probe;
	struct goroutine *goroutine;
	__u64 run, address;

	if (!state)
		return 0;
	run = run_begins();
	/* The argument is the waiter's place in the queue, which begins with its goroutine. */
	address = probe == GO_READIES ? word_at(NULL, go_register(GO_ARGUMENT_REGISTER))
				      : go_register(GO_GOROUTINE_REGISTER);
	/* Even for a wait that began unseen, so that user space cannot add that after its end. */
	goroutine = goroutine_at(state->thread.space, address);
	if (probe == GO_READIES)
		note_go_handover(goroutine, cookie.goroutine_id);
	if (!goroutine)
		count(COUNTER_LOST_SAMPLES, probe == GO_PARKS);
	else if (probe == GO_PARKS)
		park_goroutine(goroutine, state->thread.space, address, cookie);
	else if (probe == GO_READIES)
		ready_goroutine(goroutine, state->thread.space);
	else
		timed_wait_switched_in(&goroutine->wait);
	return run_ends(run, TRAP_UPROBE);
}

DEFINE_NO_PROGRAMS(no_go_programs);

SEC("?uprobe")
int on_go_probe(void *context)
{
	__u64 cookie = bpf_get_attach_cookie(context);

	WITH_OWN_FRAMES(context, no_go_programs, take_go_event(cookie));
	return 0;
}

/* For any thread, as it is visited or ends. A Go program's first thread lives as long as the rest. */
static __always_inline void note_go_process(__u64 space, struct task_struct *task, bool is_alive, __u64 now)
{
	struct go_process *process =
		task->pid == task->tgid ? bpf_map_lookup_elem(&go_processes, &space) : NULL;

	if (process)
		*process = (struct go_process){now, is_alive ? goroutine_visits + 1 : 0};
}

static long visit_goroutine(void *map, const struct goroutine_key *listed, struct goroutine *goroutine,
			    void *unused)
{
	__u64 now = bpf_ktime_get_ns(), ended_at = now;
	struct go_process *process;
	struct timed_wait *wait = &goroutine->wait;
	struct goroutine_key key = *listed;
	struct sample sample = {};

	process = bpf_map_lookup_elem(&go_processes, &key.space);
	if (process)
		ended_at = process->visit < goroutine_visits ? process->alive_until : 0;
	if (ended_at && is_off_cpu(wait)) {
		wait->flags |= SAMPLE_ABANDONED;
		resume_timed_wait(wait, elapsed(ended_at, now));
	}
	sample.pid = key.space;
	sample.tid = goroutine->as_thread.tid;
	if (wait->reported_until &&
	    (ended_at || control.walk == WALK_LAST || elapsed(wait->resumed_at, now) > GOROUTINE_SETTLED_NS))
		report_timed_wait(wait, &sample, now, SHARE_EXACT);
	if (ended_at || (!wait->reported_until && wait->started_at &&
			 elapsed(wait->resumed_at ?: now, now) > GOROUTINE_KEPT_NS))
		bpf_map_delete_elem(&goroutines, &key);
	return 0;
}

/* Does for goroutines what the walk over the tasks does for threads. It is called without a task only once.
 */
SEC("?iter/task")
int visit_goroutines(struct bpf_iter__task *walk)
{
	if (walk->task)
		return 0;
	goroutine_visits++;
	bpf_for_each_map_elem(&goroutines, visit_goroutine, NULL, 0);
	return 0;
}
