// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* RCU for programs, from Concurrency Kit's epochs. All caches share one epoch. */
#include "arc_port.h"

#include <ck_epoch.h>
#include <stdio.h>
#include <stdlib.h>

/* The library synchronises in assembly, which ThreadSanitizer cannot see, so it is told. */
#if defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#define HAPPENS_BEFORE(object) __tsan_release(object)
#define HAPPENS_AFTER(object) __tsan_acquire(object)
#else
#define HAPPENS_BEFORE(object) ((void)0)
#define HAPPENS_AFTER(object) ((void)0)
#endif

#define FREES_PER_POLL 64

_Static_assert(sizeof(ck_epoch_entry_t) <= offsetof(arc_rcu_head, memory), "arc_rcu_head is too small");

static ck_epoch_t epoch;
static pthread_key_t at_thread_exit;
static _Thread_local ck_epoch_record_t *own_record;

/* Records are never freed: the next new thread takes this one over. */
static void retire_record(void *record)
{
	ck_epoch_barrier(record);
	HAPPENS_BEFORE(record);
	ck_epoch_unregister(record);
	own_record = NULL;
}

static void init_epoch(void)
{
	ck_epoch_init(&epoch);
	pthread_key_create(&at_thread_exit, retire_record);
}

static ck_epoch_record_t *record(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (own_record)
		return own_record;
	pthread_once(&once, init_epoch);
	own_record = ck_epoch_recycle(&epoch, NULL);
	if (!own_record) {
		own_record = arc_alloc_aligned(sizeof(*own_record));
		if (!own_record) {
			fputs("lockscope: out of memory\n", stderr);
			abort();
		}
		ck_epoch_register(&epoch, own_record, NULL);
	}
	HAPPENS_AFTER(own_record);
	pthread_setspecific(at_thread_exit, own_record);
	return own_record;
}

void arc_rcu_enter(void)
{
	ck_epoch_begin(record(), NULL);
}

void arc_rcu_leave(void)
{
	HAPPENS_BEFORE(&epoch);
	ck_epoch_end(own_record, NULL);
}

static void after_grace_period(ck_epoch_entry_t *entry)
{
	HAPPENS_AFTER(&epoch);
	arc_free(((arc_rcu_head *)entry)->memory);
}

void arc_free_after_readers(arc_rcu_head *head, void *memory)
{
	static _Thread_local u32 frees;

	head->memory = memory;
	ck_epoch_call(record(), (ck_epoch_entry_t *)head, after_grace_period);
	if (++frees % FREES_PER_POLL == 0)
		ck_epoch_poll(own_record);
}
