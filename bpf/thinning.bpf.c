// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Sets the length of each run of events from their recent number, and picks one event of the run. */
#include "thinning.h"

#define LONGEST_RUN 1024

__noinline __u32 begin_run(struct thinner *thinner, __u32 window)
{
	__u32 run, seen;

	if (!thinner)
		return 1;
	seen = thinner->seen + thinner->run - thinner->left;
	if (thinner->window != window)
		seen = window - thinner->window == 1 ? seen / 2 : 0;
	run = least(1 + seen / control.allowance, LONGEST_RUN);
	thinner->window = window;
	thinner->seen = seen;
	thinner->run = run;
	thinner->left = 0;
	count(COUNTER_RUNS_OF_EVENTS, 1);
	if (run > 1) {
		count(COUNTER_THINNED_RUNS, 1);
		thinner->pick = bpf_get_prandom_u32() % run;
		thinner->second_pick = bpf_get_prandom_u32() % run;
		if (!control.is_thinning)
			control.is_thinning = true;
	}
	return run;
}
