// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include <linux/kthread.h>
#include <linux/sched/task.h>

#include "lock.h"

static struct lock_class_key mutex_ranks[ARC_RANKS], spinlock_ranks[ARC_RANKS] __maybe_unused;

void arc_mutex_init(arc_mutex *mutex, unsigned int rank)
{
	__mutex_init(mutex, "arc_mutex", &mutex_ranks[rank]);
}

void arc_spinlock_init(arc_spinlock *lock, unsigned int rank)
{
	spin_lock_init(lock);
	lockdep_set_class(lock, &spinlock_ranks[rank]);
}

static int thread_main(void *argument)
{
	arc_thread *thread = argument;

	thread->run(thread->argument);
	return 0;
}

bool arc_thread_start(arc_thread *thread, void (*run)(void *), void *argument, const char *name)
{
	thread->run = run;
	thread->argument = argument;
	thread->task = kthread_create(thread_main, thread, "%s", name);
	if (IS_ERR(thread->task))
		return false;
	/* The thread ends by itself, perhaps before it is joined. */
	get_task_struct(thread->task);
	wake_up_process(thread->task);
	return true;
}

void arc_thread_join(arc_thread *thread)
{
	kthread_stop(thread->task);
	put_task_struct(thread->task);
}

static void after_grace_period(struct rcu_head *callback)
{
	kfree(container_of(callback, arc_rcu_head, callback)->memory);
}

void arc_free_after_readers(arc_rcu_head *head, void *memory)
{
	head->memory = memory;
	call_rcu(&head->callback, after_grace_period);
}

#ifndef LOCKSCOPE_DISABLE
#define CREATE_TRACE_POINTS
#include "lockscope_trace.h"
#endif
