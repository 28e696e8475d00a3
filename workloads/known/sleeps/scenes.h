// SPDX-License-Identifier: MIT OR Apache-2.0
// Usage: PROGRAM SCENE. A scene prints how long its threads waited, by their own clocks.
#pragma once

#include "known.h"

#include <stdatomic.h>

#define SCENE_NS (1200 * MS)

struct scene {
	const char *name;
	void (*play)(void);
};

static uint64_t ends_at;
static atomic_ullong waited_ns;

static inline bool goes_on(void)
{
	return now() < ends_at;
}

static inline void must(bool succeeded)
{
	if (!succeeded)
		abort();
}

#define TIMED(wait)                                                                                          \
	do {                                                                                                 \
		uint64_t began_at = now();                                                                   \
		wait;                                                                                        \
		waited_ns += now() - began_at;                                                               \
	} while (0)

static inline int play(const struct scene *scenes, size_t count, int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < count; i++) {
		if (strcmp(scenes[i].name, argv[1]))
			continue;
		ends_at = now() + SCENE_NS;
		scenes[i].play();
		printf("{\"waited_ns\": %llu, \"cpu_ns\": %" PRIu64 "}\n", waited_ns,
		       read_clock(CLOCK_PROCESS_CPUTIME_ID));
		return 0;
	}
	fprintf(stderr, "usage: %s SCENE\n", argv[0]);
	return 2;
}
