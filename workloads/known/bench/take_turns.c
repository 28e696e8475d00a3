// SPDX-License-Identifier: MIT OR Apache-2.0
// Runs the take_steps function of each library in turns of microseconds, and prints their ns for a step.
// Two processes would differ by more than the builds do.
#include "../user/known.h"

#include <dlfcn.h>
#include <err.h>

#define MAX_LIBRARIES 4
#define TURNS 501
#define STEPS_IN_TURN 1000

static void *do_nothing(void *unused)
{
	return unused;
}

int main(int argc, char **argv)
{
	static double first_ns[TURNS], over_first[MAX_LIBRARIES][TURNS];
	void (*take_steps[MAX_LIBRARIES])(void **, unsigned);
	int count = argc - 1;
	void *shared = NULL;

	if (count < 1 || count > MAX_LIBRARIES)
		errx(2, "usage: take_turns LIBRARY...");
	// After a second thread, the C library's locks use atomic instructions.
	pthread_join(start_thread(do_nothing, NULL), NULL);
	for (int i = 0; i < count; i++) {
		void *library = dlopen(argv[1 + i], RTLD_NOW);

		if (!library || !(take_steps[i] = dlsym(library, "take_steps")))
			errx(1, "%s", dlerror());
	}
	for (int turn = 0; turn < TURNS; turn++) {
		for (int i = 0; i < count; i++) {
			uint64_t start = now();
			double ns;

			take_steps[i](&shared, STEPS_IN_TURN);
			ns = (double)(now() - start) / STEPS_IN_TURN;
			if (i == 0)
				first_ns[turn] = ns;
			over_first[i][turn] = ns / first_ns[turn];
		}
	}
	for (int i = 0; i < count; i++)
		printf("%.4f\n", median(first_ns, TURNS) * median(over_first[i], TURNS));
}
