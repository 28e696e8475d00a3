/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A lock that spins for long, without a pause instruction, before it sleeps. The program times its own
 * waiting. */
#include "scene.h"

static atomic_int taken;
static atomic_ullong waited_ns;

NAMED void zone_lock(void)
{
	for (unsigned tries = 1; taken || atomic_exchange(&taken, 1); tries++)
		if (tries % 10000000 == 0)
			usleep(1);
}

NAMED void serve(int thread __attribute__((unused)))
{
	uint64_t start = now_ns();

	zone_lock();
	waited_ns += now_ns() - start;
	compute_us(50);
	taken = 0;
	compute_us(2);
}

int main(int argc __attribute__((unused)), char **argv)
{
	static const struct scene scenes[] = {{"serve", serve, 2, 2}, {0}};
	int status = play(scenes, NULL, 4, (char *[]){argv[0], "serve", "--ms", "3000"});

	printf("{\"wait_ns\": %llu}\n", waited_ns);
	return status;
}
