// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A server whose tail latency comes from a lock, and its load. Every 20th request flushes while it holds
 * table_lock, for as many microseconds as the file SETTING gives when the client connects.
 *
 * Usage: server serve SOCKET SETTING
 *        server load SOCKET MILLISECONDS
 */
#include "common.h"
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CLIENTS 4
#define MAX_REQUESTS (1 << 20)

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static const char *setting;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int requests;
static uint64_t latencies[MAX_REQUESTS];
static atomic_uint timed;

static void *answer(void *argument)
{
	int connection = (intptr_t)argument, flush_us;
	FILE *file = fopen(setting, "r");
	char byte;

	require(file && fscanf(file, "%d", &flush_us) == 1, setting);
	fclose(file);
	while (read(connection, &byte, 1) == 1) {
		usleep(100);
		pthread_mutex_lock(&table_lock);
		if (++requests % 20 == 0)
			usleep(flush_us);
		pthread_mutex_unlock(&table_lock);
		if (send(connection, &byte, 1, MSG_NOSIGNAL) != 1)
			break;
	}
	close(connection);
	return NULL;
}

static _Noreturn void serve(void)
{
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	require(!bind(listener, (struct sockaddr *)&address, sizeof(address)) && !listen(listener, 16),
		"listen");
	puts("ready");
	fflush(stdout);
	for (;;) {
		intptr_t connection = accept(listener, NULL, NULL);
		pthread_t thread;

		require(connection >= 0 && !pthread_create(&thread, NULL, answer, (void *)connection),
			"accept");
		pthread_detach(thread);
	}
}

static void *ask(void *argument)
{
	struct worker *worker = argument;
	int connection = socket(AF_UNIX, SOCK_STREAM, 0);
	char byte = 0;

	require(!connect(connection, (struct sockaddr *)&address, sizeof(address)), "connect");
	for (uint64_t start; (start = now_ns()) < worker->until_ns; worker->ops++) {
		require(write(connection, &byte, 1) == 1 && read(connection, &byte, 1) == 1, "request");
		latencies[timed++ % MAX_REQUESTS] = now_ns() - start;
	}
	return NULL;
}

static int ascending(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

int main(int argc, char **argv)
{
	double rate;

	require(argc == 4 && strlen(argv[2]) < sizeof(address.sun_path),
		"usage: server serve|load SOCKET ARGUMENT");
	strcpy(address.sun_path, argv[2]);
	if (!strcmp(argv[1], "serve")) {
		setting = argv[3];
		serve();
	}
	unsigned long ops = run_workers(ask, CLIENTS, atoi(argv[3]), &rate);
	size_t kept = ops < MAX_REQUESTS ? ops : MAX_REQUESTS;

	qsort(latencies, kept, sizeof(latencies[0]), ascending);
	printf("{\"ops\": %lu, \"ops_per_s\": %.0f, \"p99_us\": %.0f}\n", ops, rate,
	       latencies[kept * 99 / 100] / 1e3);
}
