// SPDX-License-Identifier: MIT OR Apache-2.0
// For take_turns: nothing but a lock and an unlock, through the probe header.
#include "../user/known.h"
#include "lockscope.h"

static pthread_mutex_t counter_lock;
static struct lockscope_class counter_class = LOCKSCOPE_CLASS("counter", LOCKSCOPE_MUTEX, 1);
static struct lockscope_lock counter_probe = LOCKSCOPE_LOCK(&counter_class, 0);
static volatile uint64_t counter;

static NAMED void count_under_header(void)
{
	struct lockscope_hold hold;

	LOCKSCOPE_ACQUIRE(&counter_probe, &hold, LOCKSCOPE_EXCLUSIVE, !pthread_mutex_trylock(&counter_lock),
			  pthread_mutex_lock(&counter_lock));
	counter++;
	LOCKSCOPE_RELEASE(&counter_probe, &hold, &counter_lock, pthread_mutex_unlock(&counter_lock));
}

void take_steps(void **shared, unsigned steps)
{
	(void)shared;
	while (steps--)
		count_under_header();
}
