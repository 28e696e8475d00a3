/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Two accounts and two transfers. The scenes that get stuck print a line first, and never end. */
#include "scene.h"
#include <semaphore.h>
#include <sys/mman.h>

static pthread_mutex_t checking_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t savings_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static void announce(void)
{
	if (pthread_barrier_wait(&both_hold_one) == PTHREAD_BARRIER_SERIAL_THREAD) {
		puts("{\"stuck\": true}");
		fflush(stdout);
	}
}

NAMED void transfer(pthread_mutex_t *from, pthread_mutex_t *to, int meet)
{
	pthread_mutex_lock(from);
	if (meet)
		announce();
	pthread_mutex_lock(to);
	usleep(1000);
	pthread_mutex_unlock(to);
	pthread_mutex_unlock(from);
	usleep(50);
	keep_frame();
}

static void opposite_order(int thread)
{
	thread ? transfer(&checking_lock, &savings_lock, 1) : transfer(&savings_lock, &checking_lock, 1);
}

static void same_order(int thread __attribute__((unused)))
{
	transfer(&checking_lock, &savings_lock, 0);
}

static void missed_unlock(int thread)
{
	if (!thread)
		pthread_mutex_lock(&checking_lock);
	announce();
	if (thread)
		same_order(thread);
	pause();
}

NAMED void give_up(int thread)
{
	struct timespec deadline;

	if (!thread) {
		pthread_mutex_lock(&checking_lock);
		pthread_exit(NULL);
	}
	usleep(1000);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += deadline.tv_nsec >= 900000000;
	deadline.tv_nsec = (deadline.tv_nsec + 100000000) % 1000000000;
	if (!pthread_mutex_timedlock(&checking_lock, &deadline))
		pthread_mutex_unlock(&checking_lock);
	keep_frame();
}

/* For seconds every thread is blocked, until another process lets the holder go on. */
static void awaits_child(int thread)
{
	sem_t *done;

	if (thread)
		return same_order(thread);
	done = mmap(NULL, sizeof *done, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_init(done, 1, 0);
	if (!fork()) {
		usleep(3500000);
		_exit(sem_post(done));
	}
	pthread_mutex_lock(&checking_lock);
	sem_wait(done);
	pthread_mutex_unlock(&checking_lock);
}

static void make_barrier(void)
{
	pthread_barrier_init(&both_hold_one, NULL, 2);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"opposite-order", opposite_order, 2, 2}, {"same-order", same_order, 2, 2},
		{"missed-unlock", missed_unlock, 2, 2},   {"leaked", give_up, 2, 2},
		{"awaits-child", awaits_child, 2, 2},     {0},
	};
	return play(scenes, make_barrier, argc, argv);
}
