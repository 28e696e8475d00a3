/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Known locks that a program never names: malloc's arenas (set MALLOC_ARENA_MAX=1) and mmap_lock. */
#include "scene.h"
#include <sys/mman.h>

#define BLOCKS 64
#define MAPPING (256 << 10)

/* The blocks are too large for glibc's thread cache, so each takes the arena's lock. */
NAMED void allocate(int thread __attribute__((unused)))
{
	void *volatile blocks[BLOCKS];
	for (int at = 0; at < BLOCKS; at++)
		blocks[at] = malloc(1100 + at);
	for (int at = 0; at < BLOCKS; at++)
		free(blocks[at]);
}

NAMED void map(int thread __attribute__((unused)))
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
	munmap(mmap(NULL, MAPPING, PROT_READ | PROT_WRITE, flags, -1, 0), MAPPING);
	keep_frame();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"allocate", allocate, 4, 2},
		{"map", map, 4, 2},
		{0},
	};
	return play(scenes, NULL, argc, argv);
}
