/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Locks that time themselves through the probe header: spinning, and long holds. */
#include "lockscope.h"
#include "scene.h"

static pthread_spinlock_t spinlock;
static struct lockscope_class spin_class = LOCKSCOPE_CLASS("counter", LOCKSCOPE_SPINLOCK, 1);
static struct lockscope_lock spin_probe = LOCKSCOPE_LOCK(&spin_class, 0);
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct lockscope_class mutex_class = LOCKSCOPE_CLASS("counter", LOCKSCOPE_MUTEX, 1);
static struct lockscope_lock mutex_probe = LOCKSCOPE_LOCK(&mutex_class, 0);

NAMED void count_spinning(int thread __attribute__((unused)))
{
	struct lockscope_hold hold;
	LOCKSCOPE_ACQUIRE(&spin_probe, &hold, LOCKSCOPE_EXCLUSIVE, pthread_spin_trylock(&spinlock) == 0,
			  pthread_spin_lock(&spinlock));
	compute_us(200);
	LOCKSCOPE_RELEASE(&spin_probe, &hold, &spinlock, pthread_spin_unlock(&spinlock));
	compute_us(20);
}

NAMED void count_sleeping(unsigned hold_us)
{
	struct lockscope_hold hold;
	LOCKSCOPE_ACQUIRE(&mutex_probe, &hold, LOCKSCOPE_EXCLUSIVE, pthread_mutex_trylock(&mutex) == 0,
			  pthread_mutex_lock(&mutex));
	compute_us(hold_us);
	LOCKSCOPE_RELEASE(&mutex_probe, &hold, &mutex, pthread_mutex_unlock(&mutex));
	compute_us(hold_us / 10);
}

static void long_holds(int thread __attribute__((unused)))
{
	count_sleeping(200);
}

static void short_holds(int thread __attribute__((unused)))
{
	count_sleeping(10);
}

static void make_spinlock(void)
{
	pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"spinlock", count_spinning, 2, 2},
		{"long-holds", long_holds, 2, 2},
		{"short-holds", short_holds, 2, 2},
		{0},
	};
	return play(scenes, make_spinlock, argc, argv);
}
