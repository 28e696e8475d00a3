/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The tracepoint behind the kernel form of lockscope.h. Put this folder on the module's include
 * path, and end exactly one of its source files with:
 *
 *	#define CREATE_TRACE_POINTS
 *	#include "lockscope_trace.h"
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM lockscope

#if !defined(LOCKSCOPE_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define LOCKSCOPE_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(lockscope_event,
	TP_PROTO(const struct lockscope_event *record),
	TP_ARGS(record),
	TP_STRUCT__entry(
		__field(u64, address)
		__field(u64, wait_ns)
		__field(u64, hold_ns)
	),
	TP_fast_assign(
		__entry->address = record->address;
		__entry->wait_ns = record->wait_ns;
		__entry->hold_ns = record->hold_ns;
	),
	TP_printk("lock=%llx wait_ns=%llu hold_ns=%llu", __entry->address, __entry->wait_ns, __entry->hold_ns)
);
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE lockscope_trace
#include <trace/define_trace.h>
