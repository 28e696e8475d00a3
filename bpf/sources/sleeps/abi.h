/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the sleeps source shares with user space. */
#pragma once

#include "shared/abi.h"

enum sleeps_limits {
	SYSTEM_CALLS = 512,
};

/* What a thread that sleeps in a system call waits for. */
enum awaited {
	AWAITS_UNKNOWN,
	/* A message, a connection, an event, a signal or a child. */
	AWAITS_NEWS,
	/* Whatever the descriptor in the first argument stands for. */
	AWAITS_READ,
	AWAITS_WRITE,
	/* News from as many descriptors as the first or the second argument says. With none, a timer. */
	AWAITS_SELECTED,
	AWAITS_POLLED,
	AWAITS_TIMER,
	AWAITS_IO,
};

/* By the call's number. */
const volatile __u8 awaited_in_call[SYSTEM_CALLS] = {};

enum sleep_sort {
	SLEEP_UNKNOWN,
	SLEEP_IDLE,
	SLEEP_IO,
	/* Reading a pipe or an eventfd, which only the writers tell from a lock. */
	SLEEP_PIPE,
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
	enum sleeps_limits sleeps_limits;
	enum awaited awaited;
	enum sleep_sort sleep_sort;
	enum sleeps_metric sleeps_metric;
	enum sleeps_counter sleeps_counter;
} exported_sleeps_types;
