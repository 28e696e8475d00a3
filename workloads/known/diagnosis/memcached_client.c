/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A load for a memcached on ./socket. Each operation is a batch, so that the server does most of the work. */
#include "situation.h"

#include <sys/socket.h>
#include <sys/un.h>

#define KEYS 1000
#define BATCH 500

struct client {
	int socket, length;
	char request[BATCH * 64], reply[BATCH * 64];
};

/* `request` must end in one that is answered with END. */
static void exchange(struct client *client)
{
	int received = 0;

	if (write(client->socket, client->request, client->length) != client->length)
		abort();
	while (received < 5 || memcmp(client->reply + received - 5, "END\r\n", 5)) {
		int more = read(client->socket, client->reply + received, sizeof client->reply - received);

		if (more <= 0)
			abort();
		received += more;
	}
}

#define APPEND(client, ...) ((client)->length += sprintf((client)->request + (client)->length, __VA_ARGS__))

static void write_sets(struct client *client, int first_key, int step)
{
	client->length = 0;
	for (int at = 0; at < BATCH; at++)
		APPEND(client, "set key%d 0 0 5 noreply\r\nvalue\r\n", (first_key + at * step) % KEYS);
	APPEND(client, "get absent\r\n");
}

static struct client *connected(void)
{
	struct sockaddr_un address = {AF_UNIX, "socket"};
	struct client *client = calloc(1, sizeof *client);

	client->socket = socket(AF_UNIX, SOCK_STREAM, 0);
	if (connect(client->socket, (struct sockaddr *)&address, sizeof address))
		exit(1);
	return client;
}

static void touch_keys(int thread)
{
	static __thread struct client *client;

	if (!client) {
		client = connected();
		for (int at = 0; at < BATCH; at++)
			APPEND(client, "touch key%d 0 noreply\r\n",
			       is_fixed ? (thread * 251 + at) % KEYS : 0);
		APPEND(client, "get absent\r\n");
	}
	exchange(client);
}

static void set_all(int thread)
{
	static __thread struct client *client;

	if (!client)
		write_sets(client = connected(), thread * 251, 7);
	exchange(client);
}

static void fill(void)
{
	struct client *client = connected();

	for (int first = 0; first < KEYS; first += BATCH) {
		write_sets(client, first, 1);
		exchange(client);
	}
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {{"hot-key", touch_keys, 4, 2}, {"sets", set_all, 4, 2}, {0}};

	return play(scenes, fill, argc, argv);
}
