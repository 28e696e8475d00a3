/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the sleeps source shares with user space. */
#pragma once

#include "shared/abi.h"

enum sleep_sort {
	SLEEP_UNKNOWN,
	SLEEP_IDLE,
	SLEEP_IO,
	/* Reading a pipe or an eventfd, which only the writers tell from a lock. */
	SLEEP_PIPE,
	/* Input from a socket, or from one of a few descriptors. It is idle unless the program wakes itself.
	 */
	SLEEP_INPUT,
	SLEEP_TIMER,
	/* On a timer again and again, until something lets the thread go on. */
	SLEEP_POLLING,
};

enum sleeps_metric {
	/* A timed wait. detail: the system call, or -1 outside one; aux: enum sleep_sort. */
	METRIC_SLEEP = FIRST_OF(sleeps),
};

enum sleeps_counter {
	/* Sleep that has no row. */
	COUNTER_IDLE_NS = FIRST_OF(sleeps),
	COUNTER_IO_NS,
	/* All other sleep, whichever source has its row. */
	COUNTER_SLEEP_IN_ROWS_NS,
};

struct {
	enum sleep_sort sleep_sort;
	enum sleeps_metric sleeps_metric;
	enum sleeps_counter sleeps_counter;
} exported_sleeps_types;
