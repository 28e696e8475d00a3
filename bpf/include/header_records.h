/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#ifndef HEADER_RECORDS_H
#define HEADER_RECORDS_H

#include "lockscope.h"
#include "tasks.h"

/*
 * Adds one record of the probe header to the tables. `sample` comes with its thread, started_at, key.space
 * and key.stack filled in. The record is large, so callers keep the rest of their frame small.
 */
int record_header_event(struct lockscope_event *event, struct sample *sample);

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

#endif
