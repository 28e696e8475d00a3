/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Workers that send replies to two slow clients, under a lock for each connection or one for both. */
#include "scene.h"

#include <sys/socket.h>

#define CONNECTIONS 2

static struct connection {
	pthread_mutex_t lock;
	int ends[2];
} connections[CONNECTIONS];

NAMED void send_reply(struct connection *connection, pthread_mutex_t *lock)
{
	static const char reply[65536];

	pthread_mutex_lock(lock);
	send(connection->ends[0], reply, sizeof(reply), MSG_NOSIGNAL);
	pthread_mutex_unlock(lock);
	/* Lets a waiter in, since glibc would give the lock straight back to this thread. */
	usleep(50);
	keep_frame();
}

/* Runs until the end, then releases the senders. */
static void read_slowly(struct connection *connection)
{
	char reply[65536];

	while (!stopping && recv(connection->ends[1], reply, sizeof(reply), MSG_DONTWAIT))
		usleep(1000);
	shutdown(connection->ends[1], SHUT_RDWR);
}

static void serve(int thread, int locks)
{
	struct connection *connection = &connections[thread % CONNECTIONS];

	if (thread < CONNECTIONS)
		read_slowly(connection);
	else
		send_reply(connection, &connections[thread % locks].lock);
}

static void lock_each(int thread)
{
	serve(thread, CONNECTIONS);
}

static void lock_all(int thread)
{
	serve(thread, 1);
}

static void connect_clients(void)
{
	for (int i = 0; i < CONNECTIONS; i++) {
		if (socketpair(AF_UNIX, SOCK_STREAM, 0, connections[i].ends))
			abort();
	}
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"lock-each", lock_each, 8, 2},
		{"lock-all", lock_all, 8, 2},
		{0},
	};
	return play(scenes, connect_clients, argc, argv);
}
