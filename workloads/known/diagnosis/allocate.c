/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Threads that share an allocator. The fix keeps each thread's block. */
#include "situation.h"

NAMED void build_message(int thread __attribute__((unused)))
{
	static __thread char *kept;
	/* Too large for glibc's cache in each thread. */
	char *volatile block = kept ?: malloc(2000);

	block[0] = 1;
	if (is_fixed)
		kept = block;
	else
		free(block);
	keep_frame();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {{"messages", build_message, 8, 2}, {0}};

	return play(scenes, NULL, argc, argv);
}
