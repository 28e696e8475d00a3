/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Findings that show in the waits: stalled readers, a rare stall, and waits of no known kind. */
#include "scene.h"
#include <linux/futex.h>
#include <sys/syscall.h>

static pthread_rwlock_t routes_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t nap_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t nap = PTHREAD_COND_INITIALIZER;
static int bare_word = 7;

NAMED void read_routes(unsigned hold_us)
{
	pthread_rwlock_rdlock(&routes_lock);
	if (hold_us)
		usleep(hold_us);
	pthread_rwlock_unlock(&routes_lock);
	usleep(500);
	keep_frame();
}

NAMED void rebuild_routes(unsigned hold_us)
{
	pthread_rwlock_wrlock(&routes_lock);
	if (hold_us)
		usleep(hold_us);
	pthread_rwlock_unlock(&routes_lock);
	usleep(500);
	keep_frame();
}

static void slow_writer(int thread)
{
	thread ? read_routes(0) : rebuild_routes(3000);
}

static void slow_reader(int thread)
{
	thread ? rebuild_routes(0) : read_routes(3000);
}

NAMED void look_up(void)
{
	pthread_mutex_lock(&index_lock);
	pthread_mutex_unlock(&index_lock);
	usleep(200);
	keep_frame();
}

NAMED void rehash(unsigned ms)
{
	pthread_mutex_lock(&index_lock);
	usleep(ms * 1000);
	pthread_mutex_unlock(&index_lock);
	keep_frame();
}

static void lone_stall(int thread)
{
	static unsigned rounds;
	if (!thread && ++rounds == 500)
		rehash(60);
	look_up();
}

NAMED void touch_index(void)
{
	pthread_mutex_lock(&index_lock);
	usleep(50);
	pthread_mutex_unlock(&index_lock);
	usleep(4000);
}

/* The same stall, among short waits. */
static void rare_stall(int thread)
{
	thread == 1 ? touch_index() : lone_stall(thread);
}

static void steady_stalls(int thread)
{
	if (!thread)
		rehash(30);
	look_up();
}

/* Nothing but its author can tell whether this waits for a lock or for work. */
NAMED void bare_futex(int thread __attribute__((unused)))
{
	struct timespec timeout = {0, 5000000};
	syscall(SYS_futex, &bare_word, FUTEX_WAIT_PRIVATE, bare_word, &timeout, NULL, 0);
	keep_frame();
}

static void condition(int thread __attribute__((unused)))
{
	uint64_t until = now_ns() + 5000000;
	struct timespec deadline = {until / 1000000000, until % 1000000000};
	pthread_mutex_lock(&nap_lock);
	pthread_cond_clockwait(&nap, &nap_lock, CLOCK_MONOTONIC, &deadline);
	pthread_mutex_unlock(&nap_lock);
	compute_us(1000);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"slow-writer", slow_writer, 4, 2},     {"slow-reader", slow_reader, 4, 2},
		{"lone-stall", lone_stall, 3, 2},       {"rare-stall", rare_stall, 4, 2},
		{"steady-stalls", steady_stalls, 3, 2}, {"bare-futex", bare_futex, 2, 2},
		{"condition", condition, 1, 2},         {0},
	};
	return play(scenes, NULL, argc, argv);
}
