// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The background evictor, and how allocators wait for it. */
#include "internal.h"

#define PERIOD_MS 100

static bool is_stopping(struct arc *arc)
{
	return ARC_READ_ONCE(arc->evictor.stopping);
}

static void arc_evictor(void *argument)
{
	struct arc *arc = argument;

	while (!is_stopping(arc)) {
		ARC_WAIT_UNTIL_OR_MS(&arc->evictor.work,
				     ARC_READ_ONCE(arc->evictor.wanted) || is_stopping(arc), PERIOD_MS);
		ARC_WRITE_ONCE(arc->evictor.wanted, false);
		arc_balance(arc);
		arc_atomic_add(&arc->evictor.passes, 1);
		arc_wake_all(&arc->evictor.progress);
		arc_yield();
	}
}

bool arc_start_evictor(struct arc *arc)
{
	if (arc->config.inline_eviction)
		return true;
	arc->evictor.stopping = false;
	arc->evictor.running = arc_thread_start(&arc->evictor.thread, arc_evictor, arc, "arc_evict");
	return arc->evictor.running;
}

void arc_stop_evictor(struct arc *arc)
{
	if (!arc->evictor.running)
		return;
	ARC_WRITE_ONCE(arc->evictor.stopping, true);
	arc_wake_all(&arc->evictor.work);
	arc_thread_join(&arc->evictor.thread);
	arc->evictor.running = false;
}

/*
 * A small excess is left to the next period, so that one wake-up pays for many blocks. A waiter goes
 * on after one pass whatever it freed, because the blocks in the way may be its own.
 */
void arc_lean_on_evictor(struct arc *arc)
{
	s64 slack = arc_atomic_read(&arc->c) / 32, excess = arc_excess(arc);
	s64 passes = arc_atomic_read(&arc->evictor.passes);

	if (arc_max(excess, arc_meta_used(arc) - arc->meta_limit) <= slack / 2)
		return;
	if (!ARC_READ_ONCE(arc->evictor.wanted)) {
		ARC_WRITE_ONCE(arc->evictor.wanted, true);
		arc_wake_all(&arc->evictor.work);
	}
	if (excess > slack)
		ARC_WAIT_UNTIL(&arc->evictor.progress, arc_atomic_read(&arc->evictor.passes) != passes);
}
