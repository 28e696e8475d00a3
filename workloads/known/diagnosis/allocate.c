/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Threads that share an allocator. The fix is to link another one. */
#include "situation.h"

NAMED void build_message(int thread __attribute__((unused)))
{
	char *volatile block = malloc(64);

	block[0] = 1;
	free(block);
	keep_frame();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {{"messages", build_message, 8, 2}, {0}};

	return play(scenes, NULL, argc, argv);
}
