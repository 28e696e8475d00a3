// SPDX-License-Identifier: MIT OR Apache-2.0
// Blocks one thread on each primitive of the C library, in a function that has the thread's name.
// Prints how long each waited, and how often it slept.
#include "known.h"
#include <malloc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static pthread_mutex_t plain_lock, timed_lock, recursive_lock, pi_lock, robust_lock, queue_lock, retaken_lock;
static pthread_mutex_t *shared_lock;
static pthread_rwlock_t table_lock, read_held_lock;
static pthread_cond_t queue_ready, retaken_ready;
static pthread_barrier_t finish_line;
static sem_t tickets;
static pthread_t first_thread;
static atomic_int unknown_word = 7;
static atomic_bool released, wants_signal, started_all;

#define WAITER(name, take, release)                                                                          \
	static NAMED void name(void)                                                                         \
	{                                                                                                    \
		if (take)                                                                                    \
			abort();                                                                             \
		release;                                                                                     \
	}

static struct timespec far_future;

WAITER(on_mutex, pthread_mutex_lock(&plain_lock), pthread_mutex_unlock(&plain_lock))
WAITER(on_timed, pthread_mutex_timedlock(&timed_lock, &far_future), pthread_mutex_unlock(&timed_lock))
WAITER(on_recursive, pthread_mutex_lock(&recursive_lock), pthread_mutex_unlock(&recursive_lock))
WAITER(on_pi, pthread_mutex_lock(&pi_lock), pthread_mutex_unlock(&pi_lock))
WAITER(on_robust, pthread_mutex_lock(&robust_lock), pthread_mutex_unlock(&robust_lock))
WAITER(on_shared, pthread_mutex_lock(shared_lock), pthread_mutex_unlock(shared_lock))
WAITER(in_child, pthread_mutex_lock(shared_lock), pthread_mutex_unlock(shared_lock))
WAITER(on_read, pthread_rwlock_rdlock(&table_lock), pthread_rwlock_unlock(&table_lock))
WAITER(on_write, pthread_rwlock_wrlock(&table_lock), pthread_rwlock_unlock(&table_lock))
WAITER(on_readers, pthread_rwlock_wrlock(&read_held_lock), pthread_rwlock_unlock(&read_held_lock))
WAITER(on_semaphore, sem_wait(&tickets), )
WAITER(on_barrier, pthread_barrier_wait(&finish_line) > 0, )
WAITER(on_join, pthread_join(first_thread, NULL), )

static NAMED void on_condvar(void)
{
	pthread_mutex_lock(&queue_lock);
	while (!released)
		pthread_cond_wait(&queue_ready, &queue_lock);
	pthread_mutex_unlock(&queue_lock);
}

// Is signalled at once, and then waits inside pthread_cond_wait for the mutex.
static NAMED void on_retake(void)
{
	pthread_mutex_lock(&retaken_lock);
	for (wants_signal = true; wants_signal;)
		pthread_cond_wait(&retaken_ready, &retaken_lock);
	pthread_mutex_unlock(&retaken_lock);
}

static NAMED void on_unknown(void)
{
	while (unknown_word == 7)
		syscall(SYS_futex, &unknown_word, 128 /* FUTEX_WAIT_PRIVATE */, 7, NULL);
}

#ifdef __GLIBC__
// malloc_stats prints with the arena locked, and the main thread has locked the stream.
static NAMED void on_stdio(void)
{
	while (!started_all)
		sleep_for(MS);
	malloc_stats();
	fflush(stderr);
}

static NAMED void on_malloc(void)
{
	while (!released) {
		void *volatile block = malloc(8192);

		free(block);
		sleep_for(MS);
	}
}
#endif

static struct waiter waiters[] = {
	ROW(on_mutex),   ROW(on_timed),  ROW(on_recursive), ROW(on_pi),      ROW(on_robust),
	ROW(on_shared),  ROW(on_read),   ROW(on_write),     ROW(on_readers), ROW(on_semaphore),
	ROW(on_barrier), ROW(on_join),   ROW(on_condvar),   ROW(on_retake),  ROW(on_unknown),
#ifdef __GLIBC__
	ROW(on_stdio),   ROW(on_malloc),
#endif
};

static void create_mutex(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
	pthread_mutexattr_t attributes;

	if (pthread_mutexattr_init(&attributes) || set(&attributes, value) ||
	    pthread_mutex_init(mutex, &attributes))
		abort();
}

static NAMED void release_all(pthread_mutex_t **held, size_t count)
{
	pthread_mutex_lock(&queue_lock);
	released = true;
	pthread_mutex_unlock(&queue_lock);
	funlockfile(stderr);
	for (size_t i = 0; i < count; i++)
		pthread_mutex_unlock(held[i]);
	pthread_mutex_unlock(&retaken_lock);
	pthread_rwlock_unlock(&table_lock);
	pthread_rwlock_unlock(&read_held_lock);
	pthread_cond_signal(&queue_ready);
	sem_post(&tickets);
	unknown_word = 0;
	syscall(SYS_futex, &unknown_word, 129 /* FUTEX_WAKE_PRIVATE */, 1);
	pthread_barrier_wait(&finish_line);
}

int main(int argc, char **argv)
{
	(void)argv;
#ifdef __GLIBC__
	mallopt(M_ARENA_MAX, 1);
#endif
	far_future.tv_sec = time(NULL) + 3600;
	shared_lock = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	create_mutex(shared_lock, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
	create_mutex(&recursive_lock, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
	create_mutex(&pi_lock, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	create_mutex(&robust_lock, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	pthread_barrier_init(&finish_line, NULL, 2);
	sem_init(&tickets, 0, 0);

	pthread_mutex_t *held[] = {&plain_lock, &timed_lock,  &recursive_lock,
				   &pi_lock,    &robust_lock, shared_lock};
	for (size_t i = 0; i < COUNT(held); i++)
		pthread_mutex_lock(held[i]);
	pthread_rwlock_wrlock(&table_lock);
	pthread_rwlock_rdlock(&read_held_lock);
	if (fork() == 0) {
		pthread_setname_np(pthread_self(), "in_child");
		in_child();
		_exit(0);
	}
	flockfile(stderr);
	for (size_t i = 0; i < COUNT(waiters); i++) {
		waiters[i].thread = start_thread(run_waiter, &waiters[i]);
		if (i == 0)
			first_thread = waiters[i].thread;
	}
	started_all = true;
	while (!wants_signal)
		sleep_for(MS);
	pthread_mutex_lock(&retaken_lock);
	wants_signal = false;
	pthread_cond_signal(&retaken_ready);

	keep_them_waiting(argc);
	release_all(held, COUNT(held));
	for (size_t i = 1; i < COUNT(waiters); i++)
		pthread_join(waiters[i].thread, NULL);
	wait(NULL);
	print_waiters(waiters, COUNT(waiters));
}
