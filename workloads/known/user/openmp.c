// SPDX-License-Identifier: MIT OR Apache-2.0
// Blocks one thread of a team on each lock of OpenMP, and leaves the team idle. Prints how long each waited.
#include "known.h"
#include <omp.h>

static omp_lock_t table_lock;
static omp_nest_lock_t tree_lock;
static volatile bool all_taken;
static volatile int visits;

NAMED static void on_critical(void)
{
#pragma omp critical
	visits++;
}

NAMED static void on_named(void)
{
#pragma omp critical(journal)
	visits++;
}

NAMED static void on_simple(void)
{
	omp_set_lock(&table_lock);
	omp_unset_lock(&table_lock);
}

NAMED static void on_nested(void)
{
	omp_set_nest_lock(&tree_lock);
	omp_unset_nest_lock(&tree_lock);
}

NAMED static void on_barrier(void)
{
#pragma omp barrier
	visits++;
}

NAMED static void hold_all(void)
{
	omp_set_lock(&table_lock);
	omp_set_nest_lock(&tree_lock);
#pragma omp critical
#pragma omp critical(journal)
	{
		all_taken = true;
		sleep_for(400 * MS);
	}
	omp_unset_nest_lock(&tree_lock);
	omp_unset_lock(&table_lock);
	visits++;
}

int main(void)
{
	struct waiter waiters[] = {ROW(on_barrier), ROW(on_critical), ROW(on_named), ROW(on_simple),
				   ROW(on_nested)};

	omp_init_lock(&table_lock);
	omp_init_nest_lock(&tree_lock);
#pragma omp parallel num_threads(COUNT(waiters) + 1)
	{
		int number = omp_get_thread_num();

		if (number == 0)
			hold_all();
		while (!all_taken)
			sleep_for(MS);
		if (number > 0)
			run_waiter(&waiters[number - 1]);
		// All but the thread of on_barrier have yet to come here.
		if (number != 1) {
#pragma omp barrier
		}
	}
	sleep_for(200 * MS);
	print_waiters(waiters, COUNT(waiters));
}
