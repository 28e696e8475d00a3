// SPDX-License-Identifier: MIT OR Apache-2.0
// Locks that lockscope does not know, and sleep that looks like them but is none.
#include "scenes.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/sem.h>
#include <sys/socket.h>

#define THREADS 4

static int ends[2];
static void (*acquire)(void), (*release)(void);

NAMED void *transact(void *unused)
{
	while (goes_on()) {
		TIMED(acquire());
		sleep_for(5 * MS);
		release();
		sleep_for(500 * US);
	}
	return unused;
}

static void contend(void (*enter)(void), void (*leave)(void))
{
	acquire = enter;
	release = leave;
	release();
	run_threads(THREADS, transact);
}

NAMED void take_token(void)
{
	uint64_t token;

	must(read(ends[0], &token, sizeof(token)) == sizeof(token));
}

NAMED void give_token(void)
{
	uint64_t token = 1;

	must(write(ends[1], &token, sizeof(token)) == sizeof(token));
}

static void pipe_lock(void)
{
	must(!pipe(ends));
	contend(take_token, give_token);
}

static void eventfd_lock(void)
{
	ends[0] = ends[1] = eventfd(0, EFD_SEMAPHORE);
	contend(take_token, give_token);
}

static void socket_lock(void)
{
	must(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	contend(take_token, give_token);
}

NAMED void await_token(void)
{
	uint64_t token;

	while (read(ends[0], &token, sizeof(token)) < 0)
		poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1);
}

static void lock_in_poll(void)
{
	must(!pipe2(ends, O_NONBLOCK));
	contend(await_token, give_token);
}

NAMED void *consume(void *unused)
{
	for (;;)
		take_token();
	return unused;
}

static void pipe_of_work(void)
{
	must(!pipe(ends));
	for (int i = 0; i < THREADS; i++)
		start_thread(consume, NULL);
	while (goes_on()) {
		sleep_for(5 * MS);
		give_token();
	}
}

static int semaphore;

NAMED void take_semaphore(void)
{
	must(!semop(semaphore, &(struct sembuf){0, -1, 0}, 1));
}

NAMED void give_semaphore(void)
{
	must(!semop(semaphore, &(struct sembuf){0, 1, 0}, 1));
}

static void system_v_lock(void)
{
	semaphore = semget(IPC_PRIVATE, 1, 0600);
	contend(take_semaphore, give_semaphore);
	semctl(semaphore, 0, IPC_RMID);
}

static atomic_flag taken;

NAMED void try_until_free(void)
{
	while (atomic_flag_test_and_set(&taken))
		usleep(300);
}

NAMED void set_free(void)
{
	atomic_flag_clear(&taken);
}

static void polled_lock(void)
{
	contend(try_until_free, set_free);
}

NAMED void *tick(void *number)
{
	while (goes_on()) {
		compute_for((size_t)number * 150 * US);
		TIMED(sleep_for(2 * MS));
	}
	return NULL;
}

static void paced(void)
{
	run_threads(THREADS, tick);
}

NAMED void *compute(void *unused)
{
	compute_for(ends_at - now());
	return unused;
}

static void crowded(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	must(!sched_setaffinity(0, sizeof(one), &one));
	run_threads(THREADS, compute);
}

NAMED void *drain_slowly(void *unused)
{
	static char bytes[1 << 20];

	while (read(ends[0], bytes, sizeof(bytes)) > 0)
		sleep_for(20 * MS);
	return unused;
}

static void full_pipe(void)
{
	static const char bytes[1 << 17];

	must(!pipe(ends));
	start_thread(drain_slowly, NULL);
	while (goes_on())
		TIMED(must(write(ends[1], bytes, sizeof(bytes)) > 0));
}

pthread_mutex_t connection_lock = PTHREAD_MUTEX_INITIALIZER;

NAMED void *answer(void *unused)
{
	for (char byte; recv(ends[1], &byte, 1, 0) == 1;) {
		sleep_for(2 * MS);
		must(send(ends[1], &byte, 1, 0) == 1);
	}
	return unused;
}

NAMED void *ask(void *unused)
{
	for (char byte = 0; goes_on(); sleep_for(200 * US)) {
		TIMED(pthread_mutex_lock(&connection_lock));
		must(send(ends[0], &byte, 1, 0) == 1 && recv(ends[0], &byte, 1, 0) == 1);
		pthread_mutex_unlock(&connection_lock);
	}
	return unused;
}

static void unix_connection(void)
{
	must(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	start_thread(answer, NULL);
	run_threads(THREADS, ask);
}

// This server never sleeps in a read, so like one on another machine it is woken by no send.
NAMED void *answer_from_afar(void *unused)
{
	for (char byte;; sleep_for(2 * MS)) {
		if (recv(ends[1], &byte, 1, MSG_DONTWAIT) == 1)
			must(send(ends[1], &byte, 1, 0) == 1);
	}
	return unused;
}

static void tcp_connection(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	must(!bind(listener, &address, size) && !listen(listener, 1) &&
	     !getsockname(listener, &address, &size));
	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	must(!connect(ends[0], &address, size));
	ends[1] = accept(listener, NULL, NULL);
	start_thread(answer_from_afar, NULL);
	run_threads(THREADS, ask);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"pipe-lock", pipe_lock},
		{"eventfd-lock", eventfd_lock},
		{"socket-lock", socket_lock},
		{"lock-in-poll", lock_in_poll},
		{"system-v-lock", system_v_lock},
		{"polled-lock", polled_lock},
		{"pipe-of-work", pipe_of_work},
		{"paced", paced},
		{"crowded", crowded},
		{"full-pipe", full_pipe},
		{"unix-connection", unix_connection},
		{"tcp-connection", tcp_connection},
	};

	return play(scenes, COUNT(scenes), argc, argv);
}
