/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Faults that come from how a service is set up: its connections, its allocator and its number of threads. */
#include "situation.h"

#include <sqlite3.h>

static sqlite3 *shared_catalogue;

static struct scheduler {
	pthread_spinlock_t timers_lock;
	unsigned long armed;
} *scheduler;

static sqlite3 *open_catalogue(void)
{
	sqlite3 *catalogue;

	if (sqlite3_open("catalogue.db", &catalogue))
		abort();
	return catalogue;
}

NAMED void search_catalogue(int thread __attribute__((unused)))
{
	static __thread sqlite3_stmt *search;

	if (!search &&
	    sqlite3_prepare_v2(is_fixed ? open_catalogue() : shared_catalogue,
			       "SELECT count(*) FROM items WHERE title LIKE '%77%'", -1, &search, NULL))
		abort();
	if (sqlite3_step(search) != SQLITE_ROW)
		abort();
	sqlite3_reset(search);
	keep_frame();
}

/* The parts are too large for glibc's per-thread cache, so each comes from an arena. */
NAMED void assemble_mail(int thread __attribute__((unused)))
{
	char *volatile parts[16];

	for (int part = 0; part < 16; part++) {
		parts[part] = malloc(1200 + random_below(2800));
		memset(parts[part], part, 256);
	}
	for (int part = 0; part < 16; part++)
		free(parts[part]);
}

/* The spin lock is taken a fifth of the time, which is harmless until a holder loses its CPU. */
NAMED void arm_timer(int thread __attribute__((unused)))
{
	compute_us(8);
	pthread_spin_lock(&scheduler->timers_lock);
	scheduler->armed++;
	compute_us(2);
	pthread_spin_unlock(&scheduler->timers_lock);
	keep_frame();
}

static void set_up(void)
{
	scheduler = calloc(1, sizeof *scheduler);
	pthread_spin_init(&scheduler->timers_lock, PTHREAD_PROCESS_PRIVATE);
	if (playing->step != search_catalogue)
		return;
	shared_catalogue = open_catalogue();
	if (sqlite3_exec(shared_catalogue,
			 "CREATE TABLE IF NOT EXISTS items AS WITH RECURSIVE numbers(n) AS "
			 "(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 5000) "
			 "SELECT 'item ' || n AS title FROM numbers",
			 NULL, NULL, NULL))
		abort();
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"search", search_catalogue, 4, 2},
		{"mail", assemble_mail, 2, 2},
		{"timers", arm_timer, 16, 2},
		{0},
	};
	return play(scenes, set_up, argc, argv);
}
